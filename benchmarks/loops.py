"""`check_steps` on real loops: its time against both loops by hand, and a fault planted in each.

Usage: python benchmarks/loops.py [BACKEND]
"""

import os
import sys
import time

import torch
import transformers
from models import in_fork
from torch import nn

from shapefuzz import check_steps
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.paths.compile import own_disk_cache
from shapefuzz.process.folders import own_compiler_cache


def adamw():
    model = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def distilgpt2():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    cache = transformers.DynamicCache(config=model.config)
    return torch.no_grad()(lambda ids: model(ids, past_key_values=cache).logits)


def forgets_weight_decay(node):
    if node.target == "mul_" and node.args[1] == 1 - 1e-2 * 1e-2:
        node.update_arg(1, 1.0)


def prepends_to_the_cache(node):
    if node.target is torch.cat:
        node.update_arg(0, node.args[0][::-1])


torch.manual_seed(0)
LOOPS = {
    adamw: ([(torch.randn(4, 8, 32), torch.randn(4, 8, 32)) for _ in range(20)], forgets_weight_decay),
    distilgpt2: ([(torch.randint(50000, (1, 1)),) for _ in range(32)], prepends_to_the_cache),
}


def cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def by_hand(make, backend):
    with quietly(), own_compiler_cache(), own_disk_cache(), torch._inductor.config.patch(compile_threads=1):
        for step in (make(), torch.compile(make(), backend=backend)):
            for args in LOOPS[make][0]:
                step(*args)
    return cpu_seconds()


def checked(make, backend):
    result = check_steps(make, LOOPS[make][0], compile={"backend": backend}, raise_exception=False)
    return cpu_seconds(), str(result).partition("# `make`")[0]


def with_fault(make):
    def backend(graph, inputs):
        for node in graph.graph.nodes:
            LOOPS[make][1](node)
        graph.recompile()
        return graph.forward

    return checked(make, backend)


if __name__ == "__main__":
    torch.set_num_threads(1)
    backend = sys.argv[1] if sys.argv[1:] else "inductor"
    for make, (_, fault) in LOOPS.items():
        plain, (seconds, result) = in_fork(by_hand, make, backend), in_fork(checked, make, backend)
        print(f"\n## {make.__name__}: by hand {plain:.1f} s, checked {seconds:.1f} s ({seconds / plain:.1f} times)")
        print(result, flush=True)
        seconds, result = in_fork(with_fault, make)
        print(f"### {fault.__name__}: {seconds:.1f} s\n{result}", flush=True)
