"""The `shapefuzz` command."""
