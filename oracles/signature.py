"""What a reduced case needs in order to fail. Traits tell two bugs in one op apart."""

from collections.abc import Callable

from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.strategies.case.syntax import divisors_in, is_arithmetic, mutates, names_in, operators_in
from shapefuzz.strategies.input_kinds.layout import contiguous
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import Arguments, Case, Input, Scalar, tensors_of

_OF_INPUTS: dict[str, Callable[[Input], object]] = {
    "empty": lambda spec: 0 in spec.sizes,
    "0-d": lambda spec: not spec.sizes,
    "size 1": lambda spec: 1 in spec.sizes,
    "non-contiguous": lambda spec: spec.strides != contiguous(spec.sizes),
    "expanded": lambda spec: 0 in spec.strides,
    "offset": lambda spec: spec.offset,
    "view": lambda spec: spec.view,
    "dynamic": lambda spec: set(spec.dims) - {"static"},
    "unbacked": lambda spec: "unbacked" in spec.dims,
    "gradient": lambda spec: spec.requires_grad,
    "overlap": lambda spec: spec.alias_of,
    "duplicate": lambda spec: spec.same_as,
    "nested": lambda spec: len(spec.wrappers) > 1,
    "complex": lambda spec: "complex" in spec.dtype,
    "half": lambda spec: spec.dtype.endswith("float16"),
}
_DEFINING = {"empty", "unbacked", "gradient", "overlap", "duplicate", "paused", "autocast", "history", "run at 1"}


def _shrinks_to_one(example: Arguments, call: Arguments) -> bool:
    """Tracing takes sizes to be 2 or more, and only export lets a smaller one into the same graph."""
    specs = zip(tensors_of(example), tensors_of(call), strict=False)
    return any(old > new == 1 for a, b in specs for old, new in zip(a.sizes, b.sizes, strict=False))


def traits_of(case: Case, finding: Finding) -> tuple[str, ...]:
    specs = [spec for call in case.calls for spec in tensors_of(call)]
    traits = {name for name, test in _OF_INPUTS.items() if any(map(test, specs))}
    traits |= {*case.families, *(step.region for step in case.steps if step.region)}
    if any(mutates(step.code) for step in case.steps):
        traits.add("mutation")
    if len({spec.dtype for spec in specs}) > 1:
        traits.add("mixed dtypes")
    if finding.comparison.actual.earlier:
        traits.add("later call")
    if finding.path == "export" and _shrinks_to_one(case.inputs, finding.comparison.actual.call):
        traits.add("run at 1")
    if case.history:
        traits.add("history")
    if finding.op(case) == "arithmetic":
        traits.update(f"uses {name}" for s in case.steps if is_arithmetic(s.code) for name in operators_in(s.code))
        negative = {s.name for call in case.calls for s in call if isinstance(s, Scalar) and s.value < 0}
        negative |= {step.name for step in case.steps if "-" in step.code}
        if any(
            "-" in divisor or names_in(divisor) & negative for step in case.steps for divisor in divisors_in(step.code)
        ):
            traits.add("negative divisor")
    return tuple(sorted(traits))


# Almost any expression can be written with or without these.
_INCIDENTAL = {f"uses {name}" for name in ("+", "-", "*", "neg", "==", "!=", "<", "<=", ">", ">=", "if", "_check")}


def defining(traits: tuple[str, ...]) -> tuple[str, ...]:
    """The traits that point to code of their own in torch. They are part of a finding's identity."""
    return tuple(
        t for t in traits if t in _DEFINING or t in FAMILIES or (t.startswith("uses ") and t not in _INCIDENTAL)
    )


_OF_NO_OP = ("guards expression", "expressions", "input nodes", "foreign nodes", "size expression", "guard location")


def whatever_the_op(case: Case, finding: Finding) -> bool:
    """Whether the diverging op only leads to the fault, so that findings in other ops are the same one."""
    if finding.aspect in _OF_NO_OP:
        return True
    # One function notices an unbound symbol or a pinned dim, but each op has to see to its own.
    if finding.general and finding.oracle not in ("unbacked", "specialisation") and finding.op(case) != "arithmetic":
        return True
    # Nothing can depend on the layout of an empty tensor, so one finding stands for every op that differs in it.
    empty = any(0 in spec.sizes for spec in tensors_of(case.inputs))
    if empty and finding.severity == Severity.COSMETIC and finding.aspect in ("stride", "storage_offset"):
        return True
    # AOTAutograd, and no op, deals with inputs that share memory, and gives a subclass result its outer strides.
    shared = any(spec.alias_of or spec.same_as for call in case.calls for spec in tensors_of(call))
    return finding.path == "compile" and (shared or (bool(case.families) and finding.aspect == "stride"))
