import torch


def first_after_writing_to_the_result(take):
    x = torch.zeros(3)
    take(x, torch.tensor(0)).add_(1)
    return x[0].item()


expected = first_after_writing_to_the_result(torch.take)
actual = first_after_writing_to_the_result(torch.compile(torch.take, fullgraph=True))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: 1.0 != 0.0
