"""Which lines and branches of torch run, as coverage.py counts them. Importing this does not load torch."""

import importlib
import json
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from coverage import Coverage

from shapefuzz.aim.source import torch_folder

# What `--coverage` measures, as globs inside torch.
CORE_FILES = (
    "_subclasses/fake_tensor.py", "_subclasses/fake_impls.py", "_subclasses/meta_utils.py",
    "fx/experimental/symbolic_shapes.py", "fx/experimental/sym_node.py", "fx/experimental/proxy_tensor.py",
    "utils/_sympy/*.py",
)  # fmt: skip


def _files(globs: Sequence[str]) -> list[str]:
    return sorted({str(path) for glob in globs for path in torch_folder().glob(glob)})


class Tracer:
    """Notes what runs in some files while it is `on`. An arc is text: a file of torch, and a jump's two lines."""

    def __init__(self, globs: Sequence[str] = CORE_FILES, branches: bool = True) -> None:
        self.coverage = Coverage(data_file=None, branch=branches, config_file=False, include=_files(globs))

    @contextmanager
    def on(self) -> Iterator[None]:
        self.coverage.start()
        try:
            yield
        finally:
            self.coverage.stop()

    def take(self) -> tuple[set[str], set[tuple[str, int]]]:
        """The arcs and the lines since the last call."""
        with warnings.catch_warnings(action="ignore"):
            data = self.coverage.get_data()
        names = {file: file.removeprefix(f"{torch_folder()}/") for file in data.measured_files()}
        arcs = {f"arc {name} {start} {end}" for file, name in names.items() for start, end in data.arcs(file) or ()}
        lines = {(f"torch/{name}", line) for file, name in names.items() for line in data.lines(file) or ()}
        data.erase()
        return arcs, lines


def arcs_of_importing_torch() -> set[str]:
    tracer = Tracer()
    with tracer.on():
        importlib.import_module("torch._dynamo")
    return tracer.take()[0]


def branch_table(arcs: Iterable[str], globs: Sequence[str] = CORE_FILES) -> dict[str, tuple[int, int]]:
    """For each measured file: the branches that the arcs cover, and all its branches."""
    coverage, root, measured = Tracer(globs).coverage, torch_folder(), _files(globs)
    by_file: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for _, name, start, end in map(str.split, arcs):
        by_file[str(root / name)].append((int(start), int(end)))
    coverage.get_data().add_arcs({file: by_file[file] for file in measured})
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        coverage.json_report(measured, outfile=f"{folder}/report.json")
        files = json.loads(Path(folder, "report.json").read_bytes())["files"]
    summaries = {str(Path(file).resolve().relative_to(root)): row["summary"] for file, row in files.items()}
    return {name: (row["covered_branches"], row["num_branches"]) for name, row in sorted(summaries.items())}
