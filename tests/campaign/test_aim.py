"""`--around` and `--diff`."""

import difflib
from random import Random

import pytest
from making import case, case_json, summary, tensor

from shapefuzz.aim.reversing import sources_before
from shapefuzz.aim.source import functions_in, installed
from shapefuzz.aim.steering import Aim, Reached
from shapefuzz.aim.target import target_of
from shapefuzz.strategies.cells.cell import Cell
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import QUICK_PATHS, Scope
from shapefuzz.strategies.generate.steering import mutants_of

REFS = "torch/_refs/__init__.py"
ROLL = next(function for function in functions_in(REFS) if function.name == "roll")
LINES = installed(REFS).read_text().splitlines(keepends=True)
CORE = Scope(("fake", "cached", "proxy"), opinfo=False)
EXAMPLE = case_json([tensor("x0", 3)], "v0 = x0.roll(1)")


def patch_of(before, name=REFS):
    """The diff that turns these lines into the installed ones."""
    return "".join(difflib.unified_diff(before, LINES, f"a/{name}", f"b/{name}"))


def with_line(number, *old):
    return [*LINES[: number - 1], *old, *LINES[number:]]


def asked(folder, text):
    (folder / "change.patch").write_bytes(text if isinstance(text, bytes) else text.encode())
    return target_of((), folder / "change.patch").asked


@pytest.mark.parametrize(
    "text", [f"{REFS}:roll", "_refs/__init__.py:roll", f"{installed(REFS)}:roll", f"pytorch/{REFS}::roll()"]
)
def test_a_function_may_be_named_as_people_write_it(text):
    assert target_of([text], None).functions == (ROLL,)


def test_a_class_stands_for_its_methods_and_a_file_for_all_its_functions():
    file = "torch/utils/_sympy/functions.py"
    names = {function.name for function in target_of([f"{file}:FloorDiv"], None).functions}
    assert "FloorDiv.eval" in names
    assert all(name.startswith("FloorDiv.") for name in names)
    assert list(target_of([file], None).functions) == functions_in(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{REFS}:rolll", "did you mean 'roll'"),
        ("torch/none.py", "no such Python file"),
        ("../click/core.py", "no such"),
    ],
)
def test_an_unknown_target_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        target_of([text], None)


def test_a_diff_asks_for_the_statements_that_it_changes_however_it_was_saved(tmp_path):
    last = ROLL.statements[-1]
    patch = patch_of(with_line(last[-1], "    return None\n"))
    mailed = f"From 0 Mon Sep 17 00:00:00 2001\nSubject: [PATCH] Roll\n\n---\n{patch}-- \n2.39.5\n"
    drifted = patch.replace(f" +{last[-1] - 3},", f" +{last[-1] + 40},")
    assert drifted != patch
    relative = patch.replace("/torch/", "/")
    for text in (patch, mailed, drifted, relative, "\ufeff" + patch.replace("\n", "\r\n")):
        assert asked(tmp_path, text) == {(REFS, last.start)}


def test_a_removed_line_asks_for_the_statement_before_it(tmp_path):
    first = ROLL.statements[0]
    before = with_line(first[-1], LINES[first[-1] - 1], "    check(a)\n")
    assert asked(tmp_path, patch_of(before)) == {(REFS, first.start)}


def test_changes_outside_functions_are_named(tmp_path):
    first_import = next(number for number, line in enumerate(LINES, start=1) if line.startswith("import "))
    before = with_line(ROLL.statements[0].start, "    pass\n")
    before[first_import - 1] = "import this\n"
    (tmp_path / "a.patch").write_text(patch_of(before) + patch_of(before, "aten/src/Roll.cpp"))
    assert target_of((), tmp_path / "a.patch").untraceable == (f"{REFS}:{first_import}", "aten/src/Roll.cpp")


CHANGED = patch_of(with_line(ROLL.statements[0].start, "    pass\n"))


@pytest.mark.parametrize("old", [b"pass  # caf\xe9", b"pass  # one\rtwo"], ids=["latin-1", "lone CR"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"], ids=["LF", "CRLF"])
def test_a_diff_may_hold_any_bytes(old, ending, tmp_path):
    patch = CHANGED.encode().replace(b"-    pass", b"-    " + old).replace(b"\n", ending)
    assert old in patch
    assert asked(tmp_path, patch) == {(REFS, ROLL.statements[0].start)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "holds no unified diff"),
        (CHANGED[:-60], "not a whole unified diff"),
        (CHANGED.encode("utf-16"), "not UTF-8"),
        (CHANGED.replace("\n+ ", "\n+ other"), "install the patched torch"),
        (f"--- a/{REFS}\n+++ b/{REFS}\n@@ -1 +1 @@\n-pass\n+{LINES[ROLL.statements[0].start - 1]}", "lacks the change"),
        (patch_of(with_line(ROLL.docstring.start, '    """Other words."""\n')), "nothing to aim at"),
        (CHANGED.replace(REFS, "torch/fresh.py"), "has no torch/fresh.py"),
        (CHANGED.replace(REFS, "test/test_ops.py"), "nothing to aim at"),
        (b"+" * (11 << 20), "larger than the limit"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_bad_diff_names_the_cause(text, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        asked(tmp_path, text)


@pytest.mark.parametrize(
    ("around", "op"),
    [
        (ROLL.key, "roll"),
        ("torch/_meta_registrations.py:cummaxmin", "cummin"),
        ("torch/_decomp/decompositions.py:_softmax_backward_data", "softmax"),
        ("torch/_inductor/lowering.py:var_mean_sum_", "var_mean"),
        ("torch/_inductor/fx_passes/post_grad.py:pointless_cumsum_replacement", "cumsum"),
        ("torch/distributed/tensor/_ops/_tensor_ops.py:stack_strategy", "stack"),
        ("torch/distributed/tensor/_ops/_math_ops.py:_infer_reduction_dims", "var"),
        ("torch/_inductor/lowering.py:rev", "flip"),
        ("torch/_decomp/decompositions.py:native_batch_norm_helper", "batch_norm"),
        ("aten::gelu_backward", "gelu"),
        ("torch.ops.aten.sum.dim_IntList", "sum"),
    ],
)
def test_a_target_leads_to_its_ops(around, op):
    load_opinfo()
    ops = target_of([around], None).ops
    assert (op in ops, len(ops) < 60) == (True, True), ops


def test_code_that_all_ops_share_leads_to_none_and_each_part_of_torch_has_its_paths():
    load_opinfo()
    shared = target_of(["torch/utils/_sympy/functions.py:FloorDiv"], None)
    assert (shared.ops, shared.shown_by(has_time=False)) == ({}, (QUICK_PATHS, None))
    assert target_of(["torch/_subclasses/meta_utils.py:meta_tensor"], None).ops == {}
    lowering = target_of(["torch/_inductor/lowering.py:var_mean_sum_"], None)
    assert lowering.shown_by(has_time=False) == (("real", "inductor"), ())


def test_an_unknown_op_is_refused():
    with pytest.raises(UsageError, match="did you mean 'gelu_backward'"):
        target_of(["aten::gelu_bakward"], None)


def test_cells_that_keep_missing_the_target_are_left_out():
    aim = Aim(target_of([ROLL.key], None), CORE)
    reaching = Cell("roll", "float32", "backward", "usual", "traced")
    forward, compiled = reaching._replace(form="function"), reaching._replace(target="compile")
    for cell in (forward, compiled) * 3:
        aim.note("cells", Reached(EXAMPLE, frozenset(), False, cell))
    assert not aim.is_hopeless(forward), "with no hit, it is not known which choice is wrong"
    aim.note("cells", Reached(EXAMPLE, aim.target.asked, True, reaching))
    assert list(map(aim.is_hopeless, (forward, compiled, reaching))) == [True, True, False]
    assert EXAMPLE in aim.steering("layout", Random(0)).parents


def test_a_backward_op_is_tested_by_cases_that_call_it(shapefuzz_cli, tmp_path):
    ran = shapefuzz_cli(*"sweep --around aten::gelu_backward --cases 4 --seed 1 --paths fake --dtypes float32".split())
    aimed = summary(tmp_path / "shapefuzz-out")["aimed_at"]
    assert (aimed["ops"], 0 < aimed["cases"] <= 4, ran.status) == (["gelu_backward"], True, 2), ran.out


def test_a_reversed_diff_gives_the_files_as_they_were(tmp_path):
    before = with_line(ROLL.statements[0].start, "    one = 1\n", "    two = 2\n")
    del before[40:43]
    beside = CHANGED.replace(REFS, "test/test_ops.py")
    for text, expected in (
        (patch_of(before) + beside, {str(installed(REFS)): "".join(before)}),
        (CHANGED + CHANGED.replace(REFS, "aten/src/Roll.cpp"), None),
    ):
        (tmp_path / "change.patch").write_text(text)
        assert sources_before(tmp_path / "change.patch") == expected


def test_an_aimed_run_gets_there_and_says_which_lines_ran(shapefuzz_cli, tmp_path):
    arguments = ["run", "--around", ROLL.key, *"--cases 8 --seed 1 --paths fake --subclasses none".split()]
    ran = shapefuzz_cli(*arguments)
    aimed = summary(tmp_path / "shapefuzz-out")["aimed_at"]
    assert f"{REFS}:{ROLL.statements[0].start}" in aimed["ran"], ran.out
    assert sorted(aimed["ran"] + aimed["never_ran"]) == sorted(f"{REFS}:{lines.start}" for lines in ROLL.statements)
    for name in ("summary.md", "report.html"):
        assert f"Never ran: {REFS}" in (tmp_path / "shapefuzz-out" / name).read_text()


def test_a_run_that_never_gets_to_the_change_is_no_pass(shapefuzz_cli, tmp_path):
    (tmp_path / "change.patch").write_text(CHANGED)
    arguments = "run --diff change.patch --cases 2 --ops neg --paths fake --oracles sources --subclasses none"
    ran = shapefuzz_cli(*arguments.split())
    assert (ran.status, "0 cases tested what was aimed at" in ran.out) == (2, True), ran.out
    assert shapefuzz_cli("report").status == 2


def test_a_mutant_keeps_the_gradients_and_mostly_the_variant_of_its_parent():
    parent = case([tensor("x0", 2, 3, requires_grad=True)], "v0 = x0.roll(1)", variant="compile.automatic")
    mutants = [
        example(mutants_of([parent], "compiled", Scope(opinfo=False), lambda _: None), seed) for seed in range(20)
    ]
    floats = [mutant.inputs[0] for mutant in mutants if "float" in mutant.inputs[0].dtype]
    assert {spec.requires_grad for spec in floats} == {True}
    assert 10 < sum(mutant.variants == parent.variants for mutant in mutants) < 20
