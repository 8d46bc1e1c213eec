"""Blocks of Python: what a file may hold, how they are drawn, and how they are reduced."""

import hypothesis
import pytest
from making import case, case_json, tensor

from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.oracles.judge import judge
from shapefuzz.oracles.skips import Skip
from shapefuzz.strategies import build_inputs, build_program, cases
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.case.constructs import NODES, constructs_in
from shapefuzz.strategies.case.limits import broken_limit
from shapefuzz.strategies.case.source import step_at
from shapefuzz.strategies.case.syntax import op_name, operators_in
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.triage.edits.triggers import without
from shapefuzz.triage.reduce import minimise

X = [tensor("x0", 3)]
COUNTING = "b0 = []\nfor b1 in range(x0.size(0)):\n    b0.append(b1 * 2)\nv0 = b0"
ENDLESS = "b0 = [1]\nfor b1 in b0:\n    try:\n        b0.append(b1)\n    finally:\n        continue\nv0 = x0.neg()"


def block(*steps, inputs=X, **fields):
    return case(inputs, *steps, format=3, **fields)


def test_a_block_runs_as_it_is_printed_and_each_line_belongs_to_its_step():
    subject = block(COUNTING, "v1 = x0.add(v0[2])")
    results = build_program(subject)(*build_inputs(subject.inputs))
    assert (results["v0"], results["v1"].tolist()) == ([0, 2, 4], [5, 2, 7])
    assert [step_at(subject, line) for line in range(1, 8)] == [None, *["v0"] * 4, "v1", None]


@pytest.mark.parametrize(("step", "number"), [(COUNTING, 3), ("v0 = len(x0)", 3), ("v0 = x0.neg()", 1)])
def test_format_3_is_written_only_where_it_is_needed(step, number):
    assert to_json(block(step))["format"] == number


def test_an_older_format_holds_no_block():
    with pytest.raises(UsageError, match="needs format 3"):
        from_json(case_json(X, COUNTING, format=2))


@pytest.mark.parametrize(
    "statement",
    [
        "import os",
        "global b0",
        "while True:\n    pass",
        "class b0:\n    pass",
        "return x0",
        "yield x0",
        "break",
        "x0 = 1",
        "del x0",
        "torch = 1",
        "torch.float32 = 1",
        "x0.data = x0",
        "x0.real = x0",
        "b0 = 2\nb0 **= 999999",
        "b0 = len",
        "b0 = getattr(x0, 'data')",
        "b0 = type(x0)",
        "b0 = list(map(eval, ['1']))",
        "b0 = 'a'.format(x0)",
        "b0 = (b1 for b1 in [1]).gi_frame",
        "b0 = functools.partial(open, 'f')",
        "b0 = collections.namedtuple('a', 'b')",
        "b0 = [(b1 := 1)]",
        "@len\ndef b0():\n    pass",
        "def b0(b1: open('f')):\n    pass",
        "def b0(b1=open('f')):\n    pass",
        "def b0(*b1):\n    pass",
        "def b0():\n    open('f')",
        "def b0():\n    nonlocal x0",
        "async def b0():\n    pass",
        "with open('f'):\n    pass",
        "try:\n    pass\nexcept KeyError as b0:\n    pass",
        "try:\n    pass\nexcept:\n    pass",
        "raise SystemExit",
        "for torch in [1]:\n    pass",
    ],
)
def test_statements_outside_the_allow_list_are_refused(statement):
    with pytest.raises(UsageError):
        block(f"{statement}\nv0 = x0.neg()")


def test_a_loop_that_never_ends_gets_no_verdict_and_is_named():
    endless = block(ENDLESS, variant="compile.static")
    assert "200 turns" in broken_limit(endless)
    assert [observation.inconclusive for observation in judge(endless).observations] == [Skip.TOO_LONG]
    assert facts_of(endless)["v0"].raises


def test_a_change_to_a_container_is_a_write():
    state = {"name": "s1", "holder": "closure", "literal": "{0: 1}"}
    facts = facts_of(block("v0 = [x0]", "v1 = v0.pop()", "s1()[2] = 3\nv2 = 0", "v3 = len(v0)", inputs=[*X, state]))
    assert [sorted(step.writes) for step in facts.values()] == [[], ["v0"], ["s1"], []]


def test_drawn_blocks_hold_every_kind_of_statement_and_run_in_eager():
    drawn = [example(cases_of("python"), seed) for seed in range(150)]
    used = {name for subject in drawn for step in subject.steps for name in constructs_in(step.code)}
    assert used >= set(NODES.values()) - {"", "is"}
    assert sum(not any(facts.raises for facts in facts_of(subject).values()) for subject in drawn[:40]) >= 36
    assert any(subject.has_python_state for subject in drawn)


def has_loop(subject):
    return any("for" in constructs_in(step.code) for step in subject.steps)


def test_hypothesis_shrinks_a_case_with_blocks_to_one_step():
    settings = hypothesis.settings(max_examples=50, phases=["generate", "shrink"])
    assert len(hypothesis.find(cases(kind="python", max_steps=3), has_loop, settings=settings).steps) == 1


def test_the_reducer_leaves_what_it_is_asked_to_keep():
    drawn = (example(cases_of("python"), seed) for seed in range(30))
    large = next(subject for subject in drawn if has_loop(subject) and len(str(subject.steps)) > 900)
    [step] = minimise(large, has_loop, budget=1000).steps
    assert (op_name(step.code), len(step.lines) <= 4) == ("python", True), step


def test_an_operator_is_taken_out_of_a_block_that_has_slices():
    subject = block("b0 = [1, 2, 3][:2]\nv0 = b0[0] * x0[:2, None].size(0)")
    assert operators_in(next(without(subject, "uses *", "v0", set())).steps[0].code) == {"+"}


def test_a_hook_that_raises_is_rejected_though_eager_never_calls_it():
    hooked = block("v0 = with_hook(lambda r0: r0.view(7), x0)", variant="compile.static")
    assert not judge(hooked).findings
