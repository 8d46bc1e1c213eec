import contextlib
import os
from collections import deque
from pathlib import Path

import faulty_ops  # noqa: F401
import pytest
import sympy
import torch
from making import case, dynamo_backend, tensor
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy.functions import Mod

from shapefuzz.oracles.compare import side_of, step_of
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.execute.probing import probes_for
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.judge import ORACLES, judge
from shapefuzz.oracles.observation import Observation, outcome_of
from shapefuzz.oracles.paths import fake
from shapefuzz.oracles.paths.compile import compile_marked
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import OUT, source_of
from shapefuzz.oracles.readers.symbols import as_python, substituted
from shapefuzz.oracles.skips import Skip
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.strategies import build_inputs, build_program
from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.model import ALL_VARIANTS, SMALL, Method, method_of
from shapefuzz.triage.explain import traced_guards

X = [tensor("x0", 4, 6)]
FAKE_MODES_CLASH = catalogue()["compile-inside-fake-mode"].affects(torch.__version__)


WITHOUT_VERDICT = {
    "overlap": Skip.OVERLAPPING_WRITE,
    "cuda autograd": Skip.CUDA_AUTOGRAD,
    "unbacked broadcast": Skip.UNBACKED_BROADCAST,
}


def serious(subject):
    return [finding for finding in judge(subject).findings if finding.severity != Severity.COSMETIC]


@pytest.mark.parametrize("variant", ALL_VARIANTS)
def test_every_variant_agrees_on_a_correct_program(variant):
    if missing := missing_for(variant):
        pytest.skip(f"needs {missing}")
    if variant == "compile.in_fake_mode" and FAKE_MODES_CLASH:
        pytest.skip("this torch cannot compile inside a fake mode")
    placed = {"family": "dtensor", "mesh": "2x2", "placement": "Shard(0)", "second_placement": "Partial()"}
    sharded = [tensor("x0", 4, 6, requires_grad=True, wrappers=[placed])]
    inputs = sharded if method_of(variant) == Method.RANKS else X
    verdict = judge(case(inputs, "v0 = x0.t()", "v1 = v0.mul(x0.size(0))", "v2 = v1.sum(0)", variant=variant))
    assert [observation.inconclusive for observation in verdict.observations if observation.inconclusive] == []
    assert [finding for finding in verdict.findings if finding.severity != Severity.COSMETIC] == []


@pytest.mark.parametrize("inputs", [X, [tensor("x0")], [tensor("x0", 2, dims=["static"])]])
def test_every_trace_is_probed_at_thirty_inputs(inputs):
    assert judge(case(inputs, "v0 = x0.neg()")).observations[0].probes >= 30


@pytest.mark.parametrize("variant", ["fake.symbolic", "cached.warm", "proxy.symbolic"])
@pytest.mark.parametrize("wrapper", [{"family": "two_tensor"}, {"family": "generated", "inner_shape": "packed"}])
def test_a_subclass_is_compared_at_other_sizes(variant, wrapper):
    verdict = judge(case([tensor("x0", 4, 6, wrappers=[wrapper])], "v0 = x0.t().mul(x0.size(0))", variant=variant))
    samples = [s for s in verdict.observations[-1].samples if s.stage == ("replay" if "proxy" in variant else "trace")]
    assert len({sample.call[0].sizes for sample in samples}) > 3
    assert [finding for finding in verdict.findings if finding.severity != Severity.COSMETIC] == []


def test_one_compile_is_called_at_dozens_of_inputs_and_special_values():
    observation = judge(case(X, "v0 = x0.neg()", variant="inductor.decomposed")).observations[0]
    assert (observation.probes >= 30, torch._dynamo.utils.counters["stats"]["unique_graphs"]) == (True, 1)
    assert any(data.isnan().any() for sample in observation.samples for data in sample.got.data.values())


def test_a_wrong_eps_shows_on_small_values(monkeypatch):
    def with_other_eps(x, shape, weight, bias, eps):
        return torch._refs.native_layer_norm(x, shape, weight, bias, eps * 0.9)

    subject = case(X, "v0 = F.layer_norm(x0, [6])", variant="inductor.decomposed")
    assert serious(subject) == []
    torch._dynamo.reset()
    planted = {torch.ops.aten.native_layer_norm.default: with_other_eps}
    table = torch._inductor.decomposition.select_decomp_table() | planted
    monkeypatch.setattr(torch._inductor.compile_fx, "select_decomp_table", lambda: table)
    assert {finding.comparison.actual.call[0].values for finding in serious(subject)} == {SMALL}


def test_only_a_second_trace_shows_a_symbol_that_is_not_bound_again(monkeypatch):
    monkeypatch.setattr(torch.fx.experimental.symbolic_shapes, "rebind_unbacked", lambda *_: torch._check(False))
    subjects = [case(X, "v0 = x0.nonzero()", variant=f"proxy.{name}") for name in ("symbolic", "retraced")]
    assert [bool(serious(subject)) for subject in subjects] == [False, True]


def test_only_fake_inputs_show_a_layout_that_is_lost_between_two_modes(monkeypatch):
    convert = FakeTensorMode.from_tensor

    def losing_layout(mode, source_tensor, **options):
        return convert(mode, source_tensor.contiguous() if is_fake(source_tensor) else source_tensor, **options)

    monkeypatch.setattr(FakeTensorMode, "from_tensor", losing_layout)
    inputs = [tensor("x0", 4, 6, strides=[1, 4])]
    subjects = [case(inputs, "v0 = x0.t()", variant=f"fake.{name}") for name in ("symbolic", "refaked")]
    assert [bool(serious(subject)) for subject in subjects] == [False, True]


def test_probes_of_a_trace_with_many_symbols_still_vary_layout_and_offset():
    example = case([tensor("x0", 4, 6, 5)], "v0 = x0.neg()")
    trace = BY_NAME["fake.symbolic"].prepare(example, build_program(example), example.inputs)()
    probed = [call[0] for call in probes_for(example, trace, build_inputs(example.inputs), has_unbacked=False)]
    assert {((1, 4, 24), 0), ((30, 5, 1), 2), ((60, 10, 2), 0)} <= {(spec.strides, spec.offset) for spec in probed}


@pytest.mark.parametrize(
    ("spec", "op"), [(tensor("x0", 3), "bernoulli"), (tensor("x0", 4, 4, values=[2]), "linalg.lu_factor")]
)
def test_an_error_that_other_data_avoids_is_no_leniency(spec, op):
    verdict = judge(case([spec], f"v0 = torch.{op}(x0)"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], "eager's error: depends on data")


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_trace_is_not_lenient_for_leaving_a_check_of_data_to_run_time(dtype):
    assert serious(case([tensor("x0", 1, dtype=dtype)], "v0 = x0.item()", "v1 = torch._check(v0 == 2)")) == []


def test_a_partial_result_gets_a_tangent_that_needs_no_collective():
    partial = tensor("x0", 2, requires_grad=True, wrappers=[{"family": "dtensor", "placement": "Partial()"}])
    assert serious(case([partial], "v0 = x0.clone()", "v1 = x0.to_local()", variant="compile.static")) == []


def test_only_the_ragged_size_of_a_jagged_tensor_is_left_out():
    inputs = [tensor("x0", 7, 5), tensor("x1", 4, dtype="int64", values=[0, 2, 4, 7])]
    verdict = judge(case(inputs, "v0 = torch.nested.nested_tensor_from_jagged(x0, x1)"), probing=False)
    assert verdict.observations[0].samples[0].got.properties[OUT.item("v0")]["size"] == (3, "ragged", 5)


@pytest.mark.parametrize("variant", ["fake.static", "fake.symbolic", "proxy.fake"])
def test_an_int_argument_is_no_fault(variant):
    assert serious(case([*X, {"name": "n1", "value": 2}], "v0 = x0.mul(n1)", variant=variant)) == []


def test_a_bad_index_after_a_collective_on_the_fake_process_group_is_inconclusive():
    subject = case([tensor("x0", 4, dtype="int64", wrappers=[{"family": "dtensor"}])], "v0 = x0.neg()")
    sample = Eager(subject).sample("call", subject.inputs, lambda x: {"v0": torch.ones(2)[torch.tensor([10**9])]})
    assert sample.got.failure.skip == "the fake process group moves no data"


@pytest.mark.parametrize(("rows", "offsets"), [(0, []), (3, [1, 3]), (3, [0, 2]), (3, [0, 2, 1, 3])])
@pytest.mark.parametrize("returned", ["v0", "v1"])
def test_a_jagged_tensor_with_malformed_offsets_is_inconclusive(rows, offsets, returned):
    inputs = [tensor("x0", rows, 2), tensor("x1", len(offsets), dtype="int64", values=offsets or [0])]
    steps = "v0 = torch.nested.nested_tensor_from_jagged(x0, x1)", "v1 = v0.values()"
    verdict = judge(case(inputs, *steps, variant="fake.static", outputs=[returned]))
    assert verdict.observations[0].inconclusive == "offsets do not fit the values of a jagged tensor"


def test_a_real_ragged_size_in_a_trace_is_inconclusive():
    inputs = [tensor("x0", 7, 5, wrappers=[{"family": "jagged"}])]
    verdict = judge(case(inputs, "v0 = x0.sigmoid()", variant="fake.static"))
    assert "ragged size" in verdict.observations[0].inconclusive


def test_a_fake_that_drops_a_torch_function_class_is_inconclusive():
    verdict = judge(
        case([tensor("x0", 2, wrappers=[{"family": "function"}])], "v0 = x0.clone()", variant="fake.static")
    )
    assert not verdict.findings
    assert "__torch_function__" in verdict.observations[0].inconclusive


@pytest.mark.parametrize("variant", ["fake.symbolic", "compile.marked"])
def test_a_failure_that_follows_from_a_broken_assumption_is_inconclusive(variant):
    inputs = [tensor("x0", 1, 4, dims=["unbacked", "static"]), tensor("x1", 3, 4, dims=["static", "static"])]
    verdict = judge(case(inputs, "v0 = x0.expand([2, 4])", "v1 = x0.expand_as(x1)", variant=variant))
    assert not [finding for finding in verdict.findings if finding.severity == "crash"]
    assert verdict.observations[0].inconclusive


def test_a_script_runs_the_backward_pass_even_where_eager_has_no_gradient():
    subject = case([tensor("x0", 2, requires_grad=True)], "v0 = x0.gt(0)", variant="proxy.real")
    observation = judge(subject).observations[0]
    assert [side_of(observation, sample).backward for sample in observation.samples] == [False, True]


def test_a_detour_in_a_size_that_the_program_makes_itself_is_no_finding():
    inputs = [tensor("x0", 2, 2, wrappers=[{"family": "dtensor"}])]
    verdict = judge(case(inputs, "v0 = torch.sym_max(x0.size(1), -2)", variant="compile.dynamic"))
    assert verdict.observations[0].read("size expression")
    assert not verdict.findings


def test_a_size_that_a_later_step_pins_need_not_keep_its_node():
    steps = "v0 = x0.clone()", "v1 = v0.view([4, 6])"
    verdict = judge(case(X, *steps, variant="cached.warm", outputs=["v0"]), oracles=["identity"])
    assert [answer.value for o in verdict.observations for answer in o.read("input nodes")] == [[], []]
    assert not verdict.findings


def test_a_decomposition_may_change_how_a_packed_class_stores_its_result():
    inputs = [tensor("x0", 2, 2, 2), tensor("x1", 2, 2, wrappers=[{"family": "generated", "inner_shape": "packed"}])]
    assert not judge(case(inputs, "v0 = x1.matmul(x0)")).findings


def test_the_cache_is_not_blamed_for_what_a_first_run_pins():
    steps = "v0 = torch.ops.faulty.pads_unless_pinned(x0)", "v1 = torch.ops.faulty.pins(x0)"
    verdict = judge(case([tensor("x0", 3)], *steps, variant="cached.warm", outputs=["v0"]), probing=False)
    assert {(f.oracle, f.property_name) for f in verdict.findings if f.severity == "wrong"} == {("metadata", "stride")}
    assert "fake.warm" in [observation.variant.name for observation in verdict.observations]


def test_the_last_dim_of_a_jagged_input_is_marked_like_that_of_its_values():
    inputs = [tensor("x0", 4, 2, dims=["static", "dynamic"], wrappers=[{"family": "jagged"}])]
    args = build_inputs(case(inputs, "v0 = x0.clone()").inputs)
    with contextlib.suppress(Exception):  # Only the marks matter here, not whether torch can keep to them.
        compile_marked(lambda x: x, [["static", "dynamic"]], "eager")(*args)
    assert 2 in args[0]._dynamo_dynamic_indices


def test_probes_come_up_to_the_edge_of_a_guard():
    samples = judge(case(X, "v0 = x0.t() if x0.size(0) < 19 else x0")).observations[0].samples
    assert max(sample.call[0].sizes[0] for sample in samples) == 18


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (("v0 = x0.sum().item()", "v1 = x0.t() if v0 > 0 else x0"), "data-dependent guard"),
        (("v0 = x0.take(torch.full([1], 99))",), "eager's error: depends on data"),
        (("v0 = x0.transpose_(0, 1)",), "the program changes the metadata of an input"),
    ],
)
def test_what_cannot_be_judged_is_inconclusive_with_a_reason(steps, reason):
    verdict = judge(case(X, *steps))
    assert (verdict.observations[0].inconclusive, verdict.findings) == (reason, [])


@pytest.mark.parametrize(
    "subject",
    [
        case(X, "v0 = torch.rand_like(x0)", "v1 = torch.empty_like(x0)", variant="proxy.symbolic"),
        case(X, "v0 = x0.view(5)"),
        case(
            [tensor("x0", 2, offset=1, view="strided", dims=["duck"]), tensor("x1", 3, dims=["duck"])],
            "v0 = x1.neg()",
            "v1 = x0.neg()",
        ),
        case([tensor("x0", 4, strides=[2], offset=3)], "v0 = x0.neg()"),
        case([tensor("x0", 2, 2, strides=[1, 0])], "v0 = x0.tril_()"),
        case([tensor("x0", 2, requires_grad=True)], "v0 = x0.neg()", variant="cached.cuda"),
        case(
            [tensor("x0", 2), tensor("x1", 2, same_as="x0")],
            "v0 = x1.add_(2)",
            "v1 = x0.neg()",
            variant="proxy.symbolic",
            probes=[[tensor("x0", 2), tensor("x1", 2)]],
        ),
        case([tensor("x0", dtype="int64")], "v0 = x0.item()", "v1 = torch._check(v0 != 2)"),
        *(
            case(
                [tensor("x0", 2, 2, 2, 2, dims=["static"] * 4)],
                "v0 = F.interpolate(x0, size=[10, 2], mode='bilinear')",
                f"v1 = v0.{amplifier}()",
                variant="proxy.symbolic",
            )
            for amplifier in ("digamma", "floor")
        ),
        case(
            [tensor("x0", 2, 2), tensor("x1", 2, 2), tensor("x2", 2)],
            "v0 = x2.add_(2)",
            "v1 = torch.mm(x0, x1, out=x0)",
            variant="compile.static",
        ),
        case(
            [tensor("x0", 6), tensor("x1", 17)],
            "v0 = x0.neg() if (x0.size(0) <= 6) & (x0.size(0) >= x1.size(0)) else x1.neg()",
            variant="export.ranged",
        ),
        case([tensor("x0")], "v0 = x0.nonzero()", "v1 = v0.broadcast_to([2, 0])", variant="fake.static"),
    ],
    ids=[
        "arbitrary values",
        "invalid",
        "base shares a symbol",
        "versions of fakes",
        "overlap",
        "cuda autograd",
        "aliasing probe",
        "0-d item",
        "rounding before a pole",
        "rounding before a step",
        "out overlaps an operand",
        "a branch inside the declared range",
        "unbacked broadcast",
    ],
)
def test_correct_behaviour_is_no_finding(subject, request):
    verdict = judge(subject)
    assert [finding for finding in verdict.findings if finding.severity != Severity.COSMETIC] == []
    assert verdict.observations[-1].inconclusive == WITHOUT_VERDICT.get(request.node.callspec.id)


def test_a_fake_tensor_among_real_results_is_told_apart():
    out = {"v0": torch._subclasses.FakeTensorMode().from_tensor(torch.ones(2))}
    assert [outcome_of([], out, real).properties[OUT.item("v0")]["type"] for real in (True, False)] == [
        "FakeTensor",
        "Tensor",
    ]


def test_an_expression_that_torch_can_neither_print_nor_evaluate_is_an_arithmetic_error():
    size = sympy.Symbol("s0", integer=True)
    evaluate = as_python(sympy.Pow(2, Mod(size, 4)))
    assert evaluate({"s0": 7}) == 8
    with pytest.raises(ArithmeticError):
        substituted(Mod(size, sympy.Symbol("s1", integer=True)), {"s0": 7, "s1": 0})


def test_guards_that_mean_less_when_joined_are_one_finding_and_not_the_ops(monkeypatch):
    monkeypatch.setattr(ShapeEnv, "produce_guards_expression", lambda *args, **kwargs: "True")
    subject = case(X, "v0 = torch._check((x0.size(0) > 3) | (x0.size(1) > 9))", "v1 = x0.neg()")
    assert [finding.property_name for finding in serious(subject)] == ["guards expression"]


def test_a_guard_that_raises_only_at_a_probe_is_a_finding(monkeypatch):
    monkeypatch.setattr(ShapeEnv, "produce_guards", lambda *args, **kwargs: ["L['t0'].size(0) == 4 or undefined"])
    findings = serious(case(X, "v0 = x0.neg()"))
    assert [str(finding.raise_site) for finding in findings if finding.raise_site] == [
        "NameError in evaluate_guards_expression"
    ]


def test_a_ragged_size_needs_no_source():
    inputs = [tensor("x0", 4, 2), tensor("x1", 4, dtype="int64", values=[0, 1, 2, 4])]
    subject = case(inputs, "v0 = torch.nested.nested_tensor_from_jagged(x0, x1)", variant="fake.static")
    assert "sources" not in [finding.property_name for finding in judge(subject).findings]


def test_strides_of_size_one_dims_are_cosmetic():
    subject = case([tensor("x0", 1, 4)], "v0 = torch.ops.faulty.column_major(x0)", variant="fake.static")
    assert [(finding.property_name, finding.severity) for finding in judge(subject).findings] == [
        ("stride", "cosmetic")
    ]


def test_consequences_are_left_out_and_independent_findings_kept():
    inputs = [tensor("x0", 3, 2, 5)]
    faulty = "torch.ops.faulty.column_major(x0)"
    verdict = judge(case(inputs, f"v0 = {faulty}", "v1 = v0.neg()", f"v2 = {faulty}", variant="fake.static"))
    assert {finding.step for finding in verdict.findings} == {"v0", "v1", "v2"}
    assert [finding.step for finding in verdict.first_findings()] == ["v0", "v2"]


def test_an_error_of_our_own_is_raised_and_is_no_finding(monkeypatch):
    monkeypatch.setattr(fake, "symbolic_fakes", None)
    with pytest.raises(TypeError):
        judge(case(X, "v0 = x0.t()"))


def test_guards_are_traced_to_their_source_and_line():
    subject = case(X, "v0 = x0.t()", "v1 = x0.t() if x0.size(1) > 4 else x0", variant="compile.dynamic")
    assert any("v1 = x0.t() if" in guard and "x0.size()[1]" in guard for guard in traced_guards(subject))
    assert any("v1 = x0.t() if" in g and "L['x0'].size()[1]" in g for g in judge(subject).observations[0].guards)


def test_a_guard_recorded_at_the_wrong_line_is_found(monkeypatch):
    extract = torch._guards.TracingContext.extract_stack

    def one_line_early():
        stack = extract()
        for frame in stack:
            frame.lineno, frame._line = 2, "v0 = x1.neg()"
        return stack

    steps = ("v0 = x1.neg()", "v1 = x0.t() if x0.size(1) > 4 else x0")
    subject = case([*X, tensor("x1", 9)], *steps, variant="compile.dynamic", backend="eager")
    assert judge(subject).findings == []
    monkeypatch.setattr(torch._guards.TracingContext, "extract_stack", staticmethod(one_line_early))
    assert [finding.property_name for finding in judge(subject).findings] == ["guard location"]


def test_a_resized_out_argument_is_blamed_on_the_op_that_resizes_it():
    subject = case(X, "v0 = x0.new_zeros([0])", "v1 = torch.neg(x0, out=v0)")
    assert step_of(subject, OUT.item("v0")) == "v1"


def test_each_case_has_an_empty_cache_on_disk_and_leaves_the_users_alone():
    seen = []

    def backend(graph, inputs):
        folder = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        seen.append((folder, list(folder.glob("left-behind"))))
        (folder / "left-behind").touch()
        return graph

    before = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    with dynamo_backend(backend) as name:
        for _ in range(2):
            judge(case(X, "v0 = x0.neg()", variant="compile.static", backend=name))
    assert [(folder.exists(), found) for folder, found in seen] == [(False, [])] * 2
    assert os.environ.get("TORCHINDUCTOR_CACHE_DIR") == before


def test_the_default_decompositions_are_run():
    subject = case([*X, tensor("x1", 3, 6)], "v0 = F.linear(x0, x1)")
    module = BY_NAME["export.decomposed"].prepare(subject, build_program(subject), subject.inputs)()
    assert torch.ops.aten.mm.default in [node.target for node in module.graph.nodes]


@pytest.mark.skipif(FAKE_MODES_CLASH, reason="this torch cannot compile inside a fake mode")
def test_fake_tensors_never_meet_generated_code():
    verdict = judge(case(X, "v0 = x0.clone()", variant="compile.in_fake_mode", backend="inductor"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], None)


def test_a_script_names_the_input_that_a_fake_result_wrongly_aliases():
    subject = case(X, "v0 = torch.ops.faulty.aliases(x0)", variant="fake.static")
    (finding,) = judge(subject, oracles=["aliasing"]).findings
    assert source_of(finding.comparison.actual.query, str) == "same_storage(out['v0'], args[0])"


def test_a_packed_class_may_store_a_traced_result_otherwise():
    packed = tensor("x1", 2, 2, 2, wrappers=[{"family": "generated", "inner_shape": "packed"}])
    assert serious(case([tensor("x0", 2, 2), packed], "v0 = x0.matmul(x1)", variant="proxy.symbolic")) == []


def test_an_expensive_variant_compiles_for_two_calls_and_then_takes_what_its_guards_accept():
    calls = [[tensor("x0", size, dims=["static"], values=[value])] for size, value in ((2, 1), (3, 1), (4, 1), (3, 2))]
    subject = case(calls[0], "v0 = x0.neg()", variant="inductor.decomposed", probes=calls[1:])
    (observation,) = judge(subject, probing=False).observations
    assert [sample.call[0].sizes for sample in observation.samples] == [(2,), (3,), (3,)]


@pytest.mark.skipif(missing_for("fake.cpp") is not None, reason="this torch has no fake tensors in C++")
@pytest.mark.parametrize("variant", ["fake.static", "cached.warm", "proxy.symbolic", "compile.in_fake_mode"])
def test_a_default_of_cpp_fake_tensors_changes_no_verdict(variant):
    with torch._dynamo.config.patch(use_cpp_fake_tensor=True):
        verdict = judge(case(X, "v0 = x0.neg()", variant=variant))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], None)


def test_autograd_may_notice_an_overwritten_input_in_a_view():
    inputs = [tensor("x0", 2, requires_grad=True)]
    verdict = judge(case(inputs, "v0 = x0.chunk(1)", variant="compile.overwritten", backend="eager"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], None)


def test_the_compiler_is_not_blamed_where_eager_misses_an_overwritten_input():
    inputs = [tensor("x0", 2, 2, requires_grad=True), tensor("x1", 2, 2, requires_grad=True)]
    verdict = judge(case(inputs, "v0 = x0.kron(x1)", variant="compile.overwritten", backend="eager"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], None)


@pytest.mark.parametrize("placement", ["Replicate()", "Shard(0)", "Partial()"])
@pytest.mark.parametrize("step", ["v0 = x0.remainder(0)", "v0 = x0.add(x0)"])
def test_ranks_get_the_tangent_of_the_reference(step, placement):
    if missing := missing_for("ranks.local"):
        pytest.skip(f"needs {missing}")
    placed = {"family": "dtensor", "mesh": "2", "placement": placement, "second_placement": "Replicate()"}
    verdict = judge(case([tensor("x0", 4, requires_grad=True, wrappers=[placed])], step, variant="ranks.local"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], None)


def test_ranks_do_not_redistribute_by_the_plan_of_one_rank():
    if missing := missing_for("ranks.local"):
        pytest.skip(f"needs {missing}")
    mesh = {"family": "dtensor", "mesh": "2x2", "position": "3"}
    inputs = [tensor("x0", 2, 3, requires_grad=True, wrappers=[mesh])]
    verdict = judge(case(inputs, "v0 = placed(x0, [Shard(1), Shard(1)])", variant="ranks.local"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], None)


@pytest.mark.parametrize(("kind", "options"), [("vmap", (2, "error")), ("grad", ()), ("jvp", ()), ("func", (True,))])
def test_a_transform_that_a_failed_trace_stays_in_is_left(monkeypatch, kind, options):
    def stays_in_transform(self, *args, **kwargs):
        getattr(torch._C._functorch, f"_{kind}_increment_nesting")(*options)
        raise RuntimeError("planted")

    monkeypatch.setattr(torch.fx.Tracer, "trace", stays_in_transform)
    assert judge(case(X, "v0 = x0.neg()", variant="proxy.symbolic")).findings
    assert torch._C._functorch.get_dynamic_layer_stack_depth() == 0


@pytest.mark.parametrize(("code", "wrong"), [("{1, 2}", {1, 3}), ("collections.deque([1, 2])", deque([1, 3]))])
def test_a_returned_set_or_deque_is_compared(code, wrong):
    subject = case(X, f"v0 = {code}", format=3)
    eager = Eager(subject)
    sample = eager.sample("call", subject.inputs, lambda x: {"v0": wrong})
    observation = Observation(subject, BY_NAME["compile.static"], [sample])
    assert [finding for oracle in ORACLES.values() for finding in oracle.check(observation)]
