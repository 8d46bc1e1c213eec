"""The files of torch as they were before a diff, so that a script can run on the base with no second build."""

from pathlib import Path, PurePosixPath

from shapefuzz.aim.patches import file_for, installed_lines, read_patch, start_of
from shapefuzz.aim.source import installed

# Nothing in these is part of a build.
_BESIDE_THE_BUILD = ("test", "docs", "benchmarks", ".github", ".ci")


def sources_before(diff: Path) -> dict[str, str] | None:
    """By their paths. None unless Python files that torch still has are all that it changes."""
    sources = {}
    for changed in read_patch(diff):
        path = PurePosixPath(changed.path)
        if path.parts[0] in _BESIDE_THE_BUILD or path.suffix in (".md", ".rst", ".pyi"):
            continue
        file = None if changed.is_removed_file or changed.is_rename else file_for(changed.path)
        if not file or path.suffix != ".py":
            return None
        lines = installed_lines(file)
        for start, hunk in sorted(((start_of(hunk, file) - 1, hunk) for hunk in changed), key=lambda row: -row[0]):
            lines[start : start + hunk.target_length] = [line.value.removesuffix("\n") for line in hunk.source_lines()]
        sources[str(installed(file))] = "\n".join([*lines, ""])
    return sources
