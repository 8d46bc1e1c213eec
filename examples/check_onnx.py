"""Check a model that ships to ONNX Runtime. Exits with 1 unless the right export passes and the wrong one fails."""

import onnxruntime
import torch
from torch import nn
from torch.export import Dim

import shapefuzz

SHAPES = ({0: Dim("batch", min=1, max=32), 1: Dim("length", min=2, max=128)},)


class Encoder(nn.Module):
    def __init__(self, window):
        super().__init__()
        self.window, self.linear = window, nn.Linear(16, 4)

    def forward(self, x):
        is_seen = torch.arange(x.size(1)) < self.window
        return (self.linear(x).tanh() * is_seen[:, None]).sum(1)


def on_onnx_runtime(model, args):
    program = torch.onnx.export(model, args, dynamic_shapes=SHAPES, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


model, args = Encoder(window=64).eval(), (torch.randn(2, 10, 16),)
shipped = on_onnx_runtime(model, args)
shapefuzz.check_export(model, args, dynamic_shapes=SHAPES, shipped=shipped)

model.window = 96  # The export is now older than the model.
result = shapefuzz.check_export(model, args, dynamic_shapes=SHAPES, shipped=shipped, raise_exception=False)
print(result)
raise SystemExit(not result.failures)
