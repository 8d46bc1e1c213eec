"""The generator as Hypothesis strategies. Hypothesis makes every choice, so examples shrink."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

import torch
from hypothesis import strategies as st

from shapefuzz.strategies.case.source import build_inputs
from shapefuzz.strategies.draw import chance
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.generate.builder import Style, draw_input, draw_sizes
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.strategies.generate.programs import Hints, draw_case
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, laid_out
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import DTYPES, Case, Input

_RANDOMS = st.randoms(note_method_calls=False, use_true_random=False)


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


def inputs(
    *,
    min_rank: int = 0,
    max_rank: int = 5,
    dtypes: Sequence[torch.dtype | str] = DTYPES,
    layouts: Sequence[str] = tuple(LAYOUTS),
) -> st.SearchStrategy[Input]:
    """Descriptions of tensors, with each dim static, duck-sized or dynamic."""
    _require_range("rank", min_rank, max_rank, 0, 5)
    dtype_names, layout_names = _known("dtype", dtypes, DTYPES), _known("layout", layouts, LAYOUTS)

    def draw(rng: Random) -> Input:
        style = Style(("static", "duck", "dynamic"), empty=chance(rng, 20))
        sizes = draw_sizes(rng, style, rng.randint(min_rank, max_rank))
        return laid_out(rng, draw_input(rng, style, "x0", sizes, rng.choice(dtype_names)), rng.choice(layout_names))

    return _RANDOMS.map(draw)


def tensors(
    *,
    min_rank: int = 0,
    max_rank: int = 5,
    dtypes: Sequence[torch.dtype | str] = DTYPES,
    layouts: Sequence[str] = tuple(LAYOUTS),
) -> st.SearchStrategy[torch.Tensor]:
    """Real CPU tensors."""
    specs = inputs(min_rank=min_rank, max_rank=max_rank, dtypes=dtypes, layouts=layouts)
    return specs.map(lambda spec: build_inputs((spec,))[0])


def cases(
    *, kind: str = "tensor", min_steps: int = 1, max_steps: int = 20, ops: Sequence[str] = ()
) -> st.SearchStrategy[Case]:
    """Programs with their inputs. `ops` are globs; steps that make an op's operands come on top."""
    require_known("kind", kind, PROFILES)
    _require_range("steps", min_steps, max_steps, 1, 200)
    scope = Scope(ops=(ops,) if isinstance(ops, str) else tuple(ops), opinfo=kind == "opinfo" or bool(ops))
    if scope.opinfo:
        load_opinfo()
    if kind not in scope.profiles():
        raise UsageError(f"cases of kind {kind!r} use none of the ops {list(scope.ops)}")
    drawn = _RANDOMS.map(lambda rng: draw_case(rng, kind, scope, length=rng.randint(min_steps, max_steps)))
    return drawn.map(lambda case: _first_steps(case, max_steps))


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
    return _RANDOMS.map(lambda rng: draw_case(rng, "subclass", scope))


def mutants(case: Case, *donors: Case, kind: str = "tensor") -> st.SearchStrategy[Case]:
    """The case with other inputs, arguments and variants, spliced with the donors, and a few steps longer."""
    require_known("kind", kind, PROFILES.keys() - {"opinfo"})
    return _RANDOMS.map(lambda rng: draw_case(rng, kind, Scope(opinfo=False), hints=Hints(parents=(case, *donors))))
