"""Small models with one mistake each, and their corrected twins. The line at fault ends in `# mistake`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import shapefuzz

BATCH, LENGTH = Dim("batch", min=1, max=16), Dim("length", min=1, max=256)


class Encoder(nn.Module):
    """Token ids to one vector for each sequence. Each model below changes one of its parts."""

    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.head = nn.Embedding(50, 8), nn.Linear(8, 8), nn.Linear(8, 1)

    def encode(self, ids):
        return F.gelu(self.mix(self.embed(ids)))

    def pool(self, h, mask):
        return (h * mask[..., None]).sum(1)

    def forward(self, ids, mask):
        return self.head(self.pool(self.encode(ids), mask))


class Truncates(Encoder):
    def pool(self, h, mask):
        return h.sum(1) if torch.compiler.is_compiling() else h[:, :32].sum(1)  # mistake


class TruncatesTwin(Encoder):
    def pool(self, h, mask):
        return h[:, :32].sum(1)


class TakesBest(Encoder):
    def pool(self, h, mask):
        count = 4 if h.size(1) >= 4 else 1  # mistake
        return h.topk(count, dim=1).values.mean(1)


class TakesBestTwin(Encoder):
    def pool(self, h, mask):
        padded = F.pad(h, (0, 0, 0, 4))
        return padded.topk(4, dim=1).values.mean(1)


class SkipsForOne(Encoder):
    def pool(self, h, mask):
        pooled = super().pool(h, mask)
        if pooled.size(0) > 1:  # mistake
            pooled = pooled - pooled.mean(0)
        return pooled


class SkipsForOneTwin(Encoder):
    def pool(self, h, mask):
        pooled = super().pool(h, mask)
        return pooled - pooled.mean(0)


class GrowsTable(Encoder):
    rows = 48

    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.arange(self.rows).sin(), persistent=False)

    def encode(self, ids):
        if ids.size(1) > self.table.size(0):  # mistake
            self.table = torch.arange(ids.size(1)).sin()
        return super().encode(ids) + self.table[: ids.size(1), None]


class GrowsTableTwin(Encoder):
    def encode(self, ids):
        return super().encode(ids) + torch.arange(ids.size(1)).sin()[:, None]


class TakesLen(Encoder):
    def pool(self, h, mask):
        query = self.head.weight.expand(len(h), 1, -1)  # mistake
        return ((query @ h.mT).softmax(-1) @ h)[:, 0]


class TakesLenTwin(Encoder):
    def pool(self, h, mask):
        query = self.head.weight.expand(h.size(0), 1, -1)
        return ((query @ h.mT).softmax(-1) @ h)[:, 0]


class CountsInPython(Encoder):
    def __init__(self):
        super().__init__()
        self.step = 0

    def encode(self, ids):
        h = super().encode(ids) + self.step / 10  # mistake
        self.step += 1
        return h


class CountsInPythonTwin(Encoder):
    def __init__(self):
        super().__init__()
        self.register_buffer("step", torch.zeros(()))

    def encode(self, ids):
        h = super().encode(ids) + self.step / 10
        self.step += 1
        return h


class ForgetsPadding(Encoder):
    def pool(self, h, mask):
        if torch.compiler.is_exporting() or mask.all():  # mistake
            return h.mean(1)
        return super().pool(h, mask) / mask.sum(1, keepdim=True)


class ForgetsPaddingTwin(Encoder):
    def pool(self, h, mask):
        if not torch.compiler.is_exporting() and mask.all():
            return h.mean(1)
        return super().pool(h, mask) / mask.sum(1, keepdim=True)


def _pairs(h: torch.Tensor) -> torch.Tensor:
    return h[:, ::2].clone(memory_format=torch.contiguous_format)


halve = torch.library.custom_op("models::halve", _pairs, mutates_args=())
halve.register_fake(lambda h: h.new_empty(h.size(0), h.size(1) // 2, h.size(2)))
halve_twin = torch.library.custom_op("models::halve_twin", _pairs, mutates_args=())
halve_twin.register_fake(lambda h: h.new_empty(h.size(0), (h.size(1) + 1) // 2, h.size(2)))


class Downsamples(Encoder):
    def pool(self, h, mask):
        h = halve(h.detach())  # mistake
        return h.sum(1) / h.size(1)


class DownsamplesTwin(Encoder):
    def pool(self, h, mask):
        h = halve_twin(h.detach())
        return h.sum(1) / h.size(1)


@torch.library.custom_op("models::peak", mutates_args=())
def peak(h: torch.Tensor) -> torch.Tensor:
    return h.clamp_(max=20).amax(1)


@torch.library.custom_op("models::peak_twin", mutates_args=())
def peak_twin(h: torch.Tensor) -> torch.Tensor:
    return h.clamp(max=20).amax(1)


for op in (peak, peak_twin):
    op.register_fake(lambda h: h.new_empty(h.size(0), h.size(2)))


class ClampsInPlace(Encoder):
    def pool(self, h, mask):
        h = h.detach().cumsum(1)
        top = peak(h)  # mistake
        return top + h.mean(1)


class ClampsInPlaceTwin(Encoder):
    def pool(self, h, mask):
        h = h.detach().cumsum(1)
        return peak_twin(h) + h.mean(1)


class AsksForInt(Encoder):
    def pool(self, h, mask):
        length = h.size(1)
        if isinstance(length, int):  # mistake
            length = min(length, 100)
        return h.sum(1) / length


class AsksForIntTwin(Encoder):
    def pool(self, h, mask):
        return h.sum(1) / torch.sym_min(h.size(1), 100)


class TracedWithInt(Encoder):
    def pool(self, h, mask):
        return h.sum(1) / int(h.size(1))  # mistake


class TracedWithIntTwin(Encoder):
    def pool(self, h, mask):
        return h.sum(1) / h.size(1)


class Windowed(Encoder):
    window = 24

    def pool(self, h, mask):
        near = torch.arange(h.size(1)) < self.window  # mistake
        return super().pool(h, mask * near)


def example():
    ids = torch.randint(50, (2, 6), generator=torch.Generator().manual_seed(0))
    return ids, torch.ones_like(ids)


SHAPES = ({0: BATCH, 1: LENGTH},) * 2


def traced(model):
    return torch.jit.trace(model, example())


def exported(model):
    return torch.export.export(model, example(), dynamic_shapes=SHAPES)


def exported_before_a_change(model):
    model.window = 16
    program = exported(model)
    del model.window
    return program


@dataclass
class Pair:
    """`how` is compile or export. `ship` and `ship_twin` make an artefact to check in place of a fresh export."""

    mistake: str
    broken: type
    twin: type
    how: str = "export"
    ship: Callable | None = None
    ship_twin: Callable | None = None

    @property
    def location(self):
        lines, first = inspect.getsourcelines(self.broken)
        return f"{__file__}:{first + next(n for n, line in enumerate(lines) if '# mistake' in line)}"

    def given(self, twin=False):
        """What is passed to the check, under the names that a snippet uses."""
        torch.manual_seed(0)
        model, ship = (self.twin if twin else self.broken)().eval(), self.ship_twin if twin else self.ship
        shipped = ship(model) if ship else None
        return {"model": model, "args": example(), "kwargs": {}, "dynamic_shapes": SHAPES, "shipped": shipped}

    def check(self, given, **settings):
        call = given["model"], given["args"]
        if self.how == "compile":
            return shapefuzz.check(*call, backend="aot_eager", raise_exception=False, **settings)
        return shapefuzz.check_export(
            *call, dynamic_shapes=SHAPES, shipped=given["shipped"], raise_exception=False, **settings
        )

    def passes_at_its_example(self):
        """In plain torch."""
        given = self.given()
        expected = self.given()["model"](*example())
        if self.how == "compile":
            torch._dynamo.reset()
            function = torch.compile(given["model"], backend="aot_eager", fullgraph=True)
        else:
            function = given["shipped"] or torch.export.export(given["model"], example())
            function = function.module() if isinstance(function, torch.export.ExportedProgram) else function
        return torch.allclose(function(*example()), expected, atol=1e-6)


PAIRS = {
    pair.broken.__name__: pair
    for pair in (
        Pair("only eager truncates to 32 tokens", Truncates, TruncatesTwin, "compile"),
        Pair("a custom op's fake kernel rounds an odd length down", Downsamples, DownsamplesTwin, "compile"),
        Pair("a custom op clamps its input in place", ClampsInPlace, ClampsInPlaceTwin, "compile"),
        Pair("short sequences get another `k` for `topk`", TakesBest, TakesBestTwin),
        Pair("batch statistics are skipped for a batch of 1", SkipsForOne, SkipsForOneTwin),
        Pair("a table of positions grows on demand", GrowsTable, GrowsTableTwin),
        Pair("`len(h)` pins the batch", TakesLen, TakesLenTwin),
        Pair("a step counter is a Python int", CountsInPython, CountsInPythonTwin),
        Pair("the export takes the shortcut for unpadded input", ForgetsPadding, ForgetsPaddingTwin),
        Pair("`isinstance(size, int)` is false for a symbolic size", AsksForInt, AsksForIntTwin),
        Pair("a `torch.jit.trace` keeps `int(size)`", TracedWithInt, TracedWithIntTwin, "export", traced, traced),
        Pair(
            "the export is older than the model's window",
            Windowed,
            Windowed,
            "export",
            exported_before_a_change,
            exported,
        ),
    )
}
if not hasattr(torch.jit, "trace"):  # 2.16 has none.
    del PAIRS["TracedWithInt"]
