"""A backend that changes one element by more than rounding could, behind each way to get a verdict.

Nothing here uses shapefuzz's tolerance. How far rounding can move an element is measured in float64.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from mmap import mmap
from random import Random

import torch
import torch.nn.functional as F
from making import case, dynamo_backend, tensor

import shapefuzz
from shapefuzz.oracles.judge import judge

# Each takes and gives a matrix of four rows.
ON_ANY_DTYPE = (
    "{}.neg()", "{}.mul(3)", "{0}.add({0}.flip(0))", "{}.cumsum(1)", "{}.roll(1, 1)", "{}.sort(1)[0]", "{}.abs()",
    "torch.cat([{0}, {0}.neg()], 1)", "{}[[2, 0, 3, 3]]", "{0}.where({0}.gt(0), {0}.flip(1))", "{}.relu()",
    "{0}.sub({0}.amax(0))", "torch.empty_like({0}).index_copy(0, torch.tensor([3, 2, 1, 0]), {0})",
)  # fmt: skip
ON_FLOATS = (
    "{}.tanh()", "{}.div(7)", "{}.abs().sqrt()", "{}.softmax(1)", "{}.sigmoid()", "F.silu({})", "{0}.mm({0}.t())",
    "{0}.sub({0}.mean(1, True))", "F.normalize({})", "F.max_pool1d({}, 2, 1)", "F.dropout({}, 0.5)",
    "{0}.mul(torch.randint(1, 99, {0}.size()))", "{}.topk(3, sorted=False)[0]",
)  # fmt: skip
SCALES = {
    "float32": (1e-30, 1e-8, 1, 1e8, 1e30), "float64": (1e-200, 1e-8, 1, 1e100), "bfloat16": (1e-20, 1e-3, 1, 1e20),
    "float16": (1e-2, 1, 1e3), "int64": (100, 1e16),
}  # fmt: skip
# A lie is at least this many times as large as what one rounding error in each step does to the element.
TIMES_ROUNDING = 64


@dataclass
class Liar:
    """It lies about the `target` at the example alone. `told` has the right value and what it added, once it has."""

    seed: int
    steps: list[str]
    dtype: str
    scale: float
    target: str
    kind: str
    told: Sequence[float] = field(init=False, repr=False)
    example: torch.Tensor = field(init=False, repr=False)

    def __post_init__(self):
        self.told = memoryview(mmap(-1, 16)).cast("d")  # `check_op` runs in a fork.
        drawn = torch.randn(4, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(self.seed))
        self.example = (drawn * self.scale).to(getattr(torch, self.dtype))

    def function(self):
        body = "".join(f"    x = {step.format('x')}\n" for step in self.steps)
        namespace = {"torch": torch, "F": F}
        exec(f"def program(x):\n{body}    return x", namespace)
        return namespace["program"]

    def _rounded_otherwise(self, state, run, tangent):
        """In float64, with the input, each result and each gradient moved by one rounding error of the real dtype."""
        generator, eps = torch.Generator().manual_seed(run), torch.finfo(self.example.dtype).eps

        def moved(value):
            return value * (1 + eps * (torch.randint(2, value.shape, generator=generator).double() * 2 - 1))

        with torch.random.fork_rng(), torch.enable_grad():
            torch.set_rng_state(state)
            value = leaf = self.example.double().requires_grad_()
            for step in self.steps:
                code = step.format("moved(x)")
                value = moved(eval(code, {"torch": torch, "F": F, "moved": moved, "x": value}))
            return value.detach() if tangent is None else torch.autograd.grad(value, leaf, tangent.double())[0]

    def _lie(self, right, state, tangent=None):
        """What to add to the right values. It is all zeros if no element has a value that rounding leaves alone."""
        right, offset = right.detach(), torch.zeros(right.shape, dtype=right.dtype)
        position = self.seed * 7 % right.numel()
        value = right.flatten()[position].item()
        change = 1
        if right.is_floating_point():
            limits, largest = torch.finfo(right.dtype), float(right.abs().max())
            runs = [] if self.target == "input" else [self._rounded_otherwise(state, n, tangent) for n in range(8)]
            errors = [abs(run.flatten()[position].item() - value) for run in runs]
            change = TIMES_ROUNDING * max(*errors, limits.eps * abs(value), 0) or largest / 4
            # torch.testing takes 1e-7 of a float64 for rounding, since kernels have constants of float32.
            change = max(change, 1e-6 * abs(value))
            if not (math.isfinite(sum(errors) + largest) and limits.tiny < change <= largest < limits.max / 4):
                return offset
            across_zero = -math.copysign(max(2 * abs(value), change), value)
            change = {"near": change, "nan": math.nan, "sign": across_zero}[self.kind]
        offset.view(-1)[position] = change
        self.told[0], self.told[1] = value, change
        return offset

    def run(self, function, x):
        """`function(x)`, but for the lie."""
        if x.dtype != self.example.dtype or not x.equal(self.example):
            return function(x)
        state, tangents = torch.get_rng_state(), []
        if self.target == "gradient" and x.requires_grad and torch.is_grad_enabled():
            x = x.view_as(x)
            x.register_hook(lambda gradient: gradient + self._lie(gradient, state, tangents[-1]))
            result = function(x).clone()
            result.register_hook(tangents.append)
            return result
        result = function(x)
        if self.target == "input":
            x.data.add_(self._lie(x, state))
        return result + self._lie(result, state) if self.target == "output" else result

    def compiled(self, graph):
        def run(*args):
            given = [position for position, arg in enumerate(args) if torch.is_tensor(arg)]
            if len(given) != 1 or len(graph.graph.output_node().args[0]) != 1:
                return graph(*args)
            at = given[0]
            return (self.run(lambda x: graph(*args[:at], x, *args[at + 1 :])[0], args[at]),)

        return run


def _campaign(liar, backend):
    values = liar.example.flatten().tolist()
    x = tensor("x0", 4, 6, dtype=liar.dtype, values=values, requires_grad=liar.target == "gradient")
    steps = [f"v{n} = {step.format(f'v{n - 1}' if n else 'x0')}" for n, step in enumerate(liar.steps)]
    subject = case([x], *steps, variant="compile.static", outputs=[f"v{len(steps) - 1}"])
    return any("values" in f.property_name for f in judge(replace(subject, backend=backend), probing=False).findings)


def _fails(check, *args, **options):
    try:
        return bool(check(*args, seed=0, max_examples=1, raise_exception=False, **options).failures)
    except shapefuzz.NoVerdict:
        return False


def _check(liar, backend):
    x = liar.example.clone().requires_grad_(liar.target == "gradient")
    return _fails(shapefuzz.check, liar.function(), (x,), backend=backend, dynamic_shapes=[{}])


def _check_export(liar, backend):
    function, x = liar.function(), liar.example.clone()
    return _fails(shapefuzz.check_export, function, (x,), shipped=lambda x: liar.run(function, x), dynamic_shapes=[{}])


def _check_op(liar, backend):
    function = liar.function()
    with torch.library._scoped_library("lying", "FRAGMENT") as library:
        library.define("drawn(Tensor x) -> Tensor")
        library.impl("drawn", function, "CompositeImplicitAutograd")
        x = liar.example.clone().requires_grad_(liar.target == "gradient")
        return _fails(shapefuzz.check_op, torch.ops.lying.drawn, (x,), backend=backend)


ENTRIES = {"campaign": _campaign, "check": _check, "check_export": _check_export, "check_op": _check_op}


def drawn_liar(entry, seed):
    draw = Random(seed)
    dtype = draw.choice(list(SCALES))
    steps = draw.choices(ON_ANY_DTYPE + ON_FLOATS * (dtype != "int64"), k=draw.randint(1, 3))
    has_gradients = dtype != "int64" and entry != "check_export"  # An exported program does not promise them.
    has_gradients &= not any("sorted=False" in step for step in steps)  # The order decides which tangent goes where.
    target = draw.choice(["output", "output", "input", *["gradient"] * 2 * has_gradients])
    return Liar(seed, steps, dtype, draw.choice(SCALES[dtype]), target, draw.choice(["near", "near", "sign", "nan"]))


def fails(entry, liar):
    with dynamo_backend(lambda graph, inputs: liar.compiled(graph)) as backend:
        return ENTRIES[entry](liar, backend)


def lies_told(entry, number, first_seed=0):
    """That many liars that found an element to lie about, each with whether the verdict was a failure."""
    liars = (drawn_liar(entry, seed) for seed in range(first_seed, first_seed + 3 * number))
    tried = ((liar, fails(entry, liar)) for liar in liars)
    return list(islice(((liar, failed) for liar, failed in tried if liar.told[1] != 0), number))
