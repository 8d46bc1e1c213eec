"""A Dynamo backend that corrupts one element of one output, to see whether the oracles notice."""

import math
from dataclasses import dataclass, replace

import torch
from making import dynamo_backend

from shapefuzz.oracles.execute.eager import Eager
from shapefuzz.oracles.judge import judge, quietly
from shapefuzz.oracles.skips import Skipped

# Each gives a value far from the right one, or None where it does not apply.
CORRUPTIONS = {
    "offset": lambda value: value + 9 + abs(value) if math.isfinite(value) else 7,
    "sign": lambda value: -value if abs(value) > 0.5 else None,
    "zero": lambda value: 0 if not abs(value) < 0.5 else None,
    "nan": lambda value: math.nan if isinstance(value, float) and not math.isnan(value) else None,
    "one": lambda value: value ^ 1 if isinstance(value, int) else None,
}


@dataclass
class Trial:
    """`has_one_answer` is what the harness claims of the corrupted element; `found` is what it then does."""

    has_one_answer: bool
    found: bool


def corrupted(tensor, position, corruption):
    value = tensor.flatten()[position].item()
    wrong = not value if isinstance(value, bool) else CORRUPTIONS[corruption](value.real)
    lowest = 0 if tensor.dtype == torch.uint8 else -99
    if wrong is None or (isinstance(wrong, int) and not tensor.is_floating_point() and not lowest <= wrong < 100):
        wrong = 0 if abs(value) > 0.5 else 7
    copy = tensor.detach().clone(memory_format=torch.contiguous_format)
    copy.view(-1)[position] = wrong
    return copy


def exempt_elements(case):
    """For each tensor that the program returns: its value, and which of its elements could be anything."""
    with quietly():
        eager = Eager(case)
        try:
            outputs = {at: data for at, data in eager.outcome(case.inputs).data.items() if at.step and data.numel()}
        except Skipped:
            return {}
        tolerance = eager.tolerance(case.inputs, backward=False)
        return {at: (data, tolerance.is_open(at).flatten()) for at, data in outputs.items()}


def try_corruption(case, output, element, corruption):
    """None if the program has no tensor to corrupt, or Dynamo does not take it."""
    outputs = exempt_elements(case)
    if not outputs:
        return None
    address = list(outputs)[output % len(outputs)]
    right, exempt = outputs[address]
    position, hits = element % right.numel(), []

    def backend(graph, inputs):
        def run(*args):
            results = list(graph(*args))
            for index, result in enumerate(results):
                if torch.is_tensor(result) and (result.shape, result.dtype) == (right.shape, right.dtype):
                    results[index] = corrupted(result, position, corruption)
                    hits.append(index)
            return tuple(results)

        return run

    with dynamo_backend(backend) as name:
        alone = replace(case, variants=("compile.static",), backend=name, probes=(), outputs=(address.step,))
        verdict = judge(alone, oracles=["values"])
    if not hits or verdict.observations[0].inconclusive:
        return None
    return Trial(not exempt[position], any(finding.property_name == "values" for finding in verdict.findings))
