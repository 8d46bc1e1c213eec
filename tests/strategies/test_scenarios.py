"""Python state, settings and the other things that need format 2."""

import json
import math

import pytest
import torch
from making import case, tensor

from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.judge import judge
from shapefuzz.oracles.properties import OUT
from shapefuzz.strategies import build_inputs, build_program
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.scenarios import as_scenario, with_earlier_traces
from shapefuzz.strategies.input_kinds.state import READS

X = tensor("x0", 3)
PLAIN = case([X], "v0 = x0.add(2)", variant="compile.static")


def state(holder, literal):
    return {"name": "s1", "holder": holder, "literal": literal}


@pytest.mark.parametrize("holder", sorted(READS.keys() - {"random"}))
def test_state_changes_inside_one_object(holder):
    first, second = (case([X, state(holder, literal)], f"v0 = {READS[holder].format('s1')}") for literal in "23")
    held = build_inputs(first.inputs)[1]
    assert build_program(first)(None, held) == {"v0": 2}
    again = build_inputs(second.inputs)[1]
    assert (build_program(first)(None, again), again is held) == ({"v0": 3}, holder not in ("argument", "callable"))


def test_a_setting_holds_for_its_call_alone():
    calls = [[X, {"name": "g1", "setting": name}] for name in ("default_float64", "default")]
    subject = case(calls[0], "v0 = torch.ones(1)", probes=calls[1:])
    dtypes = [Eager(subject).outcome(call).properties[OUT.item("v0")]["dtype"] for call in subject.calls]
    assert (dtypes, torch.get_default_dtype()) == ([torch.float64, torch.float32], torch.float32)


def test_a_lost_side_effect_is_seen():
    subject = case([X, state("list", "2")], "v0 = s1.append(1)")
    sample = Eager(subject).sample("call", subject.inputs, lambda x, items: {"v0": None})
    assert [
        row["state"] for side in (sample.real, sample.got) for row in side.properties.values() if "state" in row
    ] == ["[2, 1]", "[2]"]


@pytest.mark.parametrize("seed", range(12))
def test_drawn_scenarios_are_format_2_and_load_again(seed):
    for strategy in (as_scenario(PLAIN), with_earlier_traces(PLAIN)):
        drawn = example(strategy, seed)
        data = json.loads(json.dumps(to_json(drawn), allow_nan=False))
        assert (data["format"], from_json(data)) == (2, drawn)
        assert len(drawn.calls) > 1 or drawn.earlier_traces


def test_only_a_case_that_needs_it_is_format_2():
    special = case([tensor("x0", 3, values=["nan", "-inf", 1])], "v0 = x0.neg()")
    plain_class, overriding = (
        case([tensor("x0", 3, wrappers=[{"family": "generated", "override": override}])], "v0 = x0.neg()")
        for override in ("none", "scales")
    )
    assert [to_json(subject)["format"] for subject in (PLAIN, plain_class, special, overriding)] == [1, 1, 2, 2]
    assert from_json(json.loads(json.dumps(to_json(special), allow_nan=False))) == special
    torch.testing.assert_close(build_inputs(special.inputs)[0], torch.tensor([math.nan, -math.inf, 1]), equal_nan=True)


def test_a_path_that_cannot_take_state_says_so():
    assert "Python state" in judge(case([X, state("dict", "2")], "v0 = x0.neg()")).observations[0].inconclusive


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (state("dict", "open('x')"), "must be a Python literal"),
        (state("dict", "1" * 200), "the limit is 100"),
        (state("dictt", "1"), "did you mean 'dict'"),
        ({"name": "g1", "setting": "nograd"}, "did you mean 'no_grad'"),
    ],
)
def test_bad_state_names_the_cause(argument, message):
    with pytest.raises(UsageError, match=message):
        case([X, argument], "v0 = x0.neg()")
