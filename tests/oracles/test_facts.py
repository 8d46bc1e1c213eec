"""What a step does is read from its run, however it is spelt."""

import pytest
from making import case, tensor

from shapefuzz.oracles.facts.steps import facts_of, feeding

X = [tensor("x0", 4, 3), tensor("x1", 3), tensor("x2", 3, values=[1])]


def last(*steps, inputs=X):
    subject = case(inputs, *steps, format=2)
    return facts_of(subject)[subject.steps[-1].name]


@pytest.mark.parametrize(
    ("steps", "written"),
    [
        (["v0 = x0.add(1)"], set()),
        (["v0 = x0.add_(0)"], {"x0"}),
        (["v0 = F.relu(x0, inplace=True)"], {"x0"}),
        (["v0 = F.relu(x0, True)"], {"x0"}),
        (["v0 = torch.neg(x1, out=x2)"], {"x2"}),
        (["v0 = F.batch_norm(x0, x1, x2, training=True)"], {"x1", "x2"}),
        (["v0 = F.batch_norm(x0, x1, x2)"], set()),
        (["v0 = x0.t()", "v1 = v0[0].zero_()"], {"x0", "v0"}),
        (["v0 = x0.clone()", "v1 = v0.detach_()"], set()),
    ],
)
def test_writes(steps, written):
    assert last(*steps).writes == written


def test_a_write_goes_through_a_wrapper_and_to_a_modules_buffers():
    assert last("v0 = x0.add_(1)", inputs=[tensor("x0", 3, wrappers=[{"family": "two_tensor"}])]).writes == {"x0"}
    for training in (True, False):
        norm = {"name": "m1", "module": "BatchNorm1d(3)", "training": training}
        assert last("v0 = m1(x0)", inputs=[X[0], norm]).writes == ({"m1"} if training else set())


@pytest.mark.parametrize(
    ("fact", "has", "lacks"),
    [
        ("reads_data", "x1.tolist()", "x1.size(0)"),
        ("reads_data", "x1.nonzero()", "x1.mul(x2)"),
        ("random", "torch.rand_like(x1)", "torch.ones_like(x1)"),
        ("detaches", "x1.clone().detach_()", "x1.clone()"),
        ("aliases", "x0.reshape([12])", "x0.t().reshape([12])"),
        ("reshapes", "x1.unsqueeze_(0)", "x1.unsqueeze(0)"),
        ("takes_non_finite", "x0.log().neg()", "x2.log().neg()"),
        ("raises", "x0.mm(x0)", "x0.mv(x1)"),
    ],
)
def test_each_fact_on_either_side_of_its_edge(fact, has, lacks):
    assert [bool(getattr(last(f"v0 = {code}"), fact)) for code in (has, lacks)] == [True, False]


def test_the_ops_and_their_optional_arguments():
    facts = last("v0 = F.linear(x0, x0).sum([]).add(1, alpha=-2)")
    assert ({"mm", "sum", "add"} <= facts.aten_ops, facts.arguments) == (True, {"alpha", "alpha<0"})
    assert [last(f"v0 = x0.sum({dims})").arguments for dims in ("[]", "0", "0, True")] == [
        {"dim=[]"},
        set(),
        {"keepdim"},
    ]


def test_a_step_that_writes_to_a_value_feeds_it():
    subject = case(X, "v0 = x0.clone()", "v1 = v0.t()", "v2 = v1.add_(1)", "v3 = x1.add_(1)", "v4 = v0.sum()")
    assert feeding(subject, facts_of(subject), ["v4"]) == {"x0", "v0", "v1", "v2", "v4"}


def test_a_tensor_of_negative_size_has_facts_too():
    assert "t" in last("v0 = x1[:0].expand(-2, 0)", "v1 = v0.t()").aten_ops
