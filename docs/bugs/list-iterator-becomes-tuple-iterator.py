import torch


def f(x):
    items = [1, 2]
    return x + 1, items, iter(items)


def after_append(_, items, iterator):
    items.append(3)
    return list(iterator)


x = torch.ones(1)
expected, actual = after_append(*f(x)), after_append(*torch.compile(f, backend="eager")(x))
assert actual == expected, f"{actual} != {expected}"
# Output: AssertionError: [1, 2] != [1, 2, 3]
