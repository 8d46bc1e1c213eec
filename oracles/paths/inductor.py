"""The inductor path: `torch.compile` with its default backend, which generates C++."""

from typing import Any

from shapefuzz.oracles.paths.compile import DECOMPOSED, PROMISED, compile_overwritten, compile_restarted, compiled_as
from shapefuzz.oracles.readers.runs import Dims, Program
from shapefuzz.oracles.variant import Variant


def inductor_decomposed(program: Program, dims: Dims, backend: Any) -> Program:
    return compiled_as(program, backend, dynamic=any(kind != "static" for kinds in dims for kind in kinds))


def inductor_static(program: Program, backend: Any) -> Program:
    return compiled_as(program, backend, dynamic=False)


def inductor_dynamic(program: Program, backend: Any) -> Program:
    return compiled_as(program, backend, dynamic=True)


def inductor_overwritten(program: Program, backend: Any) -> Program:
    return compile_overwritten(program, backend)


def inductor_restarted(program: Program, dims: Dims, backend: Any) -> Program:
    return compile_restarted(program, dims, backend)


VARIANTS = (
    # Inductor's decompositions and partitioner, with no code generation.
    Variant(inductor_decomposed, DECOMPOSED, backend="aot_eager_decomp_partition", probed=True, tried_in_blame=True),
    Variant(inductor_static, PROMISED, backend="inductor", probed=True, tried_in_blame=True),
    Variant(inductor_dynamic, PROMISED, backend="inductor", probed=True),
    Variant(inductor_overwritten, PROMISED, backend="inductor", runs_twice=True, trait="overwritten input"),
    Variant(inductor_restarted, PROMISED, backend="inductor", trait="disk cache"),
)
