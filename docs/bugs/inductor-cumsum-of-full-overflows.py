import torch


def timestamps(start):
    return start + torch.arange(4) * 1_000_000_000  # One a second, in nanoseconds.


start = torch.tensor(0)
expected = timestamps(start).tolist()
actual = torch.compile(timestamps)(start).tolist()
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [0, 1000000000, 2000000000, -1294967296] != [0, 1000000000, 2000000000, 3000000000]
