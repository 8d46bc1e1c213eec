"""Importing this puts the prepared mutant in force."""

from mutating import PREPARED

for function, code in PREPARED:
    function.__code__ = code
