import re
from dataclasses import replace
from functools import partial

import pytest
import torch
from making import a_report, judge_in_fork

from shapefuzz.oracles.skips import Skip
from shapefuzz.reports.catalogue import catalogue, is_affected, known_bug
from shapefuzz.reports.report import report_of
from shapefuzz.store.database import Stored
from shapefuzz.store.status import entry_of
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.strategies.generate.ops.registry import OPS


@pytest.mark.parametrize("bug", catalogue().values(), ids=lambda bug: bug.key)
def test_an_entry_matches_its_own_case_on_just_the_releases_that_it_lists(bug, helper):
    case = from_json(bug.case)
    hangs = any(pattern["aspect"] == ["hang"] for pattern in bug.match)
    judged = helper.call(partial(judge_in_fork, seconds=5) if hangs else judge_in_fork, case)
    found = any(bug.matches(report_of(case, finding)) for finding in judged.findings)
    if not found and bug.affects(torch.__version__) and all(pattern["aspect"] == ["segfault"] for pattern in bug.match):
        pytest.skip("whether a stray read crashes depends on what the heap holds")
    if Skip.UNAVAILABLE in judged.inconclusive.values() and case.variants[0].startswith("inductor"):
        pytest.skip("inductor needs a C++ compiler")
    assert found == bug.affects(torch.__version__)
    if not found:
        # A run with no verdict does not show that the bug is gone, unless the entry says that a refusal is the fix.
        assert set(judged.inconclusive.values()) <= {bug.refused_as}


@pytest.mark.parametrize(
    "change",
    [
        {"aspect": "stride"},
        {"severity": "crash"},
        {"path": "compile"},
        {"traits": ("mixed dtypes", "empty")},
        {"traits": ()},
    ],
)
def test_another_bug_in_the_same_op_is_new(change):
    assert known_bug(a_report(), "2.13.0").key == "mm-mixed-dtypes-accepted"
    assert known_bug(replace(a_report(), **change), "2.13.0") is None


def test_every_pattern_names_the_op_the_raise_site_or_the_function_at_fault():
    def names(pattern, key, form):
        return key in pattern and all(re.search(form, glob) for glob in pattern[key])

    def is_specific(pattern):
        return (
            names(pattern, "op", r"^[^*?\[]")
            or names(pattern, "cause", r" in \w")
            or names(pattern, "at_fault", r"\w$")
        )

    assert [bug.key for bug in catalogue().values() if not all(map(is_specific, bug.match))] == []


@pytest.mark.parametrize(
    "traits", [(), ("mutation", "offset"), ("mutation", "non-contiguous"), ("mutation", "overlap")]
)
def test_a_wrong_value_from_any_op_that_computes_is_new(traits):
    report = a_report(oracle="values", path="compile", aspect="values", severity="wrong", gist="", traits=traits)
    ops = {op.name for op in OPS if op.group in ("pointwise", "reduce", "matmul", "norm", "window", "copy")}
    assert "cumsum" in ops
    assert [op for op in ops if known_bug(replace(report, op=op), "2.13.0")] == []


def test_an_entry_that_names_the_op_comes_before_a_general_one():
    report = a_report(oracle="metadata", aspect="stride", severity="cosmetic", traits=("size 1",))
    keys = [known_bug(replace(report, op=op), "2.13.0").key for op in ("view", "flip")]
    assert keys == ["view-size-1-stride", "insignificant-strides"]


@pytest.mark.parametrize(
    ("version", "affected"), [("2.8.0", True), ("2.12.1+cpu", True), ("2.13.0", False), ("2.17.0a0+git12", False)]
)
def test_untried_releases_are_like_the_last_one_tried(version, affected):
    assert is_affected({"2.13.0": False, "2.9.1": True}, version) == affected


def test_a_bug_listed_as_fixed_has_come_back():
    report = a_report(oracle="metadata", aspect="dtype", severity="wrong", op="unique", traits=(), gist="")
    assert entry_of(Stored(report, "", "", "2.13.0"), True, ()).status == "new"
    report = replace(report, known="unique-index-dtype")
    statuses = [entry_of(Stored(report, "", "", release), True, ()).status for release in ("2.9.1", "2.13.0")]
    assert statuses == ["known", "came back"]
    assert entry_of(Stored(report, "", "", "2.9.1"), False, ()).status == "new"


@pytest.mark.parametrize(
    ("key", "fields", "traits"),
    [
        ("negative-zero-argument", {"op": "copysign", "aspect": "values"}, ("state in list", "minus zero")),
        ("mutated-buffer-gradient", {"op": "nn.Stateful", "aspect": "gradient values"}, ("gradient", "buffer update")),
    ],
)
def test_a_wrong_value_without_what_sets_off_the_known_bug_is_new(key, fields, traits):
    report = a_report(oracle="values", path="compile", severity="wrong", gist="", **fields)
    assert known_bug(replace(report, traits=traits), "2.13.0").key == key
    assert known_bug(replace(report, traits=traits[:1]), "2.13.0") is None
