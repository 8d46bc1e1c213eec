"""Oracles compare what the paths observed. `judge.judge` runs them all on a case."""
