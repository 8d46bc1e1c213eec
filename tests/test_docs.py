import json
import re
import subprocess
import sys

import pytest
from making import ROOT

from shapefuzz.oracles.judge import judge
from shapefuzz.reports.bugs_page import bugs_page
from shapefuzz.strategies.case.codec import from_json


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), flags=re.DOTALL)


def test_the_python_examples_run(tmp_path):
    for page in ("checking.md", "extending.md"):
        (tmp_path / f"test_{page[:-3]}.py").write_text("\n\n".join(blocks(page, "python")))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout.splitlines()[-1].startswith("3 passed")) == (0, True), done.stdout


def test_the_page_of_bugs_is_that_of_the_catalogue():
    assert (ROOT / "docs/bugs.md").read_text() == bugs_page() + "\n"


def test_the_example_case_agrees_with_eager():
    verdict = judge(from_json(json.loads(blocks("case-format.md", "json")[0])))
    assert [observation.inconclusive for observation in verdict.observations] == [None, None]
    assert [finding for finding in verdict.findings if finding.severity != "cosmetic"] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
