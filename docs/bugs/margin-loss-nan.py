import torch


def f(scores, target):
    return torch.nn.functional.multi_margin_loss(scores, target)


scores, target = torch.tensor([1.0, torch.nan]), torch.tensor([1])
expected = f(scores, target).item()
actual = torch.compile(f, backend="aot_eager")(scores, target).item()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: nan != 0.0
