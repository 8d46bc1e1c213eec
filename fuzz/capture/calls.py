"""Other ways to make the calls of a case: other forms and overloads of the same op, and ops that are like it."""

import ast
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache

import torch

from shapefuzz.strategies.case.allowed import is_allowed
from shapefuzz.strategies.case.constructs import is_block
from shapefuzz.strategies.case.grammar import NAME
from shapefuzz.strategies.case.syntax import is_arithmetic, op_name, parse
from shapefuzz.strategies.draw import in_turns
from shapefuzz.strategies.generate.builder import dtype_name
from shapefuzz.strategies.generate.listings.arguments import other_arguments, schemas_of
from shapefuzz.strategies.generate.listings.forms import FORMS, OUT, written_as
from shapefuzz.strategies.generate.listings.listing import OPINFO
from shapefuzz.strategies.generate.ops.opinfo import LISTINGS
from shapefuzz.strategies.model import DTYPES, Case, Step
from shapefuzz.triage.edits.programs import real_values, with_code

_MOST_SISTERS = 8


def _as_function(code: str) -> ast.Call | None:
    """A method, in place or not, as the call of a function."""
    call = None if is_block(code) or is_arithmetic(code) else parse(code)
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
        return None
    if not NAME.match(ast.unparse(call.func.value)):
        return call
    name = call.func.attr if call.func.attr.endswith("__") else call.func.attr.removesuffix("_")
    space = "torch" if hasattr(torch, name) else "torch.ops.aten"
    return ast.Call(parse(f"{space}.{name}"), [call.func.value, *call.args], call.keywords)


def _overloads(call: ast.Call, name: str) -> Iterator[str]:
    """Python picks the overload by the arguments, so those change."""
    first, keywords = ast.unparse(call.args[0]) if call.args else "", call.keywords
    for position, argument in list(enumerate(call.args))[1:]:
        code = ast.unparse(argument)
        others = ["2", "0.5"] if NAME.fullmatch(code) else [f"[{code}]", "[]", f"torch.full_like({first}, {code})"]
        others += [ast.unparse(argument.elts[0])] if isinstance(argument, ast.List) and argument.elts else []
        others += [f"{code}.flatten()[0]" if NAME.fullmatch(code) else f"torch.tensor({code})"]
        for other in others:
            yield ast.unparse(
                ast.Call(call.func, [*call.args[:position], parse(other), *call.args[position + 1 :]], keywords)
            )
    yield ast.unparse(ast.Call(call.func, call.args[:1], []))
    yield ast.unparse(ast.Call(call.func, call.args[:-1], []))
    for further in ("0", "[0]", "-1, True", first):
        yield f"{ast.unparse(call.func)}({', '.join([*map(ast.unparse, call.args), further])})"
    lists = [ast.List([a], ast.Load()) if NAME.fullmatch(ast.unparse(a)) else a for a in call.args]
    yield ast.unparse(ast.Call(parse(f"torch._foreach_{name}"), lists, keywords)) + "[0]"
    for overload in getattr(getattr(torch.ops.aten, name, None), "_schemas", ()):
        yield ast.unparse(ast.Call(parse(f"torch.ops.aten.{name}.{overload or 'default'}"), call.args, keywords))


def _forms(case: Case, position: int, call: ast.Call) -> Iterator[str]:
    code = ast.unparse(call)
    data = [ast.unparse(argument) for argument in call.args if NAME.fullmatch(ast.unparse(argument))]
    result = next((run[case.steps[position].name] for run in real_values(case, position + 1)), None)
    results = [t for t in (result if isinstance(result, tuple) else [result]) if torch.is_tensor(t)]
    outs = [f"torch.zeros({list(t.shape)}, dtype={t.dtype})" for t in results if dtype_name(t) in DTYPES]
    yield code
    yield from filter(None, (written_as(form, code, data, outs) for form in FORMS if form != OUT or outs))


def _by_step(case: Case, rows: list[Iterator[tuple[Step, str]]]) -> Iterator[tuple[str, Case]]:
    for step, code in in_turns(*rows):
        yield code, with_code(case, step, code)


def _calls(case: Case) -> list[tuple[int, Step, ast.Call]]:
    """The last step first."""
    found = ((position, step, _as_function(step.code)) for position, step in enumerate(case.steps))
    return [(position, step, call) for position, step, call in found if call][::-1]


def other_calls(case: Case) -> Iterator[tuple[str, Case]]:
    def of(position: int, step: Step, call: ast.Call) -> Iterator[tuple[Step, str]]:
        name, arguments = op_name(ast.unparse(call)).replace(".", "_"), other_arguments(step.code).values()
        return ((step, code) for code in in_turns(_overloads(call, name), _forms(case, position, call), arguments))

    return _by_step(case, [of(*row) for row in _calls(case)])


@cache
def _sisters(name: str) -> list[str]:
    """The callees of the ops whose names are most like this one, such as `amin` for `amax`."""
    listed = (listing for listing in LISTINGS.values() if listing.group == OPINFO and listing.samples)
    calls = {listing.op: _as_function(next(iter(listing.samples.values()))[0].code) for listing in listed}
    callees = {op: ast.unparse(call.func) for op, call in calls.items() if call and op != name}

    def distance(op: str) -> tuple[float, str]:
        alike = _argument_types(op) & _argument_types(name)
        return -SequenceMatcher(None, op, name).ratio() - bool(alike) / 2, op

    return [callees[op] for op in sorted(callees, key=distance) if is_allowed(callees[op])][:_MOST_SISTERS]


def _argument_types(name: str) -> set[str]:
    return {str([(argument.name, str(argument.type)) for argument in schema.arguments]) for schema in schemas_of(name)}


def sister_calls(case: Case) -> Iterator[tuple[str, Case]]:
    def of(step: Step, call: ast.Call) -> Iterator[tuple[Step, str]]:
        for callee in _sisters(op_name(ast.unparse(call))):
            yield step, ast.unparse(ast.Call(parse(callee), call.args, call.keywords))

    return _by_step(case, [of(step, call) for _, step, call in _calls(case)])
