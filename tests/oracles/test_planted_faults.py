"""Each oracle fires on a planted fault, is silent without it, and says so through a torch-only script."""

import sys
from dataclasses import replace

import pytest
import torch
from making import judge_in_fork
from planted import CASES

from shapefuzz.oracles.judge import ORACLES
from shapefuzz.reports.catalogue import release_of
from shapefuzz.reports.report import report_of
from shapefuzz.reports.reproducer import reproducer, without_plugins
from shapefuzz.selftest.hunt import FAULTS, fault_file
from shapefuzz.triage.confirm import run_under

# The oldest release lacks these fixes, so there is nothing to undo.
NAMES = [name for name in FAULTS if not name.startswith("undo") or release_of(torch.__version__) >= (2, 10)]


@pytest.fixture(scope="module")
def findings(helper):
    planted = {name: helper.call(judge_in_fork, CASES[name], fault_file(name)).findings for name in NAMES}
    return {name: [f for f in planted[name] if f.oracle == FAULTS[name].oracle] for name in NAMES}


def test_every_oracle_has_a_fault():
    assert {fault.oracle for fault in FAULTS.values()} == set(ORACLES)
    assert CASES.keys() == FAULTS.keys()


@pytest.mark.parametrize("name", NAMES)
def test_the_oracle_fires_with_the_fault_and_not_without(name, findings, helper):
    assert findings[name]
    assert FAULTS[name].oracle not in [finding.oracle for finding in helper.call(judge_in_fork, CASES[name]).findings]


def test_reproducers_fail_with_the_fault_and_pass_without(findings):
    reports = []
    for name in NAMES:
        script = reproducer(CASES[name], findings[name][0], name, [fault_file(name)])
        assert "shapefuzz" not in without_plugins(script)
        report = report_of(CASES[name], findings[name][0])
        reports += [replace(report, script=script), replace(report, script=without_plugins(script))]
    outcomes = run_under(sys.executable, reports)[1]
    assert dict(zip(NAMES, zip(outcomes[::2], outcomes[1::2], strict=True), strict=True)) == dict.fromkeys(
        NAMES, ("fails", "passes")
    )
