"""The script that a person would write: inputs, a function, an eager call, a compiled call and one assert.

It is printed for a finding on a path that compiles, exports or makes a graph.
The classes and helpers that its case uses come first.
"""

import ast
import builtins
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields, replace

import torch

from shapefuzz.oracles.finding import DEATHS, Finding
from shapefuzz.oracles.paths.compile import asks_for_a_break
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import GRADIENTS, Address, PropertyName, Query
from shapefuzz.reports.inline import support_for
from shapefuzz.reports.reproducer import plugin_lines
from shapefuzz.strategies.case.runtime import tensors as runtime
from shapefuzz.strategies.case.source import build_inputs, build_program, class_sources, program_lines
from shapefuzz.strategies.case.syntax import PYTHON, names_in, op_name, parse
from shapefuzz.strategies.input_kinds.registry import kind_of
from shapefuzz.strategies.model import Arguments, Case, Input, Method, Setting, method_of, tensors_of

_PRINTABLE_FIELDS = ("inputs", "steps", "outputs", "variants", "backend", "probes")
_MOST_LITERAL_ELEMENTS = 48
# Those that no reproducer uses. Torch has no public stand-in for the second, and its own tests use it.
_IMPORTS = {
    "init_device_mesh": "from torch.distributed.tensor import init_device_mesh",
    "FakeStore": "from torch.testing._internal.distributed.fake_pg import FakeStore",
}
_MARKS = {"duck": "maybe_mark_dynamic", "dynamic": "mark_dynamic", "unbacked": "decorators.mark_unbacked"}
_TANGENTS = "[drawn_like(t, seed) for seed, t in enumerate(results)]"
_CAPTURE = [
    "torch._dynamo.config.capture_scalar_outputs = True",
    "torch._dynamo.config.capture_dynamic_output_shape_ops = True",
]

# The options of an export, and the lines that make `compiled` of it.
_AS_IT_IS = ["compiled = exported.module()"]
_DECOMPOSED = "", ["compiled = exported.run_decompositions().module()"]
_EXPORTS_TO_TRY = (("", _AS_IT_IS), (", strict=True", _AS_IT_IS), _DECOMPOSED)
_EXPORTS = {
    "export.strict": (", strict=True", _AS_IT_IS),
    "export.decomposed": _DECOMPOSED,
    "export.functional": ("", ["compiled = exported.run_decompositions({}).module()"]),
    "export.saved": (
        "", ["torch.export.save(exported, file := io.BytesIO())", "compiled = torch.export.load(file).module()"]
    ),
    "aoti.dynamic": (
        "", ["compiled = torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(exported))"]
    ),
}  # fmt: skip


class _Unprintable(Exception):
    pass


@dataclass(frozen=True)
class PublicScript:
    """The bug is there if the script fails on one of the `blamed` lines, which count from 1."""

    text: str
    blamed: frozenset[int]


@dataclass(frozen=True)
class _Entry:
    """One way to get `compiled` from `f`. With `marks`, the dynamic dims of each input are marked."""

    lines: Sequence[str]
    marks: bool = False
    config: Sequence[str] = ()


class _Literals(ast.NodeTransformer):
    """Writes out the helpers of `runtime`. `setup` collects the lines that have to come first."""

    def __init__(self) -> None:
        self.setup: list[str] = []

    def visit_Call(self, node: ast.Call) -> ast.AST:
        source = ast.unparse(node)
        if source.startswith(("filled(", "with_imaginary(")) and (literal := _contiguous_literal(source)):
            return parse(literal)
        self.generic_visit(node)
        given = [ast.unparse(argument) for argument in node.args]
        match ast.unparse(node.func), given:
            case "fake_mesh", [shape, position]:
                ranks = math.prod(ast.literal_eval(shape))
                self.setup = [
                    f'torch.distributed.init_process_group("fake", store=FakeStore(), rank={position}, '
                    f"world_size={ranks})",
                    f'mesh = init_device_mesh("cpu", {shape})',
                ]
                return parse("mesh")
            case "distributed", [whole, mesh, placements]:
                return parse(f"distribute_tensor({whole}, {mesh}, {placements}, src_data_rank=None)")
            case "jagged", [values]:
                offsets = runtime.jagged(eval(values, dict(vars(runtime)))).offsets().tolist()  # type: ignore[attr-defined]
                return parse(f"torch.nested.nested_tensor_from_jagged({values}, torch.tensor({offsets}))")
        return node


def _contiguous_literal(source: str) -> str | None:
    """For source that builds a plain tensor with a storage of just its size."""
    try:
        tensor: torch.Tensor = eval(source, dict(vars(runtime)))
    except (NameError, RuntimeError):
        return None
    fresh = torch.empty(tensor.shape, dtype=tensor.dtype)
    same_storage = tensor.untyped_storage().nbytes() == fresh.untyped_storage().nbytes()
    if tensor._is_view() or tensor.requires_grad or tensor.stride() != fresh.stride() or not same_storage:
        return None
    if tensor.is_conj() or tensor.is_neg():
        return None
    inferred = tensor.numel() and tensor.dtype in (torch.int64, torch.bool)
    dtype = "" if inferred or tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    if not tensor.numel():
        return f"torch.empty({list(tensor.shape)}{dtype})"
    if tensor.numel() <= _MOST_LITERAL_ELEMENTS:
        return f"torch.tensor({tensor.tolist()}{dtype})"
    flat, count = tensor.flatten(), tensor.numel()
    periods = (n for n in range(1, _MOST_LITERAL_ELEMENTS + 1) if str(flat[n:].tolist()) == str(flat[:-n].tolist()))
    if (period := next(periods, None)) is None:
        return None
    repeated = f"torch.tensor({flat[:period].tolist()}{dtype}).repeat({math.ceil(count / period)})[:{count}]"
    return repeated + f".view({list(tensor.shape)})" * (tensor.dim() > 1) + ".clone()"


def _entries(case: Case, finding: Finding) -> Iterator[_Entry]:
    """The plainest first. Each is tried, so a variant needs no spelling of its own."""
    variant = BY_NAME[finding.variant]
    if method_of(variant.name) == Method.COMPILE:
        backend = variant.backend or case.backend
        whole = ", fullgraph=True" * (not asks_for_a_break(build_program(case).__code__))
        start = f"compiled = torch.compile(f{whole}" + f", backend={backend!r}" * (backend != "inductor")
        if variant.symbolic and variant.keeps_sizes_symbolic:
            options = [""]
        else:
            options = [", dynamic=True"] if variant.keeps_sizes_symbolic else ["", ", dynamic=True"]
        for config in ((), _CAPTURE):
            yield from (_Entry([f"{start}{option})"], options == [""], config) for option in options)
        return
    names = ", ".join(spec.name for spec in case.inputs)
    if variant.makes_graph:
        mode = "symbolic" if variant.symbolic else "real" if variant.name == "proxy.real" else "fake"
        option = ", pre_dispatch=True" * (variant.name == "proxy.pre_dispatch")
        yield _Entry([f"compiled = make_fx(f, tracing_mode={mode!r}{option})({names})"])
        return
    module = ["class M(torch.nn.Module):", f"    def forward(self, {names}):", f"        return f({names})", ""]
    declared, shapes = _dynamic_shapes(case.inputs, variant.declares_ranges)
    own = [_EXPORTS[variant.name]] if variant.name in _EXPORTS else []
    for option, further in own or _EXPORTS_TO_TRY:
        export = f"exported = torch.export.export(M(), ({names},){shapes}{option})"
        yield _Entry([*module, *declared, export, *further])


def _dynamic_shapes(call: Arguments, ranged: bool) -> tuple[list[str], str]:
    """The lines that declare named dims, and export's argument."""
    sizes = {size for s in tensors_of(call) for size, kind in zip(s.sizes, s.dims, strict=True) if kind != "static"}
    units = {size: min(n for n in sizes if n > 1 and size % n == 0) for size in sizes if size > 1}

    def dim(size: int) -> str:
        if not ranged or size < 2:
            return "None" if ranged else "Dim.AUTO"
        return f"n{size}" if units[size] == size else f"{size // units[size]} * n{units[size]}"

    def shape(spec: Input) -> str:
        dims = (f"{at}: {dim(spec.sizes[at])}" for at, kind in enumerate(spec.dims) if kind != "static")
        return f"{{{', '.join(dims)}}}"

    shapes = [shape(spec) if isinstance(spec, Input) else "None" if ranged else "Dim.AUTO" for spec in call]
    declared = [f'n{unit} = Dim("n{unit}", min=1, max=64)' for unit in sorted(set(units.values())) if ranged]
    return declared, "" if set(shapes) == {"{}"} else f", dynamic_shapes=[{', '.join(shapes)}]"


def _tangent(case: Case) -> list[str]:
    """The numbers that `gradients.tangent` draws. Only a plain tensor can take them in one line."""
    if case.families:
        return ["tangent = torch.ones_like(result)"]
    dtype = "dtype=torch.cfloat, " * any(spec.dtype.startswith("complex") for spec in tensors_of(case.inputs))
    drawn = f"torch.randn(result.shape, {dtype}generator=torch.Generator().manual_seed(0))"
    return [f"tangent = {drawn}.to(result.dtype)"]


def _returns_one_tensor(case: Case) -> bool:
    with suppress(Exception):  # Eager's error is for the script to show.
        results = build_program(case)(*build_inputs(case.inputs))
        return [torch.is_tensor(result) for result in results.values()] == [True]
    return True


def _calling(case: Case, function: str) -> str:
    has_settings = any(isinstance(spec, Setting) for spec in case.inputs)
    return f"{f'under_settings({function})' if has_settings else function}({', '.join(s.name for s in case.inputs)})"


def _reading(case: Case, finding: Finding, function: str) -> list[str]:
    """What runs `function` and gives the value to compare: any statements, and then an expression."""
    side = finding.comparison.actual
    call = _calling(case, function)
    query, address = side.query, finding.subject
    if side.backward and (query is None or (address and address.step == GRADIENTS)):
        wanted = [spec.name for spec in tensors_of(side.call) if spec.requires_grad]
        leaves = f"[{', '.join([*wanted, *(f'*{name}.parameters()' for name in case.modules)])}]"
        if _returns_one_tensor(case):
            gradients = f"torch.autograd.grad(result, {leaves}, tangent, materialize_grads=True)"
            return [f"result = {call}", *_tangent(case), gradients]
        results = f"[t for t in tree_leaves({call}) if torch.is_tensor(t) and t.requires_grad]"
        tangents = "[torch.ones_like(t) for t in results]" if case.families else _TANGENTS
        return [f"results = {results}", f"torch.autograd.grad(results, {leaves}, {tangents}, materialize_grads=True)"]
    if query is None:
        return [call]
    if not address:
        raise _Unprintable
    if not isinstance(query, Query) or finding.property_name.endswith("values"):
        query = Query("{}", (address,))
    addresses = [argument for argument in query.arguments if isinstance(argument, Address)]
    is_inline = [at.variable for at in addresses] == ["out"]
    out = call if is_inline else "out"
    before = [] if is_inline else [f"out = {call}" if any(at.variable == "out" for at in addresses) else call]
    parts = (_value_at(case, part, out) if isinstance(part, Address) else part for part in query.arguments)
    return [*before, query.template.format(*parts)]


def _value_at(case: Case, address: Address, out: str) -> str:
    """`out` is the source of the function's results."""
    if address.unwrap or not address.keys:
        raise _Unprintable
    if address.variable == "args":
        value = case.inputs[int(address.keys[0])].name
    elif address.step in case.outputs:
        value = out + f"[{case.outputs.index(address.step)}]" * (len(case.outputs) > 1)
    else:
        raise _Unprintable
    return ".".join([value + "".join(f"[{key!r}]" for key in address.keys[1:]), *address.inner])


def _assertion(case: Case, finding: Finding) -> list[str]:
    if finding.comparison.actual.query is None:
        # The bug is an exception. `assert_close` does not take every subclass.
        has_python = any(op_name(step.code) == PYTHON for step in case.steps)
        return [] if case.families or has_python else ["torch.testing.assert_close(actual, expected, equal_nan=True)"]
    if finding.property_name.endswith(("values", "value")) or finding.property_name.startswith("gradient"):
        exact = ", rtol=0, atol=0" * (finding.property_name == PropertyName.VALUE)
        tolerances = finding.comparison.tolerances or exact
        return [f"torch.testing.assert_close(actual, expected, equal_nan=True{tolerances})"]
    return ['assert actual == expected, f"{actual} != {expected}"']


def _undefined(text: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(text)))
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    bound |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    bound |= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    bound |= {(n.asname or n.name).partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
    bound |= {n.name for n in nodes if isinstance(n, ast.ExceptHandler) and n.name}
    return {n.id for n in nodes if isinstance(n, ast.Name)} - bound - vars(builtins).keys()


def _script(case: Case, finding: Finding, entry: _Entry, plugins: Sequence[str]) -> PublicScript:
    side, literals = finding.comparison.actual, _Literals()
    names = [spec.name for spec in case.inputs]
    writes = (
        not finding.facts
        or case.has_python_state
        or case.modules
        or any(step.writes for step in finding.facts.values())
    )
    body: list[tuple[str, bool]] = []  # Each line, and whether a failure on it is the bug.
    current: Arguments | None = None

    def put(lines: Sequence[str], blamed: bool = False) -> None:
        body.extend((line, blamed) for line in lines)

    def use(call: Arguments) -> None:
        nonlocal current
        if call == current and not writes:
            return
        current = call
        for spec in (spec for spec in call if spec.name in names):
            put([f"{spec.name} = {ast.unparse(literals.visit(parse(kind_of(spec).source(spec, call))))}"])
        for spec in tensors_of(call) if entry.marks else ():
            first = int(any(wrapper.family == "jagged" for wrapper in spec.wrappers))
            for dim, (size, kind) in enumerate(zip(spec.sizes, spec.dims, strict=True)):
                if kind == "unbacked" or (kind != "static" and size > 1 and dim >= first):
                    put([f"torch._dynamo.{_MARKS[kind]}({spec.name}, {dim + first})"])

    def read(variable: str, function: str, blamed: bool = False) -> None:
        use(side.call)
        *before, value = _reading(case, finding, function)
        put(["torch.manual_seed(0)"] * finding.comparison.seeded)
        put([*before, f"{variable} = {value}"], blamed)

    raises = side.query is None
    takes_an_example = method_of(finding.variant) != Method.COMPILE
    # Eager goes before anything that may raise, to show that the program is valid.
    if raises or not side.earlier:
        read("expected", "f")
    if takes_an_example:
        use(case.inputs)
    put(entry.lines, raises)
    for earlier in side.earlier:
        use(earlier)
        put([_calling(case, "compiled")])
    if side.earlier and not raises:
        read("expected", "f")
    read("actual", "compiled", raises)
    put(_assertion(case, finding), not raises)

    classes = class_sources(case.calls)
    function = [line for line, _ in program_lines(case, "f")[:-1]] + [f"    return {', '.join(case.outputs)}".rstrip()]
    blocks = [*classes, "\n".join(function), "\n".join([*entry.config, *literals.setup, *(line for line, _ in body)])]
    imports, helpers = support_for("\n".join(blocks))
    blocks[:0] = helpers
    imports += [line for name, line in _IMPORTS.items() if name in _undefined("\n".join(blocks))]
    imports = _joined(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    if _undefined("\n".join([*imports, *blocks])):
        raise _Unprintable
    if plugins:
        imports = ["import importlib", "import sys", *imports, *plugin_lines(plugins, "")]
    text = "\n\n\n".join(["\n".join(imports), *blocks]) + "\n"
    numbered = enumerate(body, start=text.count("\n") - len(body) + 1)
    return PublicScript(text, frozenset(number for number, (_, blamed) in numbered if blamed))


def _joined(imports: list[str]) -> list[str]:
    """One line for each module."""
    lines: dict[str, str] = {}
    for line in imports:
        module, _, name = line.partition(" import ")
        lines[module] = f"{lines[module]}, {name}" if module in lines else line
    return list(lines.values())


def public_scripts(case: Case, finding: Finding, plugins: Sequence[str] = ()) -> Iterator[PublicScript]:
    """Candidates, none of which has been run. Inputs that no step reads are left out."""
    defaults = {f.name: f.default for f in fields(case) if f.name not in _PRINTABLE_FIELDS and f.default is not MISSING}
    if any(getattr(case, name) != default for name, default in defaults.items()):
        return
    if BY_NAME[finding.variant].trait and finding.variant not in _EXPORTS:  # These do more than call the function.
        return
    if case.modules and method_of(finding.variant) == Method.EXPORT:
        return
    if finding.property_name in DEATHS and finding.property_name not in (PropertyName.SEGFAULT, PropertyName.ABORT):
        return
    read = {name for step in case.steps for name in names_in(step.code)} | set(case.outputs)
    read |= {spec.name for spec in case.inputs if isinstance(spec, Setting)}
    read |= {other for call in case.calls for s in tensors_of(call) for other in (s.alias_of, s.same_as) if other}
    shown = replace(case, inputs=tuple(spec for spec in case.inputs if spec.name in read) or case.inputs)
    with suppress(_Unprintable):
        for entry in _entries(shown, finding):
            yield _script(shown, finding, entry, plugins)
