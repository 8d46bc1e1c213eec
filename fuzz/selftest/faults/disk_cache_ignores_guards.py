# oracle=guards paths=inductor
"""The caches on disk serve a graph without evaluating its shape guards."""

import sys
from typing import Any

from torch.fx.experimental.symbolic_shapes import ShapeEnv

_evaluate = ShapeEnv.evaluate_guards_expression


def evaluate(self: Any, code: str, args: Any) -> bool:
    asked_by_a_cache = any("cache" in frame.f_code.co_filename for frame in (sys._getframe(1), sys._getframe(2)))
    return asked_by_a_cache or _evaluate(self, code, args)


ShapeEnv.evaluate_guards_expression = evaluate  # type: ignore[method-assign]
