"""`check_subclass` and its parts."""
