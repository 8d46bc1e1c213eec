"""The attention rewrite crashes when the scores are divided by a 0-d tensor instead of a number."""

import torch


def f(q, k, v, bias, temperature):
    logits = q @ k.transpose(-2, -1) / temperature
    return torch.softmax(logits + bias, dim=-1) @ v


torch.manual_seed(0)
args = (*(torch.randn(1, 2, 8, 8) for _ in range(3)), torch.randn(8, 8), torch.tensor(2.0))
want = f(*args)
torch.testing.assert_close(torch.compile(f, fullgraph=True)(*args), want, atol=1e-4, rtol=1e-4)
