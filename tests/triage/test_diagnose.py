"""The function at fault, the cause, and the public script, on planted faults."""

from dataclasses import replace

import faulty_ops  # noqa: F401
import pytest
import torch
from making import FAULTY_OPS, a_report, case, diagnosed, dynamo_backend, tensor
from planted import CASES, is_patched

from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import judge
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.formats.unit_test import unit_test
from shapefuzz.reports.headline import headline
from shapefuzz.reports.public_script import public_scripts
from shapefuzz.reports.reproducer import without_plugins
from shapefuzz.selftest.hunt import FAULTS, fault_file
from shapefuzz.triage.locating.causes import cause_of


@pytest.fixture(autouse=True)
def _one_script_server(helper):
    helper.call(exec, "from shapefuzz.process.scripts import own_runner; own_runner()")


@pytest.mark.parametrize("name", ["floordiv_truncates", "cat_rejects_dim"])
def test_the_hook_or_the_traceback_names_the_patched_function(name, in_fork):
    report, measured = in_fork(diagnosed, CASES[name], FAULTS[name].oracle, [fault_file(name)], False, False)
    assert (measured.partition(".py")[0], is_patched(name, measured), report.at_fault) == (name, True, measured)


def test_two_faults_planted_together_keep_their_own_causes(in_fork):
    subjects = {"guards_dropped": "guards", "permute_copies": "aliasing"}
    plugins = [fault_file(name) for name in subjects]
    reports = [in_fork(diagnosed, CASES[name], oracle, plugins, False, False)[0] for name, oracle in subjects.items()]
    assert [report.at_fault for report in reports] == [
        "guards_dropped.py:produce_guards_verbose",
        "permute_copies.py:dispatch",
    ]
    assert reports[0].root_cause != reports[1].root_cause


def test_a_cause_takes_in_other_ops_unless_its_function_serves_all_ops():
    def causes(at_fault, sites=("", "")):
        signature = replace(a_report().signature, severity=Severity.CRASH)
        pairs = zip(("mm", "mv"), sites, strict=True)
        return len(
            {cause_of(replace(signature, op=op, raise_site=RaiseSite.parse(site)), at_fault) for op, site in pairs}
        )

    untracked = ("RuntimeError in get_proxy_slot on a sum", "RuntimeError in get_proxy_slot on Max")
    assert [causes("torch/_refs/__init__.py:roll"), causes("proxy_tensor.py:get_proxy_slot", untracked)] == [1, 1]
    assert [causes(""), causes("AOTAutograd"), causes("fake_tensor.py:FakeTensorMode._dispatch_impl")] == [2, 2, 2]


def test_a_wrong_number_becomes_a_wrong_result_in_a_script_that_passes_once_it_is_fixed(in_fork):
    name = "floordiv_truncates"
    report, _ = in_fork(diagnosed, CASES[name], "arithmetic", [fault_file(name)], True, False)
    script = without_plugins(report.public_script)
    assert (report.seen_as, report.internal, report.backends[-1]) == ("wrong", False, ("aot_eager", True))
    assert report.headline == "torch.compile miscomputes x0.size(0) // -2 with dynamic shapes"
    assert (len(script.replace("\n\n", "\n").split("\n")) <= 20, "torch._" in script) == (True, False)
    assert [own_runner().run(text, Limits()).status for text in (report.public_script, script)] == [1, 0]
    assert ("AssertionError" in report.log, "script_server" in report.log) == (True, False)


def test_wrong_strides_become_an_exception(in_fork):
    subject = case([tensor("x0", 3, 2)], "v0 = torch.ops.faulty.column_major(x0)", variant="fake.static")
    report, _ = in_fork(diagnosed, subject, "metadata", [FAULTY_OPS], True, False)
    assert (report.severity, report.shown_severity, ".view(-1)" in report.public_script) == ("wrong", "crash", True)


def test_what_no_user_would_see_is_internal(in_fork):
    name = "source_names_wrong_dim"
    report, _ = in_fork(
        diagnosed, replace(CASES[name], history=(CASES[name],)), "sources", [fault_file(name)], True, False
    )
    assert (report.internal, report.public_script, report.headline.split()[0]) == (True, "", "FakeTensorMode")


def crash_in(subject):
    sides = Side("eager", "real", subject.inputs), Side("call", subject.variants[0], subject.inputs)
    comparison = Comparison(*sides, attempt=True)
    return Finding("errors", subject.variants[0], Severity.CRASH, "error", "v0", "", "", comparison, "KeyError in f")


@pytest.mark.parametrize(
    ("spec", "step", "printed"),
    [
        (tensor("x0", 0, 2, dtype="int64"), "v0 = x0.neg()", "x0 = torch.empty([0, 2], dtype=torch.int64)"),
        (tensor("x0", 100), "v0 = F.relu(x0)", ".repeat(10)[:100]"),
        (tensor("x0", 100, values=list(range(61))), "v0 = F.relu(x0)", "def filled("),
        (tensor("x0", 2, wrappers=[{"family": "generated"}]), "v0 = x0.neg()", "def __tensor_flatten__"),
        (tensor("x0", 2), "v0 = torch.ops.faulty.column_major(x0)", "faulty.column_major(x0)"),
    ],
)
def test_a_script_is_printed_with_all_that_it_needs(spec, step, printed):
    subject = case([spec], step, variant="compile.static")
    assert printed in next(public_scripts(subject, crash_in(subject))).text


@pytest.mark.parametrize("name", ["side_effects_lost", "constant_guard_dropped", "global_state_guard_dropped"])
def test_blocks_state_and_settings_get_a_public_script_and_a_test_method(name, in_fork):
    report, _ = in_fork(diagnosed, CASES[name], FAULTS[name].oracle, [fault_file(name)], True, False)
    fixed = replace(report, public_script=without_plugins(report.public_script))
    scripts = report.public_script, fixed.public_script, unit_test(report), unit_test(fixed)
    assert [own_runner().run(text, Limits()).status for text in scripts] == [1, 0, 1, 0], report.public_script


def test_a_headline_names_the_entry_point_and_the_arguments_that_matter():
    subject = case([tensor("x0", 2, dims=["static"])], "v0 = x0.nansum(dim=[])", variant="fake.static")
    finding = replace(crash_in(subject), severity=Severity.WRONG, property_name="size", raise_site=None)
    assert headline(subject, finding, "compile") == "torch.compile returns the wrong shape for nansum(dim=[])"


@pytest.mark.parametrize(
    ("step", "wrong"),
    [("v0 = x0.clone()", lambda x, out: x), ("v0 = x0[0].item()", lambda x, out: out * (1 + 1e-8))],
    ids=["shared storage", "the last digits of a number"],
)
def test_a_public_script_fails_for_just_as_long_as_the_fault_is_there(step, wrong):
    with dynamo_backend(lambda graph, inputs: lambda x: [wrong(x, *graph(x))]) as backend:
        subject = case([tensor("x0", 2, dtype="float64")], step, variant="compile.static", backend=backend)
        script = next(public_scripts(subject, judge(subject, probing=False).first_findings()[0])).text
        torch._dynamo.reset()
        torch._dynamo.config.capture_scalar_outputs = True  # On older releases, only a later script sets it.
        with pytest.raises(AssertionError, match=r"True != False|not equal"):
            exec(script, {})
        exec(script.replace(repr(backend), "'eager'"), {})
