"""Generated subclasses do in eager what plain tensors do, or what their override says."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._pytree import tree_leaves

from shapefuzz.oracles.readers.gradients import with_gradients
from shapefuzz.oracles.readers.tensors import queries_reaching_python, round_trips
from shapefuzz.oracles.tolerance.undefined import Undefined
from shapefuzz.strategies import Input, build_inputs, build_program
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.strategies.input_kinds import behaviour, wrapper_class
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import Wrapper, tensors_of, unwrapped

pytestmark = pytest.mark.filterwarnings("ignore")
TRAITS = st.fixed_dictionaries({name: st.sampled_from(choices) for name, choices in wrapper_class.TRAITS.items()})


def plain(value):
    while hasattr(value, "plain"):
        value = value.plain()
    return value


def addressing(tensor):
    """The stride of a dim of size 1, or of an empty tensor, leads to no element."""
    dims = zip(tensor.shape, tensor.stride(), strict=True)
    return [(size, stride if size > 1 and tensor.numel() else None) for size, stride in dims]


def wrapped(traits, requires_grad=False):
    wrapper = Wrapper("generated", tuple((name, traits[name]) for name in wrapper_class.TRAITS))
    spec = Input("x0", (3, 4), (4, 1), ("dynamic",) * 2, requires_grad=requires_grad, wrappers=(wrapper,))
    return build_inputs((spec,))[0], build_inputs(unwrapped((spec,)))[0]


@settings(max_examples=300)
@given(st.integers(0, 10**6))
def test_programs_give_what_plain_tensors_give(seed):
    load_opinfo()
    case = example(cases_of("traced_subclass", Scope(families=("generated",))), seed)
    if any(behaviour.suffix(dict(w.traits)) for spec in tensors_of(case.inputs) for w in spec.wrappers):
        return
    with Undefined() as undefined:
        results = build_program(case)(*build_inputs(unwrapped(case.inputs)))
    if undefined.any_among(results):
        return
    program, args, plain_args = build_program(case), build_inputs(case.inputs), build_inputs(unwrapped(case.inputs))
    got, expected = (torch.manual_seed(0) and tree_leaves([program(*given), given]) for given in (args, plain_args))
    for ours, theirs in zip(got, expected, strict=True):
        if torch.is_tensor(ours):
            assert addressing(ours) == addressing(plain(ours.detach()))
            torch.testing.assert_close(plain(ours.detach()), theirs.detach(), equal_nan=True)


@given(TRAITS)
def test_writes_through_views_reach_the_base(traits):
    ours, theirs = wrapped(traits)
    for tensor in (ours, theirs):
        tensor.t()[1:].mul_(3)
    assert torch.equal(plain(ours), theirs)


@given(TRAITS)
def test_gradients_are_those_of_plain_tensors(traits):
    program = with_gradients(lambda x: {"v0": (x[1:] * x[:-1]).sum(0)})
    ours, theirs = (program(x)["gradients"][0] for x in wrapped(traits, requires_grad=True))
    assert torch.equal(plain(ours), theirs)


@given(TRAITS)
def test_flattening_round_trips_and_queries_follow_the_policy(traits):
    ours, _ = wrapped(traits)
    assert round_trips(ours)
    assert queries_reaching_python(ours) == wrapper_class.queries_in_python(traits)


def behaving(family, **chosen):
    traits = tuple((name, chosen.get(name, choices[0])) for name, choices in FAMILIES[family].traits.items())
    return build_inputs((Input("x0", (2,), (1,), ("dynamic",), wrappers=(Wrapper(family, traits),)),))[0]


@pytest.mark.parametrize("family", ["generated", "function"])
@pytest.mark.parametrize(
    ("override", "negated"),
    [("none", [-1, 2]), ("passes", [-1, 2]), ("scales", [-2, 4]), ("swaps", [1, 2]), ("reads_attribute", [-3, 6])],
)
def test_an_override_changes_a_result_once(family, override, negated):
    tensor = behaving(family, override=override)
    assert type(tensor.neg()) is type(tensor)
    assert plain(tensor.neg()).tolist() == negated


@pytest.mark.parametrize("family", ["generated", "function"])
def test_programs_can_use_and_change_members_and_make_instances(family):
    tensor = behaving(family, members="yes")
    assert plain(tensor.gained()).tolist() == [3, -6]
    assert plain(tensor.with_gain(5).gained()).tolist() == [5, -10]
    assert type(tensor.unwrapped()) is torch.Tensor
    assert type(tensor.rewrapped(torch.ones(4))) is type(tensor)
