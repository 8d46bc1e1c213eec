"""Chains on one tensor, sizes as arguments of listed ops, and transforms inside each other."""

from collections import Counter

import pytest

from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.strategies.case.syntax import callees_in, names_in, op_name, operators_in
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.programs import cases_of


def drawn(profile, count):
    load_opinfo()
    if profile not in Scope().profiles():
        pytest.skip("this torch can run none of its variants")
    return [example(cases_of(profile), seed) for seed in range(count)]


def only_listed():
    return {op.name for op in OPS if op.samples} - {op.name for op in OPS if not op.samples}


def test_chains_write_through_views_and_read_earlier_results_afterwards():
    seen = Counter()
    for case in drawn("chains", 60):
        facts = facts_of(case)
        for position, step in enumerate(case.steps):
            written, later = facts[step.name].writes, case.steps[position + 1 :]
            seen["write"] += bool(written)
            seen["through a view"] += len(written) > 1
            seen["read again"] += any(names_in(other.code) & written for other in later)
            seen["listed"] += op_name(step.code).removesuffix("_") in only_listed()
            seen["subscript"] += op_name(step.code) == "setitem"
    assert min(seen.values()) >= 3, seen


def test_listed_ops_get_expressions_and_data_as_their_sizes():
    cases, listed = drawn("sizes", 200), only_listed()
    steps = [(case, step) for case in cases for step in case.steps if op_name(step.code) in listed]
    items = [{other.name for other in case.steps if op_name(other.code) == "item"} for case, _ in steps]
    assert sum(bool(operators_in(step.code)) and "size" in callees_in(step.code) for _, step in steps) >= 13
    assert any(names_in(step.code) & read for (_, step), read in zip(steps, items, strict=True))


def test_dtensors_are_redistributed_between_steps():
    assert any("placed" in (op_name(step.code) for step in case.steps[:-1]) for case in drawn("ranks", 20))


def test_transforms_and_functions_of_autograd_go_two_deep():
    nesting = {op.name for op in OPS if op.group in ("transform", "own_backward")}
    codes = [step.code for case in drawn("structure", 300) for step in case.steps]
    assert sum(len(callees_in(code) & nesting) > 1 for code in codes) >= 6
