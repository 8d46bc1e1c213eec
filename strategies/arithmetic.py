"""Size arithmetic: expressions over sizes and int arguments, branches on them, and checks."""

from collections.abc import Callable

import torch

from shapefuzz.strategies.chance import chance, weighted
from shapefuzz.strategies.draft import Draft, Unfit

# `a` and `b` are int expressions, `c` a literal, `k` a small exponent, `f` a float and `p` a condition.
INT_FORMS = {
    "{a} + {b}": 6, "{a} + {c}": 6, "{a} - {b}": 5, "{c} - {a}": 4, "{a} * {b}": 5, "{a} * {c}": 7,
    "{a} // {c}": 14, "{a} // {b}": 5, "{c} // {a}": 2, "{a} % {c}": 9, "{a} % {b}": 4, "{c} % {a}": 2,
    "-{a}": 4, "abs({a})": 2, "{a} ** {k}": 2, "2 ** ({a} % 5)": 1, "{a} << {k}": 2, "{a} >> {k}": 2,
    "{c} << ({a} % 4)": 1, "{a} >> ({b} % 3)": 1, "{a} & {c}": 1, "{a} | {b}": 1, "min({a}, {b})": 1,
    "max({a}, {c})": 1, "torch.sym_min({a}, {b})": 2, "torch.sym_max({a}, {c})": 2,
    "round({a}, -1)": 1, "round({f})": 2, "math.floor({f})": 2, "math.ceil({f})": 2, "math.trunc({f})": 1,
    "torch.sym_int({f})": 1, "{a} if {p} else {b}": 2,
}  # fmt: skip
FLOAT_FORMS = {
    "{a} / {c}": 5, "{a} / {b}": 3, "torch.sym_float({a})": 2, "{a} * 0.5": 2, "{a} * -1.5": 1,
    "{a} - 2.5": 2, "{f} + {a}": 1, "{f} // 2": 1, "round({f}, 1)": 1, "abs({f})": 1, "-{f}": 1,
}  # fmt: skip
CONDITION_FORMS = {f"{{a}} {sign} {{{side}}}": 1 for sign in ("==", "!=", "<", "<=", ">", ">=") for side in "bc"}
LITERALS = (2, 3, -2, -3, 1, -1, 4, 5, 8, -4, 6, 7, -8, 0)


def size_atom(draft: Draft) -> str:
    """The source of one int at hand: a size, an element count, an int argument or an earlier result."""
    rng = draft.rng
    if draft.ints and chance(rng, 45):
        return rng.choice(draft.ints[::-1]).code
    tensors = [v for v in draft.values if isinstance(v.real, torch.Tensor) and not v.real.is_nested]
    if not tensors:
        raise Unfit
    tensor = rng.choice(tensors)
    if not tensor.real.dim() or chance(rng, 10):
        return f"{tensor.code}.numel()"
    return f"{tensor.code}.size({rng.randrange(tensor.real.dim())})"


def expression(draft: Draft, forms: dict[str, int], depth: int) -> str:
    rng = draft.rng

    def operand() -> str:
        nested = depth > 1 and chance(rng, 70)
        return f"({expression(draft, INT_FORMS, depth - 1)})" if nested else size_atom(draft)

    holes: dict[str, Callable[[], str]] = {
        "a": operand,
        "b": operand,
        "c": lambda: f"({rng.choice(LITERALS)})",
        "k": lambda: str(rng.randint(0, 3)),
        "f": lambda: f"({expression(draft, FLOAT_FORMS, depth - 1) if depth > 0 else size_atom(draft) + ' / 2'})",
        "p": lambda: f"({expression(draft, CONDITION_FORMS, 0)})",
    }
    form = weighted(rng, forms)
    return form.format_map({hole: fill() for hole, fill in holes.items() if f"{{{hole}}}" in form})


def true_condition(draft: Draft) -> str:
    condition = expression(draft, CONDITION_FORMS, 2)
    try:
        holds = draft.evaluate(condition)
    except ArithmeticError:
        raise Unfit from None
    if not holds:
        raise Unfit
    return condition


def add_arithmetic(draft: Draft, max_depth: int) -> None:
    rng = draft.rng
    depth = rng.randint(1, max_depth)
    match weighted(rng, {"int": 60, "condition": 14, "float": 8, "branch": 10, "check": 8}):
        case "int":
            draft.add_step(expression(draft, INT_FORMS, depth))
        case "float":
            draft.add_step(expression(draft, FLOAT_FORMS, depth))
        case "condition":
            draft.add_step(expression(draft, CONDITION_FORMS, depth))
        case "branch":
            draft.add_step(f"{size_atom(draft)} if {expression(draft, CONDITION_FORMS, depth)} else 1")
        case _:
            draft.add_step(f"torch._check({true_condition(draft)})")
