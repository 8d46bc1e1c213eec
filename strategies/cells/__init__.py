"""Cells: what is finite about one op, listed from torch's own tables, and the Case for each."""
