"""Collects case files as tests. It imports nothing heavy, and cases run in a process of their own."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pytest

from shapefuzz.process.helper import Helper

_HELPER = pytest.StashKey[Helper]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("shapefuzz_cases", "Globs of case files", type="args", default=["case.json", "*.case.json"])
    parser.addini("shapefuzz_plugins", "Plugin files or modules that the cases need", type="args")


def _matches(path: tuple[str, ...], glob: tuple[str, ...]) -> bool:
    """From the right, as `Path.match` does, but `**` stands for any number of folders."""
    if not glob:
        return True
    if glob[-1] == "**":
        return any(_matches(path[:length], glob[:-1]) for length in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[-1], glob[-1]) and _matches(path[:-1], glob[:-1])


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".json":
        return None
    named = parent.session.isinitpath(file_path)
    if not (
        named or any(_matches(file_path.parts, Path(glob).parts) for glob in parent.config.getini("shapefuzz_cases"))
    ):
        return None
    # `case.json` is a common name, so a file has to look like ours as well.
    return CaseFile.from_parent(parent, path=file_path) if b'"inputs"' in file_path.read_bytes() else None


def pytest_unconfigure(config: pytest.Config) -> None:
    if _HELPER in config.stash:
        config.stash[_HELPER].close()


def _verdict(path: Path, plugins: list[str]) -> tuple[str, str]:
    """Runs in the helper."""
    from shapefuzz.triage.replay import verdict_for_test

    return verdict_for_test(path, plugins)


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield CaseItem.from_parent(self, name="replay")


class CaseItem(pytest.Item):
    def runtest(self) -> None:
        root = self.config.rootpath
        plugins = [str(root / p) if p.endswith(".py") else p for p in self.config.getini("shapefuzz_plugins")]
        outcome, message = self.config.stash.setdefault(_HELPER, Helper()).call(_verdict, self.path, plugins)
        if outcome == "xfail":
            pytest.xfail(message)
        if outcome == "fail":
            pytest.fail(message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, Any]:
        return self.path, 0, self.path.name
