"""From what a script was seen to do, the cases that may stand for it."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from shapefuzz.capture.recording import Recording
from shapefuzz.capture.slicing import slices_of
from shapefuzz.capture.splitting import split
from shapefuzz.capture.values import NotCaptured
from shapefuzz.capture.watching import Call, Entry
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.case.syntax import parse, rewrite
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.input_kinds.state import READS
from shapefuzz.strategies.model import Arguments, Case, Input, Method, Setting, State, Step, method_of, tensors_of

# A longer program is a model, whose slices are varied in its place.
LONGEST_PROGRAM = 12


@dataclass
class Captured:
    """All that was seen of one call of an entry point."""

    entry: Entry
    calls: list[Call] = field(default_factory=list)
    recording: Recording | None = None
    reasons: list[str] = field(default_factory=list)

    def by_arguments(self) -> list["Captured"]:
        """Every call of a case has the same kinds of arguments. The recording is of the first call."""
        groups: dict[object, list[Call]] = {}
        for call in self.calls:
            groups.setdefault((call.code, *((type(spec), spec.name) for spec in call.arguments)), []).append(call)
        first, *others = groups.values()
        later = [Captured(self.entry, calls, None, [call.reason for call in calls if call.reason]) for calls in others]
        return [replace(self, calls=first), *later]


def _without_constant_state(code: str, calls: Sequence[Arguments], entry: Entry) -> tuple[str, list[Arguments]]:
    """What is the same in every call is written into the program. Only a compiled function takes the rest."""
    is_compiled = method_of(entry.variant) == Method.COMPILE
    constant = [specs[0] for specs in zip(*calls, strict=True) if len(set(specs)) == 1]
    literals = {READS[spec.holder].format(spec.name): spec.literal for spec in constant if isinstance(spec, State)}
    unused = {spec.name for spec in constant if isinstance(spec, State)}
    unused |= {s.name for s in constant if isinstance(s, Setting) and (s.setting == "default" or not is_compiled)}

    def written_out(node: ast.expr) -> ast.expr | None:
        return parse(literals[ast.unparse(node)]) if ast.unparse(node) in literals else None

    return rewrite(code, written_out), [tuple(spec for spec in call if spec.name not in unused) for call in calls]


def _as_entered(case: Case, entry: Entry) -> Case:
    """With the variant, the backend and the dynamic dims that come closest to the script's."""
    is_marked = any(set(spec.dims) - {"static"} for spec in tensors_of(case.inputs))
    variant = entry.variant
    if variant == "compile.automatic":
        resizes = len({tuple(spec.sizes for spec in tensors_of(call)) for call in case.calls}) > 1
        is_static = entry.dynamic is False or not (resizes or case.has_python_state)
        name = "dynamic" if entry.dynamic else "marked" if is_marked else "static" if is_static else "automatic"
        is_inductors = entry.backend == "inductor" and name in ("static", "dynamic")
        variant = f"{'inductor' if is_inductors else 'compile'}.{name}"

    def dynamic(call: Arguments) -> Arguments:
        return tuple(replace(s, dims=("dynamic",) * len(s.dims)) if isinstance(s, Input) else s for s in call)

    case = case.with_calls(list(map(dynamic, case.calls))) if entry.dynamic and not is_marked else case
    return replace(case, variants=(variant,), backend=entry.backend if variant.startswith("compile") else Case.backend)


def _checked(case: Case, captured: Captured) -> Iterator[Case]:
    """As if it were read from a file, so that it holds nothing which a file may not."""
    try:
        yield from_json({**to_json(_as_entered(case, captured.entry)), "format": 3})
    except UsageError as error:
        captured.reasons.append(str(error))


def whole_cases(captured: Captured) -> Iterator[Case]:
    """Those that are easiest to vary come first. It runs eager, and adds to the reasons for having none."""
    first, recording = captured.calls[0], captured.recording
    has_storages = len({tuple(spec.name for spec in call.storages) for call in captured.calls}) == 1
    given = [call.arguments + call.storages * has_storages for call in captured.calls]
    code, calls = _without_constant_state(first.code, given, captured.entry)
    block = list(_checked(Case((), (Step("v0", code),), ("v0",)).with_calls(calls), captured)) if code else []
    steps: list[Case] = []
    with suppress(NotCaptured):
        steps += _checked(split(code, calls[0]).with_calls(calls), captured) if code else ()
    yield from steps
    if recording and not steps:
        captured.reasons += [f"a case may not call {name}" for name in recording.lost[:1]]
        whole = Case(tuple(recording.inputs), tuple(recording.steps), tuple(recording.outputs))
        yield from _checked(whole, captured) if not recording.lost else ()
    yield from block


def slices(captured: Captured) -> list[Case]:
    recording = captured.recording
    found = slices_of(recording) if recording and len(recording.steps) > LONGEST_PROGRAM else ()
    return [case for part in found for case in _checked(part, captured)]
