"""A stand-in for the compiled function returns something wrong, or something else that is right."""

import math
from contextlib import nullcontext

import pytest
import torch
from corrupting import CORRUPTIONS, try_corruption
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from making import case, tensor

from shapefuzz import strategies
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import OUT
from shapefuzz.oracles.skips import Exempt, Skipped
from shapefuzz.oracles.tolerance.elements import Tolerance
from shapefuzz.strategies import build_program
from shapefuzz.strategies.case.runtime.state import setting_context

pytestmark = pytest.mark.filterwarnings("ignore")
X = [tensor("x0", 3)]  # It holds 1, -2 and 3.
LONG = [tensor("x0", 50, 200, values=[5.1, 4.9, 5.3])]

# The weight is x1, so the first feature is NaN or infinite, and the second is finite.
NORMED = [tensor("x0", 2, 2), tensor("x1", 2, values=["inf", 1])], "F.batch_norm(x0, x0[1], x0[0].abs(), x1)"
# The first of its two results is NaN or infinite, and the second is finite.
BILINEAR = [tensor("x0", 2, 2), tensor("x1", 2, 1, values=["inf", 1]), tensor("x2", 1, 2, 1)], "F.bilinear(x0, x1, x2)"
# Its one point is near the middle of a steep row, where the grid's coordinate is far smaller than 1.
SAMPLED = (
    [tensor("x0", 1, 1, 2, 201, values=[0, 9, -9]), tensor("x1", 1, 1, 1, 2, values=[0.001, 0])],
    "F.grid_sample(x0, x1, align_corners=True)",
)
# Its first point is too far out to have a fraction, and its second is not.
REFLECTED = (
    [tensor("x0", 1, 1, 2, 2), tensor("x1", 1, 1, 2, 2, values=[1e28, 0, 5.25, 0])],
    "F.grid_sample(x0, x1, padding_mode='reflection', align_corners=True)",
)
BACKWARD = [tensor("x0", 2, values=[1e28, 3])], "torch.ops.aten.sigmoid_backward.default(x0.mul(0), x0)"
STRETCHED = [tensor("x0", 1, 1, 3, values=[1, 2, "inf"])], "F.interpolate(x0, 6, mode='linear')"
ZEROS = [tensor("x0", 2, values=[-0.0]), tensor("x1", 2, values=[0, -1])], "x0.fmax(x1).reciprocal()"
LONG_NORM = [tensor("x0", 1, 2, 4096)], "F.group_norm(x0, 1).mul(100)"
SCATTERED = "x0.new_zeros([2], dtype=torch.int32).slice_scatter(x0)"
ATTENTION = "F.scaled_dot_product_attention(x0[:, :, :2], x0[:, :, :2], x0[:, :, :{}])"
BAGS = "F.embedding_bag(torch.tensor([0, 1, 1]), x0.view([3, 1]), torch.tensor({}), mode='sum')"


def of(*values, dtype="float32"):
    return [tensor("x0", len(values), values=list(values), dtype=dtype)]


def judged(inputs, code, change, later_call=False):
    """The findings and the exemptions, where the last result is replaced by `change(result, *args)`."""
    subject = case(inputs, *(f"v{n} = {step}" for n, step in enumerate(code.split("; "))), variant="compile.static")
    program, last, eager = build_program(subject), subject.steps[-1].name, Eager(subject)

    def changed(*args):
        out = program(*args)
        out[last] = change(out[last], *args)
        return {name: value for name, value in out.items() if value is not ...}

    samples = [eager.sample("call", subject.inputs, program)] * later_call
    samples.append(eager.sample("call", subject.inputs, changed, earlier=(subject.inputs,) * later_call))
    observation = Observation(subject, BY_NAME["compile.static"], samples)
    found = {finding.property_name for oracle in ORACLES.values() for finding in oracle.check(observation)}
    return found, {mismatch.exempt for mismatch in samples[-1].mismatches.values()}


def plus_nine(result, *args):
    return (result[0] + 9, result[1]) if isinstance(result, tuple) else result + 9


def setting(position, value):
    def change(result, *args):
        result = result.clone()
        result.view(-1)[position] = value
        return result

    return change


WRONG = {
    "missing": (X, "x0.neg()", lambda *_: ..., "outputs"),
    "a long sum that lacks a term": (LONG, "x0.sum()", lambda t, x: t - x[0, 0], "values"),
    "a product that cannot overflow": (of(0, 1e10, 1e10), "x0.prod()", setting(0, math.nan), "values"),
    "beside an infinite weight": (*NORMED, setting(1, math.nan), "values"),
    "beside an infinite factor": (*BILINEAR, setting(1, math.nan), "values"),
    "far from an infinity": (*STRETCHED, setting(1, math.nan), "values"),
    "the sign of the only zero": (*ZEROS, setting(1, math.inf), "values"),
    "the largest of one zero": (of(-0.0, -1), "x0.amax().reciprocal()", setting(0, math.inf), "values"),
    "floats that fit, summed as ints": (of(2.5, 1), "x0.sum(0, dtype=torch.int8)", plus_nine, "values"),
    "floats that fit, scattered into ints": (of(2.5, 1), SCATTERED, plus_nine, "values"),
    "a key for each value": ([tensor("x0", 2, 2, 4, 2)], ATTENTION.format(2), plus_nine, "values"),
    "a long norm that is off": (*LONG_NORM, lambda t, x: t * 1.001, "values"),
    "a sample from elsewhere": (*SAMPLED, lambda t, *_: t + 0.01, "values"),
    "bags in order": (X, BAGS.format([0, 1, 1]), plus_nine, "values"),
    "bits of a number": (X, "x0.sqrt().view(torch.int32)", setting(0, 5), "values"),
    "variance of inf": (of("inf", 1), "torch.var_mean(x0)[0]", setting(0, 0), "values"),
    "part of a complex number": (of(1, 2), "torch.view_as_complex(x0); v0.add(v0).real", setting(0, 5), "values"),
    "none": (X, "x0.neg()", lambda *_: None, "structure"),
    "no parts": (X, "x0.unbind(0)", lambda *_: (), "outputs"),
    "float for a tensor": (X, "x0.sum()", lambda *_: 2.0, "structure"),
    "tensor for an int": (X, "x0.size(0) + 1", lambda *_: torch.tensor(4), "structure"),
    "float for an int": (X, "x0.size(0) + 1", lambda *_: 4.0, "structure"),
    "number for NaN": (X, "x0.sqrt()", setting(1, 0), "values"),
    "NaN for a number": (X, "x0.sqrt()", setting(0, math.nan), "values"),
    "number for inf": (of(0, 2), "x0.reciprocal()", setting(0, -5), "values"),
    "sign of inf": (of(0, 2), "x0.reciprocal()", setting(0, -math.inf), "values"),
    "small beside large": (of(1e8, 1), "x0.neg()", setting(1, 9), "values"),
    "small beside large, rounded": (of(1e8, 1), "x0.div(3)", setting(1, 0.4), "values"),
    "inf for the largest number": (of(0, 2), "x0.reciprocal().nan_to_num()", setting(0, math.inf), "values"),
    "zero for a small half": (of(-6, 1, dtype="bfloat16"), "x0.exp()", setting(0, 0), "values"),
    "max": (X, "x0.max()", plus_nine, "values"),
    "max with indices": (of(3, 3, 1), "x0.max(0)", plus_nine, "values"),
    "topk": (X, "x0.topk(2)", plus_nine, "values"),
    "argmax without a tie": (X, "x0.argmax()", setting(0, 0), "values"),
    "tied index at another value": (of(3, 3, 1), "x0.argmax()", setting(0, 2), "values"),
    "tied index out of range": (of(3, 3, 1), "x0.argmax()", setting(0, -1), "values"),
    "as_strided within bounds": (X, "x0.as_strided([2], [1], 1); v0.neg()", plus_nine, "values"),
    "after Python's max": (X, "max(x0.size(0), 2); x0.mul(v0)", plus_nine, "values"),
    "large int": (X, "x0.size(0) << 32", lambda n, x: n + 1, "value"),
    "large int64": (of(2**60, dtype="int64"), "x0.add(1)", lambda t, x: t + 1, "values"),
    "item": (X, "x0.div(3).sum().item()", plus_nine, "value"),
    "beside an expand": ([*X, tensor("x1", 1)], "x0.add_(1); x1.expand([3]); x0.neg()", plus_nine, "values"),
    "beside a random op": (X, "torch.rand_like(x0); x0.neg()", plus_nine, "values"),
    "filled part": (X, "x0.new_empty([4]); v0[:3].copy_(x0); v0.neg()", setting(0, 5), "values"),
    "written once": (X, "x0.index_copy(0, torch.tensor([0, 0, 1]), x0)", setting(1, 9), "values"),
    "beside a pole": (of(-6, 2, 4), "x0.div(3); v0.digamma()", lambda t, x: t - 0.01, "values"),
    "exact at a step": (of(-6, 2, 4), "x0.mul(0.5); v0.floor()", lambda t, x: t - 1, "values"),
    "input reshaped": (X, "x0.neg()", lambda t, x: (x.unsqueeze_(0), t)[1], "input size"),
    "median beside an expanded dim": (X, "x0.expand([2, 3]).median(1)[0]", plus_nine, "values"),
    "reflected from near": (*REFLECTED, setting(1, 99), "values"),
    "beside no result of a sigmoid": (*BACKWARD, setting(1, math.nan), "values"),
    "input written": (X, "x0.neg()", lambda t, x: (x.zero_(), t)[1], "values"),
}
RIGHT = {
    "other tied index": (of(3, 3, 1), "x0.argmax()", setting(0, 1), None),
    "after a tie": (of(3, 3, 1), "x0.argmax(); v0.neg()", setting(0, -1), Exempt.TIE),
    "tie in a pool": (
        [tensor("x0", 1, 2, 2, values=[1])],
        "F.adaptive_max_pool2d(x0, 1, True)[1]",
        setting(0, 3),
        None,
    ),
    "after a random op": (X, "torch.rand_like(x0); v0.gt(0.5).sum()", plus_nine, Exempt.RANDOM),
    "unfilled part": (X, "x0.new_empty([4]); v0[:3].copy_(x0); v0.sign()", setting(3, 5), Exempt.UNINITIALISED),
    "grown": (X, "x0.clone().resize_([4]).sign()", setting(3, 5), Exempt.UNINITIALISED),
    "written twice": (X, "x0.index_copy(0, torch.tensor([0, 0, 1]), x0)", setting(0, 1), Exempt.WRITTEN_TWICE),
    "beyond the tensor": (X, "x0[:1].as_strided([2], [1]).neg()", setting(1, 9), Exempt.BEYOND_TENSOR),
    "overlap": (X, "x0.clone().unfold(0, 2, 1).add_(1).sum()", plus_nine, Exempt.OVERLAP),
    "unsorted": (X, "torch.searchsorted(x0, x0)", plus_nine, Exempt.OUTSIDE_DOMAIN),
    "bags out of order": (X, BAGS.format([0, 2, 1]), lambda t, x: t.nan_to_num() * 0 + 99, Exempt.OUTSIDE_DOMAIN),
    "an infinite weight": (*NORMED, setting(0, -math.inf), Exempt.OUTSIDE_DOMAIN),
    "an infinite factor": (*BILINEAR, setting(0, math.nan), Exempt.OUTSIDE_DOMAIN),
    "an interpolated infinity": (*STRETCHED, setting(4, math.nan), Exempt.OUTSIDE_DOMAIN),
    "the larger zero": (*ZEROS, lambda t, *_: torch.stack([-t[0], t[1]]), Exempt.OUTSIDE_DOMAIN),
    "the largest zero": (of(-0.0, 0), "x0.amax().reciprocal()", lambda t, x: -t, Exempt.OUTSIDE_DOMAIN),
    "inf summed as an int": (of("inf", 1), "x0.sum(0, dtype=torch.int8)", plus_nine, Exempt.OUTSIDE_DOMAIN),
    "300 accumulated as an int8": (of(300, 1), "x0.cumprod(0, dtype=torch.int8)", plus_nine, Exempt.OUTSIDE_DOMAIN),
    "inf scattered into ints": (of("inf", 1), SCATTERED, plus_nine, Exempt.OUTSIDE_DOMAIN),
    "values without keys": ([tensor("x0", 2, 2, 4, 2)], ATTENTION.format(4), plus_nine, Exempt.OUTSIDE_DOMAIN),
    "median of an expanded dim": (X, "x0[:1].expand([3]).median(0)[0]", setting(0, 9), Exempt.OUTSIDE_DOMAIN),
    "reflected from afar": (*REFLECTED, setting(0, 99), Exempt.OUTSIDE_DOMAIN),
    "no result of a sigmoid": (*BACKWARD, setting(0, math.nan), Exempt.OUTSIDE_DOMAIN),
    "a long norm": (*LONG_NORM, lambda t, x: t * (1 + 1e-5), None),
    "a rounded coordinate": (*SAMPLED, lambda t, *_: t + 1e-4, None),
    "bits of a NaN": (X, "x0.sqrt().view(torch.int32)", setting(1, 0x7FC00001), Exempt.OUTSIDE_DOMAIN),
    "mean of inf": (of("inf", 1), "torch.var_mean(x0)[1]", setting(0, math.inf), Exempt.OUTSIDE_DOMAIN),
    "running mean of inf": (
        [tensor("x0", 2, 1, values=["inf", 1])],
        "x0.new_zeros([1]); F.batch_norm(x0, v0, x0.new_ones([1]), training=True); v0.clone()",
        setting(0, -math.inf),
        Exempt.OUTSIDE_DOMAIN,
    ),
    "part of a complex NaN": (
        of(1, "nan"),
        "torch.view_as_complex(x0); v0.add(v0).real",
        setting(0, 2),
        Exempt.OUTSIDE_DOMAIN,
    ),
    "part of a written complex NaN": (
        of(1, "nan"),
        "x0.clone(); torch.view_as_complex(v0).mul_(2).dim(); v0.clone()",
        setting(0, 2),
        Exempt.OUTSIDE_DOMAIN,
    ),
    "bits of a written NaN": (
        of(1, 2, dtype="int32"),
        "x0.clone(); v0.view(torch.float32).fill_(float('nan')); v0.add(0)",
        setting(1, 0x7FC00001),
        Exempt.OUTSIDE_DOMAIN,
    ),
    "NaN to int": (X, "x0.sqrt().int()", setting(1, 0), Exempt.OUTSIDE_DOMAIN),
    "at a pole": (of(-6, 2), "x0.div(3); v0.digamma()", setting(0, 1e6), Exempt.UNSTABLE),
    "at a step": (of(9, 2), "x0.div(3); v0.floor()", setting(0, 2), None),
    "a sum that cancels": (of(3000.1, 0.7, -3000), "x0.sum()", lambda t, x: t + 2e-4, None),
    "a long sum": (LONG, "x0.mean()", lambda t, x: t + 1e-4, None),
    "a product that overflows": (of(0, 1e30, 1e30), "x0.prod()", setting(0, math.nan), Exempt.UNSTABLE),
    "a long recurrence": (of(9.5), "torch.special.hermite_polynomial_he(x0, 24)", lambda t, x: t * (1 + 4e-6), None),
    "half kept in float32": (of(2048, 1, dtype="float16"), "x0.add(1).sub(x0)", setting(0, 1), None),
    "half scores that overflow": (
        of(65504, -65504, dtype="float16"), "x0.outer(x0); v0.softmax(0)", lambda t, x: torch.eye(2).half(),
        Exempt.UNSTABLE,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_result_is_a_finding(name):
    *given, property_name = WRONG[name]
    assert property_name in judged(*given)[0]
    with setting_context("deterministic"):  # It fills uninitialised memory, which could differ between two runs.
        assert judged(*given[:2], lambda result, *args: result) == (set(), set())


@pytest.mark.parametrize("name", RIGHT)
def test_another_right_result_is_none_and_is_counted(name):
    *given, reason = RIGHT[name]
    assert judged(*given) == (set(), {reason})


def test_aliasing_is_checked_on_later_calls_too():
    assert judged(X, "x0.clone()", lambda result, x: x, later_call=True)[0] == {"storage"}


def test_a_rounded_or_random_number_may_differ():
    assert judged(X, "x0.div(3).sum().item()", lambda n, x: n + 6e-8)[0] == set()
    assert judged(X, "torch.rand_like(x0).sum().item()", plus_nine)[0] == set()


def test_a_size_that_depends_on_random_data_gives_no_verdict():
    with pytest.raises(Skipped, match="random data"):
        judged(X, "torch.rand_like(x0).gt(0.5).nonzero()", lambda t, x: t.new_zeros(9, 1))


@pytest.mark.slow
def test_a_corrupted_element_is_found_whenever_it_has_one_right_answer():
    trials = []

    @settings(max_examples=60, phases=[Phase.generate])
    @given(strategies.cases(kind="layout"), st.integers(0, 9), st.integers(0, 999), st.sampled_from(list(CORRUPTIONS)))
    def corrupt(subject, output, element, corruption):
        if trial := try_corruption(subject, output, element, corruption):
            trials.append(trial)
            assert trial.found or not trial.has_one_answer

    corrupt()
    assert sum(trial.has_one_answer for trial in trials) >= 25


def test_a_graph_that_returns_a_meta_tensor_is_a_finding():
    subject = case(X, "v0 = x0.neg()", variant="proxy.real")
    sample = Eager(subject).sample("replay", subject.inputs, lambda x: {"v0": x.to("meta")})
    (finding,) = ORACLES["values"].check(Observation(subject, BY_NAME["proxy.real"], [sample]))
    assert (finding.property_name, finding.actual) == ("device", "meta")


def test_a_result_that_is_not_finite_gets_a_finite_tangent():
    subject = case([tensor("x0", 3, values=["nan", "inf", 3], requires_grad=True)], "v0 = x0.clone()")
    assert Eager(subject).run(subject.inputs, backward=True)[1]["gradients"][0].isfinite().all()


@pytest.mark.parametrize(("position", "wrong", "exempt"), [(0, (0,), None), (1, (), Exempt.OUTSIDE_DOMAIN)])
def test_a_gradient_is_arbitrary_just_where_its_input_is_nan(position, wrong, exempt):
    subject = case([tensor("x0", 2, values=[1, "nan"], requires_grad=True)], "v0 = F.relu6(x0)")
    tolerance = Eager(subject).tolerance(subject.inputs, backward=True)
    address = OUT.item("gradients").item(0)
    mismatch = tolerance.judge(address, setting(position, 9)(tolerance.expected[address]))
    assert (mismatch.wrong, mismatch.exempt) == (wrong, exempt)


@pytest.mark.parametrize(("position", "wrong", "exempt"), [(0, (0,), None), (2, (), Exempt.OUTSIDE_DOMAIN)])
def test_a_derivative_made_of_plain_ops_is_arbitrary_just_where_it_compares_a_nan(position, wrong, exempt):
    rows = tensor("x0", 2, 2, values=[1, 2, 3, "nan"], requires_grad=True)
    subject = case([rows], "v0 = torch.linalg.vector_norm(x0, ord=1e309, dim=1)")
    tolerance = Eager(subject).tolerance(subject.inputs, backward=True)
    address = OUT.item("gradients").item(0)
    mismatch = tolerance.judge(address, setting(position, math.nan)(tolerance.expected[address]))
    assert (mismatch.wrong, mismatch.exempt) == (wrong, exempt)


@pytest.mark.parametrize(("factor", "wrong"), [(1 + 1e-7, ()), (-1, (0, 1, 2)), (1.5, (0, 1, 2))])
def test_what_a_dispatch_mode_changes_by_its_mere_presence_is_no_rounding(factor, wrong):
    def rerun(mode):
        with mode:
            sign = -1 if torch._C._len_torch_dispatch_stack() else 1
            return {"out": torch.tensor([0.1, 0.2, 0.3]).exp() * sign}

    expected = rerun(nullcontext())
    assert Tolerance(expected, rerun, dict).judge("out", expected["out"] * factor).wrong == wrong


@pytest.mark.parametrize(("error", "wrong"), [(0.004, ()), (0.5, (118,))])
def test_an_interpolation_may_be_off_by_its_rounded_position_on_a_steep_slope(error, wrong):
    image = tensor("x0", 2, 2, 67, values=[100, -100, 20, -20, 10000, -1000, 1, 3])
    subject = case([image], "v0 = F.interpolate(x0, size=40, mode='linear')")
    tolerance = Eager(subject).tolerance(subject.inputs, backward=False)
    expected = tolerance.expected[OUT.item("v0")]
    actual = setting(118, expected.flatten()[118].item() + error)(expected)
    assert tolerance.judge(OUT.item("v0"), actual).wrong == wrong
