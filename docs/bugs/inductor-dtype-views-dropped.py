import torch


def f(x):
    return x.view(-1, x.size(2)).view(torch.bfloat16).view(torch.int8)


x = torch.full((2, 2, 2), 254, dtype=torch.uint8)
expected = f(x)[0].tolist()
actual = torch.compile(f, backend="aot_eager_decomp_partition", dynamic=True)(x)[0].tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [254, 254] != [-2, -2]
