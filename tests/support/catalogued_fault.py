"""A plugin that puts the fault of `faulty::keeps_offset` into the catalogue."""

import faulty_ops  # noqa: F401
from making import keeps_offset_entry

from shapefuzz.reports.catalogue import catalogue

catalogue()["keeps-offset"] = keeps_offset_entry("keeps-offset", {"2.9.0": True})
