"""Figures that take whole campaigns. Their folders stay in SHAPEFUZZ_BENCHMARK_OUT, if that is set."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from shapefuzz.strategies.generate.ops.opinfo import load_opinfo


@contextmanager
def campaign_folder():
    kept = os.environ.get("SHAPEFUZZ_BENCHMARK_OUT")
    with tempfile.TemporaryDirectory(dir=kept) as folder:
        yield Path(tempfile.mkdtemp(dir=kept) if kept else folder)


def run(arguments):
    """The summary of a campaign, with its exit status and its public scripts."""
    load_opinfo()
    with campaign_folder() as out:
        command = [sys.executable, "-m", "shapefuzz", "run", "--out", out, *arguments.split()]
        process = subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        summary = json.loads((out / "summary.json").read_text())
        scripts = {path.parent.name: path.read_text() for path in out.glob("findings/*/public.py")}
        return summary | {"status": process.returncode, "public_scripts": scripts}
