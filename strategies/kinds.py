"""The kinds of case, and how one of each is drawn."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

import torch

from shapefuzz.strategies.calls import near_twin, with_later_calls
from shapefuzz.strategies.case import PATHS, VIEWS, Case, Input, path_of
from shapefuzz.strategies.chance import chance, weighted
from shapefuzz.strategies.draft import DTYPE_WEIGHTS, Draft, Style, draw_sizes
from shapefuzz.strategies.layout import LAYOUTS, laid_out
from shapefuzz.strategies.operands import Operands
from shapefuzz.strategies.ops import select_ops
from shapefuzz.strategies.subclasses import FAMILIES, draw_wrapper
from shapefuzz.strategies.writer import Weights, Writer

# Groups of the op table, and the steps that are no single op: arithmetic, paused and autocast.
CORE = {
    "view": 16, "copy": 7, "index": 10, "join": 9, "pointwise": 9, "reduce": 8, "matmul": 5, "window": 5,
    "norm": 4, "scatter": 8, "factory": 5, "mutate": 6, "arithmetic": 7, "paused": 4, "plugin": 20,
}  # fmt: skip
SINGLE_OPS = {**CORE, "arithmetic": 0, "paused": 0}
COMPILED = {**CORE, "paused": 0, "autocast": 3, "higher_order": 5, "vmap_index": 2}
WRAPPED = {"view": 10, "index": 10, "join": 8, "pointwise": 14, "reduce": 6, "matmul": 5, "copy": 3, "norm": 3}
FAMILY_STEPS = {"dtensor": {"dtensor": 40}, "jagged": {"jagged": 8, "norm": 10}, "parameter": {"mutate": 8}}

CORE_VARIANTS = (
    {"cached.warm": 9, "cached.static": 4, "cached.twin": 3, "cached.cold": 2, "cached.cuda": 1},
    {"proxy.symbolic": 8, "proxy.warm": 5, "proxy.pre_dispatch": 4, "proxy.fake": 1, "proxy.real": 1},
)
COMPILE_VARIANTS = {"compile.dynamic": 8, "compile.marked": 8, "compile.automatic": 3, "compile.static": 2}
OTHER_COMPILE_VARIANTS = {"compile.globals": 1, "compile.closure": 1, "compile.attribute": 1, "compile.in_fake_mode": 1}
EXPORT_VARIANTS = {"export.nonstrict": 5, "export.strict": 2, "export.ranged": 3}
ANY_COMPILED = {**COMPILE_VARIANTS, **OTHER_COMPILE_VARIANTS, **EXPORT_VARIANTS}
DIM_STYLES = {("dynamic",): 55, ("duck",): 18, ("dynamic", "dynamic", "duck", "static"): 23, ("static",): 4}


@dataclass(frozen=True)
class Kind:
    """`share` is the kind's part of a campaign's time, and `batch` the cases in one job.

    One variant is drawn from each table of `variants`. `calls` weighs the changes between compiled calls.
    """

    share: int
    batch: int
    steps: Weights
    lengths: tuple[int, ...]
    variants: tuple[Weights, ...]
    calls: Weights = field(default_factory=dict)

    @property
    def compiles(self) -> bool:
        return bool(self.calls)


KINDS = {
    "tensor": Kind(27, 12, CORE, (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 12, 20), CORE_VARIANTS),
    # Static and short, so cheap: most faults of strides and offsets need no more.
    "layout": Kind(9, 100, SINGLE_OPS, (1, 1, 2), ({"cached.static": 3, "cached.twin": 1},)),
    "arithmetic": Kind(7, 80, {"arithmetic": 1}, (1, 2, 3, 4), ({"fake.symbolic": 9, "proxy.symbolic": 1},)),
    "unbacked": Kind(
        8, 6, {**WRAPPED, "unbacked": 60, "arithmetic": 6}, (1, 2, 3, 4),
        ({"proxy.symbolic": 4, "cached.warm": 2, "compile.marked": 3, "compile.dynamic": 2, "export.nonstrict": 2},),
        {"data": 3, "grow": 1},
    ),
    "compiled": Kind(11, 3, COMPILED, (1, 2, 3, 4, 5), (ANY_COMPILED,), {"grow": 3, "neighbour": 5, "share": 1}),
    "aliasing": Kind(
        6, 4, {"view": 3, "index": 2, "pointwise": 4, "mutate": 1}, (2, 3),
        ({"compile.static": 3, "compile.dynamic": 2, "compile.automatic": 1},), {"share": 1},
    ),
    "subclass": Kind(
        33, 4, {**WRAPPED, "mutate": 2, "plugin": 10}, (1, 1, 2, 2, 3),
        ({**COMPILE_VARIANTS, "cached.warm": 4, "export.nonstrict": 1},), {"grow": 6, "neighbour": 1, "share": 1},
    ),
}  # fmt: skip
FAMILY_WEIGHTS = {"generated": 7, "dtensor": 9, "two_tensor": 3, "jagged": 3, "function": 1, "parameter": 1}


@dataclass(frozen=True)
class Scope:
    """What a campaign may draw from. `families=None` means all of them."""

    paths: tuple[str, ...] = PATHS
    ops: tuple[str, ...] = ()
    families: tuple[str, ...] | None = None
    backend: str | None = None

    @property
    def family_weights(self) -> Weights:
        names = FAMILIES if self.families is None else self.families
        compiled = "compile" in self.paths
        return {name: FAMILY_WEIGHTS.get(name, 9) for name in names if compiled or not FAMILIES[name].only_compiled}

    def variant_tables(self, kind: Kind) -> list[Weights]:
        """The kind's variants on the chosen paths. Where only `fake` is chosen, it stands in for `cached`."""
        tables = [{v: w for v, w in table.items() if path_of(v) in self.paths} for table in kind.variants]
        if "fake" in self.paths and "cached" not in self.paths and any("cached.warm" in t for t in kind.variants):
            tables.append({"fake.symbolic": 3, "fake.static": 1})
        return [table for table in tables if table]

    def kinds(self) -> list[str]:
        groups = {op.group for op in select_ops(self.ops)}
        return [
            name
            for name, kind in KINDS.items()
            if self.variant_tables(kind)
            and (not self.ops or any(kind.steps.get(group) for group in groups))
            and (name != "subclass" or self.family_weights)
        ]


def _dresser(rng: Random, family: str) -> Callable[[Random, Input], Input]:
    wrappers = (draw_wrapper(rng, family),)
    nested = draw_wrapper(rng, family) if family == "generated" and chance(rng, 15) else wrappers[0]
    inner = () if nested in wrappers else (nested,)
    views = chance(rng, 30) and family in ("generated", "two_tensor", "dtensor")

    def dress(rng: Random, spec: Input) -> Input:
        if family == "jagged" and (spec.name != "x0" or len(spec.sizes) < 2):
            return spec
        if family == "dtensor":
            # All operands share the mesh; placements vary.
            own = draw_wrapper(rng, family)
            placed = replace(own, traits=wrappers[0].traits[:2] + own.traits[2:]) if chance(rng, 40) else wrappers[0]
            spec = replace(spec, wrappers=(placed,))
        else:
            spec = replace(spec, wrappers=inner + wrappers)
        if any(("inner_shape", "transposed") in wrapper.traits for wrapper in spec.wrappers):
            # AOTAutograd makes the inner tensors of a tangent contiguous, which this class cannot represent.
            spec = replace(spec, requires_grad=False)
        return replace(spec, view=rng.choice(VIEWS[1:]) if views else None)

    return dress


def _awkward(rng: Random, spec: Input) -> Input:
    spec = laid_out(rng, spec, rng.choice(list(LAYOUTS)))
    return replace(spec, offset=rng.randint(1, 9)) if chance(rng, 40) else spec


def _draw_style(rng: Random, kind: str, family: str | None) -> Style:
    # Among subclasses, a static dim beside a dynamic one would pin it and hide the class's own doing.
    dims = weighted(rng, {dims: w for dims, w in DIM_STYLES.items() if kind != "subclass" or len(dims) == 1})
    if chance(rng, {"unbacked": 25, "subclass": 5}.get(kind, 0)):
        dims = ("dynamic", "dynamic", "unbacked")
    gradients = chance(rng, {"tensor": 8, "compiled": 35, "subclass": 70}.get(kind, 0))
    style = Style(dims, empty=kind in ("tensor", "compiled") and chance(rng, 11), gradients=gradients)
    if kind == "layout":
        return Style(("static",), empty=chance(rng, 5), dress=_awkward)
    if family:
        plain = family in ("dtensor", "jagged") or chance(rng, 70)
        style = replace(style, plain_layouts=plain, max_rank=3)
        # Half of the jagged cases build the jagged tensor inside the program.
        return style if family == "jagged" and chance(rng, 50) else replace(style, dress=_dresser(rng, family))
    return replace(style, plain_layouts=kind == "arithmetic" or (kind == "aliasing" and chance(rng, 80)))


def _add_first_inputs(writer: Writer, kind: str, family: str | None) -> None:
    draft, rng = writer.draft, writer.rng
    if kind == "arithmetic":
        draft.add_input([rng.randint(2, 24) for _ in range(rng.randint(1, 2))], "float32")
    else:
        sizes = draw_sizes(rng, draft.style, rng.randint(2, 3) if family in ("dtensor", "jagged") else None)
        dtype = "float32" if kind == "aliasing" or draft.style.gradients else weighted(rng, DTYPE_WEIGHTS)
        first = draft.add_input(sizes, dtype)
    if kind == "aliasing":
        second = draft.add_input(sizes if chance(rng, 75) else draw_sizes(rng, draft.style), dtype)
        if "mutate" in writer.groups:
            draft.values[:] = rng.sample([first, second], 2)
            written, read = draft.values
            draft.add_step(f"{written.code}.add_(10)")
            draft.values[:] = [written, read]
    elif family == "jagged" and not first.real.is_nested and "jagged" in writer.groups:
        draft.add_step(Operands(draft, writer.groups["jagged"][0].template).fill())
    elif kind != "layout" and chance(rng, 50 if kind == "arithmetic" else 15):
        draft.add_scalar(rng.randint(-9, 12) if kind == "arithmetic" else rng.randint(-2, 6))


def draw_case(
    rng: Random,
    kind_name: str,
    scope: Scope | None = None,
    announce: Callable[[Case], None] | None = None,
    length: int | None = None,
) -> Case:
    scope, kind = scope or Scope(), KINDS[kind_name]
    family = weighted(rng, scope.family_weights) if kind_name == "subclass" else None
    if kind_name == "aliasing" and "parameter" in scope.family_weights and chance(rng, 15):
        family = "parameter"
    draft = Draft(rng, _draw_style(rng, kind_name, family), announce)
    weights = {**kind.steps, **FAMILY_STEPS.get(family or "", {})}
    writer = Writer(draft, select_ops(scope.ops), weights, only_ops=bool(scope.ops))
    length = length or rng.choice(kind.lengths)
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if not writer.insist(lambda: _add_first_inputs(writer, kind_name, family)):
            draft.style = Style()
            draft.add_input([2, 3], "float32")
        invalid = kind_name == "tensor" and chance(rng, 5)
        while len(draft.steps) < length - invalid and writer.insist(writer.add):
            pass
        if invalid:
            writer.insist(lambda: writer.add(sloppy=True), keep_invalid=True)
    del draft.steps[max(length, 20) :]
    return _surround(rng, draft.finish(), kind, scope, family)


def _surround(rng: Random, case: Case, kind: Kind, scope: Scope, family: str | None) -> Case:
    tables = scope.variant_tables(kind)
    if family and FAMILIES[family].only_compiled:
        tables = [COMPILE_VARIANTS]
    case = replace(case, variants=tuple(weighted(rng, table) for table in tables))
    if "cached.twin" in case.variants:
        case = replace(case, twin=near_twin(rng, case))
    if path_of(case.variants[0]) in ("compile", "export"):
        backend = scope.backend or weighted(rng, {"aot_eager": 6, "eager": 1})
        # Intermediates that are not returned take another way through AOTAutograd.
        case = replace(case, outputs=case.outputs[-1:]) if chance(rng, 40) else case
        case = with_later_calls(rng, replace(case, backend=backend), kind.calls)
    return case
