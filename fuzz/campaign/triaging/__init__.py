"""A campaign's side of triage: its queue, its jobs, and the findings that come of them."""
