# oracle=sources
"""Outside any fake mode, detect_fake_mode answers with a new mode and not with that of its inputs."""

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

_detect = torch._guards.detect_fake_mode


def detect_fake_mode(inputs: Any = None) -> Any:
    return _detect() or (_detect(inputs) and FakeTensorMode())


torch._guards.detect_fake_mode = detect_fake_mode
