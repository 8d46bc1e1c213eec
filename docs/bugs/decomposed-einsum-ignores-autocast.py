import torch


class M(torch.nn.Module):
    def forward(self, x):
        with torch.autocast("cpu"):
            return torch.einsum("ij,kj->ik", x, x)


x = torch.ones(2, 2)
expected = M()(x).dtype
actual = torch.export.export(M(), (x,)).run_decompositions().module()(x).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float32 != torch.bfloat16
