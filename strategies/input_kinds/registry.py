"""Every kind of argument."""

from shapefuzz.strategies.input_kinds.base import InputKind
from shapefuzz.strategies.input_kinds.module import MODULE
from shapefuzz.strategies.input_kinds.scalar import SCALAR
from shapefuzz.strategies.input_kinds.state import SETTING, STATE
from shapefuzz.strategies.input_kinds.tensor import TENSOR
from shapefuzz.strategies.model import Argument

INPUT_KINDS = {kind.spec: kind for kind in (SCALAR, TENSOR, STATE, SETTING, MODULE)}


def kind_of(spec: Argument) -> InputKind:
    return INPUT_KINDS[type(spec)]
