"""One op as torch lists it: the dtypes and forms of call that it takes, and sample calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

# Where a listing comes from. These are groups of the op registry too.
OPINFO, MODULE, FOREACH, ATEN, PATTERN = "opinfo", "module", "foreach", "aten", "pattern"
# Those whose samples are one call of one op.
LISTED = (OPINFO, FOREACH, ATEN)
# The kinds of sample. Eager refuses an `error`.
SAMPLE, REFERENCE, ERROR, NEAR_MISS = "sample", "reference", "error", "near miss"


@dataclass(frozen=True)
class Operand:
    sizes: Sequence[int]
    dtype: str
    values: Sequence[float]


@dataclass(frozen=True)
class Sample:
    """`code` calls the op on `t0`, `t1`, ..., which `tensors` describes. It may call `m0`, which `module` makes.

    A pattern has `earlier` steps, named `v0`, `v1`, ..., and may return some of those too.
    """

    code: str
    tensors: tuple[Operand, ...]
    module: str = ""
    earlier: Sequence[str] = ()
    also_returns: Sequence[str] = ()


@dataclass(frozen=True)
class Listing:
    """`name` is unique, and `op` is the name that programs and `--ops` know it by.

    The samples are in the dtype `base`. Operands of that dtype hold data, and the others indices or masks.
    An op that a case may not call has no samples. `calls` names the ATen ops of its forward and backward passes,
    and `arguments` the changes that `other_arguments` makes to its samples.
    """

    name: str
    op: str
    group: str
    base: str = "float32"
    dtypes: Sequence[str] = ()
    backward_dtypes: Sequence[str] = ()
    forms: Sequence[str] = ()
    samples: Mapping[str, Sequence[Sample]] = field(default_factory=dict)
    calls: Sequence[str] = ()
    arguments: Sequence[str] = ()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Listing":
        def sample(row: dict[str, Any]) -> Sample:
            return replace(Sample(**row), tensors=tuple(Operand(**tensor) for tensor in row["tensors"]))

        return replace(cls(**data), samples={kind: tuple(map(sample, rows)) for kind, rows in data["samples"].items()})
