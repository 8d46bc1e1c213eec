"""Size arithmetic: expressions over sizes and int arguments, branches on them, and checks."""

from collections.abc import Callable

import torch

from shapefuzz.strategies.draw import chance, integers, pick, weighted
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected

# `a`, `b`, `d` and `e` are ints, `c` a literal, `k` a small exponent, `f` and `g` floats, `p` and `q` conditions.
INT_FORMS = {
    "{a} + {b}": 6, "{a} + {c}": 6, "{a} - {b}": 5, "{c} - {a}": 4, "{a} * {b}": 5, "{a} * {c}": 7,
    "{a} // {c}": 14, "{a} // {b}": 5, "{c} // {a}": 2, "{a} % {c}": 9, "{a} % {b}": 4, "{c} % {a}": 2,
    "-{a}": 4, "abs({a})": 2, "{a} ** {k}": 2, "2 ** ({a} % 5)": 1, "{a} << {k}": 2, "{a} >> {k}": 2,
    "{c} << ({a} % 4)": 1, "{a} >> ({b} % 3)": 1, "{a} & {c}": 1, "{a} | {b}": 1, "min({a}, {b})": 1,
    "max({a}, {c})": 1, "torch.sym_min({a}, {b})": 2, "torch.sym_max({a}, {c})": 2,
    "round({a}, -1)": 1, "round({f})": 2, "math.floor({f})": 2, "math.ceil({f})": 2, "math.trunc({f})": 1,
    "torch.sym_int({f})": 1, "{a} if {p} else {b}": 2, "{a} ^ {b}": 1, "{a} + {b} + {d} + {e}": 3,
    "torch.sym_sum([{a}, {b}, {c}])": 2, "torch.sym_ite({p}, {a}, {b})": 2, "{a} ** ({b} % 3)": 1,
    "torch.sym_max({a} + {b}, {d} + {e})": 1, "torch.sym_min({a} * 2, {a} * 3)": 1,
}  # fmt: skip
FLOAT_FORMS = {
    "{a} / {c}": 5, "{a} / {b}": 3, "torch.sym_float({a})": 2, "{a} * 0.5": 2, "{a} * -1.5": 1,
    "{a} - 2.5": 2, "{f} + {a}": 1, "{f} // 2": 1, "round({f}, 1)": 1, "abs({f})": 1, "-{f}": 1,
    "math.sqrt(abs({a}))": 1, "math.log2(abs({a}) + 1)": 1, "{f} ** 2": 1, "{f} * {g}": 1, "torch.sym_max({f}, 1.5)": 1,
}  # fmt: skip
CONDITION_FORMS = {f"{{a}} {sign} {{{side}}}": 1 for sign in ("==", "!=", "<", "<=", ">", ">=") for side in "bc"}
COMPOUND_CONDITION_FORMS = {"{p} & {q}": 2, "{p} | {q}": 2, "torch.sym_not({p})": 1, "{f} < {a}": 2, "{p} == {q}": 1}
_ATOMS = {"size": 24, "int": 22, "numel": 3, "stride": 1}
LITERALS = (2, 3, -2, -3, 1, -1, 4, 5, 8, -4, 6, 7, -8, 0)


def size_atom(builder: CaseBuilder) -> str:
    """The source of one int at hand: a size, an element count, an int argument or an earlier result."""
    kind = builder.draw(weighted(_ATOMS))
    if kind == "int" and (ints := builder.ints):
        return pick(builder.draw, ints[::-1]).code
    tensors = [v for v in builder.values if isinstance(v.real, torch.Tensor) and not v.real.is_nested]
    if not tensors:
        raise Rejected
    # The strides of an input are given; those of a result may differ harmlessly from eager's.
    given = [v for v in tensors if v.code.startswith("x") and type(v.real) is torch.Tensor]
    query, owners = ("stride", given) if kind == "stride" else ("size", [] if kind == "numel" else tensors)
    by_dim = [f"{value.code}.{query}({dim})" for value in owners for dim in range(value.real.dim())]
    return pick(builder.draw, by_dim or [f"{value.code}.numel()" for value in tensors])


def expression(builder: CaseBuilder, forms: dict[str, int], depth: int) -> str:
    draw = builder.draw

    def operand() -> str:
        nested = depth > 1 and draw(chance(70))
        return f"({expression(builder, INT_FORMS, depth - 1)})" if nested else size_atom(builder)

    holes: dict[str, Callable[[], str]] = {
        "a": operand,
        "b": operand,
        "d": operand,
        "e": operand,
        "c": lambda: f"({pick(draw, LITERALS)})",
        "k": lambda: str(draw(integers(0, 3))),
        "f": lambda: f"({expression(builder, FLOAT_FORMS, depth - 1) if depth > 0 else size_atom(builder) + ' / 2'})",
        "p": lambda: f"({expression(builder, CONDITION_FORMS, 0)})",
    }
    holes |= {"g": holes["f"], "q": holes["p"]}
    form = draw(
        weighted(COMPOUND_CONDITION_FORMS if forms is CONDITION_FORMS and depth and draw(chance(15)) else forms)
    )
    return form.format_map({hole: fill() for hole, fill in holes.items() if f"{{{hole}}}" in form})


def true_condition(builder: CaseBuilder) -> str:
    condition = expression(builder, CONDITION_FORMS, 2)
    try:
        holds = builder.evaluate(condition)
    except ArithmeticError:
        raise Rejected from None
    if not holds:
        raise Rejected
    return condition


def add_arithmetic(builder: CaseBuilder, max_depth: int) -> None:
    draw = builder.draw
    depth = draw(integers(1, max_depth))
    match draw(weighted({"int": 60, "condition": 14, "float": 8, "branch": 10, "check": 8})):
        case "int":
            builder.add_step(expression(builder, INT_FORMS, depth))
        case "float":
            builder.add_step(expression(builder, FLOAT_FORMS, depth))
        case "condition":
            builder.add_step(expression(builder, CONDITION_FORMS, depth))
        case "branch":
            builder.add_step(f"{size_atom(builder)} if {expression(builder, CONDITION_FORMS, depth)} else 1")
        case _:
            builder.add_step(f"torch._check({true_condition(builder)})")
