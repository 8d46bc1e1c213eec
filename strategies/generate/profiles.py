"""Profiles, which weigh the steps and variants of a case, and the scope that a campaign is limited to."""

from dataclasses import dataclass, field

from shapefuzz.strategies.generate.ops.registry import Op, select_ops
from shapefuzz.strategies.generate.steps import Weights
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import PATHS, VARIANTS, compiles, path_of

# Groups of the op table, and the steps that are no single op: arithmetic, paused, autocast and again.
CORE = {
    "reshape": 6, "view": 11, "copy": 7, "index": 10, "join": 9, "pointwise": 9, "reduce": 8, "matmul": 5,
    "window": 5, "norm": 4, "scatter": 8, "factory": 5, "mutate": 6, "arithmetic": 7, "paused": 4, "plugin": 20,
    "opinfo": 8, "again": 3,
}  # fmt: skip
SINGLE_OPS = {**CORE, "arithmetic": 0, "paused": 0, "opinfo": 35, "view": 16, "again": 20}
# The groups in which one operand has to suit another.
REFUSING = {"index": 2, "join": 2, "pointwise": 3, "matmul": 5, "window": 2, "norm": 1, "scatter": 5, "mutate": 2}
COMPILED = {**CORE, "paused": 0, "autocast": 3, "higher_order": 6, "vmap_index": 6}
WRAPPED = {
    "reshape": 4, "view": 6, "index": 10, "join": 8, "pointwise": 14, "reduce": 6, "matmul": 5, "copy": 3, "norm": 3,
}  # fmt: skip
FAMILY_STEPS = {"dtensor": {"dtensor": 40}, "jagged": {"jagged": 40}, "parameter": {"mutate": 8}}

CORE_VARIANTS = (
    {"cached.warm": 9, "cached.static": 4, "cached.twin": 3, "cached.cold": 2, "cached.cuda": 1},
    {"proxy.symbolic": 8, "proxy.warm": 5, "proxy.pre_dispatch": 4, "proxy.fake": 1, "proxy.real": 1},
)
COMPILE_VARIANTS = {"compile.dynamic": 8, "compile.marked": 8, "compile.automatic": 3, "compile.static": 2}
OTHER_COMPILE_VARIANTS = {"compile.globals": 1, "compile.closure": 1, "compile.attribute": 1, "compile.in_fake_mode": 1}
EXPORT_VARIANTS = {"export.nonstrict": 5, "export.strict": 2, "export.ranged": 4, "export.decomposed": 2}
ANY_COMPILED = {**COMPILE_VARIANTS, **OTHER_COMPILE_VARIANTS, **EXPORT_VARIANTS}
DIM_STYLES = {("dynamic",): 55, ("duck",): 18, ("dynamic", "dynamic", "duck", "static"): 23, ("static",): 4}
SYMBOLIC_SIZES = {1: 25, 2: 55, None: 20}


@dataclass(frozen=True)
class Profile:
    """A recipe for cases. `share` is its part of a campaign's time, and `batch` the cases in one job.

    One variant is drawn from each table of `variants`. `calls` weighs the changes between compiled calls.
    `mutants` is the percentage of cases that a guided campaign mutates from its corpus. It is 0 where a case is so
    cheap that steering costs more than it gains.
    """

    share: int
    batch: int
    steps: Weights
    lengths: tuple[int, ...]
    variants: tuple[Weights, ...]
    calls: Weights = field(default_factory=dict)
    mutants: int = 25

    @property
    def compiles(self) -> bool:
        return bool(self.calls)


PROFILES = {
    "tensor": Profile(13, 24, CORE, (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 12, 20), CORE_VARIANTS),
    # Each op of OpInfo in turn, between cheap steps.
    "opinfo": Profile(
        16, 30, {"reshape": 1, "view": 3, "index": 2, "copy": 1, "opinfo": 1}, (1, 1, 1, 2, 3),
        ({"cached.warm": 4, "cached.cold": 2, "proxy.symbolic": 3, "proxy.pre_dispatch": 1},), mutants=0,
    ),
    # Static and short, so cheap: most faults of strides and offsets need no more.
    "layout": Profile(
        7, 100, SINGLE_OPS, (1, 2, 2), ({"cached.static": 2, "cached.cold": 2, "cached.twin": 1},), mutants=0
    ),
    # One view spelled in two ways, which meet in the cache. Sizes 0 and 1 take code of their own there.
    "respelled": Profile(
        1, 80, {"reshape": 3, "view": 1, "again": 12}, (2, 2, 3), ({"cached.static": 1, "cached.cold": 2},), mutants=0
    ),
    "invalid": Profile(2, 150, REFUSING, (1,), ({"fake.static": 1},), mutants=0),
    "arithmetic": Profile(
        4, 80, {"arithmetic": 1}, (1, 2, 3, 4), ({"fake.symbolic": 9, "proxy.symbolic": 1},), mutants=0
    ),
    "paused": Profile(2, 20, {"paused": 1}, (2,), ({"proxy.symbolic": 1, "proxy.warm": 1},), mutants=0),
    "unbacked": Profile(
        12, 12, {**WRAPPED, "unbacked": 60, "arithmetic": 6}, (1, 2, 3, 4),
        ({"proxy.symbolic": 4, "cached.warm": 2, "compile.marked": 3, "compile.dynamic": 2,
          "export.nonstrict": 1, "export.decomposed": 1, "fake.with_data": 2},),
        {"data": 3, "grow": 1},
    ),
    "compiled": Profile(13, 8, COMPILED, (1, 2, 3, 4, 5), (ANY_COMPILED,), {"grow": 3, "neighbour": 5, "share": 1}),
    # Sizes that are multiples of one another, exported for their whole declared range.
    "ranged": Profile(
        3, 8, {"reshape": 5, "view": 2, "index": 2, "join": 1, "pointwise": 1}, (1, 2), ({"export.ranged": 1},),
        {"grow": 1}, mutants=0,
    ),
    "aliasing": Profile(
        6, 8, {"reshape": 1, "view": 2, "index": 2, "pointwise": 4, "mutate": 1}, (2, 3),
        ({"compile.static": 3, "compile.dynamic": 2, "compile.automatic": 1},), {"share": 1}, mutants=0,
    ),
    "subclass": Profile(
        25, 8, {**WRAPPED, "mutate": 2, "plugin": 10, "opinfo": 4}, (1, 1, 2, 2, 3),
        ({**COMPILE_VARIANTS, "cached.warm": 4, "export.nonstrict": 1},), {"grow": 6, "neighbour": 1, "share": 1},
    ),
}  # fmt: skip
_NAMED_PATHS = {path_of(variant) for profile in PROFILES.values() for table in profile.variants for variant in table}
_UNNAMED_PATHS = [path for path in VARIANTS if path not in _NAMED_PATHS]
FAMILY_WEIGHTS = {"generated": 6, "dtensor": 11, "two_tensor": 3, "jagged": 4, "function": 1, "parameter": 1}


@dataclass(frozen=True)
class Scope:
    """What a campaign may draw from. `families=None` means all of them; `opinfo`, its ops once they are loaded."""

    paths: tuple[str, ...] = PATHS
    ops: tuple[str, ...] = ()
    families: tuple[str, ...] | None = None
    backend: str | None = None
    opinfo: bool = True

    def selected_ops(self) -> list[Op]:
        return [op for op in select_ops(self.ops) if self.opinfo or not op.samples]

    @property
    def family_weights(self) -> Weights:
        names = FAMILIES if self.families is None else self.families
        compiled = "compile" in self.paths
        return {name: FAMILY_WEIGHTS.get(name, 9) for name in names if compiled or not FAMILIES[name].only_compiled}

    def variant_tables(self, profile: Profile) -> list[Weights]:
        """The profile's variants on the chosen paths. Where only `fake` is chosen, it stands in for `cached`."""
        tables = [{v: w for v, w in table.items() if path_of(v) in self.paths} for table in profile.variants]
        if "fake" in self.paths and "cached" not in self.paths and any("cached.warm" in t for t in profile.variants):
            tables.append({"fake.symbolic": 3, "fake.static": 1})
        # A path that no profile names yet runs beside the most general one.
        for path in (path for path in _UNNAMED_PATHS if path in self.paths):
            if profile is PROFILES["compiled" if compiles(path) else "tensor"]:
                tables.append(dict.fromkeys(VARIANTS[path], 1))
        return [table for table in tables if table]

    def profiles(self) -> list[str]:
        groups = {op.group for op in self.selected_ops()}
        return [
            name
            for name, profile in PROFILES.items()
            if self.variant_tables(profile)
            and (not self.ops or any(profile.steps.get(group) for group in groups))
            and (name != "subclass" or self.family_weights)
            and (name != "opinfo" or "opinfo" in groups)
        ]
