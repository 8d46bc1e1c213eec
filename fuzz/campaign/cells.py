"""The cells that a campaign has still to run, and what becomes of those that it has run."""

import hashlib
import importlib.util
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import filterfalse, islice
from pathlib import Path

import torch

from shapefuzz.aim.source import torch_folder
from shapefuzz.campaign.messages import Settled
from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.signature import Signature
from shapefuzz.store.database import Store
from shapefuzz.store.matrix import AGREES, NO_VERDICT
from shapefuzz.strategies.cells.cell import TARGETS, Cell
from shapefuzz.strategies.cells.order import OP_BY_DTYPE, PAIRS, REST, TIERS, Cells
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.model import PATHS

# Whether each keeps to the core paths.
CELL_SOURCES = {"core cells": True, "compiled cells": False}


@cache
def _torch_checksum() -> int:
    """A checkout is edited with no change to its version. Libraries go by their sizes."""
    checksum = 0
    for file in sorted(torch_folder().glob("**/*.py")):
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return zlib.crc32(repr(sorted(file.stat().st_size for file in torch_folder().glob("lib/*"))).encode(), checksum)


def _plugin_text(plugin: str) -> bytes:
    spec = None if plugin.endswith(".py") else importlib.util.find_spec(plugin)
    file = Path(spec.origin or plugin) if spec else Path(plugin)
    return file.read_bytes() if file.is_file() else plugin.encode()


def build_of(settings: Settings) -> str:
    """A name for all that a cell's verdict depends on."""
    plugins = list(map(_plugin_text, settings.plugins))
    parts = torch.__version__, _torch_checksum(), plugins, sorted(settings.oracles), settings.scope.backend
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def _cells_of(settings: Settings) -> Cells:
    """An aimed run has those of the ops that lead to its target, and a run from a script has none."""
    scope = replace(settings.scope, opinfo=settings.scope.opinfo and not settings.origins)
    if settings.target:
        ops = settings.target.ops_within(scope)
        scope = replace(scope, ops=ops or scope.ops, opinfo=scope.opinfo and (bool(ops) or settings.sweeps))
    return Cells(scope, settings.shard)


class CellQueue:
    """`done` counts the cells of the scope that have a verdict on this build, or a reason for none."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.total = self.done = self.done_in_this_run = 0
        self._settled: dict[Cell, tuple[str, ...]] = {}
        self._streams: dict[str, Iterator[tuple[int, Cell]]] = {}
        self._next: dict[str, tuple[int, Cell]] = {}
        self._taken = dict.fromkeys(CELL_SOURCES, 0)
        self._stocked_at = -1

    @cached_property
    def build(self) -> str:
        return build_of(self.settings)

    def take_stock(self) -> None:
        """Call it again when ops have been added."""
        if self._stocked_at == len(OPS):
            return
        self._stocked_at, self.cells = len(OPS), _cells_of(self.settings)
        for cell, path in self.store.matrix.rows(self.build) if self.cells.listings else ():
            self._settled[cell] = (*self._settled.get(cell, ()), path)
        done = list(map(self._is_done, self.cells))
        self.total, self.done = len(done), sum(done)
        for source, is_core in CELL_SOURCES.items():
            self._streams[source] = self._left(is_core)
            self._advance(source)
        if self.total:
            self.store.put_note("matrix", {"build": self.build, "ops": self._ops(), "columns": self._columns()})

    def _ops(self) -> dict[str, list[str]]:
        return {listing.name: self.cells.dtypes(listing) for listing in self.cells.listings}

    def _columns(self) -> list[str]:
        pairs = [(TARGETS[name], path) for name, paths in self.cells.paths.items() for path in paths]
        pairs.sort(key=lambda pair: (bool(pair[0].family), PATHS.index(pair[1])))
        return list(dict.fromkeys(target.column(path) for target, path in pairs))

    def _is_done(self, cell: Cell) -> bool:
        return cell in self._settled and all(path in self._settled[cell] for path in self.cells.paths[cell.target])

    def _left(self, is_core: bool) -> Iterator[tuple[int, Cell]]:
        """Each with its stage. A run is too short for a whole tier, so it mixes the first two."""
        settings = self.settings
        stages = [[tier] for tier in TIERS] if settings.sweeps else [[OP_BY_DTYPE, PAIRS], [REST]]
        # The seed alone says which cases a run by counts has.
        repeats = settings.cases is not None and not settings.sweeps
        for stage, tiers in enumerate(stages):
            cells = self.cells.in_order(is_core, tiers, settings.seed, settings.target.ops if settings.target else {})
            yield from ((stage, cell) for cell in cells if repeats or not self._is_done(cell))

    def _advance(self, source: str) -> None:
        self._next.pop(source, None)
        self._next.update((source, head) for head in islice(self._streams[source], 1))

    def sources(self) -> list[str]:
        """Those that have cells left, the one that is furthest behind first."""
        return sorted(self._next, key=lambda source: (self._next[source][0], self._taken[source], source))

    def take(self, source: str, count: int, is_hopeless: Callable[[Cell], bool]) -> tuple[Cell, ...]:
        cells: list[Cell] = []
        while source in self._next and len(cells) < count:
            cells += filterfalse(is_hopeless, [self._next[source][1]])
            self._advance(source)
        self._taken[source] += len(cells)
        return tuple(cells)

    def settle(self, settled: Settled, key_of: Callable[[Signature], str]) -> None:
        cell = settled.cell
        for path, outcome in settled.outcomes.items():
            if isinstance(outcome, Signature):
                self.store.matrix.put(self.build, cell, path, outcome.severity, key_of(outcome))
            else:
                self.store.matrix.put(self.build, cell, path, NO_VERDICT if outcome else AGREES, outcome or "")
        is_new = not self._is_done(cell)
        self.done, self.done_in_this_run = self.done + is_new, self.done_in_this_run + is_new
