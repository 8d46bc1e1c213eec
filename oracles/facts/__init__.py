"""What the steps of a case do, as observed in eager."""
