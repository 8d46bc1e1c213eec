"""Which cells there are, their order, and the case of each."""

from collections import Counter
from itertools import islice

import pytest
import torch

from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.cells.building import case_of
from shapefuzz.strategies.cells.cell import Cell, NoCase
from shapefuzz.strategies.cells.order import OP_BY_DTYPE, PAIRS, TIERS, Cells
from shapefuzz.strategies.generate.listings.arguments import other_arguments
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS, load_opinfo
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.model import Case

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True, scope="module")
def _listings():
    load_opinfo()


def built(op, dtype="float32", form="function", inputs="usual", target="inductor"):
    return case_of(Cell(op, dtype, form, inputs, target), LISTINGS[op])


def test_the_first_tier_has_every_pair_of_op_and_dtype_and_starts_with_each_op_once():
    cells = Cells(Scope(paths=("real", "fake"), families=()))
    first = [cell for cell in cells.in_order(True, [OP_BY_DTYPE], 0) if cell.target == "traced"]
    listed = [listing for listing in LISTINGS.values() if listing.group in ("opinfo", "foreach")]
    assert Counter((cell.op, cell.dtype) for cell in first) == Counter((op.name, d) for op in listed for d in op.dtypes)
    assert len({cell.op for cell in first[: len(listed)]}) == len(listed) > 650
    assert {cell.form for cell in first if (cell.op, cell.dtype) == ("sin", "float16")} == {"backward"}


def test_the_seed_sets_the_order_and_shards_split_the_cells():
    scope = Scope(ops=("add", "sum"))
    orders = [
        [cell for core in (True, False) for tier in TIERS for cell in Cells(scope).in_order(core, [tier], seed)]
        for seed in (1, 1, 2)
    ]
    assert orders[0] == orders[1] != orders[2]
    assert sorted(orders[0]) == sorted(orders[2]) == sorted(set(Cells(scope)))
    shards = [list(Cells(scope, (index, 3))) for index in (1, 2, 3)]
    assert (all(shards), sorted(cell for shard in shards for cell in shard)) == (True, sorted(orders[0]))


def test_the_second_tier_has_each_form_and_target_once():
    pairs = [cell for cell in Cells(Scope(ops=("atan2",))).in_order(False, [PAIRS], 0) if cell.op == "atan2"]
    assert set(Counter(cell[2:] for cell in pairs).values()) == {1}
    assert {"out=", "in place", "with int8"} <= {cell.form for cell in pairs}
    targets = {cell.target for cell in pairs}
    assert {"jagged", "export", "decompositions"} <= targets
    assert "dtensor Shard(1)" in targets or missing_for("ranks.local")


@pytest.mark.parametrize(
    ("op", "form", "code"),
    [
        ("mul", "method", "x0.mul(x1)"),
        ("mul", "operator", "x0.__mul__(x1)"),
        ("mul", "augmented operator", "x0.__imul__(x1)"),
        ("mul", "in place", "x0.mul_(x1)"),
        ("mul", "out=", "torch.mul(x0, x1, out=x2)"),
        ("mul", "keywords", "torch.mul(input=x0, other=x1)"),
        ("mul", "2 as operand 1", "torch.mul(2, x1)"),
        ("nn.functional.relu", "in place", "F.relu(x0, inplace=True)"),
        ("_foreach_sin", "in place", "torch._foreach_sin_([x0, x1])"),
        ("aten.tanh_backward.default", "function", "torch.ops.aten.tanh_backward.default(x0, x1)"),
    ],
)
def test_forms_of_call(op, form, code):
    assert form == "function" or form in LISTINGS[op].forms
    assert [step.code for step in built(op, form=form).steps] == [code]


def test_data_takes_the_dtype_and_the_edge_values_but_an_index_keeps_its_own():
    case = built("index_select", "int8")
    assert [spec.dtype for spec in case.inputs] == ["int8", "int64"]
    assert {127, -128} <= {value for call in case.probes for value in call[0].values}
    assert {call[1] for call in case.calls} == {case.inputs[1]}
    assert [spec.dtype for spec in built("mul", "float16", "with int32").inputs] == ["float16", "int32"]


def test_edge_values_of_two_operands_meet_in_a_vector_and_its_tail():
    case = built("mul", inputs="size 257")
    rows = [torch.broadcast_tensors(*build_inputs(call)) for call in case.probes]
    pairs = {repr(pair) for a, b in rows for pair in zip(a.flatten().tolist(), b.flatten().tolist(), strict=True)}
    assert 257 in case.inputs[0].sizes
    assert any(spec.sizes == () for spec in case.inputs) or {"(inf, -0.0)", "(nan, -inf)", "(inf, inf)"} <= pairs


def test_a_trace_holds_its_backward_pass_and_a_compiled_function_does_not():
    traced = built("sin", form="backward", target="traced")
    (x,) = inputs = build_inputs(traced.inputs)
    torch.testing.assert_close(build_program(traced)(*inputs)["v1"], [x.cos()])
    compiled = built("sin", form="backward")
    assert (len(compiled.steps), compiled.inputs[0].requires_grad) == (1, True)


def test_a_cell_without_a_case_says_why():
    assert built("native_batch_norm") == NoCase.OP
    assert built("add", "complex32") == NoCase.DTYPE
    assert built("bitwise_and", "int32", "with float32") == NoCase.REFUSED
    assert built("sin", target="dtensor Shard(3)") == NoCase.SUBCLASS


def test_near_misses_differ_from_their_pattern_in_one_place():
    def places(sample):
        return [*sample.earlier, sample.code, *sample.tensors, tuple(sample.also_returns)]

    samples = LISTINGS["pattern.sfdp_pattern_1"].samples
    (match,) = samples["sample"]
    changed = [sum(a != b for a, b in zip(places(match), places(m), strict=True)) for m in samples["near miss"]]
    assert set(changed) == {1}
    assert any("softmax.int(v2, -2)" in step for miss in samples["near miss"] for step in miss.earlier)


def test_nearly_all_cells_have_a_case_that_a_file_can_hold():
    cells = islice(Cells(Scope(families=())).in_order(True, [OP_BY_DTYPE], 0), 0, 3000, 15)
    cases = [case_of(cell, LISTINGS[cell.op]) for cell in cells]
    held = [case for case in cases if isinstance(case, Case)]
    assert len(held) > 0.85 * len(cases)
    assert [case for case in held if from_json(to_json(case)) != case] == []


@pytest.mark.parametrize(
    ("code", "change", "changed"),
    [
        ("torch.sum(t0, dim=[0, 1])", "dim: []", "torch.sum(t0, dim=[])"),
        ("torch.sum(t0)", "dtype: torch.int32", "torch.sum(t0, dtype=torch.int32)"),
        ("t0.expand([3, 4])", "implicit: flipped", "t0.expand([3, 4], implicit=True)"),
        ("torch.cumsum(t0, 1)", "dim: -1", "torch.cumsum(t0, -1)"),
        ("F.cross_entropy(t0, t1)", "label_smoothing: 0.25", "F.cross_entropy(t0, t1, label_smoothing=0.25)"),
        ("F.relu(t0)", "inplace: flipped", None),
        ("torch.grid_sampler_2d(t0, t1, 0, 1, False)", "padding_mode: plus 1", None),
        ("torch._foreach_norm([t0], ord=1e309)", "ord: negated", "torch._foreach_norm([t0], ord=-1e309)"),
        ("torch.ops.aten.uniform.default(t0)", "from: 0.25", None),
    ],
)
def test_one_argument_is_changed_or_added(code, change, changed):
    assert other_arguments(code).get(change) == changed


def test_only_a_trace_gets_an_argument_that_eager_refuses():
    assert built("sum", inputs="dim: []").steps[0].code.endswith("dim=[])")
    assert built("chunk", inputs="chunks: 0") == NoCase.REFUSED
    assert built("chunk", inputs="chunks: 0", target="traced").steps[0].code.startswith("torch.chunk(x0, 0")


def test_complex_operands_have_imaginary_parts_and_a_file_holds_those():
    case = built("conj", "complex64")
    [operand] = build_inputs(case.inputs)
    assert (bool(operand.imag.any()), to_json(case)["format"], from_json(to_json(case))) == (True, 3, case)


def test_the_ops_nearest_to_a_target_get_most_turns():
    cells = Cells(Scope(ops=("sin", "cos", "tan"))).in_order(True, TIERS, 0, {"sin": 1, "cos": 0, "tan": 1})
    assert Counter(LISTINGS[cell.op].op for cell in islice(cells, 30)) == {"cos": 20, "sin": 5, "tan": 5}


def test_a_computed_operand_is_a_pointwise_result_with_its_dims_in_another_order():
    case = built("argmax", inputs="computed")
    assert [step.code.partition("(")[0] for step in case.steps] == ["x0.mul", "torch.argmax"]
    assert not build_inputs(case.inputs)[0].is_contiguous()


def test_a_size_argument_becomes_an_expression_of_a_symbolic_size():
    case = built("fft.fft", inputs="size expressions", target="traced")
    assert ("n=x0.size(" in case.steps[0].code, "dynamic" in case.inputs[0].dims) == (True, True)
    assert built("sum", inputs="size expressions", target="traced") == NoCase.REFUSED


def test_a_method_that_a_python_number_declines_is_no_case():
    assert built("__rxor__", "int64", "2 as operand 1") == NoCase.REFUSED
