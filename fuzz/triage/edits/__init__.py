"""The ways to make a case smaller, which `reduce` tries in turn."""
