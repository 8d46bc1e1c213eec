"""The way to a GPU and back, with the CPU in the GPU's place. `tests/campaign/test_gpu.py` has the real one."""

import pytest
import torch
from making import case, tensor

from shapefuzz.oracles.devices import EagerOnBoth
from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.paths.triton import on_device
from shapefuzz.oracles.skips import Skip, Skipped


@pytest.fixture(autouse=True)
def _own_cudnn_flags():
    with torch.backends.cudnn.flags():
        yield


def test_the_function_gets_copies_with_the_same_layouts_and_aliases():
    base, seen = torch.arange(12.0), []
    first, second = base[2:8].view(2, 3).t(), base[1:2].expand(4)
    on_device(lambda *args: seen.extend(args) or {}, "cpu")(first, second, first, 3)
    assert [(t.stride(), t.storage_offset(), t.tolist()) for t in seen[:2]] == [
        ((1, 3), 2, first.tolist()),
        ((0,), 1, [1.0] * 4),
    ]
    assert seen[0].untyped_storage() is seen[1].untyped_storage() is not base.untyped_storage()
    assert (seen[2] is seen[0], seen[3]) == (True, 3)


def test_writes_and_views_come_back_to_the_inputs():
    x = torch.zeros(4)
    out = on_device(lambda x: {"view": x.add_(1)[1:], "fresh": (x * 1j).conj()}, "cpu")(x)
    assert x.tolist() == [1] * 4
    assert (out["view"].untyped_storage() is x.untyped_storage(), out["view"].storage_offset()) == (True, 1)
    assert out["fresh"].tolist() == [-1j] * 4


def test_gradients_come_back_to_the_inputs():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    on_device(lambda x: {"v0": x * x}, "cpu")(x)["v0"].sum().backward()
    assert x.grad.tolist() == [2, 4]


def wrong_positions(compiled, eager_on_device=None, step="v0 = x0.mul(2)"):
    subject = case([tensor("x0", 3)], step)
    eager = EagerOnBoth(Eager(subject), "cpu")
    if eager_on_device:
        # Only the function that is sent to the device runs under a device's context.
        on_cpu = eager.program
        eager.program = lambda x: eager_on_device(x) if torch._C._len_torch_function_stack() else on_cpu(x)
    sample = eager.sample("call", subject.inputs, compiled)
    return [at for mismatch in sample.mismatches.values() for at in mismatch.wrong]


def test_a_difference_counts_where_eager_agrees_on_both_devices():
    assert wrong_positions(lambda x: {"v0": x * 2}) == []
    assert wrong_positions(lambda x: {"v0": x.abs() * 2}) == [1]


@pytest.mark.parametrize(
    "eager_on_device", [lambda x: {"v0": x * 3}, lambda x: {"v0": x.double() * 2}, lambda x: {"v0": x.view(2)}]
)
def test_there_is_no_verdict_where_eager_differs_between_the_devices(eager_on_device):
    with pytest.raises(Skipped, match=Skip.DEVICES_DIFFER):
        wrong_positions(lambda x: {"v0": x * 3}, eager_on_device)


def test_what_the_cpu_refuses_never_gets_to_the_device():
    with pytest.raises(Skipped, match=Skip.REFUSED_ON_CPU):
        wrong_positions(pytest.fail, step="v0 = x0.select(0, 7)")
