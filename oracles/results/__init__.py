"""Oracles on what a run returns or raises."""
