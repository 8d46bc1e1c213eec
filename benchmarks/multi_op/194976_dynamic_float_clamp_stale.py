"""Once a float argument has become dynamic, a clamp keeps using the value from an earlier call."""

import torch
import torch.nn.functional as F


def f(a, cap):
    left, right = torch.chunk(a, 2, dim=-1)
    left = F.silu(left).clamp(max=cap)
    return left * right.clamp(min=-cap, max=cap)


def run(fn, cap):
    leaf = a.clone().requires_grad_()
    out = fn(leaf, cap)
    return out, torch.autograd.grad(out.sum(), leaf)[0]


torch.manual_seed(0)
a = torch.randn(4, 16) * 8
compiled = torch.compile(f)
for cap in (1.0, 2.5, 4.0, 7.0, 2.5):
    torch.testing.assert_close(run(compiled, cap), run(f, cap), atol=1e-4, rtol=1e-4)
