# oracle=cache paths=export since=2.10 before=2.16
"""Undoes pytorch/pytorch#164718: the dispatch cache works under a tracer as it does without one.

From 2.16, a hit rebuilds a view with `as_strided`, and the case that showed this fault passes with it.
"""

import sys
from typing import Any

from torch.fx.experimental import proxy_tensor

_get_proxy_mode = proxy_tensor.get_proxy_mode


def get_proxy_mode() -> Any:
    asked_by_the_cache = sys._getframe(1).f_globals.get("__name__") == "torch._subclasses.fake_tensor"
    return None if asked_by_the_cache else _get_proxy_mode()


proxy_tensor.get_proxy_mode = get_proxy_mode
