"""Profiles, which weigh the inputs, steps and variants of a case, and the scope that a campaign is limited to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.draw import mix
from shapefuzz.strategies.generate.listings.listing import LISTED
from shapefuzz.strategies.generate.ops.registry import Op, ops_by_group
from shapefuzz.strategies.generate.steps import Weights
from shapefuzz.strategies.generate.styles import InputOdds
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import PATHS, VARIANTS, compiles, path_of

# Groups of the op table, and the steps of `StepBuilder` that are no single op.
COMMON = ("reshape", "view", "index", "join", "pointwise", "reduce", "matmul", "copy", "norm")
OPS = (*COMMON, "window", "scatter", "factory", "mutate", "opinfo", "again")
REGIONS = ("autocast", "no_grad", "higher_order", "vmap", "index_mode", "graph_break")
# Those in which one operand has to suit another.
REFUSING = ("index", "join", "pointwise", "matmul", "window", "norm", "scatter", "mutate")
WRAPPED = (*COMMON, "mutate", "opinfo", "chain")
KERNELS = ("reduce", "fold", "view", "index", "copy", "join", "mutate", "opinfo")
FUSABLE = (*KERNELS, "reshape", "scatter", "norm", "factory", "window", "matmul")
ELEMENTWISE = ("pointwise", "math", "simplifiable", "plugin")
# By the name of a family of subclasses, or of a trait that a class has in other than its plainest form.
FAMILY_STEPS = {
    "dtensor": ("dtensor", "placed"), "jagged": ("jagged",), "parameter": ("mutate",), "override": ("overridden",),
    "members": ("members", "member_writes"),
}  # fmt: skip
# The paths or variants that can take a group of steps, where not all can.
ONLY_ON = {
    "graph_break": ("compile", "inductor"),
    "member_writes": ("compile",),
    # Export refuses or leaves out, by design, what a module does to its Python attributes.
    "stateful": ("compile", "inductor", "export.original"),
    "dtensor": ("compile",),
    "placed": ("compile", "ranks"),
    "members": ("fake", "cached", "proxy", "compile"),
}

CORE_VARIANTS = (
    mix(("cached.static", "cached.twin", "cached.cold", "cached.cuda", "fake.cpp", "fake.with_data"), "cached.warm"),
    mix(("proxy.pre_dispatch", "proxy.fake", "proxy.real", "proxy.no_shape_env"), "proxy.symbolic", "proxy.warm"),
)
_COMPILES = ("compile.dynamic", "compile.marked", "compile.automatic", "compile.static")
_OTHER_COMPILES = ("compile.globals", "compile.closure", "compile.attribute", "compile.in_fake_mode")
_EXPORTS = ("export.nonstrict", "export.strict", "export.ranged", "export.decomposed")
COMPILE_VARIANTS = mix(_COMPILES)
# Runs shorter than this leave out the paths whose first compile takes half a minute.
SECONDS_FOR_GENERATED_CODE = 300
QUICK_PATHS = tuple(path for path in PATHS if path not in ("inductor", "aoti"))

CORE_PATHS = ("fake", "cached", "proxy")

STATIC: Mapping[tuple[str, ...], int] = {("static",): 1}
DYNAMIC: Mapping[tuple[str, ...], int] = {("dynamic",): 1}
# Among subclasses, a static dim beside a dynamic one would specialise it and hide the class's own doing.
UNMIXED: Mapping[tuple[str, ...], int] = {("dynamic",): 12, ("duck",): 4, ("static",): 1}


@dataclass(frozen=True)
class Profile:
    """A recipe for cases.

    One variant is drawn from each table of `variants`. `calls` weighs the changes between compiled calls, and `changes`
    bounds their number. With `families`, inputs are subclasses.
    """

    steps: Weights
    lengths: range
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

    @property
    def is_core(self) -> bool:
        return all(path_of(variant) in CORE_PATHS for table in self.variants for variant in table)

    @property
    def batch(self) -> int:
        """How many cases take a few seconds."""
        return max(1, (8 if self.compiles else 24) // self.programs)


ONE, FEW, SOME = range(1, 2), range(1, 4), range(1, 7)
_SAME_CALL, _MANY_CALLS = (0, 0), (10, 15)
PROFILES = {
    "tensor": Profile(
        mix((*OPS, "arithmetic", "paused"), "plugin"), range(1, 10), CORE_VARIANTS,
        InputOdds(gradients=8, empty=11, few_symbols=True),
    ),
    # An op of OpInfo between cheap steps.
    "opinfo": Profile(
        mix(("reshape", "view", "index", "copy", "opinfo")), FEW,
        (mix(("cached.warm", "cached.cold", "proxy.symbolic", "proxy.pre_dispatch", "fake.cpp", "fake.refaked")),),
        InputOdds(few_symbols=True),
    ),
    # A listed op on a tensor whose sizes are expressions or unbacked, with such sizes as its arguments too.
    "sizes": Profile(
        mix(("reshape", "index", "join", "unbacked"), *LISTED), range(2, 4),
        (mix(("cached.warm", "compile.dynamic", "export.ranged", "export.nonstrict", "inductor.decomposed"),
             "proxy.symbolic"),),
        InputOdds(DYNAMIC, unbacked=10, gradients=15, plain_layouts=80, few_symbols=True, computed_sizes=True),
        mix(["grow"]), (0, 1),
    ),
    # Static and short, so cheap: most faults of strides and offsets need no more.
    "layout": Profile(
        mix(OPS, "opinfo", "view", "again", "plugin"), range(1, 3),
        (mix(("cached.static", "cached.cold", "cached.twin")),),
        InputOdds(STATIC, empty=15, awkward_layouts=True, scalar=0),
    ),
    "invalid": Profile(mix(REFUSING), ONE, (mix(["fake.static"]),), InputOdds(STATIC, plain_layouts=100)),
    "arithmetic": Profile(
        mix(["arithmetic"]), range(1, 5), (mix(("fake.symbolic", "proxy.symbolic")),), InputOdds(plain_layouts=100)
    ),
    "paused": Profile(mix(["paused"]), range(2, 3), (mix(("proxy.symbolic", "proxy.warm")),)),
    "unbacked": Profile(
        mix((*COMMON, "arithmetic"), "unbacked", "from_data"), range(1, 5),
        (mix(("cached.warm", "compile.dynamic", "export.nonstrict", "export.functional", "fake.with_data",
              "inductor.dynamic"),
             "proxy.symbolic", "proxy.retraced", "compile.marked"),),
        InputOdds(unbacked=25), mix(("data", "grow")),
    ),
    "compiled": Profile(
        mix((*OPS, *REGIONS, "arithmetic"), "plugin"), SOME, (mix((*_OTHER_COMPILES, *_EXPORTS), *_COMPILES),),
        InputOdds(gradients=35, empty=11, views=15), mix(("grow", "share"), "neighbour"),
    ),
    # Exported for a whole declared range of sizes, in which one size may be a multiple of another.
    "ranged": Profile(
        mix((*COMMON, "factory", "window"), "reshape", "index"), FEW, (mix(["export.ranged"]),),
        InputOdds(DYNAMIC, plain_layouts=100, multiples=60, max_rank=3, scalar=0), mix(["grow"]),
    ),
    "aliasing": Profile(
        mix(("reshape", "view", "index", "mutate", "custom_op"), "pointwise"), range(2, 4),
        (mix(("compile.dynamic", "compile.automatic"), "compile.static"),), InputOdds(plain_layouts=80),
        mix(["share"]),
    ),
    "subclass": Profile(
        mix((*WRAPPED, "graph_break"), "chain", "plugin"), range(1, 5), (mix((*_COMPILES, "export.nonstrict")),),
        InputOdds(UNMIXED, unbacked=5, gradients=70, plain_layouts=70, max_rank=3),
        mix(("neighbour", "share"), "grow"),
        families=mix(("two_tensor", "jagged", "function", "parameter"), "generated", "dtensor"),
    ),
    # Subclasses on the core paths, where they cost a fraction of a compile.
    "traced_subclass": Profile(
        mix(WRAPPED, "chain", "plugin"), range(1, 5),
        (mix(("cached.warm", "cached.static", "proxy.fake", "proxy.real"), "proxy.symbolic", "proxy.warm"),),
        InputOdds(UNMIXED, gradients=10, plain_layouts=70, max_rank=3, few_symbols=True),
        families={"generated": 18, "two_tensor": 2, "parameter": 1},
    ),
    # What a code generator gets wrong. Beside a compile, a further call costs little, so there are many.
    "codegen": Profile(
        mix(FUSABLE, *ELEMENTWISE), range(2, 8), (mix(("inductor.static", "inductor.dynamic", "inductor.decomposed")),),
        InputOdds(UNMIXED, gradients=30, plain_layouts=55, max_rank=4, extremes=True),
        mix(("contents", "resize")), _MANY_CALLS,
    ),
    # Many short chains in one graph.
    "kernels": Profile(
        mix(KERNELS, *ELEMENTWISE), range(2, 5), (mix(["inductor.static"]),),
        InputOdds(STATIC, gradients=4, plain_layouts=65, scalar=0, max_rank=3, extremes=True),
        mix(["contents"]), _MANY_CALLS, programs=8,
    ),
    "size_operands": Profile(
        mix(["size_operand"]), range(10, 15), (mix(["inductor.dynamic"]),),
        InputOdds(DYNAMIC, plain_layouts=100, scalar=50, max_rank=2), mix(["grow"]), _SAME_CALL,
    ),
    "positions": Profile(
        mix(("positions", "integer")), range(3, 6), (mix(("inductor.static", "inductor.dynamic")),),
        InputOdds(DYNAMIC, plain_layouts=100, scalar=0, max_rank=1), mix(["grow"]), _SAME_CALL, programs=6,
    ),
    # Reads, views and writes in every order, which a scheduler of kernels has to keep.
    "writes": Profile(
        {"chain": 9, "mutate": 1, "custom_op": 1}, range(2, 7), (mix(["inductor.dynamic"], "inductor.static"),),
        InputOdds(UNMIXED, gradients=10, plain_layouts=75, max_rank=3), mix(["data"]), _SAME_CALL, programs=4,
    ),
    # The same where they are made functional, which costs a tenth of generated code.
    "chains": Profile(
        mix(["chain"]), range(2, 7),
        (mix(("compile.dynamic", "export.functional", "export.decomposed", "inductor.decomposed"), "compile.static"),),
        InputOdds(UNMIXED, gradients=30, plain_layouts=60, max_rank=3), mix(("data", "share")), (0, 1),
    ),
    "python": Profile(
        {"python": 9, "graph_break": 1}, range(1, 3),
        (mix(("compile.static", "compile.automatic"), "compile.dynamic"),),
        InputOdds(DYNAMIC, gradients=15, plain_layouts=100, scalar=30, max_rank=2), mix(("neighbour", "data")),
    ),
    "structure": Profile(
        mix(("vmap", "index_mode", "custom_op", "pointwise", "view", "index", "reduce", "mutate"),
            "control_flow", "region", "own_backward", "transform", "graph_break"), range(1, 4),
        (mix((*_COMPILES, "export.nonstrict", "inductor.static")),),
        InputOdds(gradients=40, plain_layouts=70, max_rank=3), mix(("data", "grow", "neighbour")),
    ),
    # Transforms on the core paths, where they cost a fraction of a compile.
    "traced_transform": Profile(
        mix(("pointwise", "view", "reduce"), "vmap", "transform"), range(1, 3),
        (mix(("cached.warm", "proxy.fake", "proxy.retraced"), "proxy.symbolic"),),
        InputOdds(plain_layouts=70, max_rank=3, few_symbols=True),
    ),
    # Only entries without symbols outlive a trace, so most dims are static. Settings bear most on promoted dtypes.
    "history": Profile(
        mix((*OPS, "arithmetic"), "factory", "pointwise", "math", "plugin"), range(2, 6), (mix(["cached.shared"]),),
        InputOdds({("static",): 2, ("dynamic",): 1}, gradients=15, few_symbols=True, extremes=True),
    ),
    "scenario": Profile(
        mix((*COMMON, "factory", "mutate", "graph_break")), FEW,
        (mix(("compile.static", "compile.automatic", "compile.dynamic", "inductor.static")),),
        InputOdds(gradients=30, plain_layouts=80, max_rank=3), mix(["data"]), _SAME_CALL, scenarios=100,
    ),
    "module": Profile(
        mix(("stateful", "pointwise", "view", "graph_break"), "module"), range(1, 3),
        (mix(("compile.static", "compile.dynamic", "compile.automatic", "inductor.decomposed", "inductor.static",
              "export.module", "export.original")),),
        InputOdds(gradients=50, plain_layouts=70, scalar=0, max_rank=4), mix(("grow", "data"), "mode"),
    ),
    # Each later call is a near twin of the first, compiled anew beside what that one left on disk.
    "disk_cache": Profile(
        mix((*COMMON, "mutate", "window", "arithmetic")), FEW, (mix(("compile.restarted", "inductor.restarted")),),
        InputOdds({**STATIC, **DYNAMIC}, max_rank=3), mix(("share", "grow"), "neighbour"), (1, 2), scenarios=40,
    ),
    "backward": Profile(
        mix([group for group in FUSABLE if group != "mutate"], "matmul", *ELEMENTWISE), range(1, 3),
        (mix(("compile.overwritten", "inductor.overwritten")),),
        InputOdds(STATIC, gradients=100, plain_layouts=90, max_rank=3), mix(["data"]), _SAME_CALL,
    ),
    "shipped": Profile(
        mix((*OPS, "arithmetic", "autocast", "no_grad"), "plugin"), FEW,
        (mix(("export.decomposed", "export.saved", "export.functional")),),
        InputOdds(plain_layouts=70), mix(["grow"]), (0, 1),
    ),
    "aoti": Profile(
        mix(FUSABLE, *ELEMENTWISE), range(3, 9), (mix(["aoti.dynamic"]),),
        InputOdds(DYNAMIC, plain_layouts=80, scalar=0, max_rank=4, extremes=True), mix(["contents"]), _MANY_CALLS,
    ),
    "ranks": Profile(
        mix(WRAPPED, "plugin"), range(1, 6), (mix(["ranks.local"]),),
        InputOdds(STATIC, gradients=50, plain_layouts=100, max_rank=3),
        families=mix(["dtensor"]), takes_other_families=False,
    ),
}  # fmt: skip
# Half of the public bugs need a chain of ops, a subclass or a Python construct.
FAVOURED = dict.fromkeys(("chains", "writes", "subclass", "python"), 4)
STARTING_WITH_A_LISTED_OP = ("opinfo", "sizes")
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
    dtypes: tuple[str, ...] = ()  # Of cells.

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
        return {name: profile.families.get(name, max(profile.families.values())) for name in usable}

    def variant_tables(self, profile: Profile) -> list[Weights]:
        """The profile's variants on the chosen paths. Where only `fake` is chosen, it stands in for `cached`."""
        tables = [
            {v: w for v, w in table.items() if path_of(v) in self.paths and not missing_for(v)}
            for table in profile.variants
        ]
        if "fake" in self.paths and "cached" not in self.paths and any("cached.warm" in t for t in profile.variants):
            tables.append(mix(("fake.symbolic", "fake.static")))
        # A path that no profile names yet runs beside the most general one.
        for path in (path for path in _UNNAMED_PATHS if path in self.paths):
            if profile is PROFILES["compiled" if compiles(path) else "tensor"]:
                tables.append(mix(VARIANTS[path]))
        return [table for table in tables if table]

    def profiles(self) -> list[str]:
        groups = self.groups()
        return [
            name
            for name, profile in PROFILES.items()
            if self.variant_tables(profile)
            and (not self.ops or any(profile.steps.get(group) for group in groups))
            and (not profile.families or self.family_weights(profile))
            and (name not in STARTING_WITH_A_LISTED_OP or "opinfo" in groups)
        ]
