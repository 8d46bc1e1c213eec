"""A Cell, and the targets that cells go through."""

import zlib
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from shapefuzz.strategies.generate.profiles import CORE_PATHS
from shapefuzz.strategies.model import compiles, path_of


class Cell(NamedTuple):
    """`op` is the name of a listing, and `target` a key of TARGETS. Stores hold these words."""

    op: str
    dtype: str
    form: str
    inputs: str
    target: str

    @property
    def number(self) -> int:
        """The same on every machine. It picks the cell's shard, and makes the choices that the cell leaves open."""
        return zlib.crc32("|".join(self).encode())


class NoCase(StrEnum):
    """Why a cell has no case."""

    OP = "a case may not call this op, or cannot hold its operands"
    DTYPE = "a case cannot hold this dtype"
    REFUSED = "eager takes no sample in this form"
    SUBCLASS = "the subclass does not take the op"
    DIES = "eager dies or hangs"


@dataclass(frozen=True)
class Target:
    """With a `family`, the operands are subclasses, and a DTensor has the `placement`.

    One that is `for_each_call` gets each sample and each other argument, and not just the usual call.
    """

    variants: tuple[str, ...]
    family: str | None = None
    placement: str | None = None
    least_rank: int = 0
    label: str | None = None
    is_static: bool = False
    for_each_call: bool = False

    @property
    def compiles(self) -> bool:
        return compiles(self.variants[0])

    @property
    def is_core(self) -> bool:
        return all(path_of(variant) in CORE_PATHS for variant in self.variants)

    def column(self, path: str) -> str:
        """Where the matrix shows its verdict on a path."""
        return self.label or self.family or path


TRACED, INDUCTOR = "traced", "inductor"
_CORE = ("fake.static", "fake.symbolic", "cached.static", "cached.cold", "cached.warm", "proxy.symbolic")
_PLACEMENTS = {"Replicate()": 0, "Partial()": 0, **{f"Shard({dim})": dim + 1 for dim in range(4)}}
TARGETS = {
    TRACED: Target(_CORE, for_each_call=True),
    "C++ fakes": Target(("fake.cpp",)),
    "generated": Target(("fake.symbolic", "cached.warm", "proxy.symbolic"), "generated"),
    "jagged": Target(("compile.static",), "jagged", least_rank=2),
    **{
        f"dtensor {name}": Target(("ranks.local",), "dtensor", name, rank, for_each_call=rank in (1, 2))
        for name, rank in _PLACEMENTS.items()
    },
    "compile": Target(("compile.dynamic",)),
    "export": Target(("export.decomposed",)),
    "saved export": Target(("export.saved",)),
    "decompositions": Target(("inductor.decomposed",), label="decompositions", is_static=True),
    INDUCTOR: Target(("inductor.static",), is_static=True, for_each_call=True),
    "dynamic inductor": Target(("inductor.dynamic",)),
}
