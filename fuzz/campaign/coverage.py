"""Branch coverage of torch's symbolic-shape stack, as coverage.py counts it. Importing this does not load torch."""

import importlib.util
import json
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from coverage import Coverage

_MEASURED = (
    "_subclasses/fake_tensor.py", "_subclasses/fake_impls.py", "_subclasses/meta_utils.py",
    "fx/experimental/symbolic_shapes.py", "fx/experimental/sym_node.py", "fx/experimental/proxy_tensor.py",
    "utils/_sympy/*.py",
)  # fmt: skip
ARC = "arc "


def _torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin
    return Path(spec.origin).resolve().parent


def _files() -> list[str]:
    return sorted(str(path) for pattern in _MEASURED for path in _torch_folder().glob(pattern))


def _coverage() -> Coverage:
    return Coverage(data_file=None, branch=True, config_file=False, include=_files())


class Tracer:
    """Collects arcs while it is `on`. An arc is text: a file under torch, and the two lines of a jump."""

    def __init__(self) -> None:
        self.coverage, self.root = _coverage(), f"{_torch_folder()}/"

    @contextmanager
    def on(self) -> Iterator[None]:
        self.coverage.start()
        try:
            yield
        finally:
            self.coverage.stop()

    def take(self) -> set[str]:
        """The arcs since the last call."""
        with warnings.catch_warnings(action="ignore"):
            data = self.coverage.get_data()
        files = [(file.removeprefix(self.root), data.arcs(file) or ()) for file in data.measured_files()]
        data.erase()
        return {f"{ARC}{name} {start} {end}" for name, arcs in files for start, end in arcs}


def arcs_of_importing_torch() -> set[str]:
    tracer = Tracer()
    with tracer.on():
        importlib.import_module("torch._dynamo")
    return tracer.take()


def branch_table(features: Iterable[str]) -> dict[str, tuple[int, int]]:
    """For each measured file: the branches that the arcs among `features` cover, and all its branches."""
    coverage, root = _coverage(), _torch_folder()
    arcs: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for _, name, start, end in (feature.split() for feature in features if feature.startswith(ARC)):
        arcs[str(root / name)].append((int(start), int(end)))
    coverage.get_data().add_arcs({file: arcs[file] for file in _files()})
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        coverage.json_report(_files(), outfile=f"{folder}/report.json")
        files = json.loads(Path(folder, "report.json").read_bytes())["files"]
    summaries = {str(Path(file).resolve().relative_to(root)): row["summary"] for file, row in files.items()}
    return {name: (row["covered_branches"], row["num_branches"]) for name, row in sorted(summaries.items())}
