import torch


def f(q, k, v):
    q, k, v = (x.permute(0, 2, 1, 3) for x in (q, k, v))
    weights = (q @ k.transpose(-2, -1)).div(4).softmax(-1)
    return weights.half() @ v.half()


q, k, v = (torch.ones(2, 4, 8, 16) for _ in range(3))
expected = f(q, k, v).dtype
actual = torch.compile(f)(q, k, v).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float32 != torch.float16
