"""A Case as JSON and as Python source, and the rules for the code of its steps."""
