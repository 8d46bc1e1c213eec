"""What the oracles leave out, and which lies they notice."""

from corrupting import exempt_elements
from lying import ENTRIES, lies_told

from shapefuzz.oracles.judge import quietly
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.programs import cases_of


def drawn(profile, seed, scope=None):
    with quietly():
        return example(cases_of(profile, scope), seed)


def exempt():
    """Of the tensors that 1,000 programs on plain tensors return, those with an element that could be anything."""
    load_opinfo()
    masks = [mask for seed in range(1000, 2000) for _, mask in exempt_elements(drawn("tensor", seed)).values()]
    partly, wholly = sum(bool(mask.any()) for mask in masks), sum(bool(mask.all()) for mask in masks)
    print(
        f"of {len(masks)} outputs, {partly / len(masks):.1%} have an exempt element, {wholly / len(masks):.1%} no other"
    )


def lies():
    """Of the lies that a backend tells, one element each, those that fail. The others are printed."""
    for entry, count in zip(ENTRIES, (200, 30, 60, 4), strict=True):
        told = lies_told(entry, count, first_seed=1000)
        print(f"{entry}: {sum(failed for _, failed in told)} of {len(told)} lies fail")
        print(
            "".join(f"  passes: {liar} {list(liar.told)}\n" for liar, failed in told if not failed), end="", flush=True
        )
