"""What `check` and `check_export` must not pass, what they must not blame, and what they leave behind."""

import argparse
import copy
import dataclasses
import functools
import itertools
import random
import tempfile
from types import SimpleNamespace

import numpy
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

from shapefuzz import NoVerdict, check, check_export
from shapefuzz.checks.model.search.inputs import Inputs
from shapefuzz.checks.model.state import Snapshot
from shapefuzz.checks.model.trees import leaves
from shapefuzz.strategies.availability import has_compiler

QUIET = {"seed": 0, "max_examples": 1, "raise_exception": False}
# No dim varies, so a check compiles little.
FIXED = {**QUIET, "dynamic_shapes": (None,)}
ROWS = {**QUIET, "dynamic_shapes": ({0: Dim("rows", min=1, max=9)},)}
pytestmark = pytest.mark.filterwarnings("ignore")


@torch._dynamo.register_backend
def halves_results(graph, inputs):
    return lambda *args: [out / 2 for out in graph(*args)]


@torch._dynamo.register_backend
def halves_gradients(graph, inputs):
    return lambda *args: [(out + out.detach()) / 2 for out in graph(*args)]


@torch._dynamo.register_backend
def forgets_decay(graph, inputs):
    for node in graph.graph.find_nodes(op="call_method", target="mul_"):
        node.update_arg(1, 1.0)
    graph.recompile()
    return graph


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_snippet_fails(found, model, args):
    with pytest.raises(AssertionError, match=r"not (close|equal)"):
        exec(found.script, {"model": model, "args": args, "kwargs": {}})


def compiled_in_place(module, backend):
    module.compile(backend=backend)
    return module


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()


COMPILED = {
    "module": lambda backend: torch.compile(Sine(), backend=backend),
    "in place": lambda backend: compiled_in_place(Sine(), backend),
    "submodule": lambda backend: nn.Sequential(torch.compile(Sine(), backend=backend), nn.ReLU()),
    "closure": lambda backend: (lambda inner: lambda x: inner(x) + 1)(torch.compile(Sine().forward, backend=backend)),
}


@pytest.mark.parametrize("name", COMPILED)
def test_what_the_user_has_compiled_is_held_against_eager(name):
    model, args = COMPILED[name]("halves_results"), (torch.ones(()),)
    [found] = check(model, args, backend="eager", **QUIET).failures
    assert_snippet_fails(found, model, args)
    assert "compile.given" in check(COMPILED[name]("eager"), args, backend="eager", **QUIET).compared


def test_cond_over_a_closure_exports_and_has_its_gradients():
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(2, 2)

        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda h: self.linear(h), lambda h: h.cos(), (self.linear(x),))

    result = check(Branching(), (torch.ones(2, 2),), backend="eager", **FIXED)
    assert (result.failures, result.notes, list(result.compared)) == ([], [], ["compile.automatic", "export.nonstrict"])


@pytest.mark.parametrize(
    "switch",
    [
        lambda: torch._dynamo.config.patch(disable=True),
        lambda: torch._dynamo.config.patch(suppress_errors=True),
        lambda: torch.compiler.set_stance("force_eager"),
    ],
)
def test_export_does_not_pass_for_a_dynamo_that_is_switched_off(switch):
    with switch(), pytest.raises(NoVerdict, match="unset TORCH"):
        check(Sine(), (torch.ones(3),), **FIXED)


def test_a_broken_compiler_is_not_blamed_on_torch():
    with torch._inductor.config.patch({"cpp.cxx": ("false",)}), pytest.raises(NoVerdict, match=r"C\+\+ compiler"):
        check(Sine(), (torch.ones(3),), backend="inductor", **FIXED)


def test_random_results_pass_only_if_they_agree_under_one_seed():
    def noisy(x):
        return x + torch.rand_like(x)

    assert check_export(noisy, (torch.ones(2, 3),), shipped=lambda x: noisy(x), **ROWS).failures == []
    with pytest.raises(NoVerdict, match=r"in out, and no element can be judged: random"):
        check_export(noisy, (torch.ones(2, 3),), shipped=lambda x: noisy(noisy(x) * 0 + x), **ROWS)


def test_a_random_result_that_cancels_to_rounding_errors_is_compared():
    def remainder(x, *, order=lambda terms: terms):
        terms = x * torch.rand_like(x)
        return order(terms - terms.mean(0)).cumsum(0)[-1]

    result = check_export(remainder, (torch.randn(7, 5),), shipped=lambda x: remainder(x, order=torch.flipud), **FIXED)
    assert (result.failures, result.compared["export.shipped"].no_verdict) == ([], {})


NET = nn.Linear(3, 2).eval()


def through_a_global(x):
    return NET(x)


class Trainer:
    def __init__(self):
        self.parts = {"net": nn.Linear(3, 2)}

    def loss(self, x):
        return self.parts["net"](x).square().sum()


@pytest.mark.parametrize(
    "model", [NET, lambda x: through_a_global(x).tanh(), Trainer().loss, functools.partial(Trainer.loss, Trainer())]
)
def test_every_parameter_in_reach_has_its_gradient_compared(model):
    args = (torch.randn(2, 3),)
    [found] = check(model, args, backend="halves_gradients", **QUIET).failures
    assert "autograd.grad" in found.text
    assert_snippet_fails(found, model, args)


def test_a_graph_from_before_the_check_is_not_freed():
    weight = torch.randn(3, requires_grad=True)
    scale = weight.exp()
    assert "compile.automatic" in check(lambda x: x * scale, (torch.ones(3),), backend="aot_eager", **QUIET).compared
    scale.sum().backward()


def training():
    net = nn.Linear(3, 2, bias=False)
    optimizer = torch.optim.AdamW(net.parameters(), lr=0.1, weight_decay=0.5)
    run = SimpleNamespace(net=net, optimizer=optimizer, losses=[])
    run.scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    rows = torch.randn(4, 3)

    def step(scale):
        run.optimizer.zero_grad()
        loss = run.net(rows * scale).square().mean()
        loss.backward()
        run.optimizer.step()
        run.scheduler.step()
        run.losses.append(loss.item())
        return loss.detach()

    return run, step


def test_what_a_step_writes_to_the_weights_is_compared():
    (_, step), args = training(), (torch.tensor(2.0),)
    [found] = check(step, args, backend="forgets_decay", **QUIET).failures
    assert ".net.weight" in found.text
    assert_snippet_fails(found, step, args)


def test_a_right_step_passes_and_leaves_all_as_it_was():
    def state():
        tensors = [[p.detach(), p.grad] for p in run.net.parameters()], run.optimizer.state_dict()["state"]
        return copy.deepcopy((tensors, run.optimizer.param_groups[0]["lr"], run.scheduler.last_epoch, run.losses))

    run, step = training()
    step(torch.tensor(1.0))
    before = state()
    assert check(step, (torch.tensor(2.0),), backend="aot_eager", **QUIET).failures == []
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


CALLS = 0


def test_variables_and_generators_are_put_back():
    class Counter:
        total = 0

    count, own, others = 0, torch.Generator(), (random.Random(1), numpy.random.default_rng(1))

    def model(seen={}):  # noqa: B006
        global CALLS
        nonlocal count
        CALLS, count, Counter.total, seen[len(seen)] = CALLS + 1, count + 1, Counter.total + 1, None
        return (
            CALLS,
            count,
            Counter.total,
            len(seen),
            float(torch.rand((), generator=own)),
            [g.random() for g in others],
        )

    snapshot = Snapshot({"model": model})
    first = model()
    snapshot.restore()
    assert model() == first


def test_no_cache_or_folder_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    check(Sine(), (torch.ones(3),), backend="aot_eager", **FIXED)
    with pytest.raises(NoVerdict):
        check(lambda x: x.view(5), (torch.ones(3),), **FIXED)
    assert list(tmp_path.iterdir()) == []


def test_a_path_that_time_cuts_off_is_no_pass(monkeypatch):
    now = [0]
    monkeypatch.setattr("shapefuzz.checks.model.runner.time", SimpleNamespace(monotonic=lambda: now[0]))

    def slow(x):
        now[0] += 4
        return x.sin()

    with pytest.raises(NoVerdict, match=r"the time was up on export.shipped after 3 of"):
        check_export(Sine(), (torch.ones(4, 3),), shipped=slow, time=10, **ROWS)


def off_by(errors):
    """An artefact for Sine, with an error at some numbers of rows. None stands for all others."""
    return lambda x: x.sin() + errors.get(len(x), errors.get(None, 0))


@pytest.mark.parametrize("accepted", [{1: 0.01}, {None: 0.01}])
@pytest.mark.parametrize("more", [{}, {9: torch.nan}, {9: 0.01, 1: 0}, {1: 50}])
def test_an_id_with_no_line_accepts_only_that_error(accepted, more):
    call = Sine(), (torch.linspace(1, 2, 12).view(4, 3),)
    [found] = check_export(*call, shipped=off_by(accepted), **ROWS).failures
    assert bool(check_export(*call, shipped=off_by(accepted | more), accept=found.id, **ROWS).failures) == bool(more)


class Bare(torch.Tensor):
    pass


def test_copies_of_the_arguments_share_what_the_arguments_share():
    base = torch.arange(8.0)
    given = (base[:4], TwoTensor(base[2:6], torch.ones(8)[2:6]), nn.Parameter(base), base.as_subclass(Bare), base)
    inputs = Inputs(Sine(), given, None)
    view, two, parameter, bare, whole = copies = inputs.build(inputs.example)[0]
    whole[3] = -1
    assert [type(made) for made in copies] == [type(tensor) for tensor in given]
    assert [view[3], two.a[1], parameter[3], bare[3], base[3]] == [-1, -1, -1, -1, 3]
    assert view._base is whole is two.a._base


def test_views_of_one_base_have_their_gradients_compared():
    base = torch.randn(6, requires_grad=True)
    call = lambda a, b: (a[1:], a * b), (base[:4], base[2:])
    assert check(*call, backend="aot_eager", **QUIET).failures == []
    assert "args[0]._base" in check(*call, backend="halves_gradients", **QUIET).failures[0].text


def test_a_subclass_need_not_support_deepcopy():
    assert check_export(Sine(), (torch.ones(4, 3).as_subclass(Bare),), **ROWS).compared


def test_jagged_arguments_stay_of_one_size():
    first = torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(1, 3)], layout=torch.jagged)
    inputs = Inputs(Sine(), (first, first * 2), None)
    assert torch.add(*inputs.build(inputs.example)[0]).values().unique().tolist() == [3]


def test_the_smallest_write_of_a_custom_op_is_found_and_shown():
    @torch.library.custom_op("verdicts_of_models::nudging", mutates_args=())
    def nudging(x: torch.Tensor) -> torch.Tensor:
        return x.copy_(x.nextafter(x + 1)).clone()

    nudging.register_fake(torch.empty_like)
    model, args = lambda x: nudging(x + 1), (torch.ones(3),)
    found = check(model, args, backend="eager", **FIXED).failures[0]
    assert found.aspect == "undeclared mutation"
    assert_snippet_fails(found, model, args)


def test_a_snippet_makes_the_earlier_calls_that_the_fault_needs():
    @torch._dynamo.register_backend
    def wrong_once_dynamic(graph, inputs):
        is_dynamic = any(isinstance(value, torch.SymInt) for value in inputs)
        return halves_results(graph, inputs) if is_dynamic else graph

    model, args = Sine(), (torch.ones(3),)
    [found] = check(model, args, backend="wrong_once_dynamic", **QUIET).failures
    assert "; then" in found.inputs
    assert_snippet_fails(found, model, args)


def test_an_artefact_that_returns_a_fake_tensor_fails():
    mode = torch._subclasses.FakeTensorMode()
    [found] = check_export(Sine(), (torch.ones(2, 3),), shipped=lambda x: mode.from_tensor(x), **ROWS).failures
    assert "out is a fake tensor" in found.actual


def test_a_step_with_torch_func_passes():
    def step(weight):
        return weight - torch.func.grad(lambda w: (w * w).tanh().sum())(weight)

    assert check(step, (torch.tensor(0.5),), backend="eager", **QUIET).failures == []


def test_an_int_may_be_declared_dynamic():
    result = check_export(lambda x, n: x * n, (torch.ones(3), 4), dynamic_shapes=(None, Dim.DYNAMIC), **QUIET)
    assert result.failures == []
    assert result.compared["export.nonstrict"].ranges["n"][1] > 100


def _advances_in_eager(x, cache):
    if not torch.compiler.is_compiling():
        cache.position += 1
    return x + 1


def _draws_in_eager(x, generator):
    if not torch.compiler.is_compiling():
        generator.random()
    return x + 1


def _notes_compiling(x, cache):
    cache.position += 1
    cache.is_compiled = torch.compiler.is_compiling()
    return x + 1


@pytest.mark.parametrize(
    ("function", "argument", "address"),
    [
        (_advances_in_eager, SimpleNamespace(position=0), "args[1].position"),
        (_draws_in_eager, random.Random(0), "hash(args[1].getstate()[1])"),
        (_notes_compiling, SimpleNamespace(position=0, is_compiled=False), None),
    ],
)
def test_the_python_state_that_eager_changes_in_an_argument_is_compared(function, argument, address):
    failures = check(function, (torch.ones(2), argument), backend="eager", paths=["compile"], **QUIET).failures
    assert [address in failure.text for failure in failures] == [True] * bool(address)


@pytest.mark.skipif(not has_compiler(), reason="it needs a C++ compiler")
@pytest.mark.parametrize("is_faulty", [True, False])
def test_inductors_own_code_for_random_ops_is_tried(is_faulty):
    def widen(graph):
        if is_faulty and not torch._inductor.config.fallback_random:
            [output] = graph.find_nodes(op="output")
            with graph.inserting_before(output):
                cast = torch.ops.prims.convert_element_type.default
                output.update_arg(0, (graph.call_function(cast, (output.args[0][0], torch.float64)),))

    with torch._inductor.config.patch(post_grad_custom_post_pass=widen):
        result = check(lambda x: x + torch.rand_like(x), (torch.ones(4),), backend="inductor", **FIXED)
    assert [(found.variant, found.aspect) for found in result.failures] == [
        ("inductor.own_random", "dtype")
    ] * is_faulty


def _wraps_in_eager(x, cache):
    cache.position += 1
    return x + (cache.position if torch.compiler.is_compiling() else cache.position % 3)


def test_arguments_that_a_call_changes_are_passed_again_and_the_snippet_does_so_too():
    args, options = (torch.ones(2), SimpleNamespace(position=0)), {**QUIET, "max_examples": 12}
    [found] = check(_wraps_in_eager, args, backend="eager", paths=["compile"], **options).failures
    assert found.inputs.count("the same arguments again") == 2
    with torch._dynamo.config.patch(recompile_limit=8), pytest.raises(AssertionError, match="not close"):
        exec(found.script, {"model": _wraps_in_eager, "args": args, "kwargs": {}})


class _BranchesWithinALine(nn.Module):
    def forward(self, x):
        scale = 2 if x.size(0) > 1 else 3  # The mistake.
        return x * scale


class _HasOtherCodeForExport(nn.Module):
    def forward(self, x):
        if not torch.compiler.is_exporting():
            return x.abs()
        return self.portable_abs(x) + 0

    def portable_abs(self, x):
        return x.relu()  # The mistake.


@pytest.mark.parametrize("model", [_BranchesWithinALine(), _HasOtherCodeForExport()])
def test_the_line_is_the_one_with_the_mistake(model):
    [found] = check_export(model, (torch.linspace(-1, 1, 4),), **ROWS).failures
    assert found.program.endswith("# The mistake.")


AOT = {**FIXED, "backend": "aot_eager", "paths": ["compile"]}


class Keeping(nn.Module):
    """Calls `keep` outside the graph."""

    def __init__(self, keep):
        super().__init__()
        self.keep = torch.compiler.disable(keep)
        self.online, self.target = nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)
        self.register_buffer("cache", torch.zeros(3, 4))

    def forward(self, x):
        out = self.online(x) - self.target(x)
        self.keep(self, out)
        return out


def test_a_weight_that_is_given_the_memory_of_another_gets_its_own_back():
    model = Keeping(lambda model, out: setattr(model.target.weight, "data", model.online.weight.data))
    before = copy.deepcopy(model.state_dict())
    with torch.no_grad():
        assert not check(model, (torch.randn(3, 4),), **AOT).failures
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.target.weight.data_ptr() != model.online.weight.data_ptr()


def test_a_buffer_does_not_stay_in_the_graph_of_a_check():
    model = Keeping(lambda model, out: model.cache.copy_(out))
    assert not check(model, (torch.randn(3, 4),), **AOT).failures
    assert not model.cache.requires_grad


def test_slots_namespaces_and_attributes_of_tensors_are_put_back():
    @dataclasses.dataclass(slots=True)
    class Statistics:
        total: torch.Tensor
        calls: int = 0

    model = nn.Linear(2, 2)
    model.statistics, model.options = Statistics(torch.zeros(())), argparse.Namespace(step=0)
    model.weight.uses = torch.zeros(())
    state = Snapshot({"model": model})
    model.statistics.total += 1
    model.statistics.calls = model.options.step = 1
    model.weight.uses += 1
    state.restore()
    assert [model.statistics.total, model.statistics.calls, model.options.step, model.weight.uses] == [0, 0, 0, 0]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this release has no TorchScript")
def test_the_state_of_a_scripted_sequence_has_addresses_that_python_takes():
    model = torch.jit.script(nn.Sequential(nn.BatchNorm1d(2)))
    holders = Snapshot({"model": model}).reach.holders
    assert any(eval(at, {"model": model}) is model.state_dict(keep_vars=True)["0.running_mean"] for at in holders)


def test_a_large_buffer_that_is_written_through_data_at_other_sizes_is_compared():
    average = torch.ones(100, 64)

    def model(x):
        if x.size(0) > 6:
            average.data.mul_(0.9)
        return x + 1

    assert check(model, (torch.ones(2),), backend="forgets_decay", paths=["compile"], **ROWS).failures
    assert average.eq(1).all()


@pytest.mark.parametrize(
    ("compiled", "fails"), [(torch.clone, False), (torch.detach, True), (lambda loss: None, False)]
)
def test_a_loss_that_a_module_keeps_has_its_gradient_compared(compiled, fails):
    class Mixture(nn.Linear):
        def forward(self, x):
            weights = super().forward(x).softmax(-1)
            loss = weights.square().sum()
            self.loss = compiled(loss) if torch.compiler.is_compiling() else loss
            return weights

    assert bool(check(Mixture(4, 3), (torch.randn(5, 4),), **AOT).failures) == fails


def test_gradients_are_compared_through_a_reentrant_checkpoint():
    class Checkpointed(nn.Linear):
        def forward(self, x):
            return checkpoint(torch.sin, super().forward(x), use_reentrant=True) * 3

    model, args = Checkpointed(4, 4), (torch.randn(5, 4),)
    assert not check(model, args, **AOT).failures
    (found,) = check(model, args, **{**AOT, "backend": "halves_gradients"}).failures
    assert model.weight.grad is None
    assert_snippet_fails(found, model, args)


def test_the_gradient_that_a_call_leaves_on_an_argument_is_compared():
    def attack(x):
        x.sin().sum().backward()
        return x.detach()

    args = (torch.randn(3, requires_grad=True),)
    assert not check(attack, args, **AOT).failures
    assert "args[0].grad" in check(attack, args, **{**AOT, "backend": "halves_gradients"}).failures[0].text


def test_an_array_of_text_gives_plain_values():
    assert dict(leaves(numpy.array(["a.jpg"]), "out")) == {"out.tolist()[0]": "a.jpg"}


def test_a_float_of_numpy_is_compared_as_a_number():
    with_metric = torch.compiler.disable(lambda scores: (scores, numpy.float64("nan")))
    assert not check(lambda x: with_metric(x.tanh()), (torch.ones(2),), **AOT).failures


def test_the_plain_values_of_a_returned_object_are_compared():
    def model(x):
        return SimpleNamespace(logits=x + 1, length=x.size(0) + torch.compiler.is_compiling())

    assert "out.length" in check(model, (torch.ones(3),), **AOT).failures[0].text


def test_a_static_export_has_to_take_any_data_of_its_own_size():
    class Positives(nn.Module):
        def forward(self, x):
            kept = x[x > 0]
            if torch.compiler.is_exporting():
                torch._check(kept.size(0) > 0)
            return kept.sum()

    assert check_export(Positives(), (torch.randn(4, 3),), **{**QUIET, "max_examples": 14}).failures


def test_a_model_that_does_not_repeat_itself_has_no_verdict():
    batches = itertools.cycle(torch.randn(37, 4))
    fetch = torch.compiler.disable(lambda: next(batches))
    with pytest.raises(NoVerdict, match="other values each time"):
        check(lambda x: (x + fetch()).tanh(), (torch.ones(4),), **AOT)


class Difference(torch.nn.Module):
    def forward(self, query, memory):
        return query - 2 * memory


def test_an_export_from_one_tensor_passed_twice_is_tried_with_two():
    x = torch.randn(3, 2)
    (found, *_) = check_export(Difference(), (x,), {"memory": x}, **QUIET).failures
    assert "another tensor for kwargs['memory']" in found.text
    assert not check_export(Difference(), (x, x + 1), **QUIET).failures
    assert not check(Difference(), (x, x), backend="aot_eager", **QUIET).failures
