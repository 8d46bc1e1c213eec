"""docs/bugs.md, from the catalogue: `python -m shapefuzz.reports.bugs_page > docs/bugs.md`."""

from shapefuzz.oracles.finding import Severity
from shapefuzz.reports.catalogue import KnownBug, catalogue, release_of

_INTRODUCTION = """\
# Bugs found

This page lists the bugs of PyTorch that shapefuzz knows. To turn one into a script and a draft of an issue, run:

    shapefuzz reduce reports/known/nansum-empty-dims.json

That writes to `nansum-empty-dims-reduced/`. Each title below links to such a file, and bugs in the same function stand
together. The titles, the split into entries and the function at fault are model-labelled; `reduce` prints the function
that it measures. "No report found" means that a search of PyTorch's issues and pull requests gave none, though there
may be one. `python -m shapefuzz.reports.bugs_page` generates this page from `reports/known/`.
"""


def _severity(bug: KnownBug) -> Severity:
    return Severity(bug.case["finding"]["severity"])


def _row(bug: KnownBug, releases: list[str]) -> str:
    report = f"[#{bug.url.rpartition('/')[2]}]({bug.url})" if bug.url else "no report found"
    cells = [f"[{bug.title}](../reports/known/{bug.key}.json)", f"`{bug.at_fault}`" if bug.at_fault else "", report]
    return f"| {' | '.join([*cells, *('yes' if bug.affects(release) else 'no' for release in releases)])} |"


def bugs_page() -> str:
    bugs = list(catalogue().values())
    releases = sorted({release for bug in bugs for release in bug.releases}, key=release_of)
    serious = [bug for bug in bugs if _severity(bug).rank <= Severity.CRASH.rank and bug.affects(releases[-1])]
    lines = [
        _INTRODUCTION,
        f"Of {len(bugs)} entries, {len(serious)} are `wrong` or `crash` on {releases[-1]}, and for "
        f"{sum(not bug.url for bug in serious)} of those no report was found.",
    ]
    by_function = sorted(bugs, key=lambda bug: (not bug.at_fault, bug.at_fault or ""))
    for severity in Severity:
        lines += ["", f"## {severity}", "", f"| bug | at fault | upstream | {' | '.join(releases)} |"]
        lines += ["|" + " --- |" * (3 + len(releases))]
        lines += [_row(bug, releases) for bug in by_function if _severity(bug) == severity]
    return "\n".join(lines)


if __name__ == "__main__":
    print(bugs_page())
