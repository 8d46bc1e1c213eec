"""Ten small models that are right at their example once compiled or exported, and wrong elsewhere, with twins."""

from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import shapefuzz


class StreamEncoder(nn.Module):
    """Adds positions to a stream, chunk by chunk. Export freezes a Python counter at its first value."""

    def __init__(self):
        super().__init__()
        self.register_buffer("freqs", torch.logspace(0, -2, 8))
        self.chunks_seen = 0

    def advance(self):
        self.chunks_seen += 1  # mistake: python_counter

    def forward(self, chunk):
        positions = torch.arange(4) + 4 * self.chunks_seen
        self.advance()
        return chunk + torch.sin(positions[:, None] * self.freqs)


class StreamEncoderTwin(StreamEncoder):
    def __init__(self):
        super().__init__()
        del self.chunks_seen
        self.register_buffer("chunks_seen", torch.tensor(0))

    def advance(self):
        self.chunks_seen.add_(1)


class Rotary(nn.Module):
    """Grows its table of angles on demand. The export only knows the table as it was."""

    def __init__(self):
        super().__init__()
        self.register_buffer("freqs", torch.logspace(0, -2, 4))
        self.register_buffer("table", self.build(48), persistent=False)

    def build(self, length):
        return torch.arange(length)[:, None] * self.freqs

    def angles(self, length):
        if length > self.table.size(0):  # mistake: growing_table
            self.table = self.build(length)
        return self.table[:length]

    def forward(self, x):
        angles = self.angles(x.size(1))
        a, b = x.chunk(2, -1)
        return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1)


class RotaryTwin(Rotary):
    def angles(self, length):
        return self.build(length)


class RecentHistory(nn.Module):
    """Scores a user's latest events. A traced size is a SymInt, so the export never truncates."""

    def __init__(self, limit=20):
        super().__init__()
        self.limit = limit
        self.score = nn.Linear(8, 2)

    def truncate(self, events):
        length = events.size(1)
        if isinstance(length, int) and length > self.limit:  # mistake: isinstance_int
            return events[:, -self.limit :]
        return events

    def forward(self, events):
        return self.score(self.truncate(events).mean(1))


class RecentHistoryTwin(RecentHistory):
    def forward(self, events):
        length = events.size(1)
        recent = torch.arange(length) >= length - self.limit
        return self.score((events * recent[:, None]).sum(1) / recent.sum())


class ItemEmbedding(nn.Module):
    """Maps ids that are newer than the table to row 0. The handler is not part of the exported graph."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8)

    def known(self, ids):
        return ids.masked_fill(ids >= self.embed.num_embeddings, 0)

    def forward(self, ids):
        try:
            return self.embed(ids)
        except IndexError:  # mistake: except_fallback
            return self.embed(self.known(ids))


class ItemEmbeddingTwin(ItemEmbedding):
    def forward(self, ids):
        return self.embed(self.known(ids))


class CrossAttention(nn.Module):
    """Given one dummy tensor for both arguments, export reads both from the same input."""

    def __init__(self):
        super().__init__()
        self.q = nn.Linear(8, 8)
        self.kv = nn.Linear(8, 16)

    def forward(self, query, memory):
        key, value = self.kv(memory).chunk(2, -1)
        return F.scaled_dot_product_attention(self.q(query), key, value)


class StatsPooling(nn.Module):
    """Pools frames to a mean and a deviation. Export assumes more than one frame and drops the special case."""

    def spread(self, frames):
        if frames.size(1) == 1:  # mistake: single_frame
            return torch.zeros_like(frames[:, 0])
        return frames.std(1)

    def forward(self, frames):
        return torch.cat([frames.mean(1), self.spread(frames)], -1)


class StatsPoolingTwin(StatsPooling):
    def spread(self, frames):
        squares = (frames - frames.mean(1, keepdim=True)).square().sum(1)
        return (squares / torch.sym_max(frames.size(1) - 1, 1)).sqrt()


class AttentionPooling(nn.Module):
    """A data-dependent branch was switched off to avoid a graph break, so a row that is all padding gives NaN."""

    def __init__(self):
        super().__init__()
        self.score = nn.Linear(8, 1)

    def clear_empty_rows(self, weights, empty):
        if not torch.compiler.is_compiling() and empty.any():  # mistake: eager_only_guard
            return weights.masked_fill(empty, 0.0)
        return weights

    def forward(self, x, mask):
        weights = self.score(x).squeeze(-1).masked_fill(~mask, float("-inf")).softmax(1)
        weights = self.clear_empty_rows(weights, ~mask.any(1, keepdim=True))
        return (weights[..., None] * x).sum(1)


class AttentionPoolingTwin(AttentionPooling):
    def clear_empty_rows(self, weights, empty):
        return weights.masked_fill(empty, 0.0)


def decimate_fake(wave):
    return wave.new_empty(wave.size(0), wave.size(1) // 2)  # mistake: fake_rounds_down


def decimate_fake_twin(wave):
    return wave.new_empty(wave.size(0), (wave.size(1) + 1) // 2)


@cache
def decimate_op(fake):
    @torch.library.custom_op(f"audio_frontend::{fake.__name__.replace('_fake', '')}", mutates_args=())
    def decimate(wave: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(wave.numpy()[:, ::2].copy())

    decimate.register_fake(fake)
    return decimate


class Loudness(nn.Module):
    """Measures power at half the sample rate. The op's fake kernel is one sample short at odd lengths."""

    def __init__(self, fake):
        super().__init__()
        self.decimate = decimate_op(fake)

    def forward(self, wave):
        low = self.decimate(wave)
        return low.square().sum(1) / low.size(1)


class DecayedSum(nn.Module):
    """The loop is unrolled for each new length, until fullgraph runs into the limit of recompiles."""

    def __init__(self):
        super().__init__()
        self.decay = nn.Parameter(torch.full((4,), 0.9))

    def forward(self, x):
        state = torch.zeros_like(x[:, 0])
        for t in range(x.size(1)):  # mistake: unrolled_loop
            state = self.decay * state + x[:, t]
        return state


class DecayedSumTwin(DecayedSum):
    def forward(self, x):
        age = torch.arange(x.size(1) - 1, -1, -1)
        return (x * self.decay ** age[:, None]).sum(1)


class Calibrator(nn.Module):
    """Takes its scale from the first batch and keeps it. The export takes a new scale from every batch."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(8))
        self.calibrated = False

    def forward(self, x):
        if not self.calibrated:  # mistake: first_call_flag
            self.scale.copy_(x.abs().amax(0) + 1e-3)
            self.calibrated = True
        return x / self.scale


class CalibratorTwin(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(8))
        self.register_buffer("calibrated", torch.tensor(False))

    def forward(self, x):
        self.scale.copy_(torch.where(self.calibrated, self.scale, x.abs().amax(0) + 1e-3))
        self.calibrated.fill_(True)
        return x / self.scale


def floats(*shape):
    return lambda: (torch.randn(shape),)


def item_ids():
    return (torch.randint(50, (3, 6)),)


def padded_batch():
    return torch.randn(3, 6, 8), torch.arange(6) < torch.tensor([[6], [4], [2]])


def one_dummy():
    dummy = torch.randn(2, 5, 8)
    return dummy, dummy  # mistake: reused_dummy


def two_dummies():
    return torch.randn(2, 5, 8), torch.randn(2, 5, 8)


def batch():
    return {0: Dim("batch", min=1, max=16)}


def batch_and_length(longest=128):
    return {**batch(), 1: Dim("length", min=1, max=longest)}


def any_length():
    return {1: Dim.DYNAMIC}


def exported(make, example, dims):
    torch.manual_seed(0)
    model, args = make().eval(), example()
    shapes = (dims(),) * len(args)
    return shapefuzz.check_export(model, args, dynamic_shapes=shapes, raise_exception=False, seed=0)


def compiled(make, example, dims=None, **options):
    torch.manual_seed(0)
    model, args = make().eval(), example()
    if dims:
        options["dynamic_shapes"] = (dims(),) * len(args)
    with torch.no_grad():
        return shapefuzz.check(model, args, paths=["compile"], raise_exception=False, seed=0, **options)


def pair(run, broken, twin, *args, **options):
    return partial(run, broken, *args, **options), partial(run, twin, *args, **options)


MISTAKES = {
    "python_counter": pair(exported, StreamEncoder, StreamEncoderTwin, floats(2, 4, 8), batch),
    "growing_table": pair(exported, Rotary, RotaryTwin, floats(2, 10, 8), any_length),
    "isinstance_int": pair(exported, RecentHistory, RecentHistoryTwin, floats(3, 12, 8), batch_and_length),
    "except_fallback": pair(exported, ItemEmbedding, ItemEmbeddingTwin, item_ids, batch_and_length),
    "reused_dummy": (
        partial(exported, CrossAttention, one_dummy, batch),
        partial(exported, CrossAttention, two_dummies, batch),
    ),
    "single_frame": pair(exported, StatsPooling, StatsPoolingTwin, floats(3, 10, 8), batch_and_length),
    "eager_only_guard": pair(compiled, AttentionPooling, AttentionPoolingTwin, padded_batch, backend="aot_eager"),
    "fake_rounds_down": pair(
        compiled,
        partial(Loudness, decimate_fake),
        partial(Loudness, decimate_fake_twin),
        floats(3, 16),
        backend="aot_eager",
    ),
    "unrolled_loop": pair(
        compiled,
        DecayedSum,
        DecayedSumTwin,
        floats(2, 6, 4),
        partial(batch_and_length, 24),
        compile={"backend": "aot_eager", "fullgraph": True},
    ),
    "first_call_flag": pair(exported, Calibrator, CalibratorTwin, floats(4, 8), batch),
}
