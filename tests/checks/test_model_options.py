"""`check` and `check_export` with the user's own options, data and tolerances."""

import pytest
import torch
from torch import nn
from torch.export import Dim

from shapefuzz import check, check_export
from shapefuzz.strategies.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"seed": 0, "raise_exception": False}
COMPILED = {**QUIET, "max_examples": 12, "paths": ["compile"], "dynamic_shapes": ({0: Dim("rows", min=2, max=40)},)}
X = torch.linspace(-1, 1, 12).view(4, 3)


class Doubles(nn.Module):
    def forward(self, x, *rest):
        return x * 2


def prints_when_long(x):
    if x.size(0) > 30:
        print("long")
    return x + 1


def adds_each_row(x):
    total = 0
    for row in range(x.size(0)):
        total = total + x[row]
    return total


def test_a_graph_break_fails_only_under_fullgraph():
    assert not check(prints_when_long, (X,), compile={"backend": "eager"}, **COMPILED).findings
    [found] = check(prints_when_long, (X,), compile={"backend": "eager", "fullgraph": True}, **COMPILED).failures
    assert found.inputs == "x=float32[31, 3]"
    assert 'print("long")' in found.program


def test_the_recompile_limit_fails_and_a_pass_says_what_each_compile_is_for():
    def halves_when_long(x):
        return x / 2 if x.size(0) > 20 else x + 1

    [found] = check(halves_when_long, (X,), compile={"backend": "eager", "dynamic": False}, **COMPILED).failures
    assert found.expected == "at most 8 compiles"
    [found] = check(adds_each_row, (X,), compile={"backend": "eager"}, **COMPILED).failures
    assert "for row in range" in found.program
    result = check(halves_when_long, (X,), compile={"backend": "eager"}, **COMPILED)
    assert not result.findings
    assert "<= 20" in str(result)
    assert list(result.compared) == ["compile.given"]


@pytest.mark.parametrize(("low", "inputs"), [(0, ["x=float32[0, 3]"]), (1, [])])
def test_an_empty_batch_is_tried_where_it_is_declared(low, inputs):
    shapes = ({0: Dim("rows", min=low, max=9)},)
    result = check_export(
        Doubles(), (X,), dynamic_shapes=shapes, shipped=lambda x: x * 2 + x[0] * 0, max_examples=1, **QUIET
    )
    assert [found.inputs for found in result.failures] == inputs


ONES, STEPS = torch.ones(4, 3, dtype=torch.long), torch.tensor([5, 9, 7, 6])


@pytest.mark.parametrize(
    ("args", "shipped"),
    [
        ((X,), lambda x: x.nan_to_num() * 2),
        ((X,), lambda x: x.clamp(-200, 200) * 2),
        ((X, ONES), lambda x, mask: x * 2 * (mask[:, :1] >= mask[:, -1:])),
        ((X, STEPS), lambda x, steps: x * 2 * steps.sign()[:, None]),
    ],
    ids=["NaN", "large", "left padding", "step 0"],
)
def test_data_that_examples_seldom_show(args, shipped):
    torch.testing.assert_close(shipped(*args), X * 2)
    assert check_export(Doubles(), args, shipped=shipped, **QUIET).failures


def test_integers_go_around_the_constants_in_the_code():
    class Clamps(nn.Module):
        def forward(self, steps):
            return steps.clamp(max=700)

    [found] = check_export(Clamps(), (STEPS,), shipped=torch.clone, **QUIET).failures
    assert (found.expected, found.actual.partition(".")[0]) == ("700", "701")


def test_further_examples_are_tried():
    def shipped(x, ids):
        return x * 2 + (ids == 4321).any()

    assert not check_export(Doubles(), (X, STEPS), shipped=shipped, **QUIET).findings
    rare = torch.tensor([5, 4321, 7, 6])
    for example in ((X, rare), {"args": (X, rare), "kwargs": {}}):
        assert check_export(Doubles(), (X, STEPS), shipped=shipped, examples=[example], **QUIET).failures


def test_an_example_with_another_flag_fails_no_export_that_was_not_asked_for():
    def scales(x, twice):
        return x * 2 if twice else x + 0

    result = check(scales, (X, True), examples=[(X, False)], paths=["export"], max_examples=1, **QUIET)
    assert not result.findings
    assert "flags and strings" in str(result)


@pytest.mark.parametrize(("tolerances", "passes"), [({}, False), ({"rtol": 0.02}, True), ({"rtol": 0.005}, False)])
def test_tolerances_are_for_a_lossy_artefact(tolerances, passes):
    assert passes != bool(check_export(Doubles(), (X,), shipped=lambda x: x * 2.02, **tolerances, **QUIET).failures)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"paths": "compile"}, "paths must list"),
        ({"paths": ["compiled"]}, "compile"),
        ({"compile": {"mode": "default"}, "backend": "eager"}, "in one place"),
        ({"compile": {}, "paths": ["export"]}, "add that to paths"),
        ({"examples": [(X, X)]}, r"examples\[0\]"),
        ({"rtol": "0.1"}, "rtol"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(UsageError, match=cause):
        check(Doubles(), (X,), **options)
