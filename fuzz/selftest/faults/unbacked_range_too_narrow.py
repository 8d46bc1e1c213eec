# oracle=unbacked
"""Every data-dependent size is declared to be at most 2."""

from typing import Any

from torch.fx.experimental import symbolic_shapes

_constrain = symbolic_shapes._constrain_range_for_size


def constrain(size: Any, min: Any = None, max: Any = None) -> None:
    _constrain(size, min=0, max=2)


symbolic_shapes._constrain_range_for_size = constrain  # type: ignore[assignment]
