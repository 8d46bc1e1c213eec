"""The strategy for the style of a case, which is what its inputs have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from hypothesis import strategies as st

from shapefuzz.strategies.draw import chance, integers, mix, pick, weighted
from shapefuzz.strategies.generate.builder import Style
from shapefuzz.strategies.input_kinds.layout import LAYOUTS, laid_out, layouts
from shapefuzz.strategies.input_kinds.subclass import wrappers
from shapefuzz.strategies.model import VIEWS, Input, Wrapper

Wrap = Callable[[st.DrawFn, Input], Input]

DIM_STYLES = {("dynamic",): 55, ("duck",): 18, ("dynamic", "dynamic", "duck", "static"): 23, ("static",): 4}
SYMBOLIC_SIZES = mix((1, 2, None), 2)


@dataclass(frozen=True)
class InputOdds:
    """How a profile draws inputs. Each int but `max_rank` is a percentage of cases."""

    dims: Mapping[tuple[str, ...], int] = field(default_factory=lambda: DIM_STYLES)
    unbacked: int = 0  # Some dims are marked as unbacked.
    gradients: int = 0
    empty: int = 0  # Sizes may be 0.
    multiples: int = 0  # Sizes are multiples of one unit.
    plain_layouts: int = 0
    views: int = 0  # Inputs are views of larger tensors.
    scalar: int = 15  # There is an int argument.
    max_rank: int = 5
    awkward_layouts: bool = False  # Contiguous inputs are rare.
    few_symbols: bool = False  # Most cases make only one or two distinct sizes symbolic.
    extremes: bool = False  # Sizes, types and numbers are those of `extremes`.
    computed_sizes: bool = False


def _awkward(draw: st.DrawFn, spec: Input) -> Input:
    spec = laid_out(spec, draw(layouts(len(spec.sizes), tuple(LAYOUTS))))
    spec = replace(spec, offset=draw(integers(1, 9))) if draw(chance(40)) else spec
    return replace(spec, view="strided") if draw(chance(8)) else spec


def _as_view(draw: st.DrawFn, spec: Input) -> Input:
    return replace(spec, view=pick(draw, VIEWS[1:]))


def _wrapping(draw: st.DrawFn, outer: Wrapper) -> Wrap:
    family = outer.family
    nested = draw(wrappers(family)) if family == "generated" and draw(chance(15)) else outer
    inner = () if nested == outer else (nested,)
    views = family in ("generated", "two_tensor", "dtensor") and draw(chance(18))

    def wrap(draw: st.DrawFn, spec: Input) -> Input:
        if family == "jagged" and (spec.name != "x0" or len(spec.sizes) < 2):
            return spec
        if family == "dtensor" and draw(chance(40)):
            # All operands share the mesh; placements vary.
            placed = replace(outer, traits=outer.traits[:2] + draw(wrappers(family)).traits[2:])
            spec = replace(spec, wrappers=(placed,))
        else:
            spec = replace(spec, wrappers=(*inner, outer))
        if any(("inner_shape", "transposed") in wrapper.traits for wrapper in spec.wrappers):
            # AOTAutograd makes the inner tensors of a tangent contiguous, which this class cannot represent.
            spec = replace(spec, requires_grad=False)
        return _as_view(draw, spec) if views and 0 not in spec.sizes else replace(spec, view=None)

    return wrap


def draw_style(draw: st.DrawFn, odds: InputOdds, wrapper: Wrapper | None) -> Style:
    def happens(percent: int) -> bool:
        return draw(chance(percent)) if 0 < percent < 100 else bool(percent)

    style = Style(
        ("dynamic", "dynamic", "unbacked") if happens(odds.unbacked) else draw(weighted(odds.dims)),
        empty=happens(odds.empty),
        gradients=happens(odds.gradients),
        plain_layouts=not happens(100 - odds.plain_layouts),
        max_rank=odds.max_rank,
        symbolic_sizes=draw(weighted(SYMBOLIC_SIZES)) if odds.few_symbols else None,
        unit=draw(integers(2, 5)) if happens(odds.multiples) else None,
        extremes=odds.extremes,
        computed_sizes=odds.computed_sizes,
    )
    if wrapper:
        style = replace(style, plain_layouts=style.plain_layouts or wrapper.family in ("dtensor", "jagged"))
        # Half of the jagged cases build the jagged tensor inside the program.
        return style if wrapper.family == "jagged" and happens(50) else replace(style, wrap=_wrapping(draw, wrapper))
    if odds.awkward_layouts:
        return replace(style, plain_layouts=True, wrap=_awkward)
    return replace(style, plain_layouts=True, wrap=_as_view) if happens(odds.views) else style
