"""An op's real kernel against its schema: undeclared mutation and aliasing."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from shapefuzz.checks.model.trees import same_bits
from shapefuzz.oracles.compare import eager_side
from shapefuzz.oracles.execute.eager import fresh_inputs
from shapefuzz.oracles.finding import Comparison, Finding, Severity
from shapefuzz.oracles.observation import Observation, Sample
from shapefuzz.oracles.properties import ARGS, Inputs, Query
from shapefuzz.strategies.case.syntax import names_in, parse
from shapefuzz.strategies.model import Arguments, Case, tensors_of

# torch.library.custom_op makes this check itself, on real tensors only.
ALIAS_ERROR = re.compile(r"must not also be an input|may not alias")


def _written(case: Case, schema: Any) -> set[str]:
    """The inputs that the schema says are written to."""
    call = parse(case.steps[0].code)
    assert isinstance(call, ast.Call)
    passed = dict(zip((argument.name for argument in schema.arguments), call.args, strict=False))
    passed |= {keyword.arg: keyword.value for keyword in call.keywords}
    declared = [a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write and a.name in passed]
    return {name for argument in declared for name in names_in(ast.unparse(passed[argument]))}


def _sharing_storage(call: Arguments, names: set[str]) -> set[str]:
    """With the inputs of these names themselves."""
    bases: dict[str, str] = {}
    for spec in tensors_of(call):
        bases[spec.name] = bases.get(spec.alias_of or spec.same_as or "", spec.name)
    return {name for name, base in bases.items() if base in map(bases.get, names)}


def _finding(observation: Observation, sample: Sample, property_name: str, query: Query | None, detail: str) -> Finding:
    comparison = Comparison("False", eager_side(sample, query))
    return Finding(
        "aliasing",
        observation.variant.name,
        Severity.WRONG,
        property_name,
        "v0",
        "False",
        "True",
        comparison,
        detail=detail,
    )


def undeclared(observation: Observation, schema: Any) -> Iterator[Finding]:
    case = observation.case
    written = _written(case, schema)
    may_alias = any(returned.alias_info for returned in schema.returns)
    for sample in observation.samples:
        real = sample.real
        if real.failure:
            if ALIAS_ERROR.search(real.failure.message):
                yield _finding(observation, sample, "undeclared aliasing", None, real.failure.message)
            continue
        for address, found in real.properties.items():
            first = found.get("storage", address)
            if address.step and first != address and not may_alias:
                detail = f"{address} shares storage with {first}, but the schema is {schema}."
                yield _finding(
                    observation, sample, "undeclared aliasing", Query("same_storage({}, {})", (address, first)), detail
                )
        may_change = _sharing_storage(sample.call, written)
        for position, (spec, before) in enumerate(zip(sample.call, fresh_inputs(sample.call), strict=True)):
            after = real.data.get(ARGS.item(position))
            if after is not None and spec.name not in may_change and not same_bits(after, before):
                detail = f"The kernel writes to {spec.name}, but the schema is {schema}."
                query = Query("not torch.equal({}, {}[{}])", (ARGS.item(position), Inputs(sample.call), position))
                yield _finding(observation, sample, "undeclared mutation", query, detail)
