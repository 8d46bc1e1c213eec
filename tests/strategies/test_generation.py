import ast
from itertools import islice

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
from shapefuzz.strategies.draw import example, weighted
from shapefuzz.strategies.generate.builder import CaseBuilder, Style
from shapefuzz.strategies.generate.calls import near_twins
from shapefuzz.strategies.generate.ops.operands import PLACEHOLDER
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.generate.probes import neighbours
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.strategies.generate.programs import Hints, cases_of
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
    call = example(cases_of("aliasing"), seed).calls[-1]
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


@pytest.mark.parametrize("op", ["add_"])
def test_cases_shrink_to_the_step_that_matters(op):
    def has_op(case):
        return any(op_name(step.code) == op for step in case.steps)

    assert len(find(strategies.cases(max_steps=12), has_op, settings=settings(max_examples=1000)).steps) == 1


def test_examples_seldom_repeat_a_program():
    programs = []

    @settings(max_examples=150)
    @given(strategies.cases(max_steps=12))
    def collect(case):
        programs.append(case.steps)

    collect()
    assert len(set(programs)) >= 0.85 * len(programs)


@settings(max_examples=20)
@given(strategies.cases(min_steps=3, max_steps=4))
def test_cases_keep_to_their_bounds_on_steps(case):
    assert len(case.steps) in (3, 4)


def test_an_example_depends_on_its_seed_alone_and_keeps_to_the_weights():
    drawn = [example(weighted({"rare": 1, "common": 9}), seed) for seed in range(400)]
    assert drawn[:50] == [example(weighted({"rare": 1, "common": 9}), seed) for seed in range(50)]
    assert 25 <= drawn.count("rare") <= 55


@settings(max_examples=30)
@given(strategies.tensors(min_rank=1, min_size=40, max_size=300))
def test_tensors_keep_to_their_bounds_on_sizes(tensor):
    assert all(40 <= size <= 300 for size in tensor.shape)


def test_a_failing_example_is_shrunk_and_prints_its_strides():
    @given(strategies.tensors(min_rank=2, max_rank=2, min_size=2, layouts=["permuted"]))
    def is_contiguous(tensor):
        assert tensor.is_contiguous()

    with pytest.raises(AssertionError) as failure:
        is_contiguous()
    assert "sizes (2, 2), strides (1, 2)" in "\n".join(failure.value.__notes__)


@settings(max_examples=20)
@given(strategies.subclass_tensors(families=["generated", "two_tensor"], min_rank=2, max_size=4))
def test_subclass_tensors_are_wrappers_of_the_sizes_asked_for(tensor):
    assert hasattr(tensor, "__tensor_flatten__")
    assert tensor.dim() >= 2
    assert max(tensor.shape) <= 4


def test_bad_arguments_say_what_to_write():
    with pytest.raises(ValueError, match="min_rank <= max_rank"):
        strategies.tensors(min_rank=3, max_rank=2)
    with pytest.raises(ValueError, match="lower min_size or min_rank"):
        strategies.tensors(min_rank=3, min_size=1000)
    with pytest.raises(ValueError, match="did you mean 'reshape'"):
        strategies.cases(ops=["reshap"])


def test_every_plain_op_can_be_drawn():
    special = ("dtensor", "placed", "jagged", "higher_order", "members", "member_writes", "plugin")
    plain = [op for op in OPS if op.template and op.group not in special]
    assert len({op.name for op in plain}) >= 120

    @st.composite
    def fits(draw, op):
        builder = CaseBuilder(draw, Style(gradients=op.group == "graph_break"))
        return builder.attempt(StepBuilder(builder, {op.group: [op]}, {op.group: 1}, only_ops=True).add)

    for op in plain:
        assert any(example(fits(op), seed) for seed in range(200)), op.template


def test_tensor_cases_are_distinct_mostly_valid_and_seldom_empty():
    cases = [example(cases_of("tensor"), seed) for seed in range(400)]
    assert len(set(cases)) == len(cases)
    assert 0.9 < sum(map(valid, cases)) / len(cases) < 1
    assert 0 < sum(any(0 in spec.sizes for spec in tensors_of(case.inputs)) for case in cases) <= 0.15 * len(cases)
    assert {len(case.steps) for case in cases} <= set(range(1, 21))
    assert cases[:20] == [example(cases_of("tensor"), seed) for seed in range(20)]


@settings(max_examples=20)
@given(st.data())
def test_equal_sizes_are_symbolic_together_and_few_sizes_are(data):
    builder = CaseBuilder(data.draw, Style(symbolic_sizes=2))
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
    refused = [not valid(example(cases_of("invalid"), seed)) for seed in range(100)]
    assert sum(refused) > 70


@settings(max_examples=30)
@given(strategies.mutants(PARENT, DONOR, kind="layout"))
def test_mutants_are_valid_and_take_after_both_parents(mutant):
    assert valid(mutant)
    assert [op_name(step.code) for step in mutant.steps[:2]] == ["clone", "ravel"]


def test_a_batch_keeps_to_the_groups_that_it_does_not_leave_out():
    hints = Hints(without=frozenset(PROFILES["layout"].steps) - {"norm"})
    used = {op_name(example(cases_of("layout", hints=hints), seed).steps[-1].code) for seed in range(30)}
    assert used <= {op.name for op in OPS if op.group == "norm"}


def test_mutants_take_only_the_steps_that_their_kind_can_run():
    inputs = [tensor("x0", 7, 5), tensor("x1", 4, dtype="int64", values=[0, 2, 4, 7])]
    parent = case(inputs, "v0 = torch.nested.nested_tensor_from_jagged(x0, x1)", "with paused: v1 = x0.size(0) + 1")
    mutants = [example(cases_of("compiled", hints=Hints(parents=[parent])), seed) for seed in range(20)]
    assert not [step for mutant in mutants for step in mutant.steps if "nested" in step.code or step.region == "paused"]


def test_twins_of_infinities_and_exponents_load():
    original = case([tensor("x0", 3)], "v0 = x0.norm(1e309)", "v1 = 2 ** (x0.size(0) ** 2 % 5)")
    twins = [example(near_twins(original), seed) for seed in range(80)]
    assert [from_json(to_json(twin)).steps for twin in twins] == [twin.steps for twin in twins]


def test_op_globs_limit_what_is_drawn():
    cases = [example(cases_of("tensor", Scope(ops=("*squeeze",))), seed) for seed in range(20)]
    assert {op_name(step.code) for case in cases for step in case.steps} == {"squeeze", "unsqueeze"}


def test_probes_reach_the_special_sizes_and_other_layouts():
    spec = strategies.Input("x0", (3, 3), (3, 1), ("duck", "duck"))
    probes = [call[0] for call in islice(neighbours((spec,)), 40)]
    assert {(0, 0), (1, 1)} <= {probe.sizes for probe in probes}
    assert any(probe.sizes[0] != probe.sizes[1] for probe in probes)
    assert any(probe.offset for probe in probes)
    assert any(probe.sizes == (3, 3) and probe.strides != (3, 1) for probe in probes)
