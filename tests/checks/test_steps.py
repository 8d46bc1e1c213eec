"""`check_steps` on training and decoding loops."""

import itertools

import pytest
import torch
from torch import nn

from shapefuzz import NoVerdict, check_steps
from shapefuzz.strategies.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"compile": {"backend": "aot_eager"}, "raise_exception": False}
BATCHES = [(torch.linspace(-number, 1, 12).view(3, 4),) for number in range(1, 7)]


def editing(edit):
    def backend(graph, inputs):
        for node in list(graph.graph.nodes):
            edit(node)
        graph.recompile()
        return graph.forward

    return {"compile": {"backend": backend}, "raise_exception": False}


def training():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.75)

    def step(x):
        optimizer.zero_grad()
        loss = model(x).pow(3).mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def decoding():
    cache = {"keys": torch.zeros(0, 4)}

    def step(x):
        cache["keys"] = torch.cat([cache["keys"], x.sin()])
        return cache["keys"].amax(0)

    return step


@pytest.mark.parametrize("make", [training, decoding])
def test_a_right_loop_passes(make):
    result = check_steps(make, BATCHES, **QUIET)
    assert not result.findings
    assert result.compared["compile.steps"].calls == len(BATCHES)


def test_a_wrong_update_is_found_at_its_step_before_any_loss_shows_it():
    def forgets_momentum(node):
        if node.target == "mul_" and node.args[1] == 0.75:
            node.update_arg(1, 0.7)

    [found] = check_steps(training, BATCHES, **editing(forgets_momentum)).failures
    assert found.inputs.startswith("step 2 of 6")
    assert "compared  model." in found.text
    assert (found.location, "so the backend is not" in found.text) == (None, True)
    assert "__closure__" not in found.text.partition("import copy")[0]


def test_a_wrong_cache_is_found_though_the_results_agree_and_its_snippet_fails():
    def prepends(node):
        if node.target is torch.cat:
            node.update_arg(0, node.args[0][::-1])

    options = editing(prepends)
    [found] = check_steps(decoding, BATCHES, **options).failures
    assert found.inputs.startswith("step 2 of 6")
    assert "cache['keys']" in found.text
    settings = torch._dynamo.config.patch(fail_on_recompile_limit_hit=False)
    with (
        settings,
        torch._inductor.config.patch(fallback_random=False),
        pytest.raises(AssertionError, match="not close"),
    ):
        exec(found.script, {"make": decoding, "calls": BATCHES, "compile": options["compile"]})


def test_rounding_that_grows_is_no_finding():
    def make():
        x = torch.linspace(0.1, 0.9, 16)
        return lambda: x.copy_(x * (1 - x) * 3.9).clone()

    def regroups(graph, inputs):
        return lambda x: (x.copy_(x * 3.9 * (1 - x)).clone(),)

    calls = [()] * 80
    torch.compiler.reset()
    ends = [[step() for _ in calls][-1] for step in (make(), torch.compile(make(), backend=regroups))]
    assert (ends[0] - ends[1]).abs().max() > 0.1
    assert not check_steps(make, calls, compile={"backend": regroups}, raise_exception=False).findings


def test_a_loop_that_recompiles_at_every_step_fails():
    calls = [(torch.ones(size, 4),) for size in range(2, 14)]
    options = {"backend": "eager", "dynamic": False}
    [found] = check_steps(lambda: nn.Tanh(), calls, compile=options, raise_exception=False).failures
    assert found.inputs.startswith("step 9 of 12")


def test_state_that_is_not_fresh_is_refused():
    total, starts = torch.zeros(4), itertools.count()

    def uneven():
        bias = torch.full((4,), next(starts))
        return lambda x: x + bias

    with pytest.raises(UsageError, match="writes to total"):
        check_steps(lambda: lambda x: total.add_(x[0]), BATCHES, **QUIET)
    assert not total.any()
    with pytest.raises(UsageError, match="another bias"):
        check_steps(uneven, BATCHES, **QUIET)


def test_a_loop_that_is_not_compiled_or_not_finished_does_not_pass():
    in_eager = torch.compiler.disable(torch.sin)
    with pytest.raises(NoVerdict, match="compiled nothing"):
        check_steps(lambda: lambda x: in_eager(x), BATCHES, **QUIET)
    with pytest.raises(NoVerdict, match="time was up"):
        check_steps(decoding, BATCHES, time=1e-9, **QUIET)


@pytest.mark.parametrize(
    ("calls", "options", "cause"),
    [
        ([], {}, "calls must be a list"),
        ([torch.ones(2)], {}, "tuple"),
        (BATCHES, {"compile": {"full_graph": True}}, "fullgraph"),
        (BATCHES, {"atol": -1}, "atol"),
    ],
)
def test_bad_arguments_are_named(calls, options, cause):
    with pytest.raises(UsageError, match=cause):
        check_steps(decoding, calls, **options)


def warming_up():
    done = torch.zeros(())

    @torch.compiler.assume_constant_result
    def rate():
        return float(done) / 10

    def step(x):
        factor = rate()  # The mistake.
        done.add_(1)
        return x * factor

    return step


def listing():
    seen = []

    def step(x):
        seen.append(x)  # The mistake.
        return torch.cat(seen).sum()

    return step


@pytest.mark.parametrize("make", [warming_up, listing])
def test_a_mistake_in_a_loop_is_put_down_to_its_line(make):
    [found] = check_steps(make, BATCHES * 2, compile={"backend": "eager"}, raise_exception=False).failures
    assert (found.program.endswith("# The mistake."), found.fault) == (True, "your code"), found.text


def changing_results(change):
    backend = lambda graph, inputs: lambda *args: list(map(change, graph(*args)))  # noqa: E731
    return {"compile": {"backend": backend}, "raise_exception": False}


def test_huge_elements_do_not_hide_the_others():
    def make():
        return lambda x: x.sin().masked_fill(torch.arange(4) > 0, -1e9)

    assert check_steps(make, BATCHES, **changing_results(lambda out: out.where(out < -1e8, -out))).failures


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_cache_that_is_passed_to_every_step_grows(is_wrong):
    def step(x, cache):
        parts = [cache["keys"], x.sin()]
        cache["keys"] = torch.cat(parts[::-1] if is_wrong and torch.compiler.is_compiling() else parts)
        return cache["keys"].sum()

    cache = {"keys": torch.zeros(0, 4)}
    result = check_steps(lambda: step, [(x, cache) for (x,) in BATCHES[:3]], **QUIET)
    assert ["step 2 of 3" in found.text for found in result.failures] == [True] * is_wrong
    assert not cache["keys"].numel()


def test_other_batches_of_an_iterator_are_not_taken_for_rounding():
    def make():
        batches = itertools.cycle(torch.randn(37, 4))
        fetch = torch.compiler.disable(lambda: next(batches))
        return lambda: fetch().tanh()

    assert not check_steps(make, [()] * 3, **QUIET).failures
    with pytest.raises(NoVerdict, match="other values each time"):
        check_steps(make, [()] * 3, **changing_results(lambda out: out * 1.1))


def test_a_shared_batch_norm_is_refused_though_it_does_not_count_its_writes():
    mean, variance = torch.zeros(4), torch.ones(4)
    with pytest.raises(UsageError, match="does not make afresh"):
        check_steps(lambda: lambda x: nn.functional.batch_norm(x, mean, variance, training=True), BATCHES, **QUIET)
