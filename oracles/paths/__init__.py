"""Paths run a case and return plain data about what happened."""
