"""The registry of tensor subclass families, and the built-in ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache

from hypothesis import strategies as st

from shapefuzz.strategies.draw import weighted
from shapefuzz.strategies.input_kinds import behaviour, wrapper_class
from shapefuzz.strategies.model import Wrapper

Traits = Mapping[str, str]


@dataclass(frozen=True)
class Family:
    """`wrap(source, traits, rank)` gives the source that wraps a tensor; `define` that of a class it needs.

    The first choice of each trait is the simplest. A family that is `only_compiled` does not keep its
    behaviour through FakeTensorMode alone. `unwrap` is the source of a function that gives a plain tensor
    back, for classes whose inner tensors do not say everything.
    """

    wrap: Callable[[str, Traits, int], str]
    define: Callable[[Traits], str] = lambda traits: ""
    traits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    only_compiled: bool = False
    unwrap: str | None = None


FAMILIES: dict[str, Family] = {}

MESHES = {"2": (2,), "3": (3,), "2x2": (2, 2)}
PLACEMENTS = ("Replicate()", "Shard(0)", "Shard(1)", "Partial()", "Shard(2)", "Shard(3)")


def mesh_source(traits: Traits) -> str:
    shape = MESHES[traits["mesh"]]
    return f"fake_mesh({shape}, {int(traits['position']) % (4 if len(shape) == 2 else shape[0])})"


def _distribute(source: str, traits: Traits, rank: int) -> str:
    chosen = [traits["placement"], traits["second_placement"]][: len(MESHES[traits["mesh"]])]
    usable = ["Replicate()" if p.startswith("Shard") and int(p[6]) >= rank else p for p in chosen]
    return f"distributed({source}, {mesh_source(traits)}, [{', '.join(usable)}])"


_PASS_THROUGH = """
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(func, types, args, kwargs or {})
"""


def _function_only(traits: Traits) -> str:
    passing = _PASS_THROUGH if traits.get("override", "none") == "none" else ""
    body = passing + behaviour.source(traits, "dense")
    return f"class FunctionOnly{behaviour.suffix(traits)}(torch.Tensor):{body}".rstrip()


FAMILIES.update(
    generated=Family(
        lambda source, traits, rank: f"{wrapper_class.name(traits)}.pack({source})",
        wrapper_class.source,
        wrapper_class.TRAITS | behaviour.TRAITS,
    ),
    function=Family(
        lambda source, traits, rank: f"torch.Tensor._make_subclass(FunctionOnly{behaviour.suffix(traits)}, {source})",
        _function_only,
        behaviour.TRAITS,
        only_compiled=True,
    ),
    two_tensor=Family(lambda source, traits, rank: f"TwoTensor({source}, {source})"),
    parameter=Family(lambda source, traits, rank: f"torch.nn.Parameter({source}, requires_grad=False)"),
    dtensor=Family(
        _distribute,
        traits={
            "mesh": tuple(MESHES),
            "position": ("0", "1", "2", "3"),
            "placement": PLACEMENTS,
            "second_placement": PLACEMENTS,
        },
        only_compiled=True,
    ),
    jagged=Family(lambda source, traits, rank: f"jagged({source})", only_compiled=True),
)


def wrapper_with(family: str, **traits: str | None) -> Wrapper:
    """A trait that is not given, or that the family does not have in that form, is its plainest."""
    choices = FAMILIES[family].traits.items()
    return Wrapper(
        family, tuple((name, str(traits[name]) if traits.get(name) in row else row[0]) for name, row in choices)
    )


@cache
@st.composite
def wrappers(draw: st.DrawFn, family: str) -> Wrapper:
    """Among many traits, each leans to its plainest choice, so that one bug in a trait does not mask most cases."""
    traits = FAMILIES[family].traits.items()
    bias = 2 if len(traits) > 2 else 0

    def leaning(choices: tuple[str, ...]) -> dict[str, int]:
        return dict.fromkeys(choices, 3) | {choices[0]: 3 + bias * len(choices)}

    return Wrapper(family, tuple((trait, draw(weighted(leaning(choices)))) for trait, choices in traits))
