"""A dim that varies: the axes of the arguments that move with it, and its range."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shapefuzz.checks.model.search.inputs import Call

# The position of a Leaf, and one of its dims.
Axis = tuple[int, int]


def size_at(call: Call, axis: Axis) -> int:
    return call.shapes[axis[0]][axis[1]]


def shifted(call: Call, changes: Mapping[Axis, int]) -> Call:
    shapes = tuple(
        tuple(size + changes.get((position, dim), 0) for dim, size in enumerate(shape))
        for position, shape in enumerate(call.shapes)
    )
    return replace(call, shapes=shapes)


@dataclass(eq=False)
class Dim:
    """Each of `axes` grows by its factor when this dim grows by 1. The first of them belongs to no other dim.

    `offset` is the size of that axis where this dim is 0. A dim is `promised` if the user declared its range.
    """

    name: str
    axes: dict[Axis, int]
    low: int = 1
    high: int | None = None
    step: int = 1
    offset: int = 0
    promised: bool = False
    may_be_empty: bool = False  # `low` is still 1, since 0 and 1 are each a case of their own.

    def size_in(self, call: Call) -> int:
        axis, factor = next(iter(self.axes.items()))
        return (size_at(call, axis) - self.offset) // factor

    def set_in(self, call: Call, size: int) -> Call:
        change = size - self.size_in(call)
        return shifted(call, {axis: factor * change for axis, factor in self.axes.items()})

    def allowed(self, size: int, example: Call) -> int:
        """The next size from `size` up that is in range and a whole number of steps from the example's."""
        start = self.size_in(example)
        size = max(size, self.low)
        size += (start - size) % self.step
        return size if self.high is None or size <= self.high else self.high - (self.high - start) % self.step
