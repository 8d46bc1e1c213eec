import torch


def f(theta):
    with torch.autocast("cpu"):
        return torch.nn.functional.affine_grid(theta, [1, 1, 2, 2], align_corners=False)


theta = torch.eye(2, 3)[None]
expected, actual = f(theta).dtype, torch.compile(f)(theta).dtype
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: torch.float32 != torch.bfloat16
