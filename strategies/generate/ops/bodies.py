"""Functions that a step hands to an op such as `cond` or `vmap`. A body is drawn as steps, and folded into a lambda."""

from collections.abc import Callable, Sequence

import torch

from shapefuzz.strategies.case.syntax import names_in, renamed
from shapefuzz.strategies.draw import integers
from shapefuzz.strategies.generate.builder import CaseBuilder, Rejected, Value

# Folding repeats a step wherever it is used, and a step's text has a limit.
_MAX_LENGTH = 400
_TRIES, _MOST_PARAMETERS = 4, 2


def _made_to_suit(result: Value, model: Value) -> str:
    """Code for a result that can stand in for the model, as each turn of a loop and each branch has to."""
    if result.real.is_complex() or result.real.requires_grad != model.real.requires_grad:
        raise Rejected
    sizes = zip(reversed(result.real.shape), reversed(model.real.shape), strict=False)
    broadcasts = result.real.dim() <= model.real.dim() and all(size in (1, wanted) for size, wanted in sizes)
    return result.code if broadcasts else f"{model.code}.add({result.code}.sum())"


def draw_lambda(builder: CaseBuilder, examples: Sequence[str], add_op: Callable[[], None], alike: bool) -> str:
    """`examples` holds code for a value of each parameter. With `alike`, the result broadcasts to the first one.

    The body may use any earlier value of the program, and new inputs.
    """
    first_step, first_value = len(builder.steps), len(builder.values)
    # The first parameter comes last, because an op is most often about the latest value.
    parameters = [builder.add_step(example) for example in reversed(examples)][::-1]
    first_name = _MOST_PARAMETERS * builder.lambdas
    builder.lambdas += 1
    try:
        for _ in range(builder.draw(integers(1, 3))):
            any(builder.attempt(add_op) for _ in range(_TRIES))
    finally:
        builder.lambdas -= 1
    result = builder.values[-1]
    if not isinstance(result.real, torch.Tensor) or result.code == parameters[0].code:
        raise Rejected
    folded = {parameter.code: f"r{position}" for position, parameter in enumerate(parameters, first_name)}
    names = list(folded.values())
    for step in builder.steps[first_step + len(parameters) :]:
        folded[step.name] = renamed(step.code, folded)
    body = renamed(_made_to_suit(result, parameters[0]) if alike else result.code, folded)
    if len(body) > _MAX_LENGTH or names_in(body).isdisjoint(names):
        raise Rejected
    steps = {step.name for step in builder.steps[first_step:]}
    builder.values[first_value:] = [value for value in builder.values[first_value:] if not names_in(value.code) & steps]
    del builder.steps[first_step:]
    return f"lambda {', '.join(names)}: {body}"
