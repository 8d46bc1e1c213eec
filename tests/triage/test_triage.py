from dataclasses import replace

import faulty_ops  # noqa: F401
import pytest
import torch
from making import FAULTY_OPS, a_report, case, confirmed_as_it_is, dynamo_backend, tensor, triaged
from planted import CASES

from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import TriageJob
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.process.executor import Executor, HarnessFailure, death
from shapefuzz.process.isolation import Limits
from shapefuzz.process.scripts import ScriptRun, own_runner
from shapefuzz.reports.report import report_of
from shapefuzz.selftest.hunt import fault_file
from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.confirm import confirmed, fails_as_stated
from shapefuzz.triage.edits.inputs import without_unused_values
from shapefuzz.triage.explain import explained
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.other_releases import outcome_of
from shapefuzz.triage.pipeline import identify
from shapefuzz.triage.reduce import minimise
from shapefuzz.triage.unreduced import UnreducedFinding

NOISE = ("v0 = x0.mul(2)", "v1 = v0.flip([0])", "v2 = torch.cat([v1, v0])")


def reduced(subject):
    finding = next(f for f in Executor()(subject).first if f.severity in ("wrong", "crash"))
    reduction = Reduction(subject, finding, Executor())
    identify(reduction, Recogniser([], Executor()))
    return reduction.case, explained(report_of(reduction.case, reduction.finding), reduction)


def test_minimise_knows_only_its_predicate():
    subject = case([tensor("x0", 5, 7, 3, strides=[1, 5, 35], offset=4, dtype="int32")], *NOISE, "v3 = v2.cumsum(0)")
    smallest = minimise(subject, lambda other: any("cumsum" in step.code for step in other.steps))
    (spec,) = smallest.inputs
    assert (len(smallest.steps), spec.sizes, spec.strides, spec.offset, spec.dtype) == (1, (2,), (1,), 0, "float32")


def test_one_object_passed_twice_keeps_one_description():
    subject = case([tensor("x0", 4, 9), tensor("x1", 4, 9, same_as="x0")], "v0 = x0.add(x1)")
    first, second = minimise(
        subject, lambda c: c.steps == subject.steps and c.inputs[1].same_as and len(c.inputs[0].sizes) == 2
    ).inputs
    assert first.sizes == second.sizes == (2, 2)


def test_state_moves_to_the_plainest_holder_that_keeps_the_fault():
    inputs = [tensor("x0", 2), {"name": "s1", "holder": "closure", "literal": "2.5"}]
    subject = case(inputs, "v0 = x0.mul(s1())", variant="compile.static", format=2)
    reads_state = minimise(subject, lambda other: "x0.mul(s1" in other.steps[0].code)
    assert (reads_state.inputs[1].holder, reads_state.steps[0].code) == ("argument", "x0.mul(s1)")
    assert minimise(subject, lambda other: "x0.mul(s1())" in other.steps[0].code).inputs[1].holder == "closure"


def test_values_beyond_the_storage_are_dropped():
    subject = case([tensor("x0", 3, 4, offset=2, values=list(range(300)))], "v0 = x0.neg()")
    assert without_unused_values(subject).inputs[0].values == tuple(range(14))


def test_minimise_keeps_to_its_budget():
    asked = []
    minimise(case([tensor("x0", 5, 7)], *NOISE), lambda other: asked.append(other) or False, budget=3)
    assert len(asked) == 3


def test_an_edit_goes_on_from_its_last_success():
    asked = []

    def drop_one(subject):
        return (
            replace(subject, steps=subject.steps[:at] + subject.steps[at + 1 :]) for at in range(len(subject.steps))
        )

    def holds(subject):
        asked.append("".join(step.name[1] for step in subject.steps))
        return subject.steps[0].name == "v0"

    minimise(case([tensor("x0", 2)], *(f"v{n} = x0.neg()" for n in range(4))), holds, edits=[drop_one])
    assert asked == ["123", "023", "03", "0"]


def test_a_unreduced_keeps_no_call_after_the_one_that_diverges():
    calls = [[tensor("x0", size)] for size in (2, 3, 4)]
    subject = case(calls[0], "v0 = x0.neg()", variant="compile.dynamic", probes=calls[1:])
    finding = death("hang", Side("call", "compile.dynamic", subject.calls[1]))
    assert from_json(UnreducedFinding.of(subject, finding, []).case).calls == subject.calls[:2]


def test_a_script_cannot_take_the_machines_memory():
    script, runner = "held = bytearray(600 << 20)", own_runner()
    assert [runner.run(script, Limits(megabytes=cap)).status for cap in (300, 900)] == [1, 0]


def test_one_bug_gets_one_id_from_different_programs():
    first = case(
        [tensor("x0", 6, 4)], *NOISE, "v3 = v2[2:5]", "v4 = torch.ops.faulty.keeps_offset(v3)", variant="cached.static"
    )
    second = case(
        [tensor("x0", 5, offset=3, dtype="int64")], "v0 = torch.ops.faulty.keeps_offset(x0)", variant="cached.static"
    )
    (_, a), (_, b) = reduced(first), reduced(second)
    assert (a.id, a.steps, a.variant, a.oracle, a.traits) == (b.id, 1, "fake.static", "metadata", ("offset",))


def test_arithmetic_that_only_hides_a_value_is_no_part_of_the_id(monkeypatch):
    floordiv = torch.SymInt.__floordiv__
    monkeypatch.setattr(torch.SymInt, "__floordiv__", lambda size, by: floordiv(size, by) + 1)
    sizes = ("x0.size(0)", "torch.sym_max(x0.size(0) % 5, 1)", "torch.sym_sum([x0.size(0)])")
    assert len({reduced(case([tensor("x0", 2)], f"v0 = {size} // 3"))[1].id for size in sizes}) == 1


@pytest.mark.parametrize("step", ["v0 = x0.dot(x1)", "v0 = x0.index_copy(0, x2, x1)"])
def test_the_dtypes_in_an_error_are_no_part_of_the_id(step):
    def message(dtype):
        subject = case(
            [tensor("x0", 2), tensor("x1", 2, dtype=dtype), tensor("x2", 2, dtype="int64", values=[0])], step
        )
        return Eager(subject).outcome(subject.inputs).failure.short_message

    assert message("float64") == message("int32")


def test_blame_goes_to_the_first_step_and_the_lowest_path():
    inputs = [tensor("x0", 3, 2, 5)]
    steps = ("v0 = torch.ops.faulty.column_major(x0)", "v1 = v0.view(-1)")
    _, report = reduced(case(inputs, *steps, variant="proxy.symbolic", outputs=["v1"]))
    assert (report.op, report.aspect, report.variant, report.steps) == ("column_major", "stride", "fake.static", 1)


def test_a_fault_of_aot_autograd_is_not_put_down_to_inductor(in_fork):
    subject = replace(CASES["tangent_layout_ignored"], variants=("inductor.decomposed",), backend="eager")
    report = in_fork(triaged, subject, [fault_file("tangent_layout_ignored")]).report
    assert (report.path, report.case["backend"]) == ("compile", "aot_eager")


def test_reduction_stops_when_it_is_told_to():
    subject = case(
        [tensor("x0", 6, 4, offset=3)], *NOISE, "v3 = torch.ops.faulty.keeps_offset(x0)", variant="cached.static"
    )
    finding = next(f for f in Executor()(subject).first if f.severity == "wrong")
    reduction = Reduction(subject, finding, Executor())
    assert not reduction.run(until=lambda: len(reduction.case.steps) == 1)
    assert (len(reduction.case.steps), reduction.case.inputs[0].sizes) == (1, (6, 4))


def test_a_wrong_gradient_is_put_down_to_the_first_step_that_has_one():
    def backend(graph, inputs):
        for node in graph.graph.find_nodes(op="call_method", target="sin"):
            node.op, node.target = "call_function", lambda x: x.sin() + x - x.detach()
        graph.recompile()
        return graph

    steps = "v0 = x0.cos()", "v1 = v0.sin()", "v2 = v1.exp()", "v3 = x0.tanh()"
    with dynamo_backend(backend) as name:
        subject = case([tensor("x0", 3, requires_grad=True)], *steps, variant="compile.static", backend=name)
        reduction = Reduction(subject, Executor()(subject).first[0], Executor(paths=("compile",)))
        reduction.narrow()
    assert (reduction.signature.property_name, reduction.signature.op) == ("gradient values", "sin")


def test_a_subclass_that_does_not_matter_is_dropped():
    wrapped = tensor("x0", 3, 2, 5, wrappers=[{"family": "two_tensor"}])
    smallest, _ = reduced(case([wrapped], "v0 = torch.ops.faulty.column_major(x0)"))
    assert smallest.families == ()


@pytest.mark.parametrize(
    ("status", "errors", "confirms"),
    [
        (1, "error: expected raises RuntimeError, actual returns\n", True),
        (0, "", False),
        (1, "ImportError: no module named torch\n", False),
        (1, "error: expected raises RuntimeError, actual raises TypeError\n", False),
    ],
)
def test_a_script_confirms_only_by_failing_as_stated(status, errors, confirms):
    assert fails_as_stated(a_report(), status, errors) == confirms


@pytest.mark.parametrize(
    ("how", "status", "errors", "confirms"),
    [
        ("segfault", -11, "", True),
        ("segfault", 1, "Traceback\nImportError", False),
        ("segfault", -6, "", False),
        ("abort", -6, "", True),
        ("exit", 1, "Traceback\nImportError", False),
        ("hang", 1, "Timeout (0:00:02)!", True),
        ("hang", -9, "Timeout: the process that watched the script is gone", False),
    ],
)
def test_only_the_same_death_confirms_a_death(how, status, errors, confirms):
    assert fails_as_stated(a_report(aspect=how), status, errors) == confirms
    assert outcome_of(a_report(aspect=how), ScriptRun(status, errors, "")) == ("fails" if confirms else "error")


@pytest.mark.parametrize(("raised", "outcome"), [("KeyError", "fails"), ("AttributeError", "error")])
def test_another_exception_under_another_release_is_not_the_same_crash(raised, outcome):
    report = a_report(aspect="error", cause="KeyError in f", gist="")
    assert outcome_of(report, ScriptRun(1, f"error: expected returns, actual raises {raised}", "")) == outcome


def test_when_time_is_up_a_finding_is_confirmed_as_it_is():
    subject = case([tensor("x0", 6, offset=3)], *NOISE, "v3 = torch.ops.faulty.keeps_offset(x0)", variant="fake.static")
    reduction = Reduction(subject, Executor()(subject).first[0], Executor(plugins=(FAULTY_OPS,)))
    reduction.deadline = 0
    reduction.run()
    report = confirmed(reduction, Limits())
    assert (report.state, report.steps, report.detail.startswith("Time ran out")) == ("confirmed", 4, True)


def test_a_script_that_cannot_run_is_our_error_and_no_flaky_finding(monkeypatch):
    monkeypatch.setattr("shapefuzz.triage.confirm.reproducer", lambda *_: "never_defined()\n")
    subject = case([tensor("x0", 2, offset=1)], "v0 = torch.ops.faulty.keeps_offset(x0)", variant="fake.static")
    with pytest.raises(HarnessFailure, match="never_defined"):
        confirmed(Reduction(subject, Executor()(subject).first[0], Executor()), Limits())


def test_an_error_of_the_cpp_compiler_is_confirmed_and_is_told_by_its_complaint(tmp_path, in_fork):
    if missing_for("inductor.static"):
        pytest.skip("inductor needs a C++ compiler")
    plugin = tmp_path / "bad_cpp.py"
    plugin.write_text(
        "from torch._inductor.codegen import cpp\n"
        "for overrides in (cpp.CppOverrides, cpp.CppVecOverrides):\n"
        "    overrides.sin = staticmethod(lambda x: f'no_such_function({x})')\n"
    )
    subject = case([tensor("x0", 2, dims=["static"])], "v0 = x0.sin()", variant="inductor.static")
    report = in_fork(confirmed_as_it_is, subject, str(plugin))
    assert (report.state, report.cause.split()[0]) == ("confirmed", "CppCompileError")
    assert "no_such_function" in report.gist


@pytest.mark.parametrize(
    ("alias", "is_beyond"), [({"strides": [3]}, False), ({"strides": [1]}, True), ({"strides": [4]}, True)]
)
def test_an_alias_is_beyond_its_base_in_a_gap_as_well_as_past_the_end(alias, is_beyond):
    subject = case([tensor("x0", 2, strides=[3]), tensor("x1", 2, alias_of="x0", **alias)], "v0 = x1.add_(1)")
    sides = Side("eager", "real", subject.inputs), Side("trace", "fake.symbolic", subject.inputs)
    finding = Finding("values", "fake.symbolic", Severity.WRONG, "values", "v0", "", "", Comparison(*sides))
    assert ("beyond its base" in report_of(subject, finding).traits) == is_beyond


@pytest.mark.parametrize(
    ("log", "outcome"),
    [(", in lookup\nother words", "fails"), (", in find\nno source", "fails"), (", in find\n", "error")],
)
def test_an_exception_of_the_same_class_needs_the_same_function_or_words(log, outcome):
    report = a_report(aspect="error", cause="RuntimeError in lookup", gist="no source")
    errors = f"{log}\nerror: expected returns, actual raises RuntimeError"
    assert outcome_of(report, ScriptRun(1, errors, "")) == outcome


def test_an_error_that_comes_by_way_of_another_function_in_a_fresh_process_is_not_flaky(tmp_path, monkeypatch):
    def refusing(*args, **kwargs):
        raise KeyError("planted")

    monkeypatch.setattr(torch._subclasses.FakeTensorMode, "_dispatch_impl", refusing)
    subject = case([tensor("x0", 2)], "v0 = x0.neg()", variant="fake.static")
    seen = UnreducedFinding.of(subject, Executor()(subject).first[0], [])
    site = replace(seen.signature.raise_site, function="elsewhere")
    job = TriageJob(Settings(tmp_path, 0), replace(seen, signature=replace(seen.signature, raise_site=site)))
    assert job._seen_again(lambda message: None).finding.raise_site == seen.signature.raise_site
