"""The trials to run, the most telling first."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, combinations
from random import Random
from typing import Any

from torch.utils._pytree import tree_leaves

from shapefuzz.checks.model.comparing import summary
from shapefuzz.checks.model.search.constants import collecting
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import DATA, LAYOUTS, WITH_NAN, Call, Trial
from shapefuzz.checks.model.subject import Subject
from shapefuzz.oracles.tolerance.dispatch import OnPlainTensors, OpCall, plain_tensors
from shapefuzz.strategies.draw import in_turns

OUT_OF_TIME = "the time was up"
_MB = 1 << 20
# A call's cost is the bytes of all tensors that eager makes for it. A larger example raises these limits.
_MOST_COST, _MOST_COST_IN_ALL = 512 * _MB, 3072 * _MB
_MOST_INPUT, _MOST_DECLARED_INPUT = 4 * _MB, 64 * _MB
# A dim with no declared end goes past both this and the constants in the code, up to the second number.
_LONG, _LONGEST = 129, 4097
_MODEST = 25
_COMMON_SIZES = (2, 3, 8, 16, 17, 4, 7, 32, 33, 64, 65, 128, 9, 15, 31, 63, 5, 6, 12, 24, 100, 256, 257, 512, 513)


class _Meter(OnPlainTensors):
    cost = 0

    def handle(self, call: OpCall) -> Any:
        out = call.run()
        self.cost += 0 if call.is_view else sum(tensor.nbytes for tensor in plain_tensors(tree_leaves(out)))
        return out


class EagerFilter:
    """Asks eager about each call once. `refusals` has its error for each call that it rejects."""

    def __init__(self, subject: Subject, before_call: Callable[[Call], bool]) -> None:
        self.subject, self.before_call = subject, before_call
        self.costs: dict[Call, int] = {}
        self.refusals: dict[Call, str] = {}

    def accepts(self, call: Call) -> bool:
        if call not in self.costs and call not in self.refusals:
            if not self.before_call(call):
                self.refusals[call] = OUT_OF_TIME
            elif error := self.subject.eager((call,), mode=(meter := _Meter())).error:
                self.refusals[call] = f"eager raises {summary(error)}"
            else:
                self.costs[call] = max(1, meter.cost)
        return call in self.costs


class Plan:
    """`limits` says, for each dim that is not tried over all that was wanted, where it ends and why."""

    def __init__(self, eager: EagerFilter, dims: list[Dim], rng: Random) -> None:
        self.eager, self.dims, self.rng, self.inputs = eager, dims, rng, eager.subject.inputs
        self.example = self.inputs.example
        self.limits: list[str] = []
        self._own: set[int] = set()
        self._of_libraries: set[int] = set()
        eager.subject.eager((self.example,), mode=collecting(self._own, self._of_libraries))
        self._most_cost = max(_MOST_COST, 2 * eager.costs[self.example])
        most_input = _MOST_DECLARED_INPUT if any(dim.high for dim in dims) else _MOST_INPUT
        self._most_input = max(most_input, 3 * self.inputs.bytes_of(self.example) // 2)
        self.small = self._small()
        self._exponents = dict.fromkeys(dims, 1.0)
        self.lowest = {dim: self._lowest(dim) for dim in dims}
        self.highest = {dim: self._highest(dim) for dim in dims}

    def with_size(self, call: Call, dim: Dim, size: int) -> Call:
        return dim.set_in(call, dim.allowed(size, self.example))

    def _small(self) -> Call:
        """Other dims have these sizes while one dim is varied. They are not 1, which is special to the compiler."""
        call = self.example
        for place, dim in enumerate(self.dims):
            size = dim.size_in(call)
            other = self.with_size(call, dim, (3 if size < 2 else _MODEST) + 2 * place)
            if not 2 <= size <= 2 * _MODEST and self.eager.accepts(other):
                call = other
        return call

    def _edge(self, dim: Dim, accepted: int, rejected: int) -> int:
        """The last size that eager accepts, on the way from one to the other."""
        while abs(rejected - accepted) > dim.step:
            middle = accepted + (rejected - accepted) // dim.step // 2 * dim.step
            if self.eager.accepts(dim.set_in(self.small, middle)):
                accepted = middle
            else:
                rejected = middle
        side = "above" if rejected > accepted else "below"
        why = self.eager.refusals[dim.set_in(self.small, rejected)]
        self.limits.append(f"{dim.name} {side} {accepted}: {why}")
        return accepted

    def _lowest(self, dim: Dim) -> int:
        low = dim.allowed(dim.low, self.example)
        if low > 1 and not dim.promised and dim.step > 1:
            self.limits.append(f"{dim.name} below {low}: eager takes it only in steps of {dim.step}")
        return low if self.eager.accepts(dim.set_in(self.small, low)) else self._edge(dim, dim.size_in(self.small), low)

    def _highest(self, dim: Dim) -> int:
        """Climbs, so that a size is tried only once its cost can be foreseen."""
        start = size = dim.size_in(self.small)
        constants = (number + 1 for number in self._own | self._of_libraries if number < _LONGEST)
        past_own = (number + 1 for number in self._own if number < _LONGEST)
        largest_given = max(map(dim.size_in, (self.example, *self.inputs.further)))
        unbounded = max(_LONG, largest_given + 3, *past_own, *(n for n in constants if n <= 1025))
        wanted = dim.allowed(dim.high or unbounded, self.example)
        while size < wanted:
            steps = (dim.allowed(min(wanted, math.ceil(max(size, 1) * by)), self.example) for by in (4, 2, 1.25))
            larger = next((n for n in steps if n > size and self.is_affordable(dim.set_in(self.small, n))), None)
            if larger is None:
                if dim.high or size < _LONG:
                    self.limits.append(f"{dim.name} above {size}: it would take too much memory")
                break
            call = dim.set_in(self.small, larger)
            if not self.eager.accepts(call):
                return self._edge(dim, size, larger)
            growth = self.eager.costs[call] / self.eager.costs[self.small]
            scale = max(2, larger / max(start, 1))
            size, self._exponents[dim] = larger, max(1.0, math.log(growth, scale))
        return size

    def cost(self, call: Call) -> float:
        ratios = {dim: max(1, dim.size_in(call)) / max(1, dim.size_in(self.small)) for dim in self.dims}
        foreseen = self.eager.costs[self.small] * math.prod(r ** self._exponents[dim] for dim, r in ratios.items())
        return self.eager.costs.get(call, foreseen)

    def is_affordable(self, call: Call) -> bool:
        return self.cost(call) <= self._most_cost and self.inputs.bytes_of(call) <= self._most_input

    def _at(self, sizes: dict[Dim, int], call: Call | None = None) -> Call:
        call = call or self.small
        for dim, size in sizes.items():
            call = self.with_size(call, dim, min(max(size, self.lowest[dim]), self.highest[dim]))
        return call

    def _all_changed(self) -> Call:
        """Every dim differs from the example's and from the others, so that one compile makes them all dynamic."""
        call, used = self.small, {0, 1}
        for dim in self.dims:
            old, start = dim.size_in(self.example), dim.size_in(self.small)
            for steps in (0, 1, 2, 3, -1, -2, 4):
                other = self._at({dim: start + steps * dim.step}, call)
                if dim.size_in(other) not in {old, *used} and self.eager.accepts(other):
                    call = other
                    break
            used.add(dim.size_in(call))
        return call

    def traceable(self) -> Call:
        """The example, with its dims of size 1 made larger: export would take those for constants."""
        call = self.example
        for dim in self.dims:
            is_int = self.inputs.leaves[next(iter(dim.axes))[0]].is_int
            larger = dim.set_in(call, dim.size_in(self.small))
            if dim.size_in(call) == 1 and not is_int and self.eager.accepts(larger):
                call = larger
        return call

    def _bounds(self, changed: Call) -> Iterator[Call]:
        yield from (self.example, changed, *self.inputs.further)
        for batch in self.dims[:1]:
            # One more compile is all that a costly model may get, and a long single sequence needs just that one.
            for length in self.dims[1:2]:
                yield self._at({batch: 1, length: _LONG}, changed)
            yield self._at({batch: 1}, changed)
        yield from (self._at({dim: self.highest[dim]}) for dim in reversed(self.dims))
        yield from (self._at({dim: self.lowest[dim]}, changed) for dim in self.dims)
        yield from (self._at(self.lowest), self._at(self.highest))
        for dim in self.dims:
            yield self._at({**self.lowest, dim: self.highest[dim]})
        yield from filter(self.eager.accepts, (dim.set_in(changed, 0) for dim in self.dims if dim.may_be_empty))

    def _each_dim_at(self, sizes: Iterable[int]) -> Iterator[Call]:
        for size in sizes:
            fitting = [dim for dim in reversed(self.dims) if self.lowest[dim] <= size <= self.highest[dim]]
            yield from (self._at({dim: size}) for dim in fitting)

    def _around(self, constants: set[int]) -> Iterator[Call]:
        ordered = sorted(constants, key=lambda number: (number < 5, number))
        for times, plus in ((1, 1), (1, 0), (1, -1), (2, 0), (2, 1)):
            yield from self._each_dim_at(times * number + plus for number in ordered)

    def _equal_and_unequal(self, changed: Call) -> Iterator[Call]:
        for a, b in combinations(self.dims, 2):
            size = max(a.size_in(changed), b.size_in(changed))
            for more_a, more_b in ((0, 0), (3, 0), (0, 3)):
                yield self._at({a: size + more_a, b: size + more_b}, changed)
        for size in (2, 3, 8):
            yield self._at(dict.fromkeys(self.dims, size))

    def _random(self) -> Iterator[Call]:
        for _ in range(200):
            tops = {dim: max(self.lowest[dim], min(self.highest[dim], self.rng.choice((8, 40)))) for dim in self.dims}
            call = self._at({dim: self.rng.randint(self.lowest[dim], top) for dim, top in tops.items()})
            yield replace(call, data=self.rng.choice(("", *DATA)))

    def _contents(self, changed: Call) -> Iterator[Call]:
        layouts = (replace(changed, layout=layout) for layout in LAYOUTS)
        # An artefact that is meant to be lossy may have no NaN, as integers have none.
        data = (replace(changed, data=data) for data in (*DATA, *[WITH_NAN] * (not self.eager.subject.tolerances)))
        others = (replace(changed, example=call.example, data=data) for data in DATA for call in self.inputs.further)
        apart = [replace(self.example, apart=True)] * bool(self.inputs.repeated)
        return in_turns(apart, [replace(self.example, shared=True)], data, layouts, others)

    def _integers(self, changed: Call) -> Iterator[Call]:
        near = (number + step for step in (0, -1, 1) for number in sorted(self._own, reverse=True))
        if any(leaf.holds_integers for leaf in self.inputs.leaves):
            yield from (replace(changed, integer=number) for number in dict.fromkeys((0, 1, *near)))

    def trials(self, count: int) -> list[Trial]:
        """The bounds of every dim, and `count` further trials."""
        changed = self._all_changed()
        longer = self._at(dict.fromkeys(self.dims[-1:], 40), changed)
        sequences = [(self.example,) * 3, (longer, changed), (changed, longer)]
        if self.eager.subject.changes_its_arguments():
            sequences.insert(0, (self.example, *[replace(self.example, again=True)] * 2))
        bounds = self.bounds = list(self._bounds(changed))
        kinds = (
            self._contents(changed),
            self._around(self._own),
            self._integers(changed),
            self._equal_and_unequal(changed),
            self._around(self._of_libraries),
            self._each_dim_at(_COMMON_SIZES),
        )
        further = in_turns(*(((call,) for call in kind) for kind in kinds), sequences)
        chosen: dict[object, Trial] = {}
        budget, wanted = max(_MOST_COST_IN_ALL, 10 * self.eager.costs[self.example]), len(set(bounds)) + count
        for place, trial in enumerate(chain(((call,) for call in bounds), further, ((c,) for c in self._random()))):
            if len(chosen) >= wanted:
                break
            sources, cost = tuple((self.inputs.source(c), c.again) for c in trial), sum(map(self.cost, trial))
            fits = place < len(bounds) or cost <= budget / max(8, (wanted - len(chosen)) / 4)
            if sources not in chosen and fits and all(map(self.is_affordable, trial)):
                chosen[sources] = trial
                budget -= int(cost) if place >= len(bounds) else 0
        return list(chosen.values())
