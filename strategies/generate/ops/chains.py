"""Chains on one tensor: reads, views and writes of one storage in any order, by any op that torch lists."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import torch

from shapefuzz.strategies.case.syntax import ancestors, names_in
from shapefuzz.strategies.draw import chance, pick
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected, Value
from shapefuzz.strategies.generate.listings.forms import FUNCTION, IN_PLACE, OUT
from shapefuzz.strategies.generate.listings.listing import LISTED
from shapefuzz.strategies.generate.ops.registry import Op

# For each kind of link, the groups of the op table that it draws from, beside the ops that torch lists.
_LINKS = {
    "read": ("pointwise", "reduce", "copy", "join"),
    "view": ("view", "index", "reshape"),
    "write": ("mutate", "assign"),
    "write from itself": ("overlapping",),
    "changed copy": ("scatter",),
    "identity": ("simplifiable",),
}
_TRIES = 5


@cache
def _may_return_a_view(name: str) -> bool:
    schemas = getattr(getattr(torch.ops.aten, name, None), "_schemas", {}).values()
    return any(a.alias_info and not a.alias_info.is_write for schema in schemas for a in schema.arguments[:1])


def _listed(link: str, ops: Sequence[Op]) -> list[tuple[Op, str]]:
    if link == "write":
        return [(op, form) for op in ops for form in (IN_PLACE, OUT) if form in op.forms]
    is_view = link == "view"
    return [(op, FUNCTION) for op in ops if _may_return_a_view(op.name) == is_view] if link in ("read", "view") else []


def _subject(builder: CaseBuilder) -> Value:
    """Mostly one of the values that eager has put into one storage: that of the first input, or of its first copy."""
    draw, tensors = builder.draw, builder.tensors
    first_result = next((value for value in tensors if value.code.startswith("v")), tensors[0])
    base = first_result if not first_result.shares_storage(tensors[0]) and draw(chance(50)) else tensors[0]
    aliases = [value for value in tensors if value.shares_storage(base)]
    return pick(draw, (aliases if draw(chance(70)) else tensors)[::-1])


def add_link(builder: CaseBuilder, groups: Mapping[str, list[Op]], write: Callable[[Op, str], None]) -> None:
    """`write` adds an op in a form of call. Each op is as likely as any other, so a pair seldom meets twice."""
    draw = builder.draw
    link = pick(draw, (*_LINKS, "read", "write", "view"))
    own = [(op, FUNCTION) for group in _LINKS[link] for op in groups.get(group, ())]
    choices = (draw(chance(50)) and _listed(link, [op for group in LISTED for op in groups.get(group, ())])) or own
    if not choices or not builder.tensors:
        raise Rejected
    # A compiler treats a write to an input in another way than one to a result, and autograd allows only the second.
    first = builder.tensors[0]
    if not builder.steps and (first.real.requires_grad or draw(chance(30))):
        builder.add_step(pick(draw, ("{}.clone()", "{}.mul(2)")).format(first.code))

    def add() -> None:
        builder.focus = subject = _subject(builder)
        try:
            write(*pick(draw, choices))
        finally:
            builder.focus = None
        if not names_in(subject.code) <= ancestors(builder.steps, [builder.steps[-1].name]):
            raise Rejected

    # Eager refuses most writes, which would leave few of them if another kind of link were drawn each time.
    if not any(builder.attempt(add) for _ in range(_TRIES)):
        raise Rejected
