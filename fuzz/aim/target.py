"""What `--around` and `--diff` ask for: statements of the installed torch, or ATen ops."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from unidiff.patch import PatchedFile

from shapefuzz.aim.patches import file_for, read_patch, start_of
from shapefuzz.aim.serving import ops_calling, ops_served_by
from shapefuzz.aim.source import Function, functions_in
from shapefuzz.strategies.errors import UnknownName, UsageError, require_known
from shapefuzz.strategies.generate.profiles import CORE_PATHS, QUICK_PATHS, Scope

Line = tuple[str, int]  # A file such as `torch/_refs/__init__.py`, and a line of it.
_ATEN = re.compile(r"(?:aten::|(?:torch\.ops\.)?aten\.)([\w.]+)")
_MOST_FUNCTIONS_NAMING_OPS = 50
# The paths and the subclasses that show what a part of torch does. A fake tensor sees no value of a decomposition.
_SHOWN_BY = {
    ("torch/_inductor/codegen/", "torch/_inductor/package/", "torch/_inductor/codecache"): (
        ("inductor", "aoti"),
        (),
    ),
    ("torch/_inductor/",): (("inductor",), ()),
    ("torch/_decomp/", "torch/_refs/", "torch/_prims"): ((*CORE_PATHS, "compile", "export", "inductor"), ()),
    ("torch/_meta_registrations.py",): ((*CORE_PATHS, "compile", "export"), ()),
    ("torch/distributed/tensor/",): (("compile", "ranks"), ("dtensor",)),
    ("torch/nested/",): (("compile",), ("jagged",)),
}


@dataclass(frozen=True)
class Target:
    """The run is aimed at `functions`, and reports on `asked`: the first line of each statement that was named.

    `untraceable` names the changes of which no run can tell whether they ran. `aten_ops` are named as
    `sum` or `sum.dim_IntList`.
    """

    functions: tuple[Function, ...]
    asked: frozenset[Line]
    untraceable: tuple[str, ...] = ()
    aten_ops: tuple[str, ...] = ()

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(repr((sorted(self.asked), self.aten_ops)).encode()).hexdigest()[:10]

    @cached_property
    def files(self) -> list[str]:
        return sorted({function.file for function in self.functions})

    @cached_property
    def ops(self) -> dict[str, int]:
        """Those that lead there, each with its distance. Ask once torch's own ops are loaded."""
        served = map(ops_served_by, self.functions if len(self.functions) <= _MOST_FUNCTIONS_NAMING_OPS else ())
        tables = ops_calling([name.partition(".")[0] for name in self.aten_ops]), *served
        return dict(sorted((row for table in tables for row in table.items()), reverse=True))

    def ops_within(self, scope: Scope) -> tuple[str, ...]:
        return tuple(sorted(self.ops.keys() & {op.name for op in scope.selected_ops()}))

    def shown_by(self, has_time: bool) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
        """The paths and the subclass families for a run that names none. None stands for all the families."""
        usual = Scope.paths if has_time or self.aten_ops else QUICK_PATHS
        rows = [
            next((row for starts, row in _SHOWN_BY.items() if file.startswith(starts)), (usual, None))
            for file in (*self.files, *self.aten_ops)
        ]
        paths = tuple(path for path in Scope.paths if path == "real" or any(path in row[0] for row in rows))
        has_all = any(families is None for _, families in rows)
        return paths, None if has_all else tuple({family: 0 for _, families in rows for family in families or ()})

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


def _around(text: str) -> list[Function]:
    path, _, name = text.strip().replace("::", ":").partition(":")
    file = file_for(path)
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


def _changed_lines(changed: PatchedFile, file: str) -> Iterator[int]:
    """Those that were added, and the one before each that was only removed. Comments and docstrings change nothing."""
    in_docstrings = {number for function in functions_in(file) for number in function.docstring}
    for hunk in changed:
        number, removed = start_of(hunk, file), False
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


def _aten_op(text: str) -> str | None:
    if not (found := _ATEN.fullmatch(text.strip())) or text.endswith(".py"):
        return None
    known = {name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")}
    require_known("ATen op", found[1].removesuffix(".default"), known | {name.partition(".")[0] for name in known})
    return found[1]


def target_of(around: Sequence[str], diff: Path | None) -> Target:
    aten_ops = tuple(filter(None, map(_aten_op, around)))
    functions = [function for text in around if not _aten_op(text) for function in _around(text)]
    asked = {(function.file, lines.start) for function in functions for lines in function.statements}
    untraceable = []
    for changed in read_patch(diff) if diff else ():
        file = None if changed.is_removed_file else file_for(changed.path)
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
    if not functions and not aten_ops:
        raise UsageError(f"{diff} changes no Python function of torch, so there is nothing to aim at")
    return Target(tuple(dict.fromkeys(functions)), frozenset(asked), tuple(untraceable), aten_ops)
