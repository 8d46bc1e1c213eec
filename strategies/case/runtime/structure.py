"""Control flow, regions and custom ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

Body = Callable[..., torch.Tensor]


def shaped_like(value: torch.Tensor, model: torch.Tensor) -> torch.Tensor:
    """Branches and turns of a loop have to agree in dtype, sizes and strides, and may alias nothing."""
    return value.to(model.dtype).expand_as(model).clone(memory_format=torch.contiguous_format)


def needing_gradients_like(value: torch.Tensor, others: list[torch.Tensor]) -> torch.Tensor:
    """A traced result needs gradients if any branch or turn would give it one that does, whichever is taken."""
    lacks_them = not value.requires_grad and any(other.requires_grad for other in others)
    return value.detach().requires_grad_().clone() if lacks_them else value


# Eager's higher-order ops compile their bodies too, and could share a bug. So eager runs plain Python in these four.
def traced_cond(flag: torch.Tensor, if_true: Body, if_false: Body, x: torch.Tensor) -> Any:
    branches: list[Body] = [lambda x: shaped_like(if_true(x), x), lambda x: shaped_like(if_false(x), x)]
    if torch.compiler.is_compiling():
        return torch.cond(flag, branches[0], branches[1], (x,))
    results = [branch(x) for branch in branches]  # A trace runs both, so both have to be valid.
    return needing_gradients_like(results[0] if flag else results[1], results)


def traced_while_loop(count: torch.Tensor, body: Body, x: torch.Tensor) -> Any:
    def goes_on(turn: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return turn < count.clamp(max=4)

    def advance(turn: torch.Tensor, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return turn + 1, shaped_like(body(x), x)

    state = torch.zeros((), dtype=torch.int64), shaped_like(x, x)
    if torch.compiler.is_compiling():
        return torch.while_loop(goes_on, advance, state)[1]
    _, one_turn = advance(*state)  # A trace runs the body even if the loop does not.
    while goes_on(*state):
        state = advance(*state)
    return needing_gradients_like(state[1], [one_turn])


def traced_scan(combine: Body, rows: torch.Tensor) -> Any:
    def advance(carry: torch.Tensor, row: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        carry = shaped_like(combine(carry, row), carry)
        return carry, carry.clone()

    carry, results = shaped_like(rows[0], rows[0]), []
    if torch.compiler.is_compiling():
        return torch._higher_order_ops.scan(advance, carry, rows)
    for row in rows:
        carry, result = advance(carry, row)
        results.append(result)
    return carry, torch.stack(results)


def traced_map(body: Body, rows: torch.Tensor) -> Any:
    def fresh(row: torch.Tensor) -> torch.Tensor:
        return body(row).clone(memory_format=torch.contiguous_format)

    if torch.compiler.is_compiling():
        return torch._higher_order_ops.map(fresh, rows)  # type: ignore[arg-type]
    return torch.stack([fresh(row) for row in rows])


def checkpointed(body: Body, x: torch.Tensor) -> Any:
    return checkpoint(lambda x: body(x).clone(), x, use_reentrant=False)


@torch.compiler.nested_compile_region
def nested_region(body: Body, x: torch.Tensor) -> torch.Tensor:
    return body(x).clone()


def in_nested_region(body: Body, x: torch.Tensor) -> Any:
    """Twice, since the second call may reuse the graph of the first."""
    return nested_region(body, x), nested_region(body, x.flip(tuple(range(x.dim()))))


# A custom op takes its schema from annotations, which reproducers leave out.
@torch.library.custom_op("drawn::add_into_", mutates_args=["target"], schema="(Tensor(a!) target, Tensor other) -> ()")
def add_into_(target: torch.Tensor, other: torch.Tensor) -> None:
    target.add_(other.clone())


@torch.library.custom_op("drawn::flip_into_", mutates_args=["target"], schema="(Tensor(a!) target, Tensor rows) -> ()")
def flip_into_(target: torch.Tensor, rows: torch.Tensor) -> None:
    """It reads while it writes, so it shows if a copy of the target is replaced by the target."""
    for position, row in enumerate(rows):
        target[-1 - position] = row


@torch.library.custom_op("drawn::shift_all_", mutates_args=["targets"], schema="(Tensor(a!)[] targets, int by) -> ()")
def shift_all_(targets: list[torch.Tensor], by: int) -> None:
    for target in targets:
        target.add_(by)
