# oracle=guards paths=compile
"""Dynamo does not guard on grad mode, autocast or the default dtype."""

import torch

torch._C._dynamo.guards.RootGuardManager.add_global_state_guard = lambda *args: None  # type: ignore[method-assign]
