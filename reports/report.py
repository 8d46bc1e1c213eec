"""A Report: one reduced finding as it is stored and shown."""

import platform
from dataclasses import asdict, dataclass, fields
from typing import Any

import torch

from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import shown
from shapefuzz.strategies.availability import GENERATING_CODE
from shapefuzz.strategies.case.codec import to_json
from shapefuzz.strategies.case.source import inputs_source, program_lines
from shapefuzz.strategies.case.syntax import op_in
from shapefuzz.strategies.model import Case


@dataclass(frozen=True)
class Report:
    """`state` is `confirmed` once the script has failed as stated in a fresh process, and else `flaky`.
    For a bug that the catalogue expects it is `reproduced`: the entry's own case has failed, and no script was run.

    `known` is the key of a catalogue entry. `paths` says what each path made of the reduced case.
    `line` counts from 1 and is that of the diverging step in `program`. `aspect` is the property that
    differs, `cause` the exception and where it is raised, and `gist` its normalised message.

    `at_fault` is the function that was measured to be at fault, and findings of one cause share a `root_cause`.
    `former_names` are what the first release may have called that cause; a baseline may hold one of them.
    `seen_as` is the severity through `torch.compile` or `torch.export`; an `internal` finding did not show there.
    `log` is the output of `public_script`, or else of `script`. `backends` says whether each has the bug.
    """

    id: str
    title: str
    oracle: str
    path: str
    variant: str
    severity: Severity
    aspect: str
    op: str
    cause: str
    gist: str
    traits: tuple[str, ...]
    expected: str
    actual: str
    detail: str
    program: str
    line: int
    inputs: str
    ops: tuple[str, ...]
    steps: int
    case: dict[str, Any]
    environment: str
    guards: tuple[str, ...] = ()
    paths: tuple[tuple[str, str], ...] = ()
    script: str = ""
    state: str = "flaky"
    known: str | None = None
    plugins: tuple[str, ...] = ()
    headline: str = ""
    at_fault: str = ""
    root_cause: str = ""
    former_names: tuple[str, ...] = ()
    seen_as: Severity | None = None
    internal: bool = False
    public_script: str = ""
    log: str = ""
    backends: tuple[tuple[str, bool], ...] = ()
    cpu: str = ""  # The vector instructions, for a finding in generated code.

    @property
    def is_flaky(self) -> bool:
        return self.state == "flaky"

    @property
    def shown_severity(self) -> Severity:
        return self.seen_as or self.severity

    @property
    def shown_title(self) -> str:
        return self.headline or self.title

    @property
    def cause_key(self) -> str:
        """A finding that was never located is a cause of its own."""
        return self.root_cause or self.id

    @property
    def names(self) -> set[str]:
        """Those by which a baseline may accept it."""
        return {self.id, self.cause_key, *self.former_names}

    @property
    def signature(self) -> Signature:
        return Signature.from_stored(vars(self), self.traits)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Report":
        stored = {f.name: data[f.name] for f in fields(cls) if f.name in data}  # Older stores lack the newer fields.
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        values |= {"severity": Severity(data["severity"]), "paths": tuple(map(tuple, data["paths"]))}
        values["backends"] = tuple(map(tuple, data.get("backends", ())))
        values["seen_as"] = Severity(data["seen_as"]) if data.get("seen_as") else None
        return cls(**values)


def _title(finding: Finding, op: str, traits: tuple[str, ...]) -> str:
    where = "eager itself" if finding.path == "real" else finding.variant
    if finding.property_name in DEATHS:
        what = f"{finding.property_name} in {where}"
    elif finding.severity == Severity.LENIENT:
        what = f"{where} accepts what eager rejects ({finding.message})"
    elif finding.property_name.startswith("undeclared"):
        what = finding.property_name
    elif finding.property_name == PropertyName.GRAPH_BREAK:
        what = f"{where} breaks the graph ({finding.message})"
    elif finding.raise_site:
        what = f"{where} raises {finding.raise_site}"
    elif finding.severity == Severity.SPECIALISES:
        is_pin = finding.property_name == PropertyName.PINNED
        what = f"{where} {'specialises a dynamic dim' if is_pin else 'recompiles'} needlessly"
    else:
        what = f"{'different' if finding.severity == Severity.COSMETIC else 'wrong'} {finding.property_name} in {where}"
    return f"{op}: {what}" + (f" [{', '.join(traits)}]" if traits else "")


def environment() -> str:
    return (
        f"PyTorch version: {torch.__version__} ({torch.version.git_version})\n"
        f"Python version: {platform.python_version()}\nOS: {platform.system()} {platform.machine()}"
    )


def report_of(case: Case, finding: Finding) -> Report:
    finding = finding.placed_in(case)
    signature = Signature.of(case, finding)
    op, traits = signature.op, shown(signature.traits)
    lines = program_lines(case)
    names = ["inputs", *(f"inputs{number}" for number in range(1, len(case.calls)))]
    return Report(
        id=signature.id,
        title=_title(finding, op, traits),
        oracle=finding.oracle,
        path=finding.path,
        variant=finding.variant,
        severity=finding.severity,
        aspect=finding.property_name,
        op=op,
        cause=str(finding.raise_site or ""),
        gist=finding.message,
        traits=traits,
        expected=finding.expected,
        actual=finding.actual,
        detail=finding.detail,
        program="\n".join(text for text, _ in lines),
        line=next((number for number, (_, name) in enumerate(lines, start=1) if name == finding.step), len(lines)),
        inputs="\n".join(inputs_source(call, name) for call, name in zip(case.calls, names, strict=True)),
        ops=tuple(dict.fromkeys(op_in(case, step.code) for step in case.steps)),
        steps=len(case.steps),
        case={**to_json(case), "finding": {"oracle": finding.oracle, "severity": str(finding.severity)}},
        environment=environment(),
        cpu=torch.backends.cpu.get_cpu_capability() if finding.variant in GENERATING_CODE else "",
    )
