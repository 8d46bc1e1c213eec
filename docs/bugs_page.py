"""Writes the page of bugs: `python docs/bugs_page.py > docs/bugs.md`."""

from collections import defaultdict
from pathlib import Path

from shapefuzz.reports.catalogue import KnownBug, catalogue, release_of

# The last line of a script, which says what it prints on the newest release.
OUTPUT_MARK = "\n# Output: "

_INTRODUCTION = """\
# Bugs found

These are the bugs of PyTorch that shapefuzz has found. It files none of them: a person reads and files each one.
"No report found" means that a search of PyTorch's issues and pull requests gave none, though there may be one. The
titles, the split into entries and the functions at fault are model-labelled.

Each bug links to its case in the catalogue. To get a script and a draft of an issue from one, run:

    shapefuzz reduce reports/known/nansum-empty-dims.json

That writes to `nansum-empty-dims-reduced/`. This page is [generated](campaigns.md#the-catalogue)."""

_INTERNAL = """\
Here an inner layer disagrees with eager, or a size is specialised needlessly, and no script above shows it. Wrong
strides are listed here, though a later `view` can raise because of them. The rows are the [oracles](oracles.md)."""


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


def _silent(bug: KnownBug, script: str) -> str:
    code, _, output = script.partition(OUTPUT_MARK)
    facts = f"At fault: {_at_fault(bug)}. Releases: {_releases(bug)}. Upstream: {_upstream(bug)}. {_link(bug, 'Case')}."
    return f"### {bug.title}\n\n{facts}\n\n```python\n{code}\n```\n\n    {output.strip()}"


def _crashes(bugs: list[KnownBug]) -> str:
    by_function = sorted(bugs, key=lambda bug: (not bug.at_fault, bug.at_fault or ""))
    rows = [[_link(bug, bug.title), _at_fault(bug), _releases(bug), _upstream(bug)] for bug in by_function]
    return _table(["bug", "at fault", "releases", "upstream"], rows)


def _by_oracle(bugs: list[KnownBug]) -> str:
    links = defaultdict(list)
    for bug in bugs:
        links[bug.case["finding"]["oracle"]].append(_link(bug, bug.key))
    return _table(["oracle", "bugs"], [[oracle, ", ".join(links[oracle])] for oracle in sorted(links)])


def bugs_page(scripts: Path) -> str:
    """`scripts` has a file KEY.py for each bug that gives a wrong result through the public API."""
    bugs = catalogue()
    newest = max((release for bug in bugs.values() for release in bug.releases), key=release_of)
    script_of = {path.stem: path.read_text(encoding="utf-8") for path in sorted(scripts.glob("*.py"))}
    silent = sorted((bugs[key] for key in script_of), key=lambda bug: bool(bug.url))
    others = [bug for bug in bugs.values() if bug.affects(newest) and bug.key not in script_of]
    crashes = [bug for bug in others if bug.case["finding"]["severity"] == "crash"]
    internal = [bug for bug in others if bug not in crashes]
    fixed = [bug for bug in bugs.values() if not bug.affects(newest)]
    groups = {"silent wrong results": silent, "crashes": crashes, "internal differences": internal}
    counts = [[name, str(len(group)), str(sum(not bug.url for bug in group))] for name, group in groups.items()]
    parts = [
        _INTRODUCTION,
        _table([f"on torch {newest}", "entries", "with no report found"], counts),
        "## Silent wrong results",
        f"Under each script is its output on {newest}: the wrong result, then that of plain tensors in eager mode.",
        *(_silent(bug, script_of[bug.key]) for bug in silent),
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


if __name__ == "__main__":
    print(bugs_page(Path(__file__).with_name("bugs")))
