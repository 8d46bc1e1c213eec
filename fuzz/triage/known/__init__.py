"""Telling whether a finding is a bug that is known already."""
