"""Reading a unified diff, and finding its hunks in the installed torch."""

import codecs
from pathlib import Path

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

from shapefuzz.aim.source import installed, installed_name
from shapefuzz.strategies.errors import UsageError

MAX_PATCH_BYTES = 10 << 20


def file_for(path: str) -> str | None:
    """The path may also start inside the folder `torch`."""
    return installed_name(path) or installed_name(f"torch/{path}")


def _lines(raw: bytes) -> list[str]:
    """As git has them: a file may be in any encoding, and a lone CR ends no line."""
    return raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")


def read_patch(path: Path) -> PatchSet:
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


def installed_lines(file: str) -> list[str]:
    return _lines(installed(file).read_bytes())


def start_of(hunk: Hunk, file: str) -> int:
    """The line at which the hunk's new text starts in the installed file, which may have moved since."""
    text = [line.rstrip() for line in installed_lines(file)]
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
