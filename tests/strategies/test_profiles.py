"""Each profile draws what it is there for."""

import making
import pytest
import torch
from hypothesis import given, settings
from making import tensor

from shapefuzz import strategies
from shapefuzz.reports.inline import support_for
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.case.runtime import structure
from shapefuzz.strategies.case.source import inputs_source
from shapefuzz.strategies.case.syntax import ancestors, is_arithmetic, names_in, op_name
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.joining import renumbered, runs_in_eager, side_by_side
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.strategies.model import path_of, tensors_of
from shapefuzz.triage.edits.programs import halve

pytestmark = pytest.mark.filterwarnings("ignore")
RELEASED_KINDS = "tensor layout invalid arithmetic paused unbacked compiled ranged aliasing subclass"


def some(strategy, count):
    return [example(strategy, seed) for seed in range(count)]


@pytest.mark.parametrize("kind", RELEASED_KINDS.split())
def test_released_kinds_are_still_drawn(kind):
    assert example(strategies.cases(kind=kind), 0).steps


def test_a_third_of_subclass_cases_go_through_proxy():
    paths = [path_of(case.variants[0]) for case in some(strategies.subclass_cases(), 150)]
    assert paths.count("proxy") >= 50
    assert "compile" in paths


def test_subclasses_are_drawn_for_proxy_alone():
    scope = Scope(("real", "proxy"))
    assert {"subclass", "traced_subclass"} & set(scope.profiles()) == {"traced_subclass"}
    assert all(case.families and "proxy." in case.variants[0] for case in some(cases_of("traced_subclass", scope), 10))


def test_codegen_cases_have_long_dims_small_types_special_values_and_many_calls():
    cases = some(cases_of("codegen", Scope(opinfo=False)), 120)  # Another test may have loaded OpInfo's ops.
    specs = [spec for case in cases for call in case.calls for spec in tensors_of(call)]
    assert {15, 16, 17, 64, 65, 257} <= {size for spec in specs for size in spec.sizes}
    assert {"uint8", "int8", "float16", "bfloat16", "bool"} <= {spec.dtype for spec in specs}
    assert {"-0.0", "nan", "-inf", "255", "-128"} <= {repr(value) for spec in specs for value in spec.values}
    assert any(len(set(spec.values)) > 300 for spec in specs)
    assert sum(len(case.calls) for case in cases) >= 8 * len(cases)


def test_arithmetic_on_sizes_becomes_an_operand_of_a_kernel():
    for drawn in some(cases_of("size_operands"), 5):
        computed = {step.name for step in drawn.steps if is_arithmetic(step.code)}
        assert any(names_in(step.code) & computed for step in drawn.steps if step.name not in computed)


def test_integer_ops_are_drawn_on_ranges():
    ops = set()
    for drawn in some(cases_of("positions"), 8):
        ranges = {step.name for step in drawn.steps if op_name(step.code) == "arange"}
        ops |= {op_name(step.code) for step in drawn.steps if names_in(step.code) & ranges}
    assert {"div", "remainder", "fmod", "to"} <= ops


def test_any_op_may_take_its_ints_from_data():
    cases = some(cases_of("unbacked", lengths=[1]), 150)
    after_item = {op_name(case.steps[-1].code) for case in cases if ".item()" in case.steps[0].code}
    assert len(after_item) >= 15


def test_structured_cases_have_drawn_bodies_and_their_source_needs_only_torch():
    cases = some(cases_of("structure"), 200)
    by_op = {op_name(step.code): case for case in cases for step in case.steps}
    assert "graph_break" in by_op
    helpers = ["traced_cond", "traced_while_loop", "traced_scan", "traced_map", "checkpointed", "in_nested_region"]
    for name in [*helpers, "with_backward", "vmap", "func_grad", "func_jvp"]:
        case = by_op[name]
        source = f"{strategies.program_source(case)}\n{inputs_source(case.inputs)}"
        assert "lambda r0" in source
        imports, definitions = support_for(source)
        scope = {}
        # Defining a custom op again would replace the one that later tests use.
        if "custom_op" not in "".join(definitions):
            exec("\n".join([*imports, *definitions, source]), scope)
            assert scope["program"](*scope["inputs"]()).keys() == set(case.outputs)


def test_eager_runs_control_flow_as_python_loops():
    rows = torch.tensor([[1.0], [2.0], [3.0]])
    carry, results = structure.traced_scan(lambda carry, row: carry + row, rows)
    assert (carry.tolist(), results.tolist()) == ([7], [[2], [4], [7]])
    assert structure.traced_while_loop(torch.tensor(3), lambda x: x * 2, rows[0]).tolist() == [8]
    assert structure.traced_while_loop(torch.tensor(0), lambda x: x * 2, rows[0]).tolist() == [1]
    assert structure.traced_map(lambda row: row.neg(), rows).tolist() == [[-1], [-2], [-3]]
    assert structure.traced_cond(torch.tensor(False), torch.neg, torch.sum, rows).tolist() == [[6], [6], [6]]


@settings(max_examples=15)
@given(strategies.cases(kind="structure", max_steps=3))
def test_structured_cases_run(case):
    program = strategies.build_program(case)
    assert program(*strategies.build_inputs(case.inputs)).keys() == set(case.outputs)


def test_a_case_that_hides_its_intermediates_has_no_dead_result():
    cases = some(cases_of("codegen", lengths=[6]), 12)
    assert any(len(case.outputs) < sum(step.returnable for step in case.steps) for case in cases)
    for case in cases:
        assert {step.name for step in case.steps if step.returnable} <= ancestors(case.steps, case.outputs)


def test_joined_programs_share_nothing_and_give_what_each_gives_alone():
    doubles = making.case([tensor("x0", 2, dtype="int64")], "v0 = x0.add(x0)", "v1 = v0.neg()")
    calls = [[tensor("x0", 1, dtype="int64", values=[divisor])] for divisor in (4, 0, 3)]
    divides = making.case(calls[0], "v0 = torch.remainder(7, x0)", probes=calls[1:])
    joined = side_by_side([doubles, divides])
    results = [strategies.build_program(joined)(*strategies.build_inputs(call)) for call in joined.calls]
    assert [{name: value.tolist() for name, value in result.items()} for result in results] == [
        {"v0": [2, -4], "v1": [-2, 4], "v2": [3]},
        {"v0": [2, -4], "v1": [-2, 4], "v2": [1]},
    ]
    assert [renumbered(part).steps for part in halve(joined, {})] == [doubles.steps, divides.steps]
    assert list(halve(doubles, {})) == []


def test_a_case_of_many_programs_is_a_valid_file():
    for drawn in some(cases_of("kernels"), 4):
        assert len(drawn.steps) >= 8
        assert from_json(to_json(drawn)) == drawn


def test_control_flow_needs_gradients_whichever_way_it_goes():
    x, weight = torch.ones(2), torch.ones(2, requires_grad=True)
    assert structure.traced_while_loop(torch.tensor(0), weight.mul, x).requires_grad
    assert structure.traced_cond(torch.tensor(False), weight.mul, torch.neg, x).requires_grad
    assert not structure.traced_cond(torch.tensor(False), torch.abs, torch.neg, x).requires_grad


@pytest.mark.parametrize(("divisor", "runs"), [(-1, False), (-2, True)])
def test_a_division_that_would_kill_the_process_is_not_drawn(divisor, runs):
    inputs = [tensor("x0", 2, dtype="int32", values=[1, -(2**31)])]
    subject = making.case(inputs, f"v0 = x0.div({divisor}, rounding_mode='trunc')")
    assert runs_in_eager(subject, subject.inputs) == runs
