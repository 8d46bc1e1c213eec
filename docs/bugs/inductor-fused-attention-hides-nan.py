import torch


def f(q, k, v):
    q, k, v = (x.permute(0, 2, 1, 3) for x in (q, k, v))
    return (q @ k.transpose(-2, -1)).div(4).softmax(-1) @ v


q, k, v = (torch.ones(2, 3, 4, 16) for _ in range(3))
q[0, 0, 0, 0] = torch.nan
expected = f(q, k, v)[0, 0, 0, 0].item()
actual = torch.compile(f)(q, k, v)[0, 0, 0, 0].item()
assert str(actual) == str(expected), f"{actual} != {expected}"
# Output: AssertionError: 0.0 != nan
