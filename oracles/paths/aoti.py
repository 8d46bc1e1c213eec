"""The aoti path: an exported program, compiled ahead of time by AOTInductor and loaded again."""

import copy
import os
from typing import Any

import torch

from shapefuzz.oracles.paths.export import automatic_shapes, exported
from shapefuzz.oracles.properties import SHAPE
from shapefuzz.oracles.readers.runs import Dims, Program
from shapefuzz.oracles.variant import Variant


def aoti_dynamic(program: Program, args: list[Any], dims: Dims) -> Any:
    exported_program = exported(program, args, automatic_shapes(args, dims))
    module = exported_program.module()
    path = os.path.join(os.environ["TORCHINDUCTOR_CACHE_DIR"], "program.pt2")
    package = torch._inductor.aoti_load_package(
        torch._inductor.aoti_compile_and_package(exported_program, package_path=path)
    )

    def call(*args: Any) -> Any:
        # A package does not check its inputs, so the module first rejects those that export has not promised to take.
        module(*copy.deepcopy(args))
        return package(*args)

    call.graph = module.graph  # type: ignore[attr-defined]
    return call


VARIANTS = (Variant(aoti_dynamic, (*SHAPE, "device"), keeps_aliasing=False, tensors_only=True),)
