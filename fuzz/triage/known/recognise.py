"""Whether a finding is a bug that is known already. It takes evidence: a new fault in the same op has to stay new."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.skips import Skip
from shapefuzz.process.executor import Executor
from shapefuzz.strategies.case.codec import loadable, to_json
from shapefuzz.strategies.model import Case
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.edits.triggers import at_small_positive_values
from shapefuzz.triage.known.cases import KnownCase

# Nearly every bug of symbolic shapes, or of gradients, goes with these. So that says nothing of which one it is.
_NO_EVIDENCE = {"dynamic", "gradient"}
_UNSUPPORTED_OPERAND = "unsupported operand type"


def _triggers(signature: Signature) -> list[str]:
    return [trait for trait in signature.traits if trait not in _NO_EVIDENCE]


def is_told_by_data(signature: Signature) -> bool:
    """Wrong values with no trigger mostly take special data, such as a 0 or a large number. No trait says so."""
    return signature.property_name.endswith("values") and not _triggers(signature)


def _speaks_for_itself(signature: Signature) -> bool:
    """An exception from one op's own code, or eager's reason to refuse, names the bug on whichever path it shows."""
    return bool(signature.raise_site and not signature.any_op) or signature.severity == Severity.LENIENT


def _for_any_operands(signature: Signature) -> Signature:
    """Python's error for an operator names the classes of its operands, which vary for one mistake in one function."""
    is_of_operator = signature.raise_site and signature.message.startswith(_UNSUPPORTED_OPERAND)
    return replace(signature, message=_UNSUPPORTED_OPERAND) if is_of_operator else signature


def _covers(known: Signature, found: Signature) -> bool:
    """An exception may show on any path. Its text changes between releases, so in the same op its type will do."""
    site = found.raise_site
    if known.raise_site and site and known.raise_site.exception == site.exception and known.op == found.op:
        known = replace(known, raise_site=site, message=found.message)
    return known.covers(replace(found, path=found.path if found.path and not site else known.path))


def _nearly_covers(known: Signature, found: Signature) -> bool:
    """The same exception by way of another op, or the same op where eager has other words for its refusal."""
    if _covers(known, found) or not _triggers(known):
        return False
    if found.severity == Severity.LENIENT:
        return _covers(replace(known, message=found.message), found)
    return bool(found.raise_site) and _covers(replace(known, any_op=True), found)


@dataclass
class Recogniser:
    """`executor` runs the known cases. `findings` holds what each gave, by its key, so that none runs twice."""

    known: Sequence[KnownCase]
    executor: Executor
    findings: dict[str, tuple[Finding, ...]] = field(default_factory=dict)

    def covering(self, signature: Signature) -> Iterator[KnownCase]:
        return (known for known in self.known if _covers(known.signature, signature))

    def candidates(self, signature: Signature) -> Iterator[KnownCase]:
        """Nothing runs. Those that cover the finding come before those that nearly do."""
        yield from self.covering(signature)
        yield from (known for known in self.known if _nearly_covers(known.signature, signature))

    def _findings_of(self, case: Case, signature: Signature) -> tuple[Finding, ...]:
        limits = self.executor.limits
        if limits and signature.property_name == PropertyName.HANG:
            limits = limits.shortened()
        judged = replace(self.executor, limits=limits)(case)
        # On CUDA builds, autograd refuses to run in a fork of a process that has used it.
        if limits and Skip.NO_BACKWARD in judged.inconclusive.values() and signature.property_name not in DEATHS:
            judged = replace(self.executor, limits=None)(case)
        return judged.findings

    def reproduced(self, known: KnownCase, like: Signature) -> tuple[Case, Finding] | None:
        """The known case with its finding, if that shows on this torch, with these plugins, and with `like`'s error."""
        if (case := loadable(known.case)) is None:
            return None
        if known.key not in self.findings:
            self.findings[known.key] = self._findings_of(case, known.signature)
        wanted = _for_any_operands(
            replace(known.signature, raise_site=like.raise_site, message=like.message, traits=())
        )
        found = (f for f in self.findings[known.key] if wanted.covers(_for_any_operands(Signature.of(case, f))))
        return next(((case, finding) for finding in found), None)

    def by_signature(self, signature: Signature) -> KnownCase | None:
        """For a finding that needs no run of its own to be told from others."""
        for known in filter(lambda known: _speaks_for_itself(known.signature), self.known):
            is_covered = known.signature.covers(replace(signature, path=known.signature.path))
            if is_covered and self.reproduced(known, signature):
                return known
        return None

    def recognise(self, reduction: Reduction, thorough: bool = False) -> KnownCase | None:
        """Where the finding stays without a known bug's trigger, the reduction moves on without that.

        A known bug's own case may show a second fault as well, which only a `thorough` look tells.
        """
        if known := self.by_signature(reduction.signature):
            return known
        for known in list(self.candidates(reduction.signature)):
            is_its_case = loadable(known.case) == reduction.case and known.signature.covers(reduction.signature)
            if is_its_case:
                self.findings.setdefault(known.key, (reduction.finding,))
            like = known.signature if known.signature.severity == Severity.LENIENT else reduction.signature
            is_here = known.is_elusive or self.reproduced(known, like)
            if is_here and (thorough or not is_its_case) and self._shows_at_plainer_data(reduction, known):
                continue
            if is_here and is_its_case:
                if not (thorough and any(reduction.needs(trigger) is False for trigger in _triggers(known.signature))):
                    return known
            elif is_here and _has_the_same_triggers(reduction, known):
                return known
        return None

    def _shows_at_plainer_data(self, reduction: Reduction, known: KnownCase) -> bool:
        if not is_told_by_data(known.signature) or known.is_elusive or not (case := loadable(known.case)):
            return False
        # A new fault would show in the known case too, so what the catalogue has noted comes first.
        plain = replace(known, case=to_json(at_small_positive_values(case)))
        needs_special_data = known.needs_special_data or not self.reproduced(plain, known.signature)
        return needs_special_data and reduction.adopt(at_small_positive_values(reduction.case))

    def tells_apart(self, reduction: Reduction, known: KnownCase) -> bool:
        """Whether two reduced cases of one id are two bugs: each needs something that the other lacks."""
        theirs = self.reproduced(known, known.signature)
        if theirs is None:
            return False
        pair = reduction, Reduction(*theirs, self.executor)
        traits = [set(side.signature.traits) - _NO_EVIDENCE for side in pair]
        own = traits[0] - traits[1], traits[1] - traits[0]
        return all(own) and all(any(map(side.needs, sorted(only))) for side, only in zip(pair, own, strict=True))


def _has_the_same_triggers(reduction: Reduction, case: KnownCase) -> bool:
    known, answers = case.signature, []
    for trigger in _triggers(known):
        answers.append(reduction.needs(trigger))
        if answers[-1] is False:
            return False
    if not _covers(known, reduction.signature):
        return any(answers)
    is_of_shared_code = known.any_op or known.raise_site or reduction.signature.is_of_any_op
    if known.is_of_any_op and not is_of_shared_code and not reduction.shows_with_plainest_op():
        return False
    if any(answers) or known.raise_site or (case.bug and case.bug.any_op):
        return True
    # With neither a trigger nor an exception to go by, the finding must need nothing that the known case lacks.
    spare = (trait for trait in reduction.signature.traits if trait not in {*known.traits, *_NO_EVIDENCE})
    return not any(map(reduction.needs, spare))
