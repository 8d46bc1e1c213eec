"""Markdown: the summary for CI, and for each finding a draft in the shape of PyTorch's PT2 bug template."""

import re
from collections.abc import Sequence

from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.report import Report
from shapefuzz.reports.results import Results
from shapefuzz.reports.text import describe, printable

MOST_SHOWN = 20
_LINES_OF_LOG = 40


def plain(text: str) -> str:
    """Text that Markdown will not take for markup, HTML or a table's edge."""
    return re.sub(r"[\\`*_\[\]<>|#&~!@$]", lambda found: f"&#{ord(found[0])};", " ".join(printable(text).split()))


def title(text: str) -> str:
    """An issue's title field shows entities as they are, and knows only code spans."""
    text = " ".join(printable(text).split())
    has_markup = re.search(r"[\\`<&~$@#]|\*[^ *]|\][(\[]|(?<!\w)_", text)
    return f"`{text.replace('`', chr(39))}`" if has_markup else text


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def summary_markdown(results: Results) -> str:
    failing = [group[0] for group in results.by_cause() if group[0].fails(results.fail_on)]
    blocks = [f"## shapefuzz: {results.conclusion}", plain(results.headline())]
    blocks += [f"Incomplete: {plain(reason)}." for reason in results.incomplete]
    blocks += [f"Left out: {plain(reason)}." for reason in results.left_out]
    if results.aim_in_words:
        blocks.append(fenced("\n".join(results.aim_in_words)))
    blocks += [fenced(error) for error in results.harness_errors[:1]]
    for entry in failing[:MOST_SHOWN]:
        report = entry.report
        blocks += [f"### {entry.label}: {plain(report.shown_title)}", fenced(report.public_script or describe(report))]
        blocks.append(fenced(results.replay_command(report), "sh"))
    if len(failing) > MOST_SHOWN:
        blocks.append(f"{len(failing) - MOST_SHOWN} more causes are in report.html.")
    if results.stale_baseline:
        blocks.append("These baseline entries no longer fail: " + plain(", ".join(results.stale_baseline)))
    return "\n\n".join(blocks) + "\n"


def _facts(report: Report, others: Sequence[Report], releases: dict[str, bool]) -> list[str]:
    def which(outcomes: dict[str, bool]) -> str:
        sides = {
            "fails": [k for k, fails in outcomes.items() if fails],
            "passes": [k for k, f in outcomes.items() if not f],
        }
        return "; ".join(f"{word} on {', '.join(names)}" for word, names in sides.items() if names)

    bug = catalogue().get(report.known or "")
    here = report.environment.partition("PyTorch version: ")[2].partition(" ")[0]
    facts = {
        "At fault": report.at_fault,
        "Backends": which(dict(report.backends)),
        "Releases": which({**(bug.releases if bug else {}), **releases, here: True}),
        "Other ops with this cause": ", ".join(sorted({other.op for other in others} - {report.op})),
        "Reported before": bug and bug.url,
    }
    return [f"- {name}: `{' '.join(printable(fact).split()).replace('`', '')}`" for name, fact in facts.items() if fact]


def issue_draft(report: Report, others: Sequence[Report] = (), releases: dict[str, bool] | None = None) -> str:
    """`others` have the same cause. `releases` says whether each further release has the bug."""
    log = report.log.strip().splitlines()
    log = log if len(log) <= _LINES_OF_LOG else [*log[:4], "...", *log[4 - _LINES_OF_LOG :]]
    if report.public_script:
        opening = "This script fails, though it should give the same result as eager mode."
    else:
        opening = "This script exits with 1 while the bug is there, and with 0 once it is fixed."
        opening += " No way was found to show it through `torch.compile` or `torch.export`." * report.internal
    blocks = [
        f"# {title(report.shown_title)}",
        "### 🐛 Describe the bug",
        opening,
        fenced(report.public_script or report.script, "python"),
        "\n".join(_facts(report, others, releases or {})),
        f"The first disagreement with eager mode, on `{report.variant}`:",
        fenced(describe(report)),
        *(["### Error logs", fenced("\n".join(log))] if log else []),
        "### Versions",
        fenced(report.environment),
    ]
    return "\n\n".join(blocks) + "\n"
