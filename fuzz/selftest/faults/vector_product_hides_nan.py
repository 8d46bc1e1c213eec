# oracle=values paths=inductor needs=vectors
"""Vectorised C++ turns a NaN in a product or a sum into 0."""

from typing import Any

from torch._inductor.codegen.cpp import CppVecOverrides


def hiding_nan(operation: Any) -> Any:
    def generate(a: Any, b: Any) -> Any:
        code = operation(a, b)
        if not (getattr(a, "is_vec", False) and str(a.dtype) == "torch.float32"):
            return code
        return f"[&] {{ auto r = {code}; return decltype(r)::blendv(decltype(r)(0), r, r == r); }}()"

    return staticmethod(generate)


for name in ("mul", "add"):
    setattr(CppVecOverrides, name, hiding_nan(getattr(CppVecOverrides, name)))
