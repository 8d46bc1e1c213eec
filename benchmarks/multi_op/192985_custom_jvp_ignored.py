"""Under torch.func.jvp the compiler differentiates the forward of an autograd.Function and ignores its jvp."""

import torch


class Steep(torch.autograd.Function):
    @staticmethod
    def forward(a):
        return a.tanh()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, g):
        return g * 5

    @staticmethod
    def jvp(ctx, t):
        return t * 5


def f(a, t):
    return torch.func.jvp(Steep.apply, (a,), (t,))


a, t = torch.linspace(-1, 1, 5), torch.ones(5)
want = f(a, t)
torch.testing.assert_close(torch.compile(f, backend="aot_eager")(a, t), want)
