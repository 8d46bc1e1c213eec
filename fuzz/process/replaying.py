"""Whether a case still fails as its file states."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from shapefuzz.oracles.failure import Failure
from shapefuzz.oracles.finding import Finding, Severity
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.process.canary import require_working
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.strategies.availability import require_backend
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.model import Case


@dataclass(frozen=True)
class Replayed:
    """`status` is FAILS, FIXED, CHANGED if the case fails but not as stated, or ERROR if there is no verdict."""

    status: str
    reason: str
    case: Case
    finding: Finding | None = None
    is_elusive: bool = False  # It passes, but is of a known bug that does not show on every machine.


def replay_case(
    executor: Executor, case: Case, stated: Mapping[str, str] | None = None, probing: bool = True
) -> Replayed:
    """Whether the case still fails as `stated`: the `finding` of its file, if that has one."""
    bug = catalogue().get((stated or {}).get("known", ""))
    try:
        stated = _checked_statement(stated)
        if is_compiled(case):
            require_backend(case.backend)
        require_working(case.variants, case.backend)
    except UsageError as error:
        return Replayed("ERROR", str(error), case)
    judged = executor(case, probing)
    findings = (*judged.first, *judged.findings)
    for finding in findings:
        if finding.is_as_stated(stated):
            return Replayed("FAILS", _in_words(finding), case, finding)
    for variant, why in judged.inconclusive.items():
        return Replayed("ERROR", f"inconclusive on {variant}: {why}", case)
    for finding in findings:
        if finding.severity != Severity.COSMETIC:
            return Replayed("CHANGED", f"the stated failure is gone, but it is {_in_words(finding)}", case, finding)
    if (failure := judged.eager_failure) and not _is_about_refusal(stated, failure):
        message = failure.message.partition("\n")[0]
        return Replayed("ERROR", f"eager itself raises {failure.kind}: {message}", case)
    if judged.uncompared and stated.get("oracle", "values") in ("values", "guards"):
        return Replayed("ERROR", "a result differs from eager's, but no element of it has one right value", case)
    if bug and bug.is_elusive(torch.__version__):
        reason = f"it passes here, but whether this bug shows depends on {bug.depends_on}"
        return Replayed("ERROR", reason, case, is_elusive=True)
    return Replayed("FIXED", f"agrees with eager on {', '.join(case.variants)}", case)


def _checked_statement(stated: Mapping[str, str] | None) -> dict[str, str]:
    """The part of a case file's `finding` that says how the case fails."""
    checked = {}
    for key, known in (("oracle", ORACLES), ("severity", [str(severity) for severity in Severity])):
        if stated and key in stated:
            checked[key] = stated[key] if stated[key] in known else stated[key].strip().lower()
            require_known(key, checked[key], known)
    return checked


def _is_about_refusal(stated: Mapping[str, str], failure: Failure) -> bool:
    """Whether it is agreement that every path raises, as opposed to a mistake in the case."""
    if "severity" in stated:
        return stated["severity"] == Severity.LENIENT
    return failure.kind not in ("TypeError", "AttributeError", "NameError")


def _in_words(f: Finding) -> str:
    return f"{f.severity} on {f.variant} ({f.oracle}), {f.property_name}: expected {f.expected}, actual {f.actual}"
