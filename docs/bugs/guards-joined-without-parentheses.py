import torch


def f(x):
    if (x.size(0) == 2) | (x.size(0) > 8):
        x = x * 10
    return x[:, :4].sum(1)  # This guards on the width, which the `or` then skips.


torch.compile(f, dynamic=True)(torch.ones(2, 3))
torch.compiler.reset()  # As in a new process, the next graph is looked up on disk.
x = torch.ones(2, 5)
expected = f(x).tolist()
actual = torch.compile(f, dynamic=True)(x).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [50.0, 50.0] != [40.0, 40.0]
