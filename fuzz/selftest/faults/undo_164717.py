# oracle=identity since=2.10
"""Undoes pytorch/pytorch#164717: the tracer no longer builds a proxy for a size from its parts."""

from torch.fx.experimental import proxy_tensor

proxy_tensor._build_proxy_for_sym_expr = lambda *args, **kwargs: None
