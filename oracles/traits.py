"""Traits: what a case has, such as an empty input. Those that survive reduction are what a bug needs."""

import ast
import math
from collections.abc import Callable, Iterable, Iterator

from shapefuzz.oracles.facts.steps import Facts, feeding
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.strategies.case.constructs import constructs_in
from shapefuzz.strategies.case.syntax import (
    PYTHON,
    divisors_in,
    has_float,
    has_minus,
    is_arithmetic,
    names_in,
    op_in,
    op_name,
    operations_in,
    operators_in,
)
from shapefuzz.strategies.generate.ops.table import PLAINEST_OPS
from shapefuzz.strategies.input_kinds.layout import contiguous, positions
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import (
    Arguments,
    Case,
    Input,
    Method,
    Module,
    Scalar,
    Setting,
    State,
    Step,
    Wrapper,
    method_of,
    tensors_of,
)

OF_INPUTS: dict[str, Callable[[Input], object]] = {
    "empty": lambda spec: 0 in spec.sizes,
    "0-d": lambda spec: not spec.sizes,
    "size 1": lambda spec: 1 in spec.sizes,
    "non-contiguous": lambda spec: spec.strides != contiguous(spec.sizes) or spec.view == "transpose",
    "expanded": lambda spec: 0 in spec.strides,
    "offset": lambda spec: spec.offset,
    "view": lambda spec: spec.view,
    "dynamic": lambda spec: set(spec.dims) - {"static"},
    "unbacked": lambda spec: "unbacked" in spec.dims,
    "gradient": lambda spec: spec.requires_grad,
    "overlap": lambda spec: spec.alias_of,
    "duplicate": lambda spec: spec.same_as,
    "nested": lambda spec: len(spec.wrappers) > 1,
    "wrapper": lambda spec: any(wrapper.family not in ("parameter", "function") for wrapper in spec.wrappers),
    "complex": lambda spec: "complex" in spec.dtype,
    "bool": lambda spec: spec.dtype == "bool",
    "integer": lambda spec: "int" in spec.dtype,
    "8-bit": lambda spec: spec.dtype.endswith("int8"),
    "half": lambda spec: spec.dtype.endswith("float16"),
    "NaN or inf": lambda spec: not all(map(math.isfinite, spec.values)),
}
# A trait that starts with one of these is about the diverging op itself, and not about the inputs.
AFTER, ARGUMENT, USES, NESTS = "after ", "argument ", "uses ", "nests "
VIEW_RESULT = "returns a view"
CLASS_HAS = "class has "
# These take every size for a symbol, whatever the case declares.
_WITH_DYNAMIC_SIZES = ("compile.dynamic", "compile.globals", "compile.closure", "compile.attribute", "inductor.dynamic")
_DEFINING = {
    "empty", "unbacked", "gradient", "overlap", "duplicate", "paused", "autocast", "no_grad", "history", "run at 1",
    *(variant.trait for variant in BY_NAME.values() if variant.trait),
}  # fmt: skip
# Almost any expression can be written with or without these.
_INCIDENTAL_OPERATORS = ("+", "-", "*", "neg", "==", "!=", "<", "<=", ">", ">=", "if", "_check")
INCIDENTAL = {USES + name for name in _INCIDENTAL_OPERATORS}


def defining(traits: Iterable[str]) -> tuple[str, ...]:
    """The traits that point to code of their own in torch. They are part of a finding's id."""
    prefixes = ("state in ", "under ", USES)
    return tuple(
        t for t in traits if t in _DEFINING or t in FAMILIES or (t.startswith(prefixes) and t not in INCIDENTAL)
    )


def shown(traits: Iterable[str]) -> tuple[str, ...]:
    """Without those that the program itself makes plain to a reader."""
    plain = (AFTER, ARGUMENT, NESTS, VIEW_RESULT, CLASS_HAS, "wrapper", "integer", "float literal")
    return tuple(trait for trait in traits if not trait.startswith(plain))


def _reaches_beyond_its_base(call: Arguments) -> bool:
    """Past its end, or into the gaps between its elements."""
    specs = {spec.name: spec for spec in tensors_of(call)}
    return any(spec.alias_of and not positions(spec) <= positions(specs[spec.alias_of]) for spec in specs.values())


def _class_traits(wrapper: Wrapper) -> list[str]:
    """Each way in which a generated class differs from the plainest."""
    choices = FAMILIES[wrapper.family].traits
    drawn = wrapper.traits if wrapper.family == "generated" else ()
    return [CLASS_HAS + name for name, value in drawn if value != choices[name][0]]


def input_traits(case: Case) -> set[str]:
    """Those that can be told without running the case."""
    arguments = [spec for call in case.calls for spec in call]
    tensors = [spec for spec in arguments if isinstance(spec, Input)]
    has = {
        **{name: any(map(test, tensors)) for name, test in OF_INPUTS.items()},
        "beyond its base": any(map(_reaches_beyond_its_base, case.calls)),
        "mixed dtypes": len({spec.dtype for spec in tensors}) > 1,
        "dynamic": any(isinstance(spec, Scalar) for spec in arguments) or any(map(OF_INPUTS["dynamic"], tensors)),
        "history": case.history,
        "minus zero": any(isinstance(spec, State) and spec.literal == "-0.0" for spec in arguments),
        "buffer update": any(isinstance(spec, Module) and spec.module == "Stateful('in place')" for spec in arguments),
    }
    return {
        *(name for name, holds in has.items() if holds),
        *case.families,
        *(name for spec in tensors for wrapper in spec.wrappers for name in _class_traits(wrapper)),
        *(step.region for step in case.steps if step.region),
        *(f"state in {spec.holder}" for spec in arguments if isinstance(spec, State)),
        *(f"under {spec.setting}" for spec in arguments if isinstance(spec, Setting) and spec.setting != "default"),
    }


def _operators(steps: Iterable[Step]) -> set[str]:
    return {USES + name for step in steps if is_arithmetic(step.code) for name in operators_in(step.code)}


def _nestings(case: Case) -> Iterator[str]:
    """For each operator that is applied, in its own step or by name, to a result of the same operator."""
    inside: dict[str, set[str]] = {}

    def operators_behind(code: str) -> set[str]:
        return set(operators_in(code)).union(*(inside.get(name, ()) for name in names_in(code)))

    for step in case.steps:
        for node in operations_in(step.code):
            operands = (ast.unparse(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
            name = op_name(ast.unparse(node))
            if name not in _INCIDENTAL_OPERATORS and any(name in operators_behind(code) for code in operands):
                yield NESTS + name
        inside[step.name] = operators_behind(step.code)


def _of_arithmetic(case: Case) -> set[str]:
    negative = {spec.name for call in case.calls for spec in call if isinstance(spec, Scalar) and spec.value < 0}
    negative |= {step.name for step in case.steps if has_minus(step.code)}
    divisors = [divisor for step in case.steps for divisor in divisors_in(step.code)]
    has_negative_divisor = any(has_minus(divisor) or names_in(divisor) & negative for divisor in divisors)
    has = {"negative divisor": has_negative_divisor, "float literal": any(has_float(s.code) for s in case.steps)}
    return {*_operators(case.steps), *_nestings(case), *(name for name, holds in has.items() if holds)}


def _shrinks_to_one(example: Arguments, call: Arguments) -> bool:
    """Tracing takes sizes to be 2 or more, and only export lets a smaller one into the same graph."""
    specs = zip(tensors_of(example), tensors_of(call), strict=False)
    return any(old > new == 1 for a, b in specs for old, new in zip(a.sizes, b.sizes, strict=False))


def traits_of(case: Case, finding: Finding) -> tuple[str, ...]:
    side, facts = finding.comparison.actual, [finding.facts.get(step.name, Facts()) for step in case.steps]
    blamed = [fact for step, fact in zip(case.steps, facts, strict=True) if finding.step in (step.name, None)]
    has = {
        "mutation": any(step.writes for step in facts),
        "NaN or inf": any(step.takes_non_finite for step in facts),
        "random": any(step.random for step in facts),
        VIEW_RESULT: any(step.aliases and not step.writes for step in blamed),
        "later call": side.earlier,
        "dynamic": finding.variant in _WITH_DYNAMIC_SIZES,
        "run at 1": method_of(finding.path) == Method.EXPORT and _shrinks_to_one(case.inputs, side.call),
    }
    traits = input_traits(case) | {name for name, holds in has.items() if holds}
    if finding.variant in BY_NAME and (own := BY_NAME[finding.variant].trait):
        traits.add(own)
    names = feeding(case, finding.facts, [finding.step]) if finding.step else {step.name for step in case.steps}
    sources = [step for step in case.steps if step.name in names and step.name != finding.step]
    if finding.op(case) == "arithmetic":
        traits |= _of_arithmetic(case)
    elif finding.op(case) == PYTHON:
        traits |= {USES + name for step in case.steps if step.name == finding.step for name in constructs_in(step.code)}
    elif finding.path == "inductor" and finding.step:
        traits |= _operators(sources)  # Inductor prints the arithmetic behind an operand into the op's kernel.
    ops_before = {op_in(case, step.code) for step in sources if not is_arithmetic(step.code)} - PLAINEST_OPS.keys()
    traits |= {AFTER + op for op in ops_before} | {ARGUMENT + name for step in blamed for name in step.arguments}
    return tuple(sorted(traits))
