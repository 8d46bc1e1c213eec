"""An exemption covers what torch leaves open and no more, and a tolerance scales with the values."""

import math
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from making import case, dynamo_backend, tensor

from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.judge import judge
from shapefuzz.oracles.readers.gradients import tangent
from shapefuzz.oracles.readers.tensors import inner_tensors
from shapefuzz.oracles.skips import Exempt
from shapefuzz.oracles.tolerance.elements import Tolerance
from shapefuzz.reports.public_script import public_scripts
from shapefuzz.reports.reproducer import reproducer
from shapefuzz.strategies.case.source import build_inputs

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.randn(4, 6, generator=torch.Generator().manual_seed(1))
MANY = torch.randn(2, 500, generator=torch.Generator().manual_seed(2))


def run(function, mode=None):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        with mode or nullcontext():
            return function().detach().clone()


def tolerance_of(function):
    return Tolerance({"out": run(function)}, lambda mode: {"out": run(function, mode)}, dict)


def mismatch(function, other):
    return tolerance_of(function).judge("out", run(other))


def changed(function, position, value):
    return lambda: function().flatten().index_fill(0, torch.tensor(position), value).view(run(function).shape)


def dropped():
    return F.dropout(X, 0.25)


def with_another_seed(function):
    return lambda: (torch.manual_seed(1234), function())[1]


def half_random():
    return torch.cat([X[:2], torch.rand(2, 6)])


def filled():
    return torch.empty(4, 6).index_put_((torch.tensor([3, 1, 0, 2]),), X)


def stepped():
    weights = [X.clone(), X[0].clone()]
    torch._foreach_add_(weights, [X, X[1]], alpha=0.3)
    return weights[0]


def gradient(function, values):
    x = torch.tensor(values, requires_grad=True)
    return torch.autograd.grad(function(x).sum(), x)[0]


def normalised_in_steps(x):
    return x * (x.var(1, False, True) + 1e-5).rsqrt() - x.mean(1, True) * (x.var(1, False, True) + 1e-5).rsqrt()


# Each program, and which rows of its result have no one right value.
OPEN_ROWS = {
    "cat": (half_random, [2, 3]),
    "flip": (lambda: half_random().flip(0), [0, 1]),
    "index": (lambda: half_random()[[2, 0, 1, 3]], [0, 3]),
    "where": (lambda: torch.where(torch.arange(4)[:, None] == 1, torch.rand(4, 6), X), [1]),
    "matmul": (lambda: half_random() @ X.t(), [2, 3]),
    "softmax": (lambda: half_random().softmax(1), [2, 3]),
    "sort": (lambda: half_random().sort(0).values, [0, 1, 2, 3]),
    "nansum": (lambda: half_random().nansum(1, True), [2, 3]),
    "integers": (lambda: torch.cat([torch.randint(9, (1, 2)), torch.ones(2, 2).long()]).roll(1, 0), [1]),
    "a random index": (lambda: X[torch.randint(4, (2,))], [0, 1]),
    "partly filled": (lambda: torch.empty(4, 6).index_put_((torch.tensor([3, 0]),), X[:2]), [1, 2]),
    "a tie in a pool": (lambda: gradient(lambda x: F.max_pool1d(x.t(), 2), [[5.0], [5], [1], [7]]), [0, 1]),
    "a tie in a row": (lambda: gradient(lambda x: x.t().max(1)[0], [[5.0], [1], [5]]), [0, 2]),
}
WRONG = {
    "tiny": (lambda: X.tanh() * 1e-9, lambda: X.tanh() * 1.001e-9),
    "a tiny sum": (lambda: (X * 1e-20).sum(1), lambda: -(X * 1e-20).sum(1)),
    "small halves": (lambda: MANY.bfloat16().softmax(1), lambda: MANY.bfloat16().softmax(1).roll(1, 1)),
    "filled": (filled, changed(filled, 7, 0.5)),
    "foreach": (stepped, changed(stepped, 7, 0.5)),
    "another set": (lambda: X.topk(3, sorted=False)[0], lambda: X.topk(4)[0][:, 1:]),
    "other indices": (lambda: X.topk(3, sorted=False)[1], lambda: X.topk(4)[1][:, 1:]),
    "the sum of a set": (lambda: X.topk(3, sorted=False)[0].sum(1), lambda: X.topk(3)[0].sum(1) * 1.001),
    "NaN after dropout": (dropped, changed(with_another_seed(dropped), 3, math.nan)),
    "out of range": (dropped, with_another_seed(lambda: dropped() * 2)),
    "what no seed changes": (lambda: dropped() * 0 + 1, lambda: dropped() * 0 + 1.001),
    "the same seed": (dropped, changed(dropped, 3, 0.125)),
}
RIGHT = {
    "another order": (lambda: X.topk(3, sorted=False)[0], lambda: X.topk(3)[0].flip(1)),
    "indices in another order": (lambda: X.topk(3, sorted=False)[1], lambda: X.topk(3)[1].flip(1)),
    "a tiny sum in another order": (lambda: (MANY * 1e-20).sum(1), lambda: (MANY * 1e-20).flip(1).cumsum(1)[:, -1]),
    "what cancels to zero": (lambda: F.layer_norm(X * 0 + 0.7, [6]), lambda: normalised_in_steps(X * 0 + 0.7) + 1e-6),
    "a fused multiply-add": (lambda: X * X - X.square(), lambda: (X.double().square() - X.square()).float()),
    "expm1 from exp": (lambda: (X * 1e-4).expm1(), lambda: (X * 1e-4).exp() - 1),
    "foreach in float64": (stepped, lambda: (X.double() * 1.3).float()),
    "rounding after dropout": (lambda: dropped() @ X.t(), lambda: (dropped().double() @ X.t().double()).float()),
}


@pytest.mark.parametrize("name", OPEN_ROWS)
def test_marks_follow_the_elements(name):
    function, rows = OPEN_ROWS[name]
    assert tolerance_of(function)._marks("out").any(1).nonzero().flatten().tolist() == rows


@pytest.mark.parametrize("name", WRONG)
def test_what_is_still_defined_is_compared(name):
    assert mismatch(*WRONG[name]).wrong


@pytest.mark.parametrize("name", RIGHT)
def test_another_right_result_agrees(name):
    found = mismatch(*RIGHT[name])
    assert (found.wrong, found.exempt) == ((), None)


@pytest.mark.parametrize("function", [dropped, lambda: torch.randn(99).log(), lambda: torch.empty(99).cauchy_()])
def test_another_seed_is_neither_wrong_nor_compared(function):
    found = mismatch(function, with_another_seed(function))
    assert (found.wrong, found.compared, found.exempt.startswith(Exempt.RANDOM)) == ((), 0, True)


@pytest.mark.parametrize("name", ["topk", "empty", "sort"])
def test_a_custom_op_gets_no_rule_of_its_namesake(name):
    with torch.library._scoped_library("namesake", "FRAGMENT") as library:
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, lambda x: x * 2, "CPU")
        assert len(mismatch(lambda: getattr(torch.ops.namesake, name)(X), lambda: X * 3).wrong) == X.numel()


def test_nothing_counts_as_compared_if_the_marking_run_fails():
    found = Tolerance({"out": X}, lambda mode: {}, dict).judge("out", X + 1)
    assert (found.compared, found.exempt) == (0, Exempt.NOT_TRACKED)


@pytest.mark.parametrize(("step", "nothing"), [("x0.new_empty([3]).sign()", True), ("x0.neg()", False)])
def test_a_sample_says_whether_it_compared_nothing(step, nothing):
    subject = case([tensor("x0", 3)], f"v0 = {step}")
    assert Eager(subject).sample("call", subject.inputs, lambda x: {"v0": x * 9}).compares_nothing == nothing


def test_a_zero_result_does_not_hide_its_gradient():
    subject = case([tensor("x0", 3, requires_grad=True)], "v0 = x0.mul(0)")
    sample = Eager(subject).sample("call", subject.inputs, lambda x: {"v0": x - x.detach()})
    assert [found.wrong for found in sample.mismatches.values()] == [(0, 1, 2)]


@pytest.mark.parametrize("family", ["two_tensor", "jagged", "dtensor"])
def test_a_subclass_gets_a_drawn_tangent(family):
    (zeros,) = build_inputs(
        case([tensor("x0", 4, 2, values=[0], wrappers=[{"family": family}])], "v0 = x0.neg()").inputs
    )
    drawn = tangent(zeros, 0)
    data = [inner for inner in inner_tensors(drawn).values() if inner.is_floating_point() and inner.numel()]
    assert type(drawn) is type(zeros)
    assert data
    assert all(inner.ne(0).all() for inner in data)


def test_the_scripts_fail_for_a_tiny_gradient():
    def doubling(graph, inputs):
        return lambda x: [2 * out - out.detach() for out in graph(x)]

    inputs = [tensor("x0", 3, requires_grad=True)]
    with dynamo_backend(doubling) as backend:
        subject = case(inputs, "v0 = x0.mul(1e-09)", variant="compile.static", backend=backend)
        (finding,) = judge(subject, probing=False).findings
        for script in (reproducer(subject, finding, "tiny"), next(public_scripts(subject, finding)).text):
            with pytest.raises((SystemExit, AssertionError), match=r"gradient values|not close"):
                exec(script, {})
            exec(script.replace(repr(backend), "'eager'"), {})


def test_a_sum_that_overflows_in_another_order_is_open_and_one_that_cannot_is_not():
    huge, large = torch.tensor([[1e308, -1e308, 1e308], [1e300, -1e300, 1e300]], dtype=torch.float64)
    assert not mismatch(huge.sum, lambda: torch.tensor(math.nan, dtype=torch.float64)).wrong
    assert mismatch(large.sum, lambda: torch.tensor(math.inf, dtype=torch.float64)).wrong


@pytest.mark.parametrize(("error", "is_wrong"), [(2e-8, False), (2e-6, True)])
def test_a_zero_of_a_fourier_transform_has_the_errors_of_its_peak(error, is_wrong):
    def transform():
        return torch.fft.ifft(torch.full([840], 0.5)).real

    assert bool(mismatch(transform, changed(transform, 28, error)).wrong) == is_wrong


def test_a_norm_that_divides_by_zero_is_open_in_that_channel_only():
    def normalised():
        return F.batch_norm(torch.tensor([[1.0, 3.0]]), torch.ones(2), torch.tensor([1.0, 0.0]), eps=0.0)

    assert mismatch(normalised, lambda: torch.tensor([[7.0, math.inf]])).wrong == (0,)


def test_a_polynomial_is_open_only_where_its_operand_is_not_finite():
    def function():
        return torch.special.laguerre_polynomial_l(torch.tensor([math.nan, 0.5]), 3)

    assert mismatch(function, lambda: torch.tensor([7.0, 7.0])).wrong == (1,)


def test_a_fractional_pool_may_point_at_any_of_several_nans_but_at_nothing_else():
    x, samples = torch.tensor([[[[math.nan, 1.0, 2.0], [3.0, math.nan, 4.0], [5.0, 6.0, 7.0]]]]), torch.zeros(1, 1, 2)

    def indices():
        return F.fractional_max_pool2d(x, 3, 1, return_indices=True, _random_samples=samples)[1]

    assert [bool(mismatch(indices, changed(indices, 0, index)).wrong) for index in (0, 4, 8)] == [False, False, True]


def test_only_the_last_block_of_normal_numbers_may_be_drawn_otherwise():
    def draw():
        return torch.randn(70)

    assert [mismatch(draw, changed(draw, position, 0.125)).wrong for position in (69, 3)] == [(), (3,)]


def test_an_interpolation_of_bytes_may_round_the_other_way():
    def resized():
        return F.interpolate(torch.arange(100, 109, dtype=torch.uint8).view(1, 1, 3, 3), (2, 2), mode="bilinear")

    first = int(resized().flatten()[0])
    assert [mismatch(resized, changed(resized, 0, first + gap)).wrong for gap in (1, 9)] == [(), (0,)]


def test_an_infinite_weight_leaves_open_only_the_nans_of_a_padded_convolution():
    def convolved():
        return F.conv1d(torch.ones(1, 1, 4), torch.tensor([[[math.inf, 1.0, 1.0]]]), padding=1)

    assert convolved().isnan().flatten().tolist() == [True, False, False, False]
    assert [mismatch(convolved, changed(convolved, position, 2.0)).wrong for position in (0, 1)] == [(), (1,)]


def test_a_complex_product_is_open_only_at_an_infinity():
    def squares():
        return (x := torch.tensor([math.inf, 2], dtype=torch.complex64)) * x

    assert [mismatch(squares, changed(squares, position, 0)).wrong for position in (0, 1)] == [(), (1,)]


@pytest.mark.parametrize(("scale", "wrong"), [(1e28, ()), (1e10, (0,))])
def test_a_norm_is_open_once_its_variance_has_overflowed(scale, wrong):
    def normalised():
        return F.layer_norm(torch.tensor([1.0, -2.0, 4.0]) * scale, [3])

    def gradient():
        x, weight = torch.tensor([[1.0, -2.0, 4.0]]) * scale, torch.ones(3, requires_grad=True)
        return torch.autograd.grad(F.group_norm(x, 1, weight).sum(), weight)[0]

    assert [mismatch(f, changed(f, 0, math.nan)).wrong for f in (normalised, gradient)] == [wrong, wrong]


def test_an_interpolation_may_round_its_positions_but_not_shift_them():
    x = torch.arange(67.0).mul(2.3).sin().mul(8).expand(1, 1, 4, 67)

    def resized(dtype=torch.float32, **options):
        return F.interpolate(x.to(dtype), (6, 113), mode="bicubic", **options).float()

    assert not mismatch(resized, lambda: resized(torch.float64)).wrong
    assert mismatch(resized, lambda: resized(align_corners=True)).wrong


@pytest.mark.parametrize(("error", "is_wrong"), [(1e-6, False), (1e-4, True)])
def test_the_gradient_of_a_norm_with_no_weight_rests_on_long_sums_too(error, is_wrong):
    def gradient():
        x = MANY.view(2, 2, 250).clone().requires_grad_()
        return torch.autograd.grad(F.instance_norm(x).sum(), x)[0]

    assert bool(mismatch(gradient, lambda: gradient() + 3 * error).wrong) == is_wrong


@pytest.mark.parametrize(("error", "is_wrong"), [(8e-6, False), (1e-3, True)])
def test_infinities_do_not_make_the_finite_results_of_an_interpolation_exact(error, is_wrong):
    x = torch.tensor([math.inf, -math.inf, math.nan, 0, 0, 1, -1, 2.5]).repeat(9)[:67].view(1, 1, 67)

    def resized():
        return F.interpolate(x, size=40, mode="linear")

    assert bool(mismatch(resized, lambda: resized() + error * resized().abs().clamp(max=1)).wrong) == is_wrong


@pytest.mark.parametrize(("first", "is_wrong"), [(60000.0, False), (math.inf, True)])
def test_a_product_that_overflows_before_it_meets_a_zero_may_be_zero(first, is_wrong):
    def product():
        return torch.tensor([[first], [60000.0], [0.0]]).repeat(1, 2).prod(0, dtype=torch.float16)

    assert bool(mismatch(product, lambda: torch.zeros(2, dtype=torch.float16)).wrong) == is_wrong


@pytest.mark.parametrize(("error", "is_wrong"), [(2e-5, False), (1e-2, True)])
def test_a_recurrence_rounds_at_an_integer_too(error, is_wrong):
    def laguerre():
        return torch.special.laguerre_polynomial_l(torch.tensor([16]), torch.tensor([6]))

    assert bool(mismatch(laguerre, lambda: laguerre() + error).wrong) == is_wrong
