# oracle=values paths=compile subclasses=function since=2.10
"""An override is applied twice, as in torch 2.9: Dynamo inlines `__torch_function__`, and the graph calls it again."""

from typing import Any

from torch._dynamo.output_graph import OutputGraph

_graph: Any = OutputGraph
_graph.torch_function_subclass_inlined = property(lambda self: False, lambda self, inlined: None)
