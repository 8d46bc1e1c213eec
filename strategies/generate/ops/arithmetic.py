"""Size arithmetic: expressions over sizes and int arguments, branches on them, and checks."""

from collections.abc import Callable

import torch

from shapefuzz.strategies.draw import chance, integers, mix, pick, weighted
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected

# `a`, `b`, `d` and `e` are ints, `c` a literal, `k` a small exponent, `f` and `g` floats, `p` and `q` conditions.
INT_FORMS = mix(
    (
        "{a} + {b}", "{a} + {c}", "{a} - {b}", "{c} - {a}", "{a} * {b}", "{a} * {c}", "{a} // {c}", "{a} // {b}",
        "{c} // {a}", "{a} % {c}", "{a} % {b}", "{c} % {a}", "-{a}", "abs({a})", "{a} ** {k}", "2 ** ({a} % 5)",
        "{a} << {k}", "{a} >> {k}", "{c} << ({a} % 4)", "{a} >> ({b} % 3)", "{a} & {c}", "{a} | {b}", "min({a}, {b})",
        "max({a}, {c})", "torch.sym_min({a}, {b})", "torch.sym_max({a}, {c})", "round({a}, -1)", "round({f})",
        "math.floor({f})", "math.ceil({f})", "math.trunc({f})", "torch.sym_int({f})", "{a} if {p} else {b}",
        "{a} ^ {b}", "{a} + {b} + {d} + {e}", "torch.sym_sum([{a}, {b}, {c}])", "torch.sym_ite({p}, {a}, {b})",
        "{a} ** ({b} % 3)", "torch.sym_max({a} + {b}, {d} + {e})", "torch.sym_min({a} * 2, {a} * 3)",
        "{a} & {b}", "{a} | {c}", "{a} ^ {c}", "({a} * {b} + {d}) // {a}", "({a} * {b} + {d}) % {a}",
        "({a} + {b}) + ({d} + {e})", "torch.sym_max({a}, torch.sym_min({a}, {b}))", "math.ceil({a} * 2.0)",
        "torch.sym_max(torch.sym_min({a}, {c}), {k})", "torch.sym_min(torch.sym_max({a}, {k}), {c})",
    ),
    "{a} + {b}", "{a} + {c}", "{a} - {b}", "{a} * {c}", "{a} // {c}", "{a} // {b}", "{a} % {c}",
)  # fmt: skip
# What models compute their sizes with.
SIZE_FORMS = mix(
    (
        "{a}",
        "{a} + {b}",
        "{a} * {b}",
        "{a} * 2",
        "{a} // 2",
        "({a} + 2) // 3",
        "{a} % 3",
        "min({a}, {b})",
        "max({a}, 3)",
    )
)
FLOAT_FORMS = mix(
    (
        "{a} / {c}", "{a} / {b}", "torch.sym_float({a})", "{a} * 0.5", "{a} * -1.5", "{a} - 2.5", "{f} + {a}",
        "{f} // 2", "round({f}, 1)", "abs({f})", "-{f}", "math.sqrt(abs({a}))", "math.log2(abs({a}) + 1)", "{f} ** 2",
        "{f} * {g}", "torch.sym_max({f}, 1.5)",
    ),
    "{a} / {c}", "{a} / {b}", "{a} * 0.5",
)  # fmt: skip
CONDITION_FORMS = {f"{{a}} {sign} {{{side}}}": 1 for sign in ("==", "!=", "<", "<=", ">", ">=") for side in "bc"}
COMPOUND_CONDITION_FORMS = mix(("{p} & {q}", "{p} | {q}", "torch.sym_not({p})", "{f} < {a}", "{p} == {q}"))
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
    match draw(weighted(mix(("int", "condition", "float", "branch", "check"), "int"))):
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
