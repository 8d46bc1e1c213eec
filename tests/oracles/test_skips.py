"""Each excuse on either side of its edge."""

import sys

import pytest
import torch
from making import case, dynamo_backend, tensor
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from shapefuzz import check_op
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.facts.contents import Has, contents_of
from shapefuzz.oracles.judge import judge
from shapefuzz.oracles.skips import Skip
from shapefuzz.oracles.symbols import identity
from shapefuzz.strategies.availability import missing_for

X = [tensor("x0", 3)]
WRAPPED = [tensor("x0", 3, wrappers=[{"family": "two_tensor"}])]


def with_failing_backend(error, inputs, *steps):
    def backend(graph, example_inputs):
        def run(*args):
            raise error

        return run

    with dynamo_backend(backend) as name:
        verdict = judge(case(inputs, *steps, variant="compile.static", backend=name))
    return [finding.severity for finding in verdict.findings], verdict.observations[0].inconclusive


@pytest.mark.parametrize(
    ("error", "inputs", "step", "reason"),
    [
        (RuntimeError("Runtime assertion failed for expression u0 >= 1"), X, "x0.nonzero()", Skip.BROKEN_ASSUMPTION),
        (torch.linalg.LinAlgError("it failed to converge"), X, "x0.sqrt().neg()", Skip.NON_FINITE_MATRIX),
        (RuntimeError("torch.linalg.eig: no infs or NaNs."), X, "x0.sqrt().neg()", Skip.NON_FINITE_MATRIX),
        (NotImplementedError("no"), WRAPPED, "x0.neg()", Skip.NOT_IMPLEMENTED),
        (RuntimeError("this is not yet supported"), WRAPPED, "x0.neg()", Skip.NOT_IMPLEMENTED),
        (RuntimeError("Cannot access data pointer"), X, "x0.sum().item()", Skip.NEEDS_DATA),
        (RuntimeError("elements refer to a single memory location"), X, "x0.add_(1)", Skip.OVERLAPPING_WRITE),
        (
            IndexError("index out of range"),
            [tensor("x0", 4, dtype="int64", wrappers=[{"family": "dtensor"}])],
            "x0.neg()",
            Skip.NO_COLLECTIVES,
        ),
    ],
)
def test_an_error_is_excused_only_in_a_case_that_can_have_caused_it(error, inputs, step, reason):
    assert with_failing_backend(error, inputs, f"v0 = {step}") == ([], reason)
    assert with_failing_backend(error, X, "v0 = x0.neg()") == (["crash"], None)


@pytest.mark.parametrize(
    ("message", "dtype"), [("list index out of range", "int64"), ("index out of range", "float32")]
)
def test_a_dtensor_excuses_only_a_bad_index_that_a_collective_can_have_left(message, dtype):
    inputs = [tensor("x0", 4, dtype=dtype, wrappers=[{"family": "dtensor"}])]
    assert with_failing_backend(IndexError(message), inputs, "v0 = x0.neg()") == (["crash"], None)


def test_a_second_tensor_excuses_reading_data_only_where_it_may_be_a_number():
    error = RuntimeError("Cannot access data pointer")
    assert with_failing_backend(error, [*X, tensor("x1")], "v0 = x0.add(x1)") == ([], Skip.NEEDS_DATA)
    assert with_failing_backend(error, [*X, tensor("x1", 3)], "v0 = x0.add(x1)") == (["crash"], None)
    assert with_failing_backend(error, [tensor("x0", 3, 3, dtype="int64")], "v0 = x0.mm(x0)") == (["crash"], None)
    index = tensor("x1", 1, dtype="int64", values=[0])
    assert with_failing_backend(error, [*X, index], "v0 = x0.index_select(0, x1)") == ([], Skip.NEEDS_DATA)


def test_a_backend_that_raises_as_it_compiles_has_crashed():
    def backend(graph, example_inputs):
        raise ValueError("no lowering")

    with dynamo_backend(backend) as name:
        (finding,) = judge(case(X, "v0 = x0.neg()", variant="compile.static", backend=name)).findings
    assert (finding.severity, finding.raise_site.exception) == ("crash", "ValueError")


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("grad_at_graph_break(lambda r0: r0.sin(), x0)", ([], Skip.DONATED_BUFFERS)),
        ("x0.sin()", (["crash"], None)),
        ("checkpointed(lambda r0: r0.sin(), x0)", (["crash"], None)),
    ],
)
def test_donated_buffers_are_no_excuse_for_a_program_that_keeps_no_graph(step, expected):
    def backend(graph, example_inputs):
        return lambda *args: torch._check(False, lambda: "compiled with non-empty donated buffers")

    with dynamo_backend(backend) as name:
        verdict = judge(
            case([tensor("x0", 3, requires_grad=True)], f"v0 = {step}", variant="compile.static", backend=name)
        )
    assert ([finding.severity for finding in verdict.findings], verdict.observations[0].inconclusive) == expected


def test_an_error_is_excused_only_where_torch_raises_it():
    error = torch._subclasses.fake_tensor.UnsupportedOperatorException(torch.ops.aten.neg.default)
    assert with_failing_backend(error, X, "v0 = x0.neg()") == (["crash"], None)


@pytest.mark.parametrize("inputs", [X, WRAPPED])
def test_a_graph_break_at_an_op_of_torch_is_a_finding(monkeypatch, inputs):
    call_method = torch._dynamo.variables.TensorVariable.call_method

    def breaking(self, tx, name, args, kwargs):
        if name == "neg":
            exc = torch._dynamo.exc
            getattr(exc, "unimplemented_v2", exc.unimplemented)(gb_type="planted", context="", explanation="", hints=[])
        return call_method(self, tx, name, args, kwargs)

    monkeypatch.setattr(torch._dynamo.variables.TensorVariable, "call_method", breaking)
    verdict = judge(case(inputs, "v0 = x0.neg()", variant="compile.static"))
    assert [(finding.property_name, finding.severity) for finding in verdict.findings] == [
        ("graph break", "specialises")
    ]


def test_a_marked_dim_may_be_refused_only_if_the_program_needs_that():
    def specialising(graph, example_inputs):
        for size in (
            next(n for n in graph.graph.nodes if torch.is_tensor(n.meta.get("example_value")))
            .meta["example_value"]
            .shape
        ):
            int(size)
        return graph

    with dynamo_backend(specialising) as name:
        needless, needed = (
            judge(case([tensor("x0", 4)], step, variant="compile.marked", backend=name))
            for step in ("v0 = x0.neg()", "v0 = x0.view([2, 2])")
        )
    assert [finding.severity for finding in needless.findings] == ["specialises"]
    assert (needed.findings, needed.observations[0].inconclusive) == ([], Skip.CONSTRAINS_DIM)


@pytest.mark.parametrize("name", ["at_most_three", "even"])
def test_a_false_check_in_a_fake_kernel_is_a_finding(name):
    @torch.library.custom_op(f"skips::{name}", mutates_args=())
    def positives(x: torch.Tensor) -> torch.Tensor:
        return x[x > 0]

    @positives.register_fake
    def _(x):
        count = torch.library.get_ctx().new_dynamic_size()
        torch._check(count % 2 == 0 if name == "even" else count <= 3)
        return x.new_empty(count)

    result = check_op(positives, (torch.tensor([1.0, -1, 2, -2, -3]),), raise_exception=False, seed=0, max_examples=2)
    assert {"size range", "run-time assert"} & {finding.aspect for finding in result.failures}


def test_an_assert_on_a_size_that_is_not_returned_does_not_cost_the_verdict():
    steps = "v0 = x0.nonzero()", "v1 = torch._check(v0.size(0) % 2 == 1)", "v2 = x0.neg()"
    assert judge(case(X, *steps, outputs=["v2"]), probing=False).observations[0].inconclusive is None


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        *(
            (step, None)
            for step in ("x0.select(0, 7)", "x0[7]", "x0.topk(9)", "x0.narrow(0, 0, -1)", "x0.as_strided([9], [1], 0)")
        ),
        ("x0.long().topk(9)", None),
        ("x0.nonzero(); x0.select(0, 7)", None),
        ("x0.sum().item(); x0.narrow(0, 0, -1)", None),
        ("x0.nonzero(); v0.select(0, 7)", Skip.EAGER_DATA),
        ("F.one_hot(torch.full([1], -1), 3)", Skip.EAGER_DATA),
        ("torch.bincount(torch.full([1], -1))", Skip.EAGER_DATA),
        ("torch.remainder(2, torch.full([1], 0))", Skip.EAGER_DATA),
        ("x0.take(torch.full([1], 99))", Skip.EAGER_DATA),
        ("x0.select(0, torch.full([1], 99).item())", Skip.EAGER_DATA),
        ("torch.linalg.inv(x0.new_zeros([2, 2]))", Skip.EAGER_DATA),
        ("1 // (x0.size(0) - 3)", Skip.EAGER_ARITHMETIC),
        ("x0.long().softmax(0)", Skip.EAGER_NO_KERNEL),
        ("x0.bool().sub(x0.bool())", None),
    ],
)
def test_an_error_of_eager_depends_on_data_only_if_data_decides_it(step, reason):
    subject = case(X, *(f"v{n} = {code}" for n, code in enumerate(step.split("; "))))
    assert Eager(subject).outcome(subject.inputs).failure.skip == reason


@pytest.mark.parametrize("kind", [IndexError, ValueError, RuntimeError, AssertionError])
def test_any_exception_in_our_own_code_is_a_harness_error(monkeypatch, kind):
    def broken(trace):
        raise kind

    monkeypatch.setattr(identity, "FOREIGN_NODES", identity.Property("foreign nodes", broken))
    with pytest.raises(kind):
        judge(case(X, "v0 = x0.neg()"))


def test_an_op_with_no_fake_kernel_is_excused_under_dynamo_too():
    verdict = judge(case([tensor("x0", 2, 2)], "v0 = torch.geqrf(x0)", variant="compile.static", backend="eager"))
    assert verdict.findings == []
    # A release may add the kernel.
    assert verdict.observations[0].inconclusive in (Skip.NO_FAKE_KERNEL, None)


def test_mark_unbacked_may_refuse_a_wrapper_subclass():
    marked = [tensor("x0", 3, dims=["unbacked"], wrappers=[{"family": "two_tensor"}])]
    verdict = judge(case(marked, "v0 = x0.neg()", variant="compile.marked"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.NOT_IMPLEMENTED)


def test_a_backward_pass_that_eager_lacks_excuses_only_the_tracing_of_it():
    inputs, step = [tensor("x0", 3, requires_grad=True)], "v0 = torch.igamma(x0.abs(), x0.abs())"
    verdict = judge(case(inputs, step, variant="compile.static"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.NO_BACKWARD)
    assert with_failing_backend(RuntimeError("planted"), inputs, step) == (["crash"], None)


def test_a_user_error_is_excused_only_where_the_user_gave_a_function(monkeypatch):
    call_method = torch._dynamo.variables.TensorVariable.call_method

    def refusing(self, tx, name, args, kwargs):
        if name == "neg":
            raise torch._dynamo.exc.UserError(torch._dynamo.exc.UserErrorType.INVALID_INPUT, "planted")
        return call_method(self, tx, name, args, kwargs)

    # The rule asks that Dynamo raise the error.
    refusing.__code__ = refusing.__code__.replace(co_filename=call_method.__code__.co_filename)
    monkeypatch.setattr(torch._dynamo.variables.TensorVariable, "call_method", refusing)
    plain, in_function = (
        judge(case(X, f"v0 = {step}", variant="compile.static"))
        for step in ("x0.neg()", "torch.vmap(lambda r0: r0.neg())(x0)")
    )
    assert [finding.severity for finding in plain.findings] == ["crash"]
    assert (in_function.findings, in_function.observations[0].inconclusive) == ([], Skip.USER_ERROR)


def test_a_result_that_autograd_refuses_in_eager_may_be_refused_when_compiling():
    steps = "v0 = x0.clone()", "v1 = v0.chunk(2)", "v2 = v0.add_(2)"
    verdict = judge(case([tensor("x0", 2, requires_grad=True)], *steps, variant="compile.static", outputs=["v1"]))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.NO_BACKWARD)


def test_aliased_results_may_be_refused_for_a_subclass():
    inputs = [tensor("x0", 2, 2), tensor("x1", 2, 2, requires_grad=True, wrappers=[{"family": "two_tensor"}])]
    steps = "v0 = torch.einsum('ij,kj->', x0, x1)", "v1 = v0.unsqueeze(0)"
    verdict = judge(case(inputs, *steps, variant="compile.static"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.REFUSED_ALIASING)


def test_a_tensor_of_negative_size_is_no_reference():
    assert judge(case([tensor("x0", 1)], "v0 = x0.expand([-2, 0])")).findings == []


def test_a_sparse_tensor_inside_a_subclass_is_not_compared():
    inputs = [tensor("x0", 6, wrappers=[{"family": "generated"}])]
    verdict = judge(case(inputs, "v0 = x0.to_sparse(1)", variant="fake.static"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.SPARSE)


def test_guards_that_are_no_python_are_a_finding_and_no_harness_error(monkeypatch):
    monkeypatch.setattr(ShapeEnv, "produce_guards", lambda *args, **kwargs: ["L['t0'].size()[0] != <no source>"])
    (finding,) = judge(case(X, "v0 = x0.neg()", variant="fake.symbolic")).findings
    assert (finding.oracle, str(finding.raise_site)) == ("sources", "SyntaxError in evaluate_guards_expression")


def test_a_higher_order_op_may_notice_a_write_that_a_python_loop_does_not():
    inputs = [tensor("x0", 2, requires_grad=True), tensor("x1", 2)]
    steps = "v0 = traced_map(lambda r0: r0.neg(), x0)", "v1 = add_into_(x0, x1)"
    verdict = judge(case(inputs, *steps, variant="compile.static", backend="eager", outputs=["v0"]))
    assert verdict.findings == []
    assert with_failing_backend(RuntimeError("modified by an inplace operation"), X, "v0 = x0.add_(1)")[0] == ["crash"]


def test_an_export_that_takes_equal_sizes_for_unequal_is_a_finding(monkeypatch):
    subject = case([tensor("x0", 3), tensor("x1", 3)], "v0 = x0.add(x1)", variant="export.ranged")
    assert judge(subject).findings == []
    evaluate = ShapeEnv.evaluate_expr

    def denying(self, expr, *args, **kwargs):
        return sys._getframe(1).f_code.co_name != "produce_guards_verbose" and evaluate(self, expr, *args, **kwargs)

    monkeypatch.setattr(ShapeEnv, "evaluate_expr", denying)
    assert [finding.severity for finding in judge(subject).findings] == ["crash"]


UNDER_NO_GRAD = "with no_grad: v0 = x0.mul(2)", "v1 = v0.mul(x0)"
DETACHED = ("v0 = x0.detach()", "v1 = v0.mul(x0)")
OWN_BACKWARD = ("v0 = with_backward(lambda r0: r0.sin(), lambda r0, r1: r0.mul(3), x0)",)


@pytest.mark.parametrize(
    ("steps", "variant", "reason"),
    [
        (UNDER_NO_GRAD, "proxy.symbolic", Skip.GRAD_MODE),
        (UNDER_NO_GRAD, "export.functional", Skip.GRAD_MODE),
        (UNDER_NO_GRAD, "proxy.pre_dispatch", None),
        (UNDER_NO_GRAD, "export.nonstrict", None),
        (DETACHED, "proxy.real", Skip.DETACH),
        (("v0 = x0.mul(2)", "v1 = v0.detach_().mul(x0)"), "proxy.real", Skip.DETACH),
        (DETACHED, "proxy.pre_dispatch", None),
        (DETACHED, "export.functional", None),
        (DETACHED, "export.decomposed", Skip.DETACH),
        (OWN_BACKWARD, "proxy.pre_dispatch", Skip.OWN_BACKWARD),
        (OWN_BACKWARD, "export.nonstrict", Skip.OWN_BACKWARD),
        (OWN_BACKWARD, "compile.static", None),
    ],
)
@pytest.mark.parametrize("requires_grad", [True, False])
def test_gradients_are_compared_wherever_the_graph_can_hold_them(steps, variant, reason, requires_grad):
    inputs = [tensor("x0", 3, requires_grad=requires_grad)]
    verdict = judge(case(inputs, *steps, variant=variant, format=2))
    (observation,) = verdict.observations
    assert (verdict.findings, observation.inconclusive) == ([], None)
    assert any(sample.backward for sample in observation.samples) == (requires_grad and not reason)
    if reason and requires_grad:
        writing = judge(case(inputs, *steps, "v2 = v0.clone().add_(1)", "v3 = v2.add_(1)", variant=variant, format=2))
        assert writing.observations[0].inconclusive == reason


def test_what_dtensor_refuses_gets_no_verdict_on_the_ranks_even_if_it_takes_a_view():
    if missing := missing_for("ranks.local"):
        pytest.skip(f"needs {missing}")
    sharded = tensor("x0", 2, 3, 2, view="select", wrappers=[{"family": "dtensor", "placement": "Shard(1)"}])
    verdict = judge(case([sharded], "v0 = x0.view([2, 6])", variant="ranks.local"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.DTENSOR_REFUSES)


@pytest.mark.parametrize("step", ["torch.scalar_tensor(n1 * -8)", "torch.full_like(x0, n1 * 8)", "x0.mul(n1 * 8)"])
def test_an_int_beyond_64_bits_is_no_leniency_of_a_trace(step):
    verdict = judge(case([*X, {"name": "n1", "value": 2**62}], f"v0 = {step}"), probing=False)
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.EAGER_ARITHMETIC)


def test_functionalisation_may_ban_a_write_to_windows_that_overlap():
    steps = "v0 = x0.unfold(0, 2, 1)", "v1 = v0.index_add_(0, torch.tensor([0]), v0[:1].clone())"
    verdict = judge(case(X, *steps, variant="compile.static"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.OVERLAPPING_WRITE)


def test_functionalisation_may_ban_a_write_through_as_strided_of_a_view():
    steps = "v0 = x0.unsqueeze(0)", "v1 = v0.as_strided([1], [0])", "v2 = v1.add_(2)"
    verdict = judge(case(X, *steps, variant="compile.static"))
    assert (verdict.findings, verdict.observations[0].inconclusive) == ([], Skip.STRIDED_WRITE)


def test_a_split_reads_data_only_if_a_tensor_gives_the_indices():
    by_tensor = case([*X, tensor("x1", 2, dtype="int64", values=[1, 2])], "v0 = torch.tensor_split(x0, x1)")
    by_list = case(X, "v0 = x0.tensor_split([1, 2])")
    assert [Has.DATA in contents_of(drawn, drawn.inputs) for drawn in (by_tensor, by_list)] == [True, False]
