"""Planted faults: torch-only plugins, each of which breaks the running torch in one way."""
