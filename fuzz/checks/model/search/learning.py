"""Learning from eager which dims can vary, and which have to vary together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice

from shapefuzz.checks.model.search.dims import Axis, Dim, shifted, size_at
from shapefuzz.checks.model.search.inputs import Call, Inputs

Axes = tuple[Axis, ...]
_MOST_SUBSETS = 24


def _grouped(axes: Iterable[Axis], key: Callable[[Axis], object]) -> list[Axes]:
    groups: dict[object, list[Axis]] = defaultdict(list)
    for axis in axes:
        groups[key(axis)].append(axis)
    return [tuple(group) for group in groups.values()]


class _Learner:
    def __init__(self, inputs: Inputs, axes: list[Axis], accepts: Callable[[Call], bool]) -> None:
        self.inputs, self.axes, self.accepts, self.example = inputs, axes, accepts, inputs.example

    def _size(self, axis: Axis) -> int:
        return size_at(self.example, axis)

    def _is_mask(self, axis: Axis) -> bool:
        return self.inputs.leaves[axis[0]].mask_values is not None

    def _subsets(self, equal: Axes) -> Iterator[Axes]:
        """Of axes of one size, smallest first. The same dim of tensors of one shape is kept together."""
        alike = _grouped(equal, lambda axis: (self.example.shapes[axis[0]], axis[1]))
        subsets = (sum(chosen, ()) for count in (1, 2, 3) for chosen in combinations(alike, count))
        yield from islice(subsets, _MOST_SUBSETS)
        yield from _grouped(equal, lambda axis: axis[1])
        yield equal

    def _spanning_masks(self, axes: Axes) -> Axes:
        """A mask may span two lengths, such as the cached tokens and the new ones, unless it has a tensor's shape."""
        shapes = self.example.shapes
        data = [axis for axis in self.axes if not self._is_mask(axis)]
        lengths = {self._size(axis) for axis in data if axis not in axes and (axis[1] or len(shapes[axis[0]]) == 1)}
        return tuple(
            axis
            for axis in self.axes
            if self._is_mask(axis) and axis[1] == len(shapes[axis[0]]) - 1
            if all(shapes[axis[0]] != shapes[position] for position, _ in data)
            if axis[0] not in {position for position, _ in axes}
            if self._size(axis) - self._size(axes[0]) in lengths
        )

    def _with_masks(self, axes: Axes, equal: Axes) -> Axes:
        dims, positions = {dim for _, dim in axes}, {position for position, _ in axes}
        return axes + tuple(a for a in equal if self._is_mask(a) and a[1] in dims and a[0] not in positions)

    def _step(self, axes: Axes) -> int | None:
        def can_move(change: int) -> bool:
            return self.accepts(shifted(self.example, dict.fromkeys(axes, change)))

        size = self._size(axes[0])
        # The example may be as large as the model allows. A size of 1 proves nothing, since it broadcasts.
        if can_move(1) or (size > 2 and can_move(-1)):
            return 1
        if size > 1 and can_move(size):
            return next(step for step in range(2, size + 1) if size % step == 0 and can_move(step))
        return None

    def _split(self, axes: Axes) -> list[Axes]:
        """Tensors of one shape may be so by chance, as queries and keys are."""
        if 1 < len(axes) <= 3 and not any(map(self._is_mask, axes)):
            for axis in axes:
                rest = tuple(other for other in axes if other != axis)
                if self._step((axis,)) and self._step(rest):
                    return [(axis,), *self._split(rest)]
        return [axes]

    def _dim(self, axes: Axes, step: int) -> Dim:
        position, dim = axes[0]
        leaf = self.inputs.leaves[position]
        name, low = (leaf.name, min(0, leaf.value)) if leaf.is_int else (f"{leaf.name}.size({dim})", 1)
        return Dim(name, dict.fromkeys(axes, 1), low, step=step)

    def dims(self) -> Iterator[Dim]:
        taken: set[Axis] = set()
        only_masks = all(map(self._is_mask, self.axes))
        # Masks come last: models tolerate one of the wrong size, so eager alone cannot say what it goes with.
        for equal in _grouped(sorted(self.axes, key=self._is_mask), self._size):
            for axes in dict.fromkeys(self._subsets(equal)):
                if taken & set(axes) or (not only_masks and self._names_a_mask(axes)):
                    continue
                masked = self._with_masks(axes, equal)
                for moved in dict.fromkeys((masked + self._spanning_masks(masked), masked, axes)):
                    if step := self._step(moved):
                        taken.update(moved)
                        parts = self._split(moved)
                        yield from (self._dim(part, step if part == moved else self._step(part) or 1) for part in parts)
                        break

    def _names_a_mask(self, axes: Axes) -> bool:
        return all(self._is_mask(axis) and "mask" in self.inputs.leaves[axis[0]].name for axis in axes)


def learnt_dims(inputs: Inputs, axes: list[Axis], accepts: Callable[[Call], bool]) -> list[Dim]:
    """Only the given `axes` may vary. The dims come in the order of the arguments."""
    return sorted(_Learner(inputs, axes, accepts).dims(), key=lambda dim: next(iter(dim.axes)))
