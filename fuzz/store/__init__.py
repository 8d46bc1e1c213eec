"""What outlasts a run: the SQLite store of a campaign, and the baseline file."""
