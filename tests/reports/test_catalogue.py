from dataclasses import replace
from functools import partial

import pytest
import torch
from making import a_report, judge_in_fork
from torch._inductor.cpu_vec_isa import pick_vec_isa

from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.skips import Skip
from shapefuzz.reports.catalogue import catalogue, is_affected
from shapefuzz.store.database import Stored
from shapefuzz.store.status import entry_of
from shapefuzz.strategies.availability import GENERATING_CODE
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.triage.known.cases import catalogued_cases


def slow_if_built(bug):
    generates_code = bug.case["variants"][0] in GENERATING_CODE
    return pytest.param(bug, id=bug.key, marks=[pytest.mark.slow] * generates_code)


@pytest.mark.parametrize("bug", list(map(slow_if_built, catalogue().values())))
def test_an_entry_fails_as_its_file_says_on_just_the_releases_that_it_lists(bug, helper):
    listed = is_affected(bug.releases, torch.__version__)
    if listed is None or bug.is_elusive(torch.__version__):
        pytest.skip(f"it depends on {bug.depends_on or 'a release that was not tried'}")
    if (bug.at_fault or "").startswith("CppVec") and not pick_vec_isa():
        pytest.skip("inductor generates no vector code here")
    case, signatures = from_json(bug.case), [k.signature for k in catalogued_cases() if k.case is bug.case]
    hangs = any(signature.property_name == "hang" for signature in signatures)
    judged = helper.call(partial(judge_in_fork, seconds=5) if hangs else judge_in_fork, case)
    if Skip.UNAVAILABLE in judged.inconclusive.values() and case.variants[0].startswith("inductor"):
        pytest.skip("inductor needs a C++ compiler")
    found = [Signature.of(case, finding.placed_in(case)) for finding in judged.findings]
    assert any(stored.covers(now) for stored in signatures for now in found) == listed
    if not listed:
        # A run with no verdict does not show that the bug is gone, unless the entry says that a refusal is the fix.
        assert set(judged.inconclusive.values()) <= {bug.refused_as}


def test_every_case_can_be_looked_up():
    for bug in catalogue().values():
        assert {row["case"] for row in bug.signatures} == set(range(len(bug.cases))), bug.key


def test_few_entries_are_widened_by_hand():
    assert len([bug for bug in catalogue().values() if bug.any_op]) <= 20


@pytest.mark.parametrize(
    ("version", "affected"), [("2.8.0", True), ("2.12.1+cpu", None), ("2.13.0", False), ("2.17.0a0+git12", False)]
)
def test_an_untried_release_is_like_those_on_either_side(version, affected):
    assert is_affected({"2.13.0": False, "2.9.1": True}, version) is affected


@pytest.mark.parametrize(
    ("key", "statuses"),
    [("unique-index-dtype", ["known", "known", "came back"]), ("threshold-of-ints", ["known"] * 3)],
)
def test_a_bug_has_come_back_only_on_a_release_that_is_listed_without_it(key, statuses):
    report = replace(a_report(), known=key)
    assert [entry_of(Stored(report, "", "", on), True, ()).status for on in ("2.9.1", "2.11.0", "2.13.0")] == statuses
    assert entry_of(Stored(report, "", "", "2.9.1"), False, ()).status == "new"


def test_a_bug_that_is_first_listed_for_a_later_release_is_known_on_those_between():
    stored = Stored(replace(a_report(), known="index-fill-strides"), "", "", "2.11.0")
    assert catalogue()["index-fill-strides"].releases["2.9.1"] is False
    assert entry_of(stored, True, ()).status == "known"
