"""Aiming a campaign at some of torch's code: which lines are meant, and which cases reach them."""
