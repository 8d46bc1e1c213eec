"""Oracles on what a trace holds: symbols, guards and cache entries."""
