"""A method of an object made inside the compiled function appends to a captured list, and the append is lost."""

import torch


def build():
    seen = []

    class Recorder:
        def note(self):
            seen.append(1)

    def f(a):
        b = a.sin()
        Recorder().note()
        return b * 2

    return f, seen


a = torch.arange(3.0)
f, want_seen = build()
g, got_seen = build()
want = f(a)
torch.testing.assert_close(torch.compile(g, backend="eager", fullgraph=True)(a), want)
assert got_seen == want_seen, (got_seen, want_seen)
