"""The ops that the installed torch lists in its own tables, dumped once for each release and then cached."""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

import torch

from shapefuzz.strategies.case import allowed
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.listings import dump
from shapefuzz.strategies.generate.listings.listing import SAMPLE, Listing
from shapefuzz.strategies.generate.ops.registry import OPS, Op

LISTINGS: dict[str, Listing] = {}


def cache_file() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shapefuzz"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}; set XDG_CACHE_HOME to a folder for the op cache") from None
    makers = b"".join(map(Path.read_bytes, [*sorted(Path(dump.__file__).parent.glob("*.py")), Path(allowed.__file__)]))
    return folder / f"ops-{torch.__version__}-{zlib.crc32(makers + str(torch.version.git_version).encode()):08x}.json"


def read_cache() -> list[Listing]:
    """Empty if the cache is missing or damaged."""
    path = cache_file()
    try:
        return list(map(Listing.from_json, json.loads(path.read_bytes())))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def is_loaded() -> bool:
    return bool(LISTINGS)


def _load_cached() -> bool:
    for listing in () if is_loaded() else read_cache():
        LISTINGS[listing.name] = listing
        if listing.samples:
            OPS.append(Op(listing.op, "", listing.group, listing.samples[SAMPLE], listing.forms))
    return is_loaded()


class OpInfoDump:
    """Registers the ops if they are cached, and else starts the process that fills the cache."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        if not _load_cached():
            self.errors = tempfile.TemporaryFile()  # noqa: SIM115
            command = [sys.executable, "-P", "-m", dump.__name__, str(cache_file())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=self.errors, stderr=self.errors, process_group=0
            )

    def collect(self, wait: bool) -> bool:
        """Register the ops if the process has ended. Returns whether it just did."""
        if not self.process or (self.process.wait() if wait else self.process.poll()) is None:
            return False
        self.errors.seek(0)
        last_line = self.errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        self.close()
        if not _load_cached():
            raise UsageError(f"could not read torch's OpInfo database: {last_line}")
        return True

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.errors.close()
            self.process = None


def load_opinfo() -> None:
    with closing(OpInfoDump()) as dump:
        dump.collect(wait=True)
