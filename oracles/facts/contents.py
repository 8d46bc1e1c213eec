"""What a case contains, as far as that can excuse an error."""

from collections.abc import Collection
from enum import Enum

from shapefuzz.oracles.facts.steps import facts_of
from shapefuzz.strategies.case.syntax import PYTHON, has_function, is_arithmetic, op_name, operators_in
from shapefuzz.strategies.input_kinds.subclass import FAMILIES
from shapefuzz.strategies.model import Arguments, Case, tensors_of

_BUILT_IN_FAMILIES = frozenset(FAMILIES)


class Has(Enum):
    ANY_OP = "any op: the error itself names the one that is at fault"
    USER_CODE = "an op or a subclass from outside torch"
    DATA = "a size or a number that is read from a tensor's data, or a dim marked as unbacked"
    INDEX = "an op with a tensor that stands for a number, an index or a mask"
    SUBCLASS = "a tensor subclass"
    UNBACKED_WRAPPER = "a wrapper subclass other than DTensor, with a dim marked as unbacked"
    DTENSOR_INDEX = "a DTensor, and an op that is given a tensor of integers"
    WRITE = "a write to a tensor"
    FUNCTION = "a function that is given to an op such as vmap or cond"
    PYTHON = "a block of Python"
    KEPT_GRAPH = "a backward pass inside the program that keeps its graph"
    NOT_FINITE = "an op that is given NaN or inf"
    ARITHMETIC = "arithmetic on sizes"
    SYMBOLIC_SIZE = "a size or an int that is declared dynamic"


def contents_of(case: Case, call: Arguments, names: Collection[str] | None = None) -> set[Has]:
    """What the case has at this call, in all its steps or in those with these `names`."""
    steps = [step for step in case.steps if names is None or step.name in names]
    facts = [facts_of(case, call)[step.name] for step in steps]
    unbacked = [spec for spec in tensors_of(call) if "unbacked" in spec.dims]
    jagged = "jagged" in case.families or any(step.jagged for step in facts)
    # What a fake kernel from outside torch makes of data cannot be seen in eager.
    foreign = any(step.foreign for step in facts)
    has = {
        Has.ANY_OP: True,
        Has.USER_CODE: foreign or set(case.families) - _BUILT_IN_FAMILIES,
        Has.DATA: unbacked or jagged or foreign or any(step.reads_data for step in facts),
        Has.INDEX: any(step.takes_index for step in facts),
        Has.SUBCLASS: case.has_subclasses or jagged,
        Has.UNBACKED_WRAPPER: any(spec.wrappers and spec.wrappers[-1].family != "dtensor" for spec in unbacked),
        Has.DTENSOR_INDEX: "dtensor" in case.families and any(step.takes_integers for step in facts),
        Has.WRITE: any(step.writes for step in facts),
        Has.FUNCTION: any(has_function(step.code) for step in steps),
        Has.PYTHON: any(op_name(step.code) == PYTHON for step in steps),
        Has.KEPT_GRAPH: any(step.keeps_graph for step in facts),
        Has.NOT_FINITE: any(step.takes_non_finite for step in facts),
        Has.ARITHMETIC: any(is_arithmetic(step.code) or operators_in(step.code) for step in steps),
        Has.SYMBOLIC_SIZE: any(set(getattr(spec, "dims", ["dynamic"])) - {"static"} for spec in call),
    }
    return {what for what, holds in has.items() if holds}
