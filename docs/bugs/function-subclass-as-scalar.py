import torch


class Sub(torch.Tensor):
    pass


def f(n):
    return torch.arange(n)


torch._dynamo.config.capture_scalar_outputs = True
n = torch.tensor(3).as_subclass(Sub)
expected = type(f(n))
actual = type(torch.compile(f, backend="eager", fullgraph=True)(n))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: <class '__main__.Sub'> != <class 'torch.Tensor'>
