"""Each oracle fires on a planted fault, is silent without it, and says so through a torch-only script."""

import pytest
from making import judge_in_fork, known_as, run_in_fork
from planted import CASES

from shapefuzz.oracles.judge import ORACLES
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.report import report_of
from shapefuzz.reports.reproducer import reproducer, without_plugins
from shapefuzz.selftest.hunt import FAULTS, fault_file
from shapefuzz.strategies.availability import GENERATING_CODE, missing_for
from shapefuzz.triage.confirm import fails_as_stated


def test_every_oracle_has_a_fault():
    assert {fault.oracle for fault in FAULTS.values()} == set(ORACLES)
    assert CASES.keys() == FAULTS.keys()


@pytest.mark.parametrize("name", FAULTS)
def test_the_oracle_and_its_script_fire_with_the_fault_and_not_without(name, helper):
    case, oracle = CASES[name], FAULTS[name].oracle
    if missing := FAULTS[name].missing() or missing_for(case.variants[0]):
        pytest.skip(f"needs {missing}")
    planted, clean = (helper.call(judge_in_fork, case, *plugins) for plugins in ([fault_file(name)], []))
    finding = next(finding for finding in planted.findings if finding.oracle == oracle)
    assert (oracle in [finding.oracle for finding in clean.findings], clean.inconclusive) == (False, {})
    assert helper.call(run_in_fork, known_as, case, finding, [fault_file(name)]) is None

    script = reproducer(case, finding, name, [fault_file(name)])
    assert "shapefuzz" not in without_plugins(script)
    # A script that generates code takes a quarter of a minute, so one stands for all.
    if case.variants[0] not in GENERATING_CODE or name == "lowering_drops_sign":
        failing, passing = (own_runner().run(text, Limits(300, 8192)) for text in (script, without_plugins(script)))
        assert fails_as_stated(report_of(case, finding), failing.status, failing.errors), failing.errors
        assert passing.status == 0, passing.errors
