"""`check` and `check_export`. benchmarks/models.py checks the twins at full length, and the zoo."""

import dataclasses
import math
import threading

import example_models
import pytest
import torch
from example_models import BATCH, PAIRS, SHAPES, example
from torch import nn
from torch.export import Dim
from torch.testing._internal.two_tensor import TwoTensor

from shapefuzz import NoVerdict, check, check_export

QUICK = {"seed": 0, "max_examples": 4}
COMPILE = {**QUICK, "backend": "eager"}
pytestmark = pytest.mark.filterwarnings("ignore")


@torch._dynamo.register_backend
def flips_cumsum(graph, inputs):
    """A backend with a planted fault."""
    wrong = torch.fx.GraphModule(graph, torch.fx.Graph())
    wrong.graph.output(wrong.graph.graph_copy(graph.graph, {}))
    for node in wrong.graph.find_nodes(op="call_method", target="cumsum"):
        node.target = "cumprod"
    wrong.recompile()
    return wrong


@pytest.mark.parametrize("name", PAIRS)
def test_a_mistake_is_found_at_its_line_and_its_snippet_fails(name):
    pair = PAIRS[name]
    with torch.no_grad():
        [found] = pair.check(pair.given(), seed=0, max_examples=20).failures
    assert found.location == pair.location
    assert found.fault == ("the shipped artefact" if name == "Windowed" else "your code")
    if pair.how == "export":
        with pytest.raises(Exception, match=r"not close|Constraints violated"):
            exec(found.script, pair.given())


@pytest.mark.parametrize("name", [name for name, pair in PAIRS.items() if pair.how == "export"])
def test_a_twin_passes_over_the_declared_range(name):
    result = PAIRS[name].check(PAIRS[name].given(twin=True), seed=0, max_examples=12)
    [compared] = result.compared.values()
    assert (result.findings, compared.ranges) == ([], {"batch": (1, 16), "length": (1, 256)})


def test_the_input_is_the_smallest_and_a_finding_can_be_accepted():
    model = example_models.AsksForInt().eval()
    [found] = check_export(model, example(), dynamic_shapes=SHAPES, raise_exception=False, **QUICK).findings
    assert found.inputs == "ids=int64[1, 101], mask=int64[1, 101]"
    result = check_export(model, example(), dynamic_shapes=SHAPES, accept=[found.id, "gone"], **QUICK)
    assert [report.id for report in result.accepted] == [found.id]
    assert "accepted, but not found: gone" in result.notes


def test_past_an_accepted_refusal_the_range_that_export_takes_is_compared():
    call = example_models.GrowsTable().eval(), example()
    [found] = check_export(*call, dynamic_shapes=SHAPES, raise_exception=False, **QUICK).findings
    result = check_export(*call, dynamic_shapes=SHAPES, accept=found.id, **QUICK)
    assert result.compared["export.nonstrict"].ranges["length"][1] <= 48


def test_a_model_with_no_backward_is_still_compared():
    result = check(lambda x: x.exp().add_(1), (torch.randn(3, requires_grad=True),), **COMPILE)
    assert "compile.automatic" in result.compared
    assert any(note.startswith("gradients are not compared") for note in result.notes)


def test_a_fault_of_the_backend_fails_the_check_and_is_torchs():
    def model(x):
        doubled = x * 2
        running = doubled.cumsum(0)
        return running + 1

    given = {"model": model, "args": (torch.randn(4),), "kwargs": {}}
    [found] = check(model, given["args"], backend="flips_cumsum", raise_exception=False, **QUICK).findings
    assert (found.fault, found.program, found.inputs) == ("torch", "running = doubled.cumsum(0)", "x=float32[2]")
    with pytest.raises(AssertionError, match="not close"):
        exec(found.script, given)


def test_a_wrong_gradient_is_found():
    def model(x):
        return x.sin() + (x.detach() if torch.compiler.is_compiling() else x)

    given = {"model": model, "args": (torch.randn(3, requires_grad=True),), "kwargs": {}}
    [found] = check(model, given["args"], raise_exception=False, **COMPILE).findings
    assert "autograd.grad" in found.text
    with pytest.raises(AssertionError, match="not close"):
        exec(found.script, given)


def test_aliasing_is_varied_and_arguments_stay_as_they_were():
    def program(written, read):
        """Eager reads after the write and the compiled function before it, which shows only if the two overlap."""
        before = read * 2
        written.add_(10)
        return before if torch.compiler.is_compiling() else read * 2

    args = (torch.arange(5.0), torch.ones(5))
    worst = check(program, args, raise_exception=False, **COMPILE).findings[0]
    assert (worst.path, worst.aspect, worst.severity) == ("compile", "values", "wrong")
    assert args[0].tolist() == [0, 1, 2, 3, 4]


class Cache:
    def __init__(self, keys):
        self.keys = keys


@dataclasses.dataclass(frozen=True)
class Batch:
    tokens: torch.Tensor
    mask: torch.Tensor


def test_dims_that_go_together_are_learnt_through_dataclasses_and_caches():
    weight = torch.randn(4, 4)

    def step(batch, cache):
        cache.keys = torch.cat([cache.keys, batch.tokens @ weight], 1)
        return (cache.keys * batch.mask[..., None]).sum(1)

    cache = Cache(torch.randn(2, 5, 4))
    result = check(step, (Batch(torch.randn(2, 3, 4), torch.ones(2, 8, dtype=torch.bool)), cache), **COMPILE)
    names = ("batch.tokens.size(0)", "batch.tokens.size(1)", "cache.keys.size(1)")
    assert result.compared["compile.automatic"].ranges == dict.fromkeys(names, (1, 129))
    assert cache.keys.shape == (2, 5, 4)


def test_a_mask_stays_with_its_tokens_though_eager_takes_one_of_any_length():
    def model(ids, mask, target):
        assert mask.size(1) == ids.size(1) or not torch.compiler.is_compiling()
        return ids.sum() + mask.sum() + target.sum()

    ids = torch.arange(14).view(2, 7) + 3
    # 7 is also 2 + 5, as if the mask spanned the batch and the target.
    assert check(model, (ids, torch.ones_like(ids), ids[:, :5].clone()), **COMPILE).compared


ORDINARY = {
    "attention": (lambda q, k: (q @ k.mT / math.sqrt(q.size(-1))).softmax(-1), lambda: [torch.randn(2, 5)] * 2),
    "dropout": (nn.Dropout(0.5), lambda: [torch.randn(4)]),
    "branch": (lambda x: x * 2 if x.size(0) > 4 else x.sum(0), lambda: [torch.randn(4)]),
    "cond": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), lambda: [torch.randn(4)]),
    "int": (lambda x, n: x[:n] * n, lambda: [torch.randn(4), 3]),
    "subclass": (lambda x: x.cumsum(0), lambda: [TwoTensor(torch.randn(4), torch.randn(4))]),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_code_passes(name):
    function, args = ORDINARY[name]
    result = check(function, args(), **QUICK, backend="aot_eager")
    assert max(high for _, high in result.compared["compile.automatic"].ranges.values()) > 128


def test_a_module_need_not_be_copyable_and_is_left_as_it_was():
    model = nn.Sequential(nn.utils.weight_norm(nn.Linear(3, 3)), nn.BatchNorm1d(3))
    model.lock = threading.Lock()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert check(model, (torch.randn(4, 3),), **COMPILE).compared
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert [parameter.grad for parameter in model.parameters()] == [None] * 5


def test_a_pass_says_what_it_did_not_prove(capsys):
    def model(x):
        rows = [row.sum() for row in x]
        return torch.stack(rows) + torch.arange(20.0)[: x.size(1)].dot(x[0])

    check(model, (torch.randn(2, 3),), **COMPILE)
    printed = capsys.readouterr().err
    assert f"x.size(0) is pinned by {__file__}:{model.__code__.co_firstlineno + 1}" in printed
    assert "not tried: x.size(1) above 20: eager raises RuntimeError" in printed


def test_no_verdict_is_an_error_and_never_a_pass():
    hidden = torch.compiler.disable(lambda x: x if x.sum() > 0 else -x)
    with pytest.raises(NoVerdict, match="eager gives no result"):
        check(lambda x: x.view(5), (torch.ones(3),), **COMPILE)
    with pytest.raises(NoVerdict, match="Dynamo compiled nothing"):
        check(lambda x: hidden(x), (torch.ones(3),), **COMPILE)
    with pytest.raises(NoVerdict, match="the time was up"):
        check(torch.neg, (torch.ones(3),), time=1e-9, **COMPILE)


def test_a_graph_break_is_named_and_the_rest_is_compared():
    result = check(lambda x: x * 2 if x.sum() > 0 else -x, (torch.ones(3),), **COMPILE)
    assert "compile.automatic" in result.compared
    assert "export.nonstrict" in result.inconclusive
    assert any(note.startswith(f"graph break at {__file__}") for note in result.notes)


def test_derived_dims_keep_their_relation():
    class Differences(nn.Module):
        def forward(self, edges, heights):
            return (edges[1:] - edges[:-1]) * heights

    count = Dim("count", min=2, max=40)
    shapes = {"edges": {0: count + 1}, "heights": {0: count}}
    result = check_export(Differences(), (torch.randn(5), torch.randn(4)), dynamic_shapes=shapes, **QUICK)
    compared = result.compared["export.nonstrict"]
    assert (compared.ranges, compared.no_verdict) == ({"count": (2, 40)}, {})


def test_a_shipped_file_brings_its_own_ranges(tmp_path):
    model = example_models.Encoder().eval()
    torch.export.save(example_models.exported(model), tmp_path / "model.pt2")
    result = check_export(model, example(), shipped=tmp_path / "model.pt2", **QUICK)
    assert result.compared["export.shipped"].ranges == {"ids.size(0)": (1, 16), "ids.size(1)": (1, 256)}


def test_an_automatic_dim_excuses_no_refusal_within_a_named_one():
    model, x = nn.ReLU(), torch.ones(4, 3)
    narrow = torch.export.export(model, (x,), dynamic_shapes=({0: Dim("batch", max=8), 1: Dim.AUTO},))
    with pytest.raises(AssertionError, match=r"float32\[9, 3\]"):
        check_export(model, (x,), dynamic_shapes=({0: Dim("batch", max=16), 1: Dim.AUTO},), shipped=narrow, **QUICK)


def test_the_tensors_of_a_distribution_are_compared():
    def policy(x):
        return torch.distributions.Normal(x + torch.compiler.is_compiling(), 1.0, validate_args=False)

    with pytest.raises(AssertionError, match=r"out\.loc"):
        check(policy, (torch.ones(2),), **COMPILE)


def test_a_result_that_cannot_be_read_is_no_pass():
    with pytest.raises(NoVerdict, match="what the model returns"):
        check(lambda x: iter([x + 1]), (torch.ones(2),), **COMPILE)


def test_export_cannot_pass_in_place_of_a_backend_that_ran_nothing():
    with pytest.raises(NoVerdict, match=r"compile\.automatic reached no verdict"):
        check(lambda x: x, (torch.ones(2),), **COMPILE)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dynamic_shapes": {"nonesuch": {0: BATCH}}}, "dynamic_shapes does not fit"),
        ({"dynamic_shapes": ({0: Dim("many", min=5)},)}, "outside its declared range"),
        ({"shipped": 3}, "shipped must be"),
        ({"shipped": "absent.pt2"}, "cannot be loaded"),
        ({"time": "5s"}, "time must be"),
        ({"accept": 3}, "accept must list"),
    ],
)
def test_bad_settings_say_what_to_write(settings, message):
    with pytest.raises(ValueError, match=message):
        check_export(nn.ReLU(), (torch.ones(2),), **settings)


def test_the_command_checks_an_export_and_survives_a_segfault(shapefuzz_cli, tmp_path):
    (tmp_path / "fragile.py").write_text(
        "import ctypes, torch\n"
        "def model(x):\n"
        "    if x.size(0) > 20:\n"
        "        ctypes.string_at(0)\n"
        "    return x + 1\n"
        "example_args = (torch.ones(3),)\n"
        "dynamic_shapes = ({0: torch.export.Dim('n', max=64)},)\n"
    )
    ran = shapefuzz_cli("check", "fragile.py:model", "--export")
    assert (ran.status, "segfault in eager" in ran.out, "fragile.py:4" in ran.out) == (1, True, True), ran
