# oracle=cache paths=export
"""Undoes pytorch/pytorch#164718: the dispatch cache works under a tracer as it does without one."""

import sys
from typing import Any

from torch.fx.experimental import proxy_tensor

_get_proxy_mode = proxy_tensor.get_proxy_mode


def get_proxy_mode() -> Any:
    asked_by_the_cache = sys._getframe(1).f_globals.get("__name__") == "torch._subclasses.fake_tensor"
    return None if asked_by_the_cache else _get_proxy_mode()


proxy_tensor.get_proxy_mode = get_proxy_mode
