import ast
import subprocess
import sys

import pytest
from making import case_json, tensor

from shapefuzz.strategies.case.codec import from_json, pretty, to_json
from shapefuzz.strategies.case.syntax import op_name, parse
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops import opinfo
from shapefuzz.strategies.generate.ops.registry import OPS
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.strategies.input_kinds.layout import contiguous
from shapefuzz.strategies.model import tensors_of


@pytest.fixture(scope="module")
def drawn():
    opinfo.load_opinfo()
    names = dict.fromkeys(op.name for op in OPS if op.group == "opinfo")
    return {name: example(cases_of("opinfo", Scope(ops=(name,)), lengths=[1]), name) for name in names}


def test_500_ops_are_drawn_and_the_database_stays_out_of_this_process(drawn):
    assert sum(name in [op_name(step.code) for step in case.steps] for name, case in drawn.items()) >= 500
    assert "torch.testing._internal.common_methods_invocations" not in sys.modules


def test_stored_cases_load_without_opinfo(drawn, tmp_path):
    for number, case in enumerate(drawn.values()):
        (tmp_path / f"{number}.json").write_text(pretty(to_json(case)))
    script = (
        "import pathlib; from shapefuzz.strategies import load_case\n"
        "from shapefuzz.strategies.generate.ops import opinfo\n"
        "print(len([load_case(path) for path in pathlib.Path().glob('*.json')]), opinfo.is_loaded())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.split() == [str(len(drawn)), "False"], done.stderr


def test_samples_are_varied(drawn):
    cases = [example(cases_of("opinfo", Scope(ops=("addr",)), lengths=[1]), seed) for seed in range(80)]
    firsts = [next(tensors_of(case.inputs)) for case in cases]
    assert len({spec.sizes for spec in firsts}) > 10
    assert len({spec.dtype for spec in firsts}) > 1
    assert any(spec.strides != contiguous(spec.sizes) for spec in firsts)


def test_a_polynomial_keeps_a_small_degree_among_extreme_values(drawn):
    scope = Scope(ops=("special.laguerre_polynomial_l",))
    cases = [example(cases_of("kernels", scope, lengths=[1]), seed) for seed in range(6)]
    calls = [(case, call) for case in cases for call in case.calls]
    integers = [(case, spec) for case, call in calls for spec in tensors_of(call) if "int" in spec.dtype]
    assert any(max(spec.values) > 1000 for _, spec in integers)
    as_degrees = [spec for case, spec in integers if any(step.code.endswith(f" {spec.name})") for step in case.steps)]
    assert max(max(spec.values) for spec in as_degrees) < 1000


def test_a_mode_that_is_given_by_number_is_one_that_exists(drawn):
    cases = [example(cases_of("opinfo", Scope(ops=("grid_sampler_2d",)), lengths=[1]), seed) for seed in range(80)]
    calls = [parse(case.steps[-1].code) for case in cases]
    assert {ast.unparse(mode) for call in calls for mode in call.args[2:4]} == {"0", "1", "2"}


def test_a_damaged_cache_counts_as_none(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    opinfo.cache_file().write_text('{"abs": [{"co')
    assert opinfo.read_cache() == []


@pytest.mark.parametrize(
    "call",
    [
        "torch.from_file('a')", "torch.save(x0, 'a')", "torch.load('a')", "x0.set_(x0)", "x0.numpy()",
        "F.torch.load('a')", "F.handle_torch_function(x0)", "torch.manual_seed(1)", "torch.linalg.sys.exit()",
        "pow(9, 99999999999)", "eval('1')", "torch.native_batch_norm(x0)",
        "torch.ops.aten.native_batch_norm.default(x0)", "torch.ops.aten.mul.left_t([1], 9)", "torch.ops.aten.save(x0)",
        "torch.ops.aten.max_pool2d_with_indices_backward(x0)", "x0.__class__()", "torch.ops.load_library(x0)",
    ],
)  # fmt: skip
def test_only_tensor_ops_are_allowed(call):
    with pytest.raises(UsageError, match="unknown op"):
        from_json(case_json([tensor("x0", 2)], f"v0 = {call}"))
