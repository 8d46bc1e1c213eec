import json
import re
import subprocess
import sys

import pytest
import torch
from bugs_page import OUTPUT_MARK, SCRIPTS, bugs_page
from making import ROOT
from reference_page import reference_page

from shapefuzz.oracles.judge import judge
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.catalogue import release_of
from shapefuzz.strategies.case.codec import from_json


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), flags=re.DOTALL)


def test_the_python_examples_run(tmp_path):
    for page in ("checking.md", "extending.md"):
        (tmp_path / f"test_{page[:-3]}.py").write_text("\n\n".join(blocks(page, "python")))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout.splitlines()[-1].startswith("4 passed")) == (0, True), done.stdout


def test_the_page_of_bugs_is_that_of_the_catalogue():
    assert (ROOT / "docs/bugs.md").read_text() == bugs_page() + "\n"
    ranked = [key for group in json.loads((SCRIPTS / "ranking.json").read_text()).values() for key in group]
    assert sorted(ranked) == sorted(path.stem for path in SCRIPTS.glob("*.py"))


def test_the_reference_is_that_of_the_source():
    assert (ROOT / "docs/reference.md").read_text() == reference_page() + "\n"


@pytest.mark.skipif(release_of(torch.__version__) != (2, 16, 0), reason="the page gives the output on 2.16.0")
@pytest.mark.parametrize("path", sorted((ROOT / "docs/bugs").glob("*.py")), ids=lambda path: path.stem)
def test_a_script_on_the_page_of_bugs_prints_what_the_page_says(path):
    script, _, output = path.read_text().partition(OUTPUT_MARK)
    assert output.startswith("AssertionError: ")
    assert output in own_runner().run(script, Limits(300)).errors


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
