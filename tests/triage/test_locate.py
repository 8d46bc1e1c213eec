"""The function at fault and the cause, for faults whose code passes for torch's own."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from making import a_report, case, tensor
from planted import CASES, is_patched

from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.warm_up import warm_up_inductor
from shapefuzz.reports.report import report_of
from shapefuzz.selftest.hunt import FAULTS, fault_file
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.diagnose import located
from shapefuzz.triage.locating.raised import raised_in

X = [tensor("x0", 3, 5)]
TWO = [tensor("x0", 3, 5, wrappers=[{"family": "two_tensor"}])]
ROUND_IS_SHORT = """
import inspect

def rounded(a, **kwargs):
    return a.new_empty(a.shape[1:], dtype=torch.float64)

inspect.unwrap(torch._meta_registrations.meta_round).__code__ = rounded.__code__
"""


def located_with(source, file, subjects, oracle=None):
    """Call it in a fork. A report for each case, with the source run as part of that file of torch."""
    exec(compile(source, str(Path(torch.__file__).parent / file), "exec"), {"torch": torch})
    reports = []
    for subject in subjects:
        findings = (finding for finding in Executor()(subject).findings if oracle in (None, finding.oracle))
        finding = min(findings, key=lambda finding: finding.severity.rank)
        reports.append(located(report_of(subject, finding), Reduction(subject, finding, Executor()), Limits()))
    return reports


def planted(name):
    if missing := FAULTS[name].missing():
        pytest.skip(f"needs {missing}")
    return Path(fault_file(name)).read_text(), "_subclasses/fake_tensor.py", [CASES[name]], FAULTS[name].oracle


@pytest.mark.parametrize(
    "name",
    [
        "abs_range_too_narrow", "cache_key_ignores_default_dtype", "cat_pins_size", "core_decompositions_flip",
        "decomposition_drops_bound", "graph_subtracts", "guards_dropped", "hit_makes_new_symnode", "policy_ignored",
        "saving_negates_numbers", "source_names_wrong_dim", "stride_guards_dropped", "sum_keeps_dtype",
    ],
)  # fmt: skip
def test_the_changed_function_is_named(name, in_fork):
    (report,) = in_fork(located_with, *planted(name))
    assert is_patched(name, report.at_fault), report.at_fault


def test_a_wrong_lowering_is_named_and_keeps_the_name_that_bisecting_gave(helper, in_fork):
    helper.call(warm_up_inductor)
    (report,) = in_fork(located_with, *planted("lowering_drops_sign"))
    assert is_patched("lowering_drops_sign", report.at_fault)
    assert (report.backends, "add@f3869837" in report.former_names) == (
        (("aot_eager_decomp_partition", False), ("inductor", True)),
        True,
    )


@pytest.mark.parametrize("name", ["cache_outlives_shape_env", "constant_guard_dropped", "tangent_layout_ignored"])
def test_what_cannot_be_measured_is_left_out(name, in_fork):
    assert in_fork(located_with, *planted(name))[0].at_fault == ""


@pytest.mark.parametrize(
    "names", [("slice_loses_offset", "permute_copies"), ("cache_key_ignores_dtype", "cache_key_ignores_offset")]
)
def test_two_faults_in_one_function_are_two_causes(names, in_fork):
    first, second = (in_fork(located_with, *planted(name))[0] for name in names)
    assert (first.at_fault, is_patched(names[0], first.at_fault)) == (second.at_fault, True)
    assert first.root_cause != second.root_cause


def test_a_fault_in_one_op_is_one_cause_however_it_shows(in_fork):
    subjects = [
        case(X, "v0 = x0.round()"),
        case(TWO, "v0 = x0.round()"),
        case([tensor("x0", 4, dtype="float64")], "v0 = x0.round()", variant="proxy.symbolic"),
        case(X, "v0 = x0.round()", "v1 = v0.new_zeros(v0.shape)", variant="compile.dynamic"),
        case(X, "v0 = x0.round()", "v1 = v0.t().select(1, 0)", variant="export.nonstrict"),
    ]
    reports = in_fork(located_with, ROUND_IS_SHORT, "_meta_registrations.py", subjects)
    assert [report.at_fault for report in reports] == ["torch/_meta_registrations.py:rounded"] * len(subjects)
    assert len({report.root_cause for report in reports}) == 1


@pytest.mark.parametrize(
    ("exception", "frame", "line", "at_fault"),
    [
        ("RuntimeError", "_refs/__init__.py:roll", "return a.view(-1)", True),
        ("RuntimeError", "_subclasses/fake_tensor.py:dispatch", "raise RuntimeError(", True),
        ("TypeError", "utils/_sympy/printers.py:_print_Pow", "exp = int(exp)", True),
        ("RuntimeError", "autograd/graph.py:_engine_run_backward", "return engine.run_backward(", False),
        ("TypeError", "nn/modules/module.py:_call_impl", "return forward_call(*args)", False),
        ("CppCompileError", "_inductor/cpp_builder.py:_run_compile_cmd", "raise exc.CppCompileError(cmd)", False),
        ("AssertionError", "_subclasses/fake_tensor.py:_device_handler", "raise AssertionError(", False),
    ],
)
def test_a_function_that_only_reports_an_error_is_not_at_fault(exception, frame, line, at_fault):
    file, function = frame.split(":")
    log = f'  File "torch/{file}", line 9, in {function}\n    {line}\n'
    assert raised_in(a_report(cause=f"{exception} in {function}", log=log))[1] == at_fault


def test_a_death_in_cpp_is_not_put_down_to_its_caller():
    report = a_report(aspect="segfault", log='  File "torch/_ops.py", line 9 in __call__\n')
    in_library = '  File "/lib/ctypes/__init__.py", line 9 in string_at\n  File "torch/x.py", line 9 in flip\n'
    assert (raised_in(report)[1], raised_in(replace(report, log=in_library))) == (False, ("torch/x.py:flip", True))
