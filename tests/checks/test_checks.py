import copy
import random

import example_ops
import example_subclasses
import faulty_ops  # noqa: F401
import hypothesis
import pytest
import torch
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from making import keeps_offset_entry
from torch import nn

from shapefuzz import check, check_op, check_subclass
from shapefuzz.checks.subclass import op_support
from shapefuzz.reports.catalogue import catalogue

QUIET = {"raise_exception": False, "seed": 0}
OPS = example_ops.PAIRS


@pytest.mark.parametrize("pair", OPS.values(), ids=OPS)
def test_an_ops_mistake_is_caught_and_its_twin_is_not_blamed(pair):
    assert pair.aspect in [f.aspect for f in check_op(pair.broken, pair.example(), max_examples=30, **QUIET).failures]
    assert check_op(pair.twin, pair.example(), max_examples=30, **QUIET).failures == []


@pytest.fixture
def few_ops(monkeypatch):
    """A class that is wrong in every op takes half a minute to go through them all."""
    names = "clone detach add mul neg relu sigmoid flip getitem t transpose view linear sum cat add_".split()
    ops = [op for op in op_support.candidate_ops() if op.name in names]
    monkeypatch.setattr(op_support, "candidate_ops", lambda: ops)


@pytest.mark.parametrize("pair", example_subclasses.PAIRS.values(), ids=example_subclasses.PAIRS)
def test_a_subclass_mistake_is_caught(pair, few_ops):
    result = check_subclass(pair.broken.wrap, pair.broken.plain, example_subclasses.example(), max_examples=3, **QUIET)
    assert result.failures
    assert pair.status in result.ops.values()


@pytest.mark.parametrize("twin", [pytest.param("Wrapper", marks=pytest.mark.slow), "Scaled", "Quantised"])
def test_a_correct_subclass_is_not_blamed(twin):
    kind = getattr(example_subclasses, twin)
    result = check_subclass(kind.wrap, kind.plain, example_subclasses.example(), max_examples=6, seed=0)
    assert set(result.ops.values()) == {"ok", "unsupported"}


def test_a_fault_that_plain_tensors_show_too_is_not_the_subclasss(few_ops):
    @torch._dynamo.register_backend
    def doubles_results(graph, inputs):
        return lambda *args: [out * 2 for out in graph(*args)]

    kind = example_subclasses.Wrapper
    settings = {"backend": "doubles_results", "max_examples": 1, **QUIET}
    result = check_subclass(kind.wrap, kind.plain, example_subclasses.example(), **settings)
    assert (result.failures, "compile" in [report.path for report in result.upstream]) == ([], True)


def test_the_assertion_shows_the_smallest_input_and_the_size_expression():
    with pytest.raises(
        AssertionError, match=r"(?s)filled\(3\).*expected \(2,\).*actual +\(1,\).*//2.*x0.size\(\)\[0\]"
    ):
        check_op(OPS["every_other"].broken, (torch.randn(4, 6),), seed=0, max_examples=3)


@pytest.mark.parametrize("constraint", [{"multiple_of": {0: 2}, "ranks": [2]}, {"where": lambda x: x.size(0) % 2 == 0}])
def test_constraints_keep_inputs_in_the_domain(constraint):
    assert (
        check_op(OPS["every_other"].broken, (torch.randn(4, 6),), max_examples=12, **constraint, **QUIET).failures == []
    )


def test_a_strategy_stands_in_for_the_example():
    vectors = st.integers(1, 9).map(lambda size: (torch.ones(size),))
    even = vectors.filter(lambda args: len(args[0]) % 2 == 0)
    broken = OPS["every_other"].broken
    assert check_op(broken, vectors, max_examples=10, **QUIET).failures
    assert check_op(broken, even, max_examples=10, **QUIET).failures == []


def test_what_a_strategy_draws_is_shrunk():
    @torch.library.custom_op("checked::first_forty", mutates_args=())
    def first_forty(x: torch.Tensor) -> torch.Tensor:
        return x[:40].clone()

    first_forty.register_fake(torch.empty_like)
    vectors = st.integers(1, 5000).map(lambda size: (torch.ones(size),))
    worst = check_op(first_forty, vectors, max_examples=8, **QUIET).failures[0]
    assert (worst.expected, worst.actual) == ("(40,)", "(41,)")


def test_where_never_rules_out_the_example(few_ops):
    result = check_op(OPS["every_other"].broken, (torch.ones(3, 2),), where=lambda x: False, **QUIET)
    assert result.failures
    assert "no variation of the example" in str(result)
    kind = example_subclasses.Wrapper
    example = example_subclasses.example()
    assert "ok" in check_subclass(kind.wrap, kind.plain, example, where=lambda x: False, max_examples=1).ops.values()


def test_a_bug_that_this_release_has_fixed_is_no_excuse(monkeypatch):
    monkeypatch.setitem(catalogue(), "planted", keeps_offset_entry("planted", {"2.9.0": False}))
    result = check_op(torch.ops.faulty.keeps_offset, (torch.ones(6, 4)[2:],), max_examples=1, **QUIET)
    assert result.findings
    assert "planted" not in [report.known for report in result.findings + result.upstream]


def test_a_catalogued_bug_is_upstream(monkeypatch):
    monkeypatch.setitem(catalogue(), "planted", keeps_offset_entry("planted", {"2.9.0": True}))
    result = check_op(torch.ops.faulty.keeps_offset, (torch.ones(6, 4)[2:],), max_examples=1, seed=0)
    assert "planted" in [report.known for report in result.upstream]


def test_a_custom_op_that_returns_its_input_is_caught():
    @torch.library.custom_op("checked::passes_through", mutates_args=())
    def passes_through(x: torch.Tensor) -> torch.Tensor:
        return x.contiguous()

    passes_through.register_fake(lambda x: x.new_empty(x.shape))
    failures = check_op(passes_through, (torch.ones(2, 3),), max_examples=2, **QUIET).failures
    assert "undeclared aliasing" in [finding.aspect for finding in failures]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check(torch.neg, torch.ones(2)), r"write \(x,\)"),
        (lambda: check(torch.neg, (torch.ones(2),), [1]), "kwargs must be a dict"),
        (lambda: check(torch.neg, (torch.ones(2),), seed="1"), "seed must be an int"),
        (lambda: check_op(torch.ops.aten.neg.default, (torch.ones(2),), where=True), "where must be a function"),
        (lambda: check_op(torch.ops.aten.neg.default, (torch.ones(2),), ranks=2.0), "ranks must be ints"),
        (lambda: check_op(torch.ops.aten.neg.default, (torch.ones(2),), dtypes=32), "dtypes must be torch dtypes"),
        (lambda: check_subclass(torch.clone, None, torch.ones(2)), "to_plain must be a function"),
        (lambda: check_op(torch.neg, (torch.ones(2),)), "not an operator"),
        (lambda: check_op(torch.ops.aten.add, ()), "several overloads"),
        (lambda: check_subclass(torch.clone, torch.clone, torch.ones(2)), "must return a tensor subclass"),
    ],
)
def test_bad_arguments_say_what_to_write(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_global_state_is_left_as_it_was():
    def state():
        flags = torch.is_grad_enabled(), torch.get_num_threads(), torch.backends.flags_frozen()
        config = copy.copy(torch._dynamo.config.get_config_copy())
        return torch.get_rng_state().tolist(), random.getstate(), flags, config, torch.distributed.is_initialized()

    module, x = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout()), torch.randn(4, 3)
    before = state()
    check(module, (x,), raise_exception=False, max_examples=1, backend="aot_eager")
    assert state() == before
    assert module[0].num_batches_tracked == 0


def test_the_seed_follows_random_and_a_failing_one_is_remembered():
    def seed_of(op, state):
        random.seed(state)
        return check_op(op, (torch.randn(4, 6),), raise_exception=False).seed

    pair = OPS["every_other"]
    hypothesis.settings.register_profile(
        "remembering", derandomize=False, database=InMemoryExampleDatabase(), max_examples=2
    )
    hypothesis.settings.load_profile("remembering")
    try:
        assert seed_of(pair.twin, 1) == seed_of(pair.twin, 1) != seed_of(pair.twin, 2)
        assert seed_of(pair.broken, 1) == seed_of(pair.broken, 2)
    finally:
        hypothesis.settings.load_profile("tests")
