"""A plugin that puts the fault of `faulty::keeps_offset` into the catalogue."""

import faulty_ops  # noqa: F401

from shapefuzz.reports.catalogue import KnownBug, catalogue

_PATTERN = {"oracle": ["metadata"], "aspect": ["storage_offset"], "op": ["keeps_offset"], "allows": ["empty"]}
catalogue()["keeps-offset"] = KnownBug("keeps-offset", "A planted fault", None, None, {"2.9.0": True}, [_PATTERN], {})
