"""The attention rewrite takes any permute of the key for a transpose of its last two axes."""

import torch


def f(q, k, v):
    scores = torch.matmul(q.permute(0, 2, 1, 3), k.permute(0, 2, 3, 1)) * 0.3
    return scores.softmax(dim=-1).matmul(v.permute(0, 2, 1, 3))


torch.manual_seed(0)
q, k, v = (torch.randn(2, 4, 4, 8) for _ in range(3))
want = f(q, k, v)
torch.testing.assert_close(torch.compile(f)(q, k, v), want, atol=1e-4, rtol=1e-4)
