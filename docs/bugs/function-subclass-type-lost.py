import torch


class Doubling(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs or {})
        return torch.mul(result, 2) if func is torch.Tensor.neg else result


def f(x):
    return x.neg()


x = torch.ones(2).as_subclass(Doubling)
expected, actual = type(f(x)), type(torch.compile(f, backend="eager", fullgraph=True)(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: <class 'torch.Tensor'> != <class '__main__.Doubling'>
