"""When two findings are the same one.

A trait is something that a case has, such as an empty input. Those that survive reduction are what the bug needs.
"""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.strategies.case.syntax import ancestors, divisors_in, is_arithmetic, mutates, names_in, operators_in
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
    method_of,
    tensors_of,
)

STORED_KEYS = ("oracle", "path", "aspect", "severity", "op", "cause", "gist")
_OF_INPUTS: dict[str, Callable[[Input], object]] = {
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
    "complex": lambda spec: "complex" in spec.dtype,
    "bool": lambda spec: spec.dtype == "bool",
    "8-bit": lambda spec: spec.dtype.endswith("int8"),
    "NaN or inf": lambda spec: not all(map(math.isfinite, spec.values)),
    "half": lambda spec: spec.dtype.endswith("float16"),
}
_DEFINING = {
    "empty",
    "unbacked",
    "gradient",
    "overlap",
    "duplicate",
    "paused",
    "autocast",
    "no_grad",
    "history",
    "run at 1",
}
_DEFINING |= {variant.trait for variant in BY_NAME.values() if variant.trait}


def _shrinks_to_one(example: Arguments, call: Arguments) -> bool:
    """Tracing takes sizes to be 2 or more, and only export lets a smaller one into the same graph."""
    specs = zip(tensors_of(example), tensors_of(call), strict=False)
    return any(old > new == 1 for a, b in specs for old, new in zip(a.sizes, b.sizes, strict=False))


def _reaches_beyond_its_base(call: Arguments) -> bool:
    """Past its end, or into the gaps between its elements."""
    specs = {spec.name: spec for spec in tensors_of(call)}
    return any(spec.alias_of and not positions(spec) <= positions(specs[spec.alias_of]) for spec in specs.values())


def _arithmetic_in(steps: Iterable[Step]) -> set[str]:
    return {f"uses {name}" for step in steps if is_arithmetic(step.code) for name in operators_in(step.code)}


def traits_of(case: Case, finding: Finding) -> tuple[str, ...]:
    specs = [spec for call in case.calls for spec in tensors_of(call)]
    traits = {name for name, test in _OF_INPUTS.items() if any(map(test, specs))}
    traits |= {*case.families, *(step.region for step in case.steps if step.region)}
    if any(mutates(step.code) for step in case.steps):
        traits.add("mutation")
    if any(_reaches_beyond_its_base(call) for call in case.calls):
        traits.add("beyond its base")
    if any(re.search(r"float\('(-?inf|nan)'\)", step.code) for step in case.steps):
        traits.add("NaN or inf")
    if any("torch.full" in step.code for step in case.steps):
        traits.add("constant")
    if len({spec.dtype for spec in specs}) > 1:
        traits.add("mixed dtypes")
    if finding.comparison.actual.earlier:
        traits.add("later call")
    if method_of(finding.path) == Method.EXPORT and _shrinks_to_one(case.inputs, finding.comparison.actual.call):
        traits.add("run at 1")
    if case.history:
        traits.add("history")
    if finding.variant in BY_NAME and (own := BY_NAME[finding.variant].trait):
        traits.add(own)
    if any(isinstance(spec, State) and spec.literal == "-0.0" for call in case.calls for spec in call):
        traits.add("minus zero")
    if any(isinstance(spec, Module) and spec.module == "Stateful('in place')" for spec in case.inputs):
        traits.add("buffer update")
    traits.update(f"state in {spec.holder}" for spec in case.inputs if isinstance(spec, State))
    traits.update(
        f"under {s.setting}" for call in case.calls for s in call if isinstance(s, Setting) and s.setting != "default"
    )
    if finding.op(case) == "arithmetic":
        traits |= _arithmetic_in(case.steps)
        negative = {s.name for call in case.calls for s in call if isinstance(s, Scalar) and s.value < 0}
        negative |= {step.name for step in case.steps if "-" in step.code}
        if any(
            "-" in divisor or names_in(divisor) & negative for step in case.steps for divisor in divisors_in(step.code)
        ):
            traits.add("negative divisor")
    elif finding.path == "inductor" and finding.step:
        # Inductor prints the arithmetic behind an operand into the op's kernel.
        feeding = ancestors(case.steps, [finding.step])
        traits |= _arithmetic_in(step for step in case.steps if step.name in feeding)
    return tuple(sorted(traits))


# Almost any expression can be written with or without these.
_INCIDENTAL = {f"uses {name}" for name in ("+", "-", "*", "neg", "==", "!=", "<", "<=", ">", ">=", "if", "_check")}


def defining(traits: tuple[str, ...]) -> tuple[str, ...]:
    """The traits that point to code of their own in torch. They are part of a finding's identity."""
    return tuple(
        t
        for t in traits
        if t in _DEFINING
        or t in FAMILIES
        or t.startswith(("state in ", "under "))
        or (t.startswith("uses ") and t not in _INCIDENTAL)
    )


_OF_NO_OP = ("guards expression", "expressions", "input nodes", "foreign nodes", "size expression", "guard location")


def _whatever_the_op(case: Case, finding: Finding) -> bool:
    """Whether the diverging op only leads to the fault, so that findings in other ops are the same one."""
    if finding.property_name in _OF_NO_OP:
        return True
    # One function notices an unbound symbol or a specialised dim, but each op has to see to its own.
    if finding.general and finding.oracle not in ("unbacked", "specialisation") and finding.op(case) != "arithmetic":
        return True
    # Nothing can depend on the layout of an empty tensor, so one finding stands for every op that differs in it.
    empty = any(0 in spec.sizes for spec in tensors_of(case.inputs))
    if empty and finding.severity == Severity.COSMETIC and finding.property_name in ("stride", "storage_offset"):
        return True
    # AOTAutograd, and no op, deals with inputs that share memory, and gives a subclass result its outer strides.
    shared = any(spec.alias_of or spec.same_as for call in case.calls for spec in tensors_of(call))
    return method_of(finding.path) == Method.COMPILE and (
        shared or (bool(case.families) and finding.property_name == "stride")
    )


@dataclass(frozen=True)
class Signature:
    """What identifies a finding. `any_op` says that the op only leads to a fault in code that all ops share.

    Equality leaves out the traits, which change while a case is reduced.
    """

    oracle: str
    path: str
    property_name: str
    severity: Severity
    op: str
    raise_site: RaiseSite | None
    message: str
    traits: tuple[str, ...] = field(default=(), compare=False)
    any_op: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, case: Case, finding: Finding) -> "Signature":
        f, traits, any_op = finding, traits_of(case, finding), _whatever_the_op(case, finding)
        return cls(f.oracle, f.path, f.property_name, f.severity, f.op(case), f.raise_site, f.message, traits, any_op)

    @property
    def stored(self) -> dict[str, str]:
        """The fields under the keys that stores and the catalogue use."""
        site = str(self.raise_site or "")
        values = self.oracle, self.path, self.property_name, self.severity, self.op, site, self.message
        return dict(zip(STORED_KEYS, values, strict=True))

    @classmethod
    def from_stored(cls, data: Mapping[str, str], traits: Iterable[str]) -> "Signature":
        oracle, path, property_name, severity, op, raise_site, message = (data[key] for key in STORED_KEYS)
        return cls(
            oracle, path, property_name, Severity(severity), op, RaiseSite.parse(raise_site), message, tuple(traits)
        )

    @property
    def id(self) -> str:
        """Of a reduced finding. Error texts change between releases, so only eager's reason to refuse counts."""
        reason = self.message if self.severity == Severity.LENIENT else str(self.raise_site or "")
        subject = "any" if self.op in PLAINEST_OPS or self.any_op else self.op.removesuffix("_")
        # The function that raises says more than the operators that lead there.
        traits = [trait for trait in defining(self.traits) if not (self.raise_site and trait.startswith("uses "))]
        hashed = "|".join((self.oracle, self.path, self.property_name, self.severity, subject, reason, *traits))
        digest = hashlib.sha256(hashed.encode()).hexdigest()[:8]
        return f"{self.oracle}-{re.sub(r'[^A-Za-z0-9_]', '', subject) or 'op'}-{digest}"

    @property
    def bucket(self) -> str:
        """Unreduced findings that share this are probably one bug."""
        return "|".join((*self.stored.values(), *defining(self.traits)))

    @property
    def group(self) -> str:
        """Shared by buckets that differ only in the op, or in traits other than the subclass."""
        return replace(self, op="", traits=tuple(trait for trait in self.traits if trait in FAMILIES)).bucket

    def kept_by(self, other: "Signature") -> bool:
        """Whether a changed case, with the `other` finding, still shows this bug."""
        if self.property_name in DEATHS:
            return other.property_name == self.property_name and self.path in ("", other.path)
        # An exception is known by where it comes from, whichever op leads there.
        same_op = bool(self.raise_site) or other.any_op or other.op in (self.op, *PLAINEST_OPS)
        return same_op and replace(other, op=self.op) == self

    def may_reduce_to(self, reduced: "Signature") -> bool:
        """Whether triage would probably turn this unreduced finding into the given one."""
        alike = (self.property_name, self.severity, self.raise_site) == (
            reduced.property_name,
            reduced.severity,
            reduced.raise_site,
        )
        # Blame moves a finding to a lower path, and from a probe to an example.
        alike &= reduced.oracle == self.oracle or self.oracle in ("guards", "values")
        alike &= self.severity != Severity.LENIENT or reduced.message == self.message
        needs, has = ({*defining(side.traits), *{"view"} & set(side.traits)} for side in (reduced, self))
        if "two_tensor" in needs:  # Reduction puts it in the place of a more elaborate class where it can.
            has = {"two_tensor" if trait in ("generated", "dtensor") else trait for trait in has}
        if not self.op and not self.raise_site:
            # With neither an op nor an exception to go by, the traits have to say it all.
            return alike and needs - {"gradient"} == has - {"gradient"}
        return alike and (not self.op or reduced.op in (self.op, *PLAINEST_OPS)) and needs <= has

    def is_as_stated(self, stated: Mapping[str, str]) -> bool:
        """Whether this is the `finding` of a case file. Where that has no severity, any above cosmetic will do."""
        severe_enough = self.severity == stated["severity"] if "severity" in stated else self.severity != "cosmetic"
        return severe_enough and self.oracle == stated.get("oracle", self.oracle)
