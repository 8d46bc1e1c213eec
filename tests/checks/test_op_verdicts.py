"""What `check_op` must not pass, and what it must not blame."""

import ctypes
import itertools
import os

import pytest
import torch
from hypothesis import strategies as st

from shapefuzz import NoVerdict, check_op
from shapefuzz.checks.example import Example
from shapefuzz.checks.op.backward import wrong_backward
from shapefuzz.oracles.judge import judge
from shapefuzz.strategies.case.source import externals
from shapefuzz.strategies.errors import UsageError

QUIET = {"raise_exception": False, "seed": 0, "max_examples": 2}
NUMBERS = itertools.count()


def op_of(kernel, backward=None, fake=lambda x: x.new_empty(x.shape)):
    @torch.library.custom_op(f"verdicts_of_ops::op{next(NUMBERS)}", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return kernel(x).clone(memory_format=torch.contiguous_format)

    op.register_fake(fake)
    if backward:
        op.register_autograd(
            lambda context, gradient: backward(*context.saved_tensors, gradient),
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
        )
    return op


def data(dtype=torch.float32):
    return torch.tensor([[0.0, 0.5, -1.25], [2.0, 2.0, -0.3]], dtype=dtype, requires_grad=True)


def has_wrong_backward(op, x, symmetric=()):
    example = Example()
    case = example.case(f"torch.ops.{getattr(op, '_opoverload', op)}", (x,), None)
    with externals(example.names):
        observation = judge(case, probing=False).observations[0]
        return bool(list(wrong_backward(observation, lambda args: True, frozenset(symmetric))))


RIGHT = {
    "kink": (torch.relu, lambda x, g: g * (x > 0)),
    "two kinks that cancel": (lambda x: x.relu() - (-x).relu(), lambda x, g: g * (x != 0)),
    "sharp bends": (lambda x: (40 * x.double()).sin().to(x.dtype), lambda x, g: 40 * g * (40 * x.double()).cos()),
    "straight through": (torch.round, lambda x, g: g),
    "fine steps, straight through": (lambda x: (x * 64).round() / 64, lambda x, g: g),
    "half precision inside": (
        lambda x: x.bfloat16().tanh().to(x.dtype),
        lambda x, g: g * (1 - x.bfloat16().tanh() ** 2),
    ),
    "large offset": (lambda x: x + 3000, lambda x, g: g),
}
WRONG = {
    "sign": (torch.sin, lambda x, g: -g * x.cos()),
    "factor": (lambda x: 3 * x, lambda x, g: g),
    "mask": (torch.relu, lambda x, g: g),
    "zero": (torch.exp, lambda x, g: g * 0),
    "order": (lambda x: x.flip(1), lambda x, g: g),
}


@pytest.mark.parametrize("name", [*RIGHT, *WRONG])
def test_a_backward_is_held_against_the_slopes_of_the_forward(name):
    op = op_of(*(RIGHT | WRONG)[name])
    verdicts = [has_wrong_backward(op, data(dtype)) for dtype in (torch.float64, torch.float32, torch.bfloat16)]
    assert verdicts == [name in WRONG] * 3


def test_a_wrong_backward_fails_the_check_and_a_right_one_passes():
    assert [found.aspect for found in check_op(op_of(*WRONG["mask"]), (data(),), **QUIET).failures] == ["backward"]
    assert check_op(op_of(*RIGHT["kink"]), (data(),), **QUIET).failures == []


def test_a_symmetric_matrix_stays_so():
    op = op_of(torch.linalg.cholesky, lambda x, g: torch.func.vjp(torch.linalg.cholesky, x)[1](g)[0])
    matrix = torch.tensor([[4.0, 1.0], [1.0, 3.0]], requires_grad=True)
    assert not has_wrong_backward(op, matrix, symmetric=["x0"])


def test_a_crash_of_the_fake_kernel_counts_at_a_rank_or_dtype_that_was_named():
    by_rank = op_of(torch.neg, fake=lambda x: x.new_empty(x.shape[0], x.shape[1], *x.shape[2:]))
    by_dtype = op_of(torch.neg, fake=lambda x: x.new_empty(x.shape, dtype={torch.float32: x.dtype}[x.dtype]))
    x = torch.ones(2, 3, 4)
    assert check_op(by_rank, (x,), ranks=[1], **QUIET).failures
    assert check_op(by_dtype, (x,), dtypes=[torch.int8], **QUIET).failures
    assert check_op(by_dtype, (x,), **{**QUIET, "max_examples": 8}).failures == []


def test_the_smallest_write_is_a_write_and_a_nan_is_none():
    x = torch.tensor([1.0, torch.nan, 3.0])
    nudging = op_of(lambda x: x.copy_(x.nextafter(x + 1)))
    assert "undeclared mutation" in [found.aspect for found in check_op(nudging, (x,), **QUIET).failures]
    assert check_op(op_of(torch.neg), (x,), **QUIET).failures == []


def test_a_kernel_that_dies_is_a_finding_after_parallel_ops_and_autograd():
    weight = torch.ones(300, 300, requires_grad=True)
    (weight @ weight).exp().sum().backward()
    segfaulting = op_of(lambda x: ctypes.string_at(0) if x.numel() > 7 else x, lambda x, g: g)
    [found] = check_op(segfaulting, (torch.ones(5, requires_grad=True),), **QUIET).failures
    assert (found.aspect, "filled(8" in found.inputs) == ("segfault", True)
    aborting = op_of(lambda x: os.abort() if len(x) > 2 else x)
    [found] = check_op(
        aborting, st.integers(1, 9).map(lambda size: (torch.ones(size),)), **{**QUIET, "max_examples": 9}
    ).failures
    assert found.aspect == "abort"


def test_without_fork_the_check_runs_in_this_process(monkeypatch):
    callers = set()
    monkeypatch.delattr(os, "fork")
    assert check_op(op_of(lambda x: callers.add(os.getpid()) or x), (torch.ones(2),), **QUIET).cases
    assert callers == {os.getpid()}


def test_a_wrong_result_of_the_users_own_backend_fails_the_check():
    @torch._dynamo.register_backend
    def negates_results(graph, inputs):
        return lambda *args: [-out for out in graph(*args)]

    [found] = check_op(op_of(torch.exp), (torch.ones(3),), backend="negates_results", **QUIET).failures
    assert (found.path, found.severity) == ("compile", "wrong")


def test_a_backward_that_is_nan_where_the_slope_is_finite_is_wrong():
    op = op_of(lambda x: x.abs() ** 1.5, lambda x, g: g * 1.5 * x.sqrt() * x.sign())
    assert has_wrong_backward(op, torch.tensor([-1.0, 2.0, -3.0], requires_grad=True))


def test_a_complex_backward_has_to_conjugate():
    z = torch.tensor([1 + 2j, -3 + 1j], requires_grad=True)
    assert has_wrong_backward(op_of(torch.square, lambda z, g: 2 * z * g), z)
    assert not has_wrong_backward(op_of(torch.square, lambda z, g: 2 * z.conj() * g), z)


def test_a_backward_that_raises_is_no_pass_and_an_op_may_have_none():
    with pytest.raises(NoVerdict, match="backward raises"):
        check_op(op_of(torch.neg, lambda x, g: g.missing), (data(),), **QUIET)
    assert not check_op(op_of(torch.neg), (data(),), **QUIET).failures


def test_a_verdict_on_an_empty_variation_does_not_stand_for_the_example():
    op = op_of(lambda x: x[x > 0], fake=lambda x: x.new_empty(int((x > 0).sum()) if x.numel() else 0))
    with pytest.raises(NoVerdict):
        check_op(op, (torch.tensor([1.0, -2.0]),), ranks=1, **{**QUIET, "max_examples": 24})


def test_a_kernel_that_reshapes_its_input_is_no_pass():
    op = op_of(lambda x: (x.unsqueeze_(0) if x.dim() == 1 else x).sum(), fake=lambda x: x.new_empty(()))
    with pytest.raises(NoVerdict, match="changes an input's sizes"):
        check_op(op, (torch.ones(2, 3),), ranks=[1], **QUIET)


def test_a_write_is_seen_where_the_arguments_share_a_buffer():
    @torch.library.custom_op("verdicts_of_ops::scores", mutates_args=())
    def scores(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
        return q.mul_(0.5).clone(memory_format=torch.contiguous_format)

    scores.register_fake(lambda q, k: q.new_empty(q.shape))
    assert "undeclared mutation" in [
        found.aspect for found in check_op(scores, torch.ones(4).chunk(2), **QUIET).failures
    ]


def test_where_may_raise_at_another_rank_but_not_at_the_example():
    options = {**QUIET, "ranks": [1], "where": lambda x: x.size(1) % 2 == 0}
    assert not check_op(op_of(torch.neg), (torch.ones(2, 4),), **options).failures
    with pytest.raises(UsageError, match="raises at the example"):
        check_op(op_of(torch.neg), (torch.ones(2),), **options)
