"""The strategies that users call: they check their arguments, and hand over to the generator."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from hypothesis import note
from hypothesis import strategies as st

from shapefuzz.strategies.case.source import build_inputs, class_sources
from shapefuzz.strategies.draw import integers, pick, weighted
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.generate.builder import SIZE_WEIGHTS
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import PROFILES, STARTING_WITH_A_LISTED_OP, Scope
from shapefuzz.strategies.generate.programs import Hints, cases_of
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, contiguous, laid_out
from shapefuzz.strategies.input_kinds.layout import layouts as layouts_of_rank
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, wrappers
from shapefuzz.strategies.model import DTYPES, Case, Input

_MAX_RANK = 5
# A tensor of this many elements is within the limit for a case in any dtype, and with gaps between its elements.
_MAX_ELEMENTS = 1 << 18


def _require_range(what: str, low: int, high: int, least: int, most: int) -> None:
    if not least <= low <= high <= most:
        raise UsageError(f"write {least} <= min_{what} <= max_{what} <= {most}, not {low} and {high}")


def _known(what: str, chosen: Iterable[object], known: Iterable[str]) -> tuple[str, ...]:
    names = tuple(str(item).removeprefix("torch.") for item in ([chosen] if isinstance(chosen, str) else chosen))
    if not names:
        raise UsageError(f"give at least one {what}")
    for name in names:
        require_known(what, name, known)
    return names


def _sizes(min_size: int, max_size: int | None) -> st.SearchStrategy[int]:
    """With no upper bound, sizes are as small as in a campaign."""
    if max_size is not None:
        return integers(min_size, max_size)
    usual = {size: weight for size, weight in sorted({0: 6, **SIZE_WEIGHTS}.items()) if size >= min_size}
    return weighted(usual) if len(usual) > 2 else integers(min_size, min_size + 16)


@st.composite
def _inputs(
    draw: st.DrawFn, ranks: range, min_size: int, max_size: int | None, dtypes: Sequence[str], layouts: tuple[str, ...]
) -> Input:
    rank, sizes, room = pick(draw, ranks), list[int](), _MAX_ELEMENTS
    for later_dims in reversed(range(rank)):
        largest = room // max(min_size, 1) ** later_dims
        sizes.append(min(draw(_sizes(min_size, max_size)), largest))
        room //= max(sizes[-1], 1)
    dims = tuple(pick(draw, ("static", "duck", "dynamic")) for _ in sizes)
    spec = Input("x0", tuple(sizes), contiguous(sizes), dims, dtype=pick(draw, dtypes))
    return laid_out(spec, draw(layouts_of_rank(rank, layouts)))


def inputs(
    *,
    min_rank: int = 0,
    max_rank: int = _MAX_RANK,
    dtypes: Sequence[torch.dtype | str] = DTYPES,
    layouts: Sequence[str] = tuple(LAYOUTS),
    min_size: int = 0,
    max_size: int | None = None,
) -> st.SearchStrategy[Input]:
    """Descriptions of tensors, with each dim static, duck-sized or dynamic. The bounds on sizes hold for each dim."""
    _require_range("rank", min_rank, max_rank, 0, _MAX_RANK)
    _require_range("size", min_size, min_size if max_size is None else max_size, 0, _MAX_ELEMENTS)
    ranks = range(min_rank, 1 + max(rank for rank in range(max_rank + 1) if min_size**rank <= _MAX_ELEMENTS))
    if not ranks:
        raise UsageError(f"a tensor has at most {_MAX_ELEMENTS} elements: lower min_size or min_rank")
    return _inputs(ranks, min_size, max_size, _known("dtype", dtypes, DTYPES), _known("layout", layouts, LAYOUTS))


@st.composite
def _tensors(draw: st.DrawFn, specs: st.SearchStrategy[Input], families: Sequence[str] = ()) -> torch.Tensor:
    spec = draw(specs)
    if families:
        family = pick(draw, families)
        spec = replace(spec, wrappers=(draw(wrappers(family)),))
    tensor: torch.Tensor = build_inputs((spec,))[0]
    # A tensor's repr leaves out what most failures depend on.
    note(f"Tensor with sizes {spec.sizes}, strides {spec.strides}, offset {spec.offset} and dtype {spec.dtype}")
    for wrapper in spec.wrappers:
        note("\n".join([f"Wrapped in {wrapper.family} with {dict(wrapper.traits)}", *class_sources(((spec,),))]))
    return tensor


def tensors(
    *,
    min_rank: int = 0,
    max_rank: int = _MAX_RANK,
    dtypes: Sequence[torch.dtype | str] = DTYPES,
    layouts: Sequence[str] = tuple(LAYOUTS),
    min_size: int = 0,
    max_size: int | None = None,
) -> st.SearchStrategy[torch.Tensor]:
    """Real CPU tensors. A failing example prints their strides."""
    return _tensors(
        inputs(
            min_rank=min_rank, max_rank=max_rank, dtypes=dtypes, layouts=layouts, min_size=min_size, max_size=max_size
        )
    )


def subclass_tensors(
    *,
    families: Sequence[str] = ("generated",),
    min_rank: int = 0,
    max_rank: int = 3,
    dtypes: Sequence[torch.dtype | str] = ("float32",),
    layouts: Sequence[str] = tuple(LAYOUTS),
    min_size: int = 0,
    max_size: int | None = None,
) -> st.SearchStrategy[torch.Tensor]:
    """Instances of tensor subclasses, around tensors such as `tensors` gives. For `generated`, the class is drawn."""
    names = _known("subclass family", families, FAMILIES)
    if "jagged" in names and min_rank < 1:
        raise UsageError("a jagged tensor needs rows to split: write min_rank=1 or more")
    specs = inputs(
        min_rank=min_rank, max_rank=max_rank, dtypes=dtypes, layouts=layouts, min_size=min_size, max_size=max_size
    )
    return _tensors(specs, names)


def cases(
    *, kind: str = "tensor", min_steps: int = 1, max_steps: int = 20, ops: Sequence[str] = ()
) -> st.SearchStrategy[Case]:
    """Programs with their inputs. `ops` are globs; steps that make an op's operands come on top."""
    require_known("kind", kind, PROFILES)
    _require_range("steps", min_steps, max_steps, 1, 200)
    scope = Scope(
        ops=(ops,) if isinstance(ops, str) else tuple(ops),
        opinfo=kind in (*STARTING_WITH_A_LISTED_OP, "module") or bool(ops),
    )
    if scope.opinfo:
        load_opinfo()
    if kind not in scope.profiles():
        raise UsageError(f"cases of kind {kind!r} use none of the ops {list(scope.ops)}")
    drawn = cases_of(kind, scope, lengths=range(min_steps, max_steps + 1))
    return _drawn_afresh(drawn.map(lambda case: _first_steps(case, max_steps)))


def _drawn_afresh(strategy: st.SearchStrategy[Case]) -> st.SearchStrategy[Case]:
    """Hypothesis follows an example with near copies, most of them the same program, except in a unique list."""
    return st.lists(strategy, min_size=1, max_size=1, unique_by=id).map(lambda cases: cases[0])


def _first_steps(case: Case, count: int) -> Case:
    steps = case.steps[:count]
    outputs = tuple(step.name for step in steps if step.name in case.outputs)
    return replace(case, steps=steps, outputs=outputs)


def arithmetic_cases(*, max_steps: int = 4) -> st.SearchStrategy[Case]:
    """Programs of size arithmetic alone."""
    return cases(kind="arithmetic", max_steps=max_steps)


def subclass_cases(*, families: Sequence[str] = ("generated",)) -> st.SearchStrategy[Case]:
    """Programs whose inputs are tensor subclasses. For `generated`, the class itself is drawn."""
    scope = Scope(families=_known("subclass family", families, FAMILIES), opinfo=False)
    # The cheaper profile comes first, and so examples shrink to it.
    return st.one_of([cases_of(name, scope) for name in ("traced_subclass", "subclass") if name in scope.profiles()])


def mutants(case: Case, *donors: Case, kind: str = "tensor") -> st.SearchStrategy[Case]:
    """The case with other inputs, arguments and variants, spliced with the donors, and a few steps longer."""
    require_known("kind", kind, PROFILES.keys() - STARTING_WITH_A_LISTED_OP)
    return cases_of(kind, Scope(opinfo=False), Hints(parents=(case, *donors)))
