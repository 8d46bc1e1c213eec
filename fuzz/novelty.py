"""What a case would try, known before it runs. Drawing is cheap, so a guided campaign picks the newest of several."""

from collections.abc import Set

from shapefuzz.strategies.case import Case, path_of, tensors_of
from shapefuzz.strategies.syntax import op_name, operators_in

TRIED, SIGHTED = "tried ", "sighted "


def ingredients(case: Case) -> dict[str, int]:
    """Each with a weight, by how much of torch's code is its own."""
    specs = list(tensors_of(case.inputs))
    inputs = {*case.families, *(kind for spec in specs for kind in spec.dims), *(f"view {s.view}" for s in specs)}
    inputs |= {f"gradient {spec.requires_grad}" for spec in specs}
    steps = {name for step in case.steps for name in (op_name(step.code), step.region, *operators_in(step.code))}
    weights = {}
    for variant in case.variants:
        weights[variant] = 12
        weights |= {f"{path_of(variant)} {trait}": 5 for trait in inputs}
        weights |= {f"{variant} {family}": 2 for family in case.families}
        weights |= {f"{path_of(variant)} {name}": 1 for name in steps}
    weights |= {f"{name} {family}": 1 for name in steps for family in (*case.families, "unbacked" in inputs)}
    return {TRIED + name: weight for name, weight in weights.items()}


def novelty(case: Case, *tried: Set[str]) -> float:
    """For the time that the case will take, which grows with its steps."""
    new = sum(weight for name, weight in ingredients(case).items() if not any(name in names for names in tried))
    return new / (3 + len(case.steps))


def count_reached(features: Set[str]) -> int:
    """The arcs and behaviours among a campaign's features."""
    return sum(not feature.startswith((TRIED, SIGHTED)) for feature in features)
