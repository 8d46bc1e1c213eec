import torch


def f(head, tail):
    tail.add_(2)
    return head.clone()


def tail_after(function):
    head = torch.zeros(3)[:2].detach()
    tail = head.as_strided([2], [1], 1)
    function(head, tail)
    return tail.tolist()


expected, actual = tail_after(f), tail_after(torch.compile(f, backend="aot_eager"))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [2.0, 0.0] != [2.0, 2.0]
