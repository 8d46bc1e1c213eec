"""What `--around` and `--diff` ask for: statements of the installed torch."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from shapefuzz.aim.source import Function, functions_in, installed, installed_name
from shapefuzz.strategies.errors import UnknownName, UsageError

MAX_PATCH_BYTES = 10 << 20
Line = tuple[str, int]  # A file such as `torch/_refs/__init__.py`, and a line of it.


@dataclass(frozen=True)
class Target:
    """The run is aimed at `functions`, and reports on `asked`: the first line of each statement that was named.

    `untraceable` names the changes of which no run can tell whether they ran.
    """

    functions: tuple[Function, ...]
    asked: frozenset[Line]
    untraceable: tuple[str, ...] = ()

    @cached_property
    def files(self) -> list[str]:
        return sorted({function.file for function in self.functions})

    @property
    def needs_inductor(self) -> bool:
        """A fake tensor runs a decomposition for its sizes alone, so only a compile shows a wrong value in it."""
        return any(file.startswith(("torch/_inductor/", "torch/_decomp/", "torch/_refs/")) for file in self.files)

    @cached_property
    def _starts(self) -> dict[Line, Line]:
        statements = ((f.file, lines) for f in self.functions for lines in f.statements)
        return {(file, line): (file, lines.start) for file, lines in statements for line in lines}

    def statements_among(self, lines: Iterable[Line]) -> frozenset[Line]:
        """The first line of each statement of the functions that has one of these lines."""
        return frozenset(self._starts[line] for line in lines if line in self._starts)


def _is_named(function: Function, name: str) -> bool:
    """A name stands for a function or a class with all that is defined inside it."""
    return f".{name}." in f".{function.name.replace('.<locals>', '')}."


def _file_for(path: str) -> str | None:
    """The path may also start inside the folder `torch`."""
    return installed_name(path) or installed_name(f"torch/{path}")


def _around(text: str) -> list[Function]:
    path, _, name = text.strip().replace("::", ":").partition(":")
    file = _file_for(path)
    if not file or not file.endswith(".py"):
        raise UsageError(f"--around {text}: the installed torch has no such Python file; write torch/_refs/fft.py")
    functions = functions_in(file)
    name = name.strip().removesuffix("()").replace(".<locals>", "")
    chosen = [function for function in functions if not name or _is_named(function, name)]
    if not chosen:
        names = {part for function in functions for part in (function.name, *function.name.split("."))}
        problem = UnknownName("function", name, names) if name else "the file has no function"
        raise UsageError(f"--around {text}: {problem}")
    return chosen


def _lines(raw: bytes) -> list[str]:
    """As git has them: a file may be in any encoding, and a lone CR ends no line."""
    return raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")


def _read_patch(path: Path) -> PatchSet:
    if path.stat().st_size > MAX_PATCH_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_PATCH_BYTES} bytes")
    raw = path.read_bytes()
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(f"{path} is not UTF-8 text; write it with `git diff --output={path.name}`")
    try:
        patch = PatchSet(f"{line}\n" for line in _lines(raw))
    except UnidiffParseError as error:
        raise UsageError(f"{path} is not a whole unified diff: {str(error).strip()}") from None
    if not patch:
        raise UsageError(f"{path} holds no unified diff; write one with `git diff --no-color`")
    return patch


def _start_of(hunk: Hunk, file: str) -> int:
    """The line at which the hunk's new text starts in the installed file, which may have moved since."""
    text = [line.rstrip() for line in _lines(installed(file).read_bytes())]
    wanted = [line.value.rstrip() for line in hunk.target_lines()]
    starts = [at + 1 for at in range(len(text)) if text[at : at + len(wanted)] == wanted]
    if not any(line.is_context for line in hunk):  # So little text may fit anywhere by chance.
        starts = [start for start in starts if start == hunk.target_start + (not wanted)]
    if not starts:
        raise UsageError(
            f"the installed {file} lacks the change at line {hunk.target_start}; install the patched torch, and for "
            "several commits give one diff of them all"
        )
    # A hunk with no new text gives the line before it.
    return min(starts, key=lambda start: abs(start - hunk.target_start - (not wanted)))


def _changed_lines(changed: PatchedFile, file: str) -> Iterator[int]:
    """Those that were added, and the one before each that was only removed. Comments and docstrings change nothing."""
    in_docstrings = {number for function in functions_in(file) for number in function.docstring}
    for hunk in changed:
        number, removed = _start_of(hunk, file), False
        for line in hunk:
            is_code = line.value.strip()[:1] not in ("", "#")
            if line.is_removed:
                removed |= is_code
            elif line.is_added or line.is_context:
                if line.is_added and is_code:
                    yield from {number} - in_docstrings
                elif removed and number not in in_docstrings:
                    yield number - 1
                number, removed = number + 1, False
        if removed:
            yield number - 1


def _statement_at(file: str, line: int) -> tuple[Function, int] | None:
    """For a line with no statement, as in a signature or an `else:`, the next statement of its function."""
    for function in [function for function in functions_in(file) if line in function.span][-1:]:
        later = (lines for lines in function.statements if lines.stop > line)
        return function, next(later, function.statements[-1]).start
    return None


def target_of(around: Sequence[str], diff: Path | None) -> Target:
    functions = [function for text in around for function in _around(text)]
    asked = {(function.file, lines.start) for function in functions for lines in function.statements}
    untraceable = []
    for changed in _read_patch(diff) if diff else ():
        file = None if changed.is_removed_file else _file_for(changed.path)
        if not file and changed.path.startswith("torch/") and changed.path.endswith(".py") and changed.added:
            raise UsageError(f"the installed torch has no {changed.path}; install the patched torch")
        if not file or not file.endswith(".py"):
            untraceable.append(changed.path)
            continue
        for line in _changed_lines(changed, file):
            if found := _statement_at(file, line):
                functions.append(found[0])
                asked.add((file, found[1]))
            else:
                untraceable.append(f"{file}:{line}")
    if not functions:
        raise UsageError(f"{diff} changes no Python function of torch, so there is nothing to aim at")
    return Target(tuple(dict.fromkeys(functions)), frozenset(asked), tuple(untraceable))
