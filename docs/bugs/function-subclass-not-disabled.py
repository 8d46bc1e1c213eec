import torch


class Sub(torch.Tensor):
    def plain(self):
        with torch._C.DisableTorchFunctionSubclass():
            return self.clone()


def f(x):
    return x.plain()


x = torch.ones(2).as_subclass(Sub)
expected, actual = type(f(x)), type(torch.compile(f, backend="eager", fullgraph=True)(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: <class '__main__.Sub'> != <class 'torch.Tensor'>
