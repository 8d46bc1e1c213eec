"""`--around` and `--diff`."""

import difflib
from dataclasses import replace
from random import Random

import pytest
import torch
from making import case, case_json, summary, tensor

from shapefuzz.aim import index
from shapefuzz.aim.source import functions_in, installed
from shapefuzz.aim.steering import Aim, ops_named_by
from shapefuzz.aim.target import target_of
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.generate.steering import mutants_of

REFS = "torch/_refs/__init__.py"
ROLL = next(function for function in functions_in(REFS) if function.name == "roll")
LINES = installed(REFS).read_text().splitlines(keepends=True)
CORE = Scope(("fake", "cached", "proxy"), opinfo=False)
EXAMPLE = index.Example("layout", 1, case_json([tensor("x0", 3)], "v0 = x0.roll(1)"))


@pytest.fixture
def own_index(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "shapefuzz/index.sqlite"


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


def test_what_one_run_learns_steers_the_next(own_index):
    with index.functions_called() as called:
        torch._refs.roll(torch.ones(3), 1, 0)
    assert ROLL.key in called
    index.remember([(EXAMPLE, called), (EXAMPLE._replace(profile="tensor", digest=2), ["torch/other.py:f"])])
    aim, profiles = Aim(target_of([ROLL.key], None), CORE), ["layout", "tensor", "history"]
    shares = aim.shares(profiles)
    assert shares["tensor"] < shares["history"] < shares["layout"]
    assert EXAMPLE.case in aim.steering("layout", profiles, Random(0)).parents
    assert aim.ran == set(), "only what this run sees counts as having run"


@pytest.mark.parametrize(("op", "is_used"), [("roll", True), ("neg", False)])
def test_the_index_brings_in_no_op_that_the_run_has_left_out(own_index, op, is_used):
    index.remember([(EXAMPLE, [ROLL.key])])
    aim = Aim(target_of([ROLL.key], None), Scope(CORE.paths, ops=(op,), opinfo=False))
    assert (EXAMPLE.case in aim.steering("layout", ["layout"], Random(0)).parents) == is_used


def test_with_a_damaged_index_a_run_starts_from_the_name(own_index):
    own_index.parent.mkdir()
    own_index.write_text("not a database")
    index.remember([(EXAMPLE, [ROLL.key])])
    assert Aim(target_of([ROLL.key], None), CORE).steering("tensor", ["tensor"], Random(1)).ops == ("roll",)


@pytest.mark.parametrize(("name", "op"), [("meta_flip.<locals>.inner", "flip"), ("log_sum_exp_forward", "logsumexp")])
def test_a_function_serves_the_op_in_its_name_or_in_that_of_the_one_around_it(name, op):
    assert ops_named_by(replace(ROLL, name=name, decorators=""), Scope(opinfo=False)) == {op}


def test_a_decomposition_gets_as_much_time_where_its_values_count_as_where_it_is_cheap(own_index):
    def share_of_codegen(function):
        aim = Aim(target_of([function], None), Scope(opinfo=False))
        for profile in ("layout", "codegen"):
            aim.note(EXAMPLE._replace(profile=profile), aim.target.asked, fresh=True)
        return aim.shares(["layout", "codegen"])["codegen"]

    assert share_of_codegen(ROLL.key) == pytest.approx(1)
    assert share_of_codegen("torch/_meta_registrations.py:cummaxmin") == pytest.approx((8 / 24) ** 2)


def test_mutants_make_up_only_for_what_fresh_cases_miss(own_index):
    target = target_of([ROLL.key], None)
    mutants = []
    for misses in (0, 1000):
        aim = Aim(target, CORE)
        for statements in [target.asked] + [frozenset()] * misses:
            aim.note(EXAMPLE, statements, fresh=True)
        mutants.append(aim.steering("layout", ["layout"], Random(0)).mutants)
    assert mutants == [20, 80]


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
    assert (ran.status, "none of the statements aimed at ran" in ran.out) == (2, True), ran.out
    assert shapefuzz_cli("report").status == 2


def test_a_mutant_keeps_the_gradients_and_mostly_the_variant_of_its_parent():
    parent = case([tensor("x0", 2, 3, requires_grad=True)], "v0 = x0.roll(1)", variant="compile.automatic")
    mutants = [
        example(mutants_of([parent], "compiled", Scope(opinfo=False), lambda _: None), seed) for seed in range(20)
    ]
    floats = [mutant.inputs[0] for mutant in mutants if "float" in mutant.inputs[0].dtype]
    assert {spec.requires_grad for spec in floats} == {True}
    assert 10 < sum(mutant.variants == parent.variants for mutant in mutants) < 20


def test_a_backward_op_is_reached_through_the_ops_that_call_it():
    load_opinfo()
    (function,) = target_of(["torch/_decomp/decompositions.py:_softmax_backward_data"], None).functions
    assert "softmax" in ops_named_by(function, Scope())
    function = target_of(["torch/_decomp/decompositions.py:col2im"], None).functions[0]
    assert ops_named_by(function, Scope()) & {"col2im", "unfold"}
