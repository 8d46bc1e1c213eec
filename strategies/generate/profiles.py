"""Profiles, which weigh the inputs, steps and variants of a case, and the scope that a campaign is limited to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.generate.ops.registry import Op, ops_by_group
from shapefuzz.strategies.generate.steps import Weights
from shapefuzz.strategies.generate.styles import InputOdds
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import PATHS, VARIANTS, compiles, path_of

# The keys are groups of the op table, and the steps of `StepBuilder` that are no single op.
CORE = {
    "reshape": 6, "view": 11, "copy": 7, "index": 10, "join": 9, "pointwise": 9, "reduce": 8, "matmul": 5,
    "window": 5, "norm": 4, "scatter": 8, "factory": 5, "mutate": 6, "arithmetic": 7, "paused": 4, "plugin": 20,
    "opinfo": 8, "again": 3,
}  # fmt: skip
SINGLE_OPS = {**CORE, "arithmetic": 0, "paused": 0, "opinfo": 35, "view": 16, "reshape": 10, "again": 30}
# The groups in which one operand has to suit another.
REFUSING = {"index": 2, "join": 2, "pointwise": 3, "matmul": 5, "window": 2, "norm": 1, "scatter": 5, "mutate": 2}
COMPILED = {
    **CORE,
    "paused": 0,
    "autocast": 3,
    "no_grad": 4,
    "higher_order": 2,
    "vmap": 2,
    "index_mode": 3,
    "graph_break": 5,
}
COMMON = {
    "reshape": 4, "view": 6, "index": 10, "join": 8, "pointwise": 14, "reduce": 6, "matmul": 5, "copy": 3, "norm": 3,
}  # fmt: skip
WRAPPED = {**COMMON, "mutate": 2, "plugin": 10, "opinfo": 4}
FUSABLE = {
    "pointwise": 14, "math": 22, "reduce": 12, "fold": 5, "view": 7, "reshape": 3, "index": 7, "copy": 5, "join": 4,
    "mutate": 11, "scatter": 4, "norm": 3, "factory": 2, "window": 2, "matmul": 1, "opinfo": 16, "plugin": 10,
    "simplifiable": 10,
}  # fmt: skip
KERNELS = {
    "pointwise": 22, "math": 26, "reduce": 10, "fold": 6, "view": 6, "index": 3, "copy": 3, "join": 3, "mutate": 8,
    "simplifiable": 26, "opinfo": 14, "plugin": 10,
}  # fmt: skip
STRUCTURED = {
    "control_flow": 20, "region": 14, "vmap": 4, "transform": 8, "index_mode": 4, "custom_op": 8, "graph_break": 12,
    "pointwise": 8, "view": 6, "index": 5, "reduce": 3, "mutate": 8,
}  # fmt: skip
# By the name of a family of subclasses, or of a trait that a class has in other than its plainest form.
FAMILY_STEPS = {
    "dtensor": {"dtensor": 40}, "jagged": {"jagged": 40}, "parameter": {"mutate": 8},
    "override": {"overridden": 50}, "members": {"members": 45, "member_writes": 10},
}  # fmt: skip
# The paths or variants that can take a group of steps, where not all can.
ONLY_ON = {
    "graph_break": ("compile", "inductor"),
    "member_writes": ("compile",),
    # Export refuses or leaves out, by design, what a module does to its Python attributes.
    "stateful": ("compile", "inductor", "export.original"),
    "dtensor": ("compile",),
    "members": ("fake", "cached", "proxy", "compile"),
}

CORE_VARIANTS = (
    {"cached.warm": 9, "cached.static": 4, "cached.twin": 3, "cached.cold": 2, "cached.cuda": 1, "fake.cpp": 4,
     "fake.with_data": 1},
    {"proxy.symbolic": 8, "proxy.warm": 5, "proxy.pre_dispatch": 4, "proxy.fake": 1, "proxy.real": 1,
     "proxy.no_shape_env": 1},
)  # fmt: skip
COMPILE_VARIANTS = {"compile.dynamic": 8, "compile.marked": 8, "compile.automatic": 3, "compile.static": 2}
OTHER_COMPILE_VARIANTS = {"compile.globals": 1, "compile.closure": 1, "compile.attribute": 1, "compile.in_fake_mode": 1}
EXPORT_VARIANTS = {"export.nonstrict": 5, "export.strict": 2, "export.ranged": 4, "export.decomposed": 2}
ANY_COMPILED = {**COMPILE_VARIANTS, **OTHER_COMPILE_VARIANTS, **EXPORT_VARIANTS}
CODEGEN_VARIANTS = {"inductor.static": 6, "inductor.dynamic": 3, "inductor.decomposed": 6}
# Runs shorter than this leave out the paths whose first compile takes half a minute.
SECONDS_FOR_GENERATED_CODE = 300
QUICK_PATHS = tuple(path for path in PATHS if path not in ("inductor", "aoti"))

STATIC: Mapping[tuple[str, ...], int] = {("static",): 1}
DYNAMIC: Mapping[tuple[str, ...], int] = {("dynamic",): 1}
# Among subclasses, a static dim beside a dynamic one would specialise it and hide the class's own doing.
UNMIXED: Mapping[tuple[str, ...], int] = {("dynamic",): 55, ("duck",): 18, ("static",): 4}
FAMILY_WEIGHTS = {"generated": 6, "dtensor": 11, "two_tensor": 3, "jagged": 4, "function": 3, "parameter": 1}
TRACED_FAMILY_WEIGHTS = {"generated": 18, "two_tensor": 2, "parameter": 1}
_REGISTERED_FAMILY_WEIGHT = 9


@dataclass(frozen=True)
class Profile:
    """A recipe for cases. `share` is its part of a campaign's time, and `batch` the cases in one job.

    One variant is drawn from each table of `variants`. `calls` weighs the changes between compiled calls, and `changes`
    bounds their number. With `families`, inputs are subclasses.
    """

    share: int
    batch: int
    steps: Weights
    lengths: tuple[int, ...]
    variants: tuple[Weights, ...]
    inputs: InputOdds = field(default_factory=InputOdds)
    calls: Weights = field(default_factory=dict)
    changes: tuple[int, int] = (1, 3)
    families: Weights = field(default_factory=dict)
    takes_other_families: bool = True
    scenarios: int = 0  # The percentage of cases in which Python state or a setting changes between calls.
    programs: int = 1  # How many independent programs make one case.

    @property
    def compiles(self) -> bool:
        return bool(self.calls)


PROFILES = {
    "tensor": Profile(
        21, 24, CORE, (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 12, 20), CORE_VARIANTS,
        InputOdds(gradients=8, empty=11, few_symbols=True),
    ),
    # Each op of OpInfo in turn, between cheap steps.
    "opinfo": Profile(
        21, 30, {"reshape": 1, "view": 3, "index": 2, "copy": 1, "opinfo": 1}, (1, 1, 1, 2, 3),
        ({"cached.warm": 4, "cached.cold": 2, "proxy.symbolic": 3, "proxy.pre_dispatch": 1, "fake.cpp": 3},),
        InputOdds(few_symbols=True),
    ),
    # Static and short, so cheap: most faults of strides and offsets need no more.
    "layout": Profile(
        8, 100, SINGLE_OPS, (1, 2, 2), ({"cached.static": 2, "cached.cold": 2, "cached.twin": 1},),
        InputOdds(STATIC, empty=15, awkward_layouts=True, scalar=0),
    ),
    "invalid": Profile(2, 150, REFUSING, (1,), ({"fake.static": 1},), InputOdds(STATIC, plain_layouts=100)),
    "arithmetic": Profile(
        4, 80, {"arithmetic": 1}, (1, 2, 3, 4), ({"fake.symbolic": 9, "proxy.symbolic": 1},),
        InputOdds(plain_layouts=100),
    ),
    "paused": Profile(2, 20, {"paused": 1}, (2,), ({"proxy.symbolic": 1, "proxy.warm": 1},)),
    "unbacked": Profile(
        11, 12, {**COMMON, "unbacked": 45, "from_data": 20, "arithmetic": 6}, (1, 2, 3, 4),
        ({"proxy.symbolic": 4, "cached.warm": 2, "compile.marked": 3, "compile.dynamic": 2,
          "export.nonstrict": 1, "export.functional": 1, "fake.with_data": 2},),
        InputOdds(unbacked=25), {"data": 3, "grow": 1},
    ),
    "compiled": Profile(
        11, 8, COMPILED, (1, 2, 3, 4, 5), (ANY_COMPILED,), InputOdds(gradients=35, empty=11, views=15),
        {"grow": 3, "neighbour": 5, "share": 1},
    ),
    # Exported for a whole declared range of sizes, in which one size may be a multiple of another.
    "ranged": Profile(
        3, 8, {**COMMON, "reshape": 12, "factory": 3, "window": 3}, (1, 2, 3), ({"export.ranged": 1},),
        InputOdds(DYNAMIC, plain_layouts=100, multiples=60, max_rank=3, scalar=0), {"grow": 1},
    ),
    "aliasing": Profile(
        5, 8, {"reshape": 1, "view": 2, "index": 2, "pointwise": 4, "mutate": 1, "custom_op": 1}, (2, 3),
        ({"compile.static": 3, "compile.dynamic": 2, "compile.automatic": 1},), InputOdds(plain_layouts=80),
        {"share": 1},
    ),
    "subclass": Profile(
        12, 8, {**WRAPPED, "graph_break": 3}, (1, 1, 2, 2, 3), ({**COMPILE_VARIANTS, "export.nonstrict": 1},),
        InputOdds(UNMIXED, unbacked=5, gradients=70, plain_layouts=70, max_rank=3),
        {"grow": 6, "neighbour": 1, "share": 1}, families=FAMILY_WEIGHTS,
    ),
    # Subclasses on the core paths, where they cost a fraction of a compile.
    "traced_subclass": Profile(
        32, 24, WRAPPED, (1, 1, 2, 2, 3),
        ({"cached.warm": 3, "cached.static": 2, "proxy.symbolic": 8, "proxy.warm": 4, "proxy.fake": 2,
          "proxy.real": 1},),
        InputOdds(UNMIXED, gradients=10, plain_layouts=70, max_rank=3, few_symbols=True),
        families=TRACED_FAMILY_WEIGHTS,
    ),
    # What a code generator gets wrong. Beside a compile, a further call costs little, so there are many.
    "codegen": Profile(
        13, 5, FUSABLE, (1, 2, 3, 3, 4, 5, 6, 8), (CODEGEN_VARIANTS,),
        InputOdds(UNMIXED, gradients=30, plain_layouts=55, max_rank=4, extremes=True),
        {"contents": 3, "resize": 2}, changes=(10, 15),
    ),
    # Many short chains in one graph, which become one C++ file.
    "kernels": Profile(
        22, 1, KERNELS, (1, 2, 2, 3, 3, 4), ({"inductor.static": 1},),
        InputOdds(STATIC, gradients=4, plain_layouts=65, scalar=0, max_rank=3, extremes=True),
        {"contents": 1}, changes=(10, 15), programs=8,
    ),
    # One op of OpInfo to a program, for its lowering.
    "lowerings": Profile(
        4, 1, {"opinfo": 1}, (1,), ({"inductor.static": 1},),
        InputOdds(STATIC, gradients=8, plain_layouts=65, scalar=0, max_rank=4, extremes=True),
        {"contents": 1}, changes=(6, 10), programs=8,
    ),
    # No C++ is compiled, so one op can have a graph to itself, and its backward pass is affordable too.
    "decompositions": Profile(
        10, 12, {"opinfo": 1}, (1,), ({"inductor.decomposed": 1},),
        InputOdds(STATIC, gradients=35, plain_layouts=65, scalar=0, max_rank=4, extremes=True),
        {"contents": 1}, changes=(4, 6),
    ),
    "size_operands": Profile(
        3, 2, {"size_operand": 1}, (10, 14), ({"inductor.dynamic": 1},),
        InputOdds(DYNAMIC, plain_layouts=100, scalar=50, max_rank=2), {"grow": 1}, changes=(0, 0),
    ),
    "positions": Profile(
        3, 2, {"positions": 1, "integer": 4}, (3, 4, 5), ({"inductor.static": 2, "inductor.dynamic": 1},),
        InputOdds(DYNAMIC, plain_layouts=100, scalar=0, max_rank=1), {"grow": 1}, changes=(0, 0), programs=6,
    ),
    # Reads, views and writes in every order, which a scheduler of kernels has to keep.
    "writes": Profile(
        9, 2, {"mutate": 14, "index": 3, "view": 3, "copy": 2, "pointwise": 3, "reduce": 1, "simplifiable": 3},
        (2, 3, 4, 6),
        ({"inductor.static": 3, "inductor.dynamic": 1},), InputOdds(UNMIXED, plain_layouts=75, max_rank=3),
        {"data": 1}, changes=(0, 0), programs=4,
    ),
    "structure": Profile(
        9, 6, STRUCTURED, (1, 2, 2, 3, 4),
        ({**COMPILE_VARIANTS, "compile.static": 8, "export.nonstrict": 2, "inductor.static": 4},),
        InputOdds(gradients=40, plain_layouts=70, max_rank=3), {"data": 2, "grow": 2, "neighbour": 1},
    ),
    # Only entries without symbols outlive a trace, so most dims are static. Settings bear most on promoted dtypes.
    "history": Profile(
        12, 40, {**CORE, "paused": 0, "factory": 30, "pointwise": 20, "math": 55}, (2, 3, 4, 5),
        ({"cached.shared": 1},),
        InputOdds({("static",): 2, ("dynamic",): 1}, gradients=15, few_symbols=True, extremes=True),
    ),
    "scenario": Profile(
        12, 8, {**COMMON, "factory": 8, "mutate": 4, "graph_break": 4}, (1, 2, 3),
        ({"compile.static": 8, "compile.automatic": 6, "compile.dynamic": 4, "inductor.static": 3},),
        InputOdds(gradients=30, plain_layouts=80, max_rank=3), {"data": 1}, changes=(0, 0), scenarios=100,
    ),
    "module": Profile(
        8, 6, {"module": 30, "stateful": 10, "pointwise": 3, "view": 2, "graph_break": 2}, (1, 1, 2),
        ({"compile.static": 3, "compile.dynamic": 3, "compile.automatic": 1, "inductor.decomposed": 2,
          "inductor.static": 2, "export.module": 3, "export.original": 3},),
        InputOdds(gradients=50, plain_layouts=70, scalar=0, max_rank=4), {"mode": 3, "grow": 1, "data": 1},
    ),
    # Each later call is a near twin of the first, compiled anew beside what that one left on disk.
    "disk_cache": Profile(
        5, 4, {**COMMON, "mutate": 8, "copy": 6, "window": 3, "arithmetic": 3}, (1, 2, 3),
        ({"compile.restarted": 1, "inductor.restarted": 1},), InputOdds({**UNMIXED, ("static",): 40}, max_rank=3),
        {"neighbour": 4, "share": 2, "grow": 1}, changes=(1, 2), scenarios=40,
    ),
    "backward": Profile(
        2, 6, {**FUSABLE, "matmul": 12, "mutate": 0, "opinfo": 8}, (1, 2),
        ({"compile.overwritten": 3, "inductor.overwritten": 1},),
        InputOdds(STATIC, gradients=100, plain_layouts=90, max_rank=3), {"data": 1}, changes=(0, 0),
    ),
    "shipped": Profile(
        6, 8, {**CORE, "paused": 0, "opinfo": 30, "autocast": 4, "no_grad": 4}, (1, 2, 3),
        ({"export.decomposed": 3, "export.saved": 3, "export.functional": 1},),
        InputOdds(plain_layouts=70), {"grow": 1}, changes=(0, 1),
    ),
    "aoti": Profile(
        2, 2, FUSABLE, (3, 5, 8), ({"aoti.dynamic": 1},),
        InputOdds(DYNAMIC, plain_layouts=80, scalar=0, max_rank=4, extremes=True), {"contents": 1}, changes=(5, 10),
    ),
    "ranks": Profile(
        3, 16, WRAPPED, (1, 2, 3), ({"ranks.local": 1},),
        InputOdds(STATIC, gradients=50, plain_layouts=100, max_rank=3),
        families={"dtensor": 1}, takes_other_families=False,
    ),
}  # fmt: skip
_NAMED_PATHS = {path_of(variant) for profile in PROFILES.values() for table in profile.variants for variant in table}
_UNNAMED_PATHS = [path for path in VARIANTS if path not in _NAMED_PATHS]


@dataclass(frozen=True)
class Scope:
    """What a campaign may draw from. `families=None` means all of them; `opinfo`, its ops once they are loaded."""

    paths: tuple[str, ...] = PATHS
    ops: tuple[str, ...] = ()
    families: tuple[str, ...] | None = None
    backend: str | None = None
    opinfo: bool = True

    def groups(self) -> Mapping[str, list[Op]]:
        return ops_by_group(self.ops, self.opinfo)

    def selected_ops(self) -> list[Op]:
        return [op for ops in self.groups().values() for op in ops]

    def family_weights(self, profile: Profile) -> Weights:
        """Empty if the profile's inputs are plain, or if it can take none of the chosen families."""
        names = (FAMILIES if self.families is None else self.families) if profile.families else ()
        if not profile.takes_other_families:
            return {name: weight for name, weight in profile.families.items() if name in names}
        compiled = profile.compiles and "compile" in self.paths
        usable = (name for name in names if compiled or not FAMILIES[name].only_compiled)
        return {name: profile.families.get(name, _REGISTERED_FAMILY_WEIGHT) for name in usable}

    def variant_tables(self, profile: Profile) -> list[Weights]:
        """The profile's variants on the chosen paths. Where only `fake` is chosen, it stands in for `cached`."""
        tables = [
            {v: w for v, w in table.items() if path_of(v) in self.paths and not missing_for(v)}
            for table in profile.variants
        ]
        if "fake" in self.paths and "cached" not in self.paths and any("cached.warm" in t for t in profile.variants):
            tables.append({"fake.symbolic": 3, "fake.static": 1})
        # A path that no profile names yet runs beside the most general one.
        for path in (path for path in _UNNAMED_PATHS if path in self.paths):
            if profile is PROFILES["compiled" if compiles(path) else "tensor"]:
                tables.append(dict.fromkeys(VARIANTS[path], 1))
        return [table for table in tables if table]

    def profiles(self) -> list[str]:
        groups = self.groups()
        return [
            name
            for name, profile in PROFILES.items()
            if self.variant_tables(profile)
            and (not self.ops or any(profile.steps.get(group) for group in groups))
            and (not profile.families or self.family_weights(profile))
            and (name != "opinfo" or "opinfo" in groups)
        ]
