import ast
from itertools import islice
from random import Random

import pytest
import torch
from hypothesis import find, given, settings
from hypothesis import strategies as st
from making import case, tensor

from shapefuzz import strategies
from shapefuzz.oracles.observation import outcome_of
from shapefuzz.strategies import build_inputs, build_program
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.case.source import inputs_source, namespace
from shapefuzz.strategies.case.syntax import op_name, parse
from shapefuzz.strategies.generate.builder import CaseBuilder, Style
from shapefuzz.strategies.generate.calls import near_twin
from shapefuzz.strategies.generate.ops.operands import PLACEHOLDER
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.generate.probes import neighbours
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.strategies.generate.programs import Hints, draw_case
from shapefuzz.strategies.generate.steps import StepBuilder
from shapefuzz.strategies.input_kinds.layout import resized
from shapefuzz.strategies.model import DTYPES, tensors_of

pytestmark = pytest.mark.filterwarnings("ignore")
PARENT, DONOR = case([tensor("x0", 2, 3)], "v0 = x0.clone()"), case([tensor("x0", 4, 5)], "v0 = x0.ravel()")


def valid(case):
    try:
        build_program(case)(*build_inputs(case.inputs))
    except Exception:
        return False
    return True


@given(strategies.inputs())
def test_tensors_are_as_described(spec):
    (tensor,) = build_inputs((spec,))
    assert (tuple(tensor.shape), tensor.storage_offset()) == (spec.sizes, spec.offset)
    assert (tensor.stride(), tensor.dtype) == (spec.strides, getattr(torch, spec.dtype))


@pytest.mark.parametrize("seed", range(12))
def test_a_run_builds_the_inputs_that_a_reproducer_prints(seed):
    call = draw_case(Random(seed), "aliasing").calls[-1]
    scope = namespace(call)
    exec(inputs_source(call), scope)
    printed, built = (outcome_of(args, {}, keep_data=True) for args in (scope["inputs"](), build_inputs(call)))
    assert built.properties == printed.properties
    torch.testing.assert_close(built.data, printed.data, rtol=0, atol=0, equal_nan=True)


@given(strategies.inputs(min_rank=1, layouts=["contiguous", "permuted"]), st.integers(2, 5))
def test_resizing_keeps_a_dense_layout_dense(spec, factor):
    (tensor,) = build_inputs((resized(spec, [factor + size for size in spec.sizes]),))
    assert tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True)).is_contiguous()


@settings(max_examples=30)
@given(strategies.tensors(min_rank=2, max_rank=3, dtypes=[torch.int64]))
def test_tensors_keep_to_their_arguments(tensor):
    assert (tensor.dim() in (2, 3), tensor.dtype) == (True, torch.int64)


@settings(max_examples=40)
@given(strategies.arithmetic_cases())
def test_arithmetic_cases_run(case):
    assert build_program(case)(*build_inputs(case.inputs)).keys() == set(case.outputs)


def test_cases_shrink():
    case = find(strategies.cases(max_steps=6), lambda case: len(case.steps) > 1, settings=settings(max_examples=150))
    assert len(case.steps) == 2


def test_bad_arguments_say_what_to_write():
    with pytest.raises(ValueError, match="min_rank <= max_rank"):
        strategies.tensors(min_rank=3, max_rank=2)
    with pytest.raises(ValueError, match="did you mean 'reshape'"):
        strategies.cases(ops=["reshap"])


def test_every_plain_op_can_be_drawn():
    plain = [op for op in OPS if op.group not in ("dtensor", "jagged", "higher_order", "plugin", "opinfo")]
    assert len({op.name for op in plain}) >= 120
    for op in plain:

        def drawn(seed, op=op):
            builder = CaseBuilder(Random(seed), Style())
            return builder.attempt(StepBuilder(builder, [op], {op.group: 1}, only_ops=True).add)

        assert any(map(drawn, range(200))), op.template


def test_tensor_cases_are_distinct_mostly_valid_and_seldom_empty():
    cases = [draw_case(Random(seed), "tensor") for seed in range(400)]
    assert len(set(cases)) == len(cases)
    assert 0.9 < sum(map(valid, cases)) / len(cases) < 1
    assert 0 < sum(any(0 in spec.sizes for spec in tensors_of(case.inputs)) for case in cases) <= 0.15 * len(cases)
    assert {len(case.steps) for case in cases} <= set(range(1, 21))
    assert cases[:20] == [draw_case(Random(seed), "tensor") for seed in range(20)]


def test_equal_sizes_are_symbolic_together_and_few_sizes_are():
    for seed in range(20):
        builder = CaseBuilder(Random(seed), Style(symbolic_sizes=2))
        for sizes in ([2, 3, 4, 3], [4, 5, 2]):
            builder.add_input(sizes, "float32")
        dims = {dim for spec in builder.inputs for dim in zip(spec.sizes, spec.dims, strict=True)}
        assert sorted(kind for _, kind in dims) == ["dynamic", "dynamic", "static", "static"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_branches_of_cond_are_valid_since_a_trace_runs_both(dtype):
    (op,) = (op for op in OPS if op.name == "cond")
    lambdas = [node for node in ast.walk(parse(PLACEHOLDER.sub("x0", op.template))) if isinstance(node, ast.Lambda)]
    first, second = (eval(ast.unparse(node))(torch.ones(2, dtype=getattr(torch, dtype))) for node in lambdas)
    assert first.dtype == second.dtype


def test_invalid_cases_are_refused_by_eager():
    refused = [not valid(draw_case(Random(seed), "invalid")) for seed in range(100)]
    assert sum(refused) > 70


@settings(max_examples=30)
@given(strategies.mutants(PARENT, DONOR, kind="layout"))
def test_mutants_are_valid_and_take_after_both_parents(mutant):
    assert valid(mutant)
    assert [op_name(step.code) for step in mutant.steps[:2]] == ["clone", "ravel"]


def test_a_batch_keeps_to_the_groups_that_it_does_not_leave_out():
    hints = Hints(without=frozenset(PROFILES["layout"].steps) - {"norm"})
    used = {op_name(draw_case(Random(seed), "layout", hints=hints).steps[-1].code) for seed in range(30)}
    assert used <= {op.name for op in OPS if op.group == "norm"}


def test_mutants_take_only_the_steps_that_their_kind_can_run():
    inputs = [tensor("x0", 7, 5), tensor("x1", 4, dtype="int64", values=[0, 2, 4, 7])]
    parent = case(inputs, "v0 = torch.nested.nested_tensor_from_jagged(x0, x1)", "with paused: v1 = x0.size(0) + 1")
    mutants = [draw_case(Random(seed), "compiled", hints=Hints(parents=[parent])) for seed in range(20)]
    assert not [step for mutant in mutants for step in mutant.steps if "nested" in step.code or step.region == "paused"]


def test_twins_of_infinities_and_exponents_load():
    original = case([tensor("x0", 3)], "v0 = x0.norm(1e309)", "v1 = 2 ** (x0.size(0) ** 2 % 5)")
    twins = [near_twin(Random(seed), original) for seed in range(80)]
    assert [from_json(to_json(twin)).steps for twin in twins] == [twin.steps for twin in twins]


def test_op_globs_limit_what_is_drawn():
    cases = [draw_case(Random(seed), "tensor", Scope(ops=("*squeeze",))) for seed in range(20)]
    assert {op_name(step.code) for case in cases for step in case.steps} == {"squeeze", "unsqueeze"}


def test_probes_reach_the_special_sizes_and_other_layouts():
    example = strategies.Input("x0", (3, 3), (3, 1), ("duck", "duck"))
    probes = [call[0] for call in islice(neighbours((example,)), 40)]
    assert {(0, 0), (1, 1)} <= {probe.sizes for probe in probes}
    assert any(probe.sizes[0] != probe.sizes[1] for probe in probes)
    assert any(probe.offset for probe in probes)
    assert any(probe.sizes == (3, 3) and probe.strides != (3, 1) for probe in probes)
