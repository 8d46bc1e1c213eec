"""What torch's own tables say of each op. Only the process of `dump` reads those tables."""
