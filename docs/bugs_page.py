"""Writes the page of bugs: `python docs/bugs_page.py > docs/bugs.md`.

With `--run [KEY]...` it runs the scripts on the installed torch, and notes in `bugs/releases.json` which of them fail.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import torch

from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.catalogue import KnownBug, catalogue, release_of
from shapefuzz.strategies.case.codec import pretty

# The last line of a script, which says what it prints on the newest release.
OUTPUT_MARK = "\n# Output: "
# It has KEY.py for each bug that gives a wrong result through the public API.
SCRIPTS = Path(__file__).with_name("bugs")

_INTRODUCTION = """\
# Bugs found

These are the bugs of PyTorch that shapefuzz has found. It files none of them: a person reads and files each one.
"No report found" means that a search of PyTorch's issues and pull requests gave none, though there may be one. The
titles, the split into entries, the order and the functions at fault are model-labelled.

Each bug links to its case in the catalogue. To get a script and a draft of an issue from one, run:

    shapefuzz reduce reports/known/nansum-empty-dims.json

That writes to `nansum-empty-dims-reduced/`. This page is [generated](campaigns.md#the-catalogue)."""

_INTERNAL = """\
Here an inner layer disagrees with eager, or a size is specialised needlessly, and no script above shows it. Wrong
strides are listed here, though a later `view` can raise because of them. The rows are the [oracles](oracles.md)."""

# The groups of `bugs/ranking.json`, each of which lists the most harmful first.
_GROUPS = {
    "ordinary": "Wrong at ordinary inputs",
    "edge": "Wrong at edge values",
    "marginal": "Marginal, or deliberate",
    "eager": "Wrong in eager mode, and so outside the compiler stack",
}


def _read(name: str) -> dict[str, list[str]]:
    return json.loads((SCRIPTS / name).read_text(encoding="utf-8"))


def _link(bug: KnownBug, text: str) -> str:
    return f"[{text}](../reports/known/{bug.key}.json)"


def _upstream(bug: KnownBug) -> str:
    return f"[#{bug.url.rpartition('/')[2]}]({bug.url})" if bug.url else "no report found"


def _at_fault(bug: KnownBug) -> str:
    return f"`{bug.at_fault}`" if bug.at_fault else "not located"


def _releases(bug: KnownBug) -> str:
    return ", ".join(release for release in sorted(bug.releases, key=release_of) if bug.releases[release])


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _silent(bug: KnownBug, releases: list[str]) -> str:
    code, _, output = (SCRIPTS / f"{bug.key}.py").read_text(encoding="utf-8").partition(OUTPUT_MARK)
    # A run on one machine does not speak for a bug that depends on the machine.
    wrong_on = f"{_releases(bug)}, depending on {bug.depends_on}" if bug.depends_on else ", ".join(releases)
    facts = f"At fault: {_at_fault(bug)}. Wrong on {wrong_on}. Upstream: {_upstream(bug)}."
    return f"### {bug.title}\n\n{facts} {_link(bug, 'Case')}.\n\n```python\n{code}\n```\n\n    {output.strip()}"


def _crashes(bugs: list[KnownBug]) -> str:
    by_function = sorted(bugs, key=lambda bug: (not bug.at_fault, bug.at_fault or ""))
    rows = [[_link(bug, bug.title), _at_fault(bug), _releases(bug), _upstream(bug)] for bug in by_function]
    return _table(["bug", "at fault", "releases", "upstream"], rows)


def _by_oracle(bugs: list[KnownBug]) -> str:
    links = defaultdict(list)
    for bug in bugs:
        links[bug.case["finding"]["oracle"]].append(_link(bug, bug.key))
    return _table(["oracle", "bugs"], [[oracle, ", ".join(links[oracle])] for oracle in sorted(links)])


def bugs_page() -> str:
    bugs, ranking, releases = catalogue(), _read("ranking.json"), _read("releases.json")
    newest = max((release for bug in bugs.values() for release in bug.releases), key=release_of)
    silent = {title: [bugs[key] for key in ranking[group]] for group, title in _GROUPS.items()}
    others = [bug for bug in bugs.values() if bug.affects(newest) and bug.key not in releases]
    crashes = [bug for bug in others if bug.case["finding"]["severity"] == "crash"]
    internal = [bug for bug in others if bug not in crashes]
    fixed = [bug for bug in bugs.values() if not bug.affects(newest)]
    groups = {**silent, "Crashes": crashes, "Internal differences": internal}
    counts = [[name, str(len(group)), str(sum(not bug.url for bug in group))] for name, group in groups.items()]
    parts = [
        _INTRODUCTION,
        _table([f"on torch {newest}", "entries", "with no report found"], counts),
        f"Under each script is its output on {newest}: the wrong result, then that of plain tensors in eager mode. "
        "The releases are those on which the script ends in its assertion; the others give the right result or refuse "
        "the script. A link to a pull request may be an attempt at a fix, or the change that brought the bug.",
    ]
    for title, group in silent.items():
        parts += [f"## {title}", *(_silent(bug, releases[bug.key]) for bug in group)]
    parts += [
        "## Crashes",
        "Eager runs each of these programs. Tracing or compiling it raises, hangs or kills the process.",
        _crashes(crashes),
        "## Internal differences",
        _INTERNAL,
        _by_oracle(internal),
        f"## Fixed by {newest}",
        _by_oracle(fixed),
    ]
    return "\n\n".join(parts)


def note_releases(keys: list[str]) -> None:
    release, fails = torch.__version__.partition("+")[0], {}
    own_runner().expect_kernels()
    for path in [SCRIPTS / f"{key}.py" for key in keys] or sorted(SCRIPTS.glob("*.py")):
        errors = own_runner().run(path.read_text(encoding="utf-8"), Limits(300, 8192)).errors
        fails[path.stem] = any(line.startswith("AssertionError") and " != " in line for line in errors.splitlines())
    releases = _read("releases.json")
    for key, is_wrong in fails.items():
        others = set(releases.get(key, ())) - {release}
        releases[key] = sorted(others | {release} if is_wrong else others, key=release_of)
    (SCRIPTS / "releases.json").write_text(pretty(dict(sorted(releases.items()))) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        note_releases(sys.argv[2:])
    else:
        print(bugs_page())
