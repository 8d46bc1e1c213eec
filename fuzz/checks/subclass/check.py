"""`check_subclass`: which ops a tensor subclass supports, and whether they survive tracing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from shapefuzz.checks.constraints import Constraints
from shapefuzz.checks.example import Example
from shapefuzz.checks.result import NoVerdict, Result
from shapefuzz.checks.run import example_count
from shapefuzz.checks.session import CheckExecutor, Session
from shapefuzz.checks.subclass.op_support import OpSupportScan, refine
from shapefuzz.checks.subclass.programs import FAMILY, Programs
from shapefuzz.checks.subclass.reference import PlainReference
from shapefuzz.checks.usage import require_callable
from shapefuzz.oracles.execute.eager import fresh_inputs
from shapefuzz.oracles.judge import quietly
from shapefuzz.oracles.readers.tensors import inner_tensors
from shapefuzz.strategies.case.source import externals
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, Family
from shapefuzz.strategies.model import Arguments, Case, tensors_of


@contextmanager
def _registered(example: Example, from_plain: Callable[..., Any], to_plain: Callable[..., Any]) -> Iterator[None]:
    wrap, unwrap = example.external("from_plain", from_plain), example.external("to_plain", to_plain)
    FAMILIES[FAMILY] = Family(lambda source, traits, rank: f"{wrap}({source})", unwrap=unwrap)
    try:
        with externals(example.names), quietly():
            yield
    finally:
        del FAMILIES[FAMILY]


def check_subclass(
    from_plain: Callable[[torch.Tensor], torch.Tensor],
    to_plain: Callable[[Any], torch.Tensor],
    example: torch.Tensor,
    *,
    raise_exception: bool = True,
    seed: int | None = None,
    max_examples: int | None = None,
    ranks: Iterable[int] | int | None = None,
    dtypes: Iterable[torch.dtype] | torch.dtype | None = None,
    multiple_of: int | Mapping[int, int] | None = None,
    where: Callable[[torch.Tensor], object] | None = None,
    backend: str = "aot_eager",
) -> Result:
    """Check a tensor subclass from one plain `example` that `from_plain` can wrap.

    Every op that works in eager is traced; `max_examples` programs are compiled as well. `Result.ops` gives
    each op's status. `where` takes the plain tensor that is about to be wrapped.
    """
    __tracebackhide__ = True
    require_callable("from_plain", from_plain)
    require_callable("to_plain", to_plain)
    if type(example) not in (torch.Tensor, torch.nn.Parameter):
        raise UsageError(f"example must be a plain tensor for from_plain to wrap, not a {type(example).__name__}")
    constraints, given = Constraints.of(ranks, dtypes, multiple_of, where), Example()
    constraints.require_taken(example)
    spec = replace(given.tensor(example), wrappers=())
    with quietly():
        wrapped = from_plain(example.detach().clone())
        if type(wrapped) is torch.Tensor or not isinstance(wrapped, torch.Tensor):
            raise UsageError(f"from_plain must return a tensor subclass, not a {type(wrapped).__name__}")
        if not isinstance(back := to_plain(wrapped), torch.Tensor) or back.shape != example.shape:
            raise UsageError("to_plain(from_plain(example)) must be a tensor of the example's size")
        reference = PlainReference(wrapped, example, to_plain)

    def admits(case: Case, call: Arguments) -> bool:
        plain = [replace(s, wrappers=(), alias_of=None, same_as=None) for s in tensors_of(call) if s.wrappers]
        varied = [s for s in plain if replace(s, name=spec.name, dims=spec.dims) != spec]
        return all(constraints.allow(s, spec) and constraints.holds_for(*fresh_inputs((s,))) for s in varied)

    key = f"check_subclass {type(wrapped).__module__}.{type(wrapped).__qualname__}"
    session = Session(key, seed, backend, CheckExecutor(admits=admits, refine=refine, explore=False))
    with _registered(given, from_plain, to_plain):
        scan = OpSupportScan(session, Programs(session.rng, spec, constraints), reference, bool(inner_tensors(wrapped)))
        scan.discover()
        if not scan.supported:
            raise NoVerdict(
                f"{type(wrapped).__name__} supports none of the {len(session.result.ops)} ops tried in eager"
            )
        scan.trace(example_count(max_examples, share=0.45))
    return session.conclude(raise_exception)
