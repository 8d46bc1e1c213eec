"""Runs check_subclass on torchao's quantised tensor classes, on the CPU."""

import sys
from collections import Counter

import torch
from torchao.quantization import Float8Tensor, Int8Tensor, IntxUnpackedToInt8Tensor, PerRow, to_nf4

import shapefuzz

WEIGHT = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
MATRIX = {"ranks": [2], "dtypes": [torch.float32]}

# name: (from_plain, to_plain, constraints)
CLASSES = {
    "Int8Tensor": (lambda t: Int8Tensor.from_hp(t, PerRow()), lambda q: q.dequantize(), MATRIX),
    "Float8Tensor": (Float8Tensor.from_hp, lambda q: q.dequantize(), MATRIX),
    "IntxUnpackedToInt8Tensor": (
        lambda t: IntxUnpackedToInt8Tensor.from_hp(t, (1, 16), torch.int4),
        lambda q: q.dequantize(),
        {**MATRIX, "multiple_of": {-1: 16}},
    ),
    "NF4Tensor": (lambda t: to_nf4(t, 16, 4), lambda q: q.get_original_weight(), {**MATRIX, "multiple_of": 16}),
}

for name in sys.argv[1:] or CLASSES:
    from_plain, to_plain, constraints = CLASSES[name]
    result = shapefuzz.check_subclass(from_plain, to_plain, WEIGHT, raise_exception=False, seed=0, **constraints)
    print(f"\n===== {name}: {dict(Counter(result.ops.values()))}")
    print({op: status for op, status in result.ops.items() if status not in ("ok", "unsupported")})
    print(result)
