"""Writes the listings of the installed torch to a file.

Run it as a process of its own: importing torch's test databases freezes `torch.backends` flags.
"""

import json
import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from threading import Thread

import torch

from shapefuzz.strategies.generate.listings.arguments import other_arguments
from shapefuzz.strategies.generate.listings.listing import SAMPLE, Listing


def _with_arguments(listing: Listing) -> Listing:
    changes = (change for sample in listing.samples.get(SAMPLE, ()) for change in other_arguments(sample.code))
    return replace(listing, arguments=list(dict.fromkeys(changes)))


def listings() -> list[Listing]:
    from shapefuzz.strategies.generate.listings.aten import with_aten_listings
    from shapefuzz.strategies.generate.listings.opinfo import module_listings, op_listings
    from shapefuzz.strategies.generate.listings.patterns import pattern_listings

    return [*map(_with_arguments, with_aten_listings(op_listings())), *module_listings(), *pattern_listings()]


if __name__ == "__main__":
    # Standard input is a pipe that only the parent holds, so it ends when the parent does.
    Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    target = Path(sys.argv[1])
    partial = target.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(listings(), default=vars, separators=(",", ":")), encoding="utf-8")
    partial.replace(target)
