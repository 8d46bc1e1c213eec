"""Which cells there are, in an order of which any prefix is a fair sample."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, filterfalse
from random import Random

from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.cells.building import SIZE_EXPRESSIONS, UNBACKED
from shapefuzz.strategies.cells.cell import INDUCTOR, TARGETS, TRACED, Cell
from shapefuzz.strategies.cells.inputs import CHANGES, USUAL
from shapefuzz.strategies.draw import in_turns
from shapefuzz.strategies.generate.listings.forms import BACKWARD, FUNCTION, MIXED
from shapefuzz.strategies.generate.listings.listing import ATEN, ERROR, MODULE, PATTERN, Listing
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.generate.ops.samples import takes_sizes
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.model import DTYPES, path_of

# A cell's place in the order: each op in each dtype; then each op with each other choice; then the rest.
TIERS = OP_BY_DTYPE, PAIRS, REST = range(3)
_WITH_SYMBOLS = (TRACED, "export", "dynamic inductor")


@dataclass(frozen=True)
class Cells:
    """Those of a scope and a shard."""

    scope: Scope
    shard: tuple[int, int] = (1, 1)

    @cached_property
    def listings(self) -> list[Listing]:
        names = {op.name for op in self.scope.selected_ops()}
        chosen = (listing for listing in LISTINGS.values() if not self.scope.ops or listing.op in names)
        return [listing for listing in chosen if self.scope.opinfo and listing.group != MODULE and self.dtypes(listing)]

    @cached_property
    def variants(self) -> dict[str, tuple[str, ...]]:
        """For each target that the scope allows."""
        families = self.scope.families
        allowed = {
            name: tuple(v for v in target.variants if path_of(v) in self.scope.paths and not missing_for(v))
            for name, target in TARGETS.items()
            if not target.family or families is None or target.family in families
        }
        return {name: variants for name, variants in allowed.items() if variants}

    @cached_property
    def paths(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(dict.fromkeys(map(path_of, variants))) for name, variants in self.variants.items()}

    def dtypes(self, listing: Listing) -> list[str]:
        return [dtype for dtype in listing.dtypes if not self.scope.dtypes or dtype in self.scope.dtypes]

    def _choices(self, listing: Listing, target: str) -> Iterator[tuple[str, str, Sequence[str]]]:
        """Beyond the usual call: each form and inputs, with the dtypes that it comes in."""
        dtypes = [dtype for dtype in self.dtypes(listing) if dtype in DTYPES]
        differentiable = [dtype for dtype in dtypes if dtype in listing.backward_dtypes]
        is_main = target in (TRACED, INDUCTOR)
        base = [dtype for dtype in dtypes if dtype == listing.base]
        if takes_sizes(listing.op) and target in _WITH_SYMBOLS:
            yield FUNCTION, SIZE_EXPRESSIONS, base
        if TARGETS[target].for_each_call:
            kinds = [kind for kind in listing.samples if kind != ERROR or target == TRACED]
            samples = [f"{kind} {position}" for kind in kinds for position in range(len(listing.samples[kind]))]
            yield from ((FUNCTION, inputs, base) for inputs in samples)
            # Integers and floats take other code, and often other checks.
            both = [*base, *(dtype for dtype in dtypes if dtype == "int64" != listing.base and is_main)]
            yield from ((FUNCTION, inputs, both) for inputs in listing.arguments)
        if not is_main:
            yield from ((FUNCTION, USUAL, dtypes), (BACKWARD, USUAL, differentiable))
        elif listing.group != PATTERN:
            yield FUNCTION, USUAL, differentiable
            yield from ((form, USUAL, [d for d in dtypes if MIXED + d != form]) for form in listing.forms)
            yield from ((FUNCTION, inputs, dtypes) for inputs in (*CHANGES, *[UNBACKED] * (target == TRACED)))

    def _of_op(self, listing: Listing, targets: Sequence[str], tier: int, seed: object) -> list[Cell]:
        rng, cells = Random(f"{seed}/{listing.name}"), list[Cell]()
        for target in targets if listing.group != PATTERN else {INDUCTOR} & set(targets):
            if target in (TRACED, INDUCTOR):
                forms = {d: BACKWARD if d in listing.backward_dtypes else FUNCTION for d in self.dtypes(listing)}
                usual = [Cell(listing.name, dtype, form, USUAL, target) for dtype, form in forms.items()]
                # The ops come before rare overloads of them, and before patterns.
                cells += usual if tier == (PAIRS if listing.group in (ATEN, PATTERN) else OP_BY_DTYPE) else ()
            for form, inputs, dtypes in self._choices(listing, target) if listing.samples and tier else ():
                first = rng.choice(dtypes) if dtypes else None
                chosen = (dtype for dtype in dtypes if (dtype == first) == (tier == PAIRS))
                cells += [Cell(listing.name, dtype, form, inputs, target) for dtype in chosen]
        index, count = self.shard
        return [cell for cell in cells if cell.number % count == index - 1] if count > 1 else cells

    def __iter__(self) -> Iterator[Cell]:
        return (c for op in self.listings for tier in TIERS for c in self._of_op(op, list(self.variants), tier, 0))

    def in_order(
        self, core: bool, tiers: Sequence[int], seed: object, distances: Mapping[str, int] | None = None
    ) -> Iterator[Cell]:
        """Those on the core paths, or those on the others. The ops take turns, and each starts with a float.

        With `distances` from a target, the ops at each get twice the turns that all of those further away get together.
        """
        targets = [name for name in self.variants if TARGETS[name].is_core == core]
        rng, by_distance = Random(f"{seed}/{core}"), defaultdict[int, list[list[Cell]]](list)
        for listing in rng.sample(self.listings, len(self.listings)):
            cells = [cell for tier in tiers for cell in self._of_op(listing, targets, tier, seed)]
            rng.shuffle(cells)
            cells = _favouring_other_arguments(listing, cells) if distances else cells
            with_symbols = (cell for cell in cells if (cell.inputs, cell.target) == (SIZE_EXPRESSIONS, TRACED))
            first = next(chain(with_symbols, filter(_is_ordinary, cells)), None)
            by_distance[(distances or {}).get(listing.op, 0)].append(sorted(cells, key=lambda cell: cell is not first))
        ordered: Iterator[Cell] = iter(())
        for distance in sorted(by_distance, reverse=True):
            nearer = in_turns(*by_distance[distance])
            ordered = in_turns(nearer, nearer, ordered)
        return ordered


def _favouring_other_arguments(listing: Listing, cells: list[Cell]) -> list[Cell]:
    """Every second cell varies the arguments, since an op's code branches on those more than on dtypes or layouts."""

    def has_other_arguments(cell: Cell) -> bool:
        return cell.inputs in listing.arguments or cell.inputs.rpartition(" ")[0] in listing.samples

    return list(in_turns(filter(has_other_arguments, cells), filterfalse(has_other_arguments, cells)))


def _is_ordinary(cell: Cell) -> bool:
    is_usual = cell.inputs == USUAL and cell.form in (FUNCTION, BACKWARD) and cell.target in (TRACED, INDUCTOR)
    return is_usual and cell.dtype in DTYPES and "float" in cell.dtype
