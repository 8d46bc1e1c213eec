"""When two findings are the same one."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.traits import USES, defining, traits_of
from shapefuzz.strategies.case.syntax import op_in
from shapefuzz.strategies.generate.ops.table import PLAINEST_OPS
from shapefuzz.strategies.model import Case, Method, method_of, shares_memory, tensors_of

_STORED_KEYS = ("oracle", "path", "aspect", "severity", "op", "cause", "gist")
_OF_NO_OP = (
    PropertyName.GUARDS_EXPRESSION, PropertyName.EXPRESSIONS, PropertyName.INPUT_NODES, PropertyName.FOREIGN_NODES,
    PropertyName.SIZE_EXPRESSION, PropertyName.GUARD_LOCATION,
)  # fmt: skip
# One function notices an unbound symbol or a specialised dim, but each op has to see to its own.
OF_EACH_OP = ("unbacked", "specialisation")


def _whatever_the_op(case: Case, finding: Finding) -> bool:
    """Whether the diverging op only leads to the fault, so that findings in other ops are the same one."""
    if finding.property_name in _OF_NO_OP:
        return True
    if finding.general and finding.oracle not in OF_EACH_OP and finding.op(case) != "arithmetic":
        return True
    # Nothing can depend on the layout of an empty tensor, so one finding stands for every op that differs in it.
    empty = any(0 in spec.sizes for spec in tensors_of(case.inputs))
    of_layout = finding.property_name in (PropertyName.STRIDE, PropertyName.STORAGE_OFFSET)
    if empty and of_layout and finding.severity == Severity.COSMETIC:
        return True
    # AOTAutograd, and no op, deals with inputs that share memory, and gives a subclass result its outer strides.
    shared = any(map(shares_memory, case.calls))
    of_subclass = bool(case.families) and finding.property_name == PropertyName.STRIDE
    return method_of(finding.path) == Method.COMPILE and (shared or of_subclass)


@dataclass(frozen=True)
class Signature:
    """What identifies a finding. Equality leaves out the fields from `traits` on, which change with reduction.

    `any_op` says that the op only leads to a fault in code that all ops share. `inner_ops` are the ATen ops that it
    calls; or for a finding of no one step, all the ops of the case. A death has no `path` until triage finds it.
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
    inner_ops: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, case: Case, finding: Finding) -> "Signature":
        f, traits, any_op = finding, traits_of(case, finding), _whatever_the_op(case, finding)
        if f.step and f.step in f.facts:
            ops = f.facts[f.step].aten_ops
        else:
            ops = frozenset(op_in(case, step.code) for step in case.steps if f.step in (None, step.name))
        return cls(
            f.oracle, f.path, f.property_name, f.severity, f.op(case), f.raise_site, f.message, traits, any_op, ops
        )

    @property
    def stored(self) -> dict[str, str]:
        """The fields under the keys that stores and the catalogue use."""
        site = str(self.raise_site or "")
        values = self.oracle, self.path, self.property_name, self.severity, self.op, site, self.message
        return dict(zip(_STORED_KEYS, values, strict=True))

    @classmethod
    def from_stored(cls, data: Mapping[str, str], traits: Iterable[str]) -> "Signature":
        oracle, path, property_name, severity, op, site, message = (data[key] for key in _STORED_KEYS)
        return cls(oracle, path, property_name, Severity(severity), op, RaiseSite.parse(site), message, tuple(traits))

    @property
    def is_of_any_op(self) -> bool:
        """Reduction puts one of the plainest ops in the place of one that does not matter."""
        return self.any_op or self.op in PLAINEST_OPS

    @property
    def id(self) -> str:
        """Of a reduced finding. Error texts change between releases, so only eager's reason to refuse counts."""
        reason = self.message if self.severity == Severity.LENIENT else str(self.raise_site or "")
        subject = "any" if self.is_of_any_op else self.op.removesuffix("_")
        # The function that raises says more than the operators that lead there.
        traits = [trait for trait in defining(self.traits) if not (self.raise_site and trait.startswith(USES))]
        hashed = "|".join((self.oracle, self.path, self.property_name, self.severity, subject, reason, *traits))
        digest = hashlib.sha256(hashed.encode()).hexdigest()[:8]
        return f"{self.oracle}-{re.sub(r'[^A-Za-z0-9_]', '', subject) or 'op'}-{digest}"

    def covers(self, other: "Signature") -> bool:
        """The one test of sameness: `other` fails as this does, in this op, and has all of these traits."""
        ops = {name.removesuffix("_") for name in (other.op, *other.inner_ops)}
        in_this_op = self.is_of_any_op or self.op.removesuffix("_") in ops
        alike = replace(self, op=other.op, path=self.path or other.path) == other
        return alike and in_this_op and set(self.traits) <= set(other.traits)
