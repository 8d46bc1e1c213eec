"""The Case for a cell: the first of the op's samples that eager takes in that dtype and form, with those inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from shapefuzz.strategies.case.source import build_inputs, build_program
from shapefuzz.strategies.case.syntax import BACKWARD_OF, names_in, op_name, renamed
from shapefuzz.strategies.cells.cell import TARGETS, TRACED, Cell, NoCase, Target
from shapefuzz.strategies.cells.inputs import (
    CHANGES,
    COMPUTED,
    MOST_ELEMENTS,
    USUAL,
    Operands,
    at_edges,
    in_dtype,
    with_vectors,
)
from shapefuzz.strategies.generate.builder import dtype_name
from shapefuzz.strategies.generate.listings.arguments import other_arguments
from shapefuzz.strategies.generate.listings.calls import with_dtype
from shapefuzz.strategies.generate.listings.forms import BACKWARD, MIXED, OUT, written_as
from shapefuzz.strategies.generate.listings.listing import ERROR, SAMPLE, Listing, Sample
from shapefuzz.strategies.generate.ops.division import refusing_overflow
from shapefuzz.strategies.generate.ops.samples import is_degree, with_size_expressions
from shapefuzz.strategies.generate.probes import grown
from shapefuzz.strategies.input_kinds.layout import contiguous
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, wrapper_with
from shapefuzz.strategies.model import (
    DTYPES,
    IMAGINARY,
    Arguments,
    Case,
    Input,
    Method,
    Step,
    Wrapper,
    method_of,
    tensors_of,
)

UNBACKED, SIZE_EXPRESSIONS = "unbacked", "size expressions"
_NO_ZEROS = (1, 2, 3, 5, 4, 7, 6)
_MOST_TRIES = 60
# Each further symbol about doubles the cost of a trace, and a backward pass triples it.
_SYMBOLIC_SIZES, _SYMBOLIC_SIZES_FOR_BACKWARD = 2, 1


def _results(case: Case, call: Arguments) -> list[Any] | None:
    """None if eager refuses the call or its backward pass, or gives more than a case should hold."""
    try:
        args = build_inputs(call)
        with refusing_overflow(case.steps):
            results = tree_leaves(build_program(case)(*args))
        tensors = list(filter(torch.is_tensor, results))
        if any(result is NotImplemented for result in results):  # A method of a Python number refuses so.
            return None
        if any(tensor.numel() > 8 * MOST_ELEMENTS for tensor in tensors):
            return None
        differentiable = [tensor for tensor in tensors if tensor.requires_grad]
        if differentiable and op_name(case.steps[-1].code) != BACKWARD_OF:
            torch.autograd.backward(differentiable, list(map(torch.ones_like, differentiable)))
    except Exception:  # Eager may refuse for any reason.
        return None
    return results


def _fails_a_check(case: Case) -> bool:
    """As opposed to Python's parser of arguments, which all paths share."""
    try:
        with refusing_overflow(case.steps):
            build_program(case)(*build_inputs(case.inputs))
    except Exception as error:
        return isinstance(error, RuntimeError | IndexError | ValueError)
    return False


def _changed_calls(cell: Cell, listing: Listing) -> Sequence[Sample]:
    samples = listing.samples[SAMPLE]
    if cell.inputs == COMPUTED:
        return [replace(s, earlier=["t0.mul(2)"], code=renamed(s.code, {"t0": "v0"})) for s in samples]
    if cell.inputs == SIZE_EXPRESSIONS:
        return list(filter(None, map(with_size_expressions, samples)))
    if cell.inputs in listing.arguments:
        # Eager checks few arguments when it has nothing to compute.
        samples = [s for s in samples if all(all(tensor.sizes) for tensor in s.tensors)] or samples
        codes = [other_arguments(sample.code).get(cell.inputs) for sample in samples]
        return [replace(sample, code=code) for sample, code in zip(samples, codes, strict=True) if code]
    return samples


def _samples(cell: Cell, listing: Listing) -> Sequence[Sample]:
    """Each dtype starts at another sample. Those with few elements come last."""
    kind, _, position = cell.inputs.rpartition(" ")
    if kind in listing.samples:
        return [listing.samples[kind][int(position)]]
    samples = _changed_calls(cell, listing)
    start = (DTYPES.index(cell.dtype) + (cell.number if cell.inputs != USUAL else 0)) % (len(samples) or 1)

    def is_trivial(sample: Sample) -> bool:
        return any(0 in tensor.sizes for tensor in sample.tensors) or any(not t.sizes for t in sample.tensors[:1])

    return sorted([*samples[start:], *samples[:start]], key=is_trivial)


def _operands(cell: Cell, listing: Listing, sample: Sample) -> tuple[Operands, list[str]]:
    """With the names of those that hold data."""
    operands: list[Input] = []
    data: list[str] = []
    for position, tensor in enumerate(sample.tensors):
        name, sizes, dtype = f"x{position}", tuple(tensor.sizes), tensor.dtype
        if dtype == listing.base:
            dtype = cell.form.removeprefix(MIXED) if data and cell.form.startswith(MIXED) else cell.dtype
            data.append(name)
        values = in_dtype(tensor.values, dtype)
        dims, imaginary = ("static",) * len(sizes), (*IMAGINARY[position:], *IMAGINARY[:position])
        operands.append(Input(name, sizes, contiguous(sizes), dims, 0, dtype, values, imaginary=imaginary))
    return tuple(operands), data


def _with_symbols(operands: Operands, cell: Cell) -> Operands:
    """It goes by value, since a static dim would specialise a symbolic one that has to equal it."""
    kind = UNBACKED if cell.inputs == UNBACKED else "dynamic"
    count = _SYMBOLIC_SIZES_FOR_BACKWARD if cell.form == BACKWARD else _SYMBOLIC_SIZES
    sizes = list(dict.fromkeys(size for spec in operands for size in spec.sizes if size > 1))[:count]
    return tuple(replace(spec, dims=tuple(kind if n in sizes else "static" for n in spec.sizes)) for spec in operands)


def _wrapper(cell: Cell, family: str, placement: str | None) -> Wrapper:
    choices = FAMILIES[family].traits
    # Only halves of a partial sum are exact. Three ranks leave most dims in uneven shards.
    chosen = {"placement": placement, "mesh": "2" if TARGETS[cell.target].placement == "Partial()" else "3"}
    if shapes := choices.get("inner_shape"):
        chosen = {"inner_shape": shapes[cell.number % len(shapes)]}
    return wrapper_with(family, **chosen)


def _wrapped(cell: Cell, target: Target, operands: Operands, data: Sequence[str]) -> Operands | None:
    """A DTensor mixes with no plain tensor, and a jagged tensor with no other."""
    if not target.family:
        return operands
    if not data or len(next(spec for spec in operands if spec.name == data[0]).sizes) < target.least_rank:
        return None
    wrapped = data[:1] if target.family == "jagged" or (target.placement and cell.number % 2) else data
    own = (_wrapper(cell, target.family, target.placement),)
    others = (_wrapper(cell, target.family, "Replicate()"),) if target.placement else ()
    return tuple(replace(spec, wrappers=own if spec.name in wrapped else others) for spec in operands)


def _program(cell: Cell, listing: Listing, sample: Sample, operands: Operands, data: Sequence[str]) -> Case | None:
    names = {f"t{position}": spec.name for position, spec in enumerate(operands)}
    *earlier, code = (with_dtype(renamed(c, names), listing.base, cell.dtype) for c in (*sample.earlier, sample.code))
    last = f"v{len(earlier)}"

    def ending_in(code: str, inputs: Operands) -> Case:
        steps = tuple(Step(f"v{position}", text) for position, text in enumerate((*earlier, code)))
        used = {name for step in steps for name in names_in(step.code)}
        return Case(tuple(spec for spec in inputs if spec.name in used), steps, (*sample.also_returns, last))

    outs: list[Input] = []
    if cell.form == OUT:
        as_function = ending_in(code, operands)
        for result in filter(torch.is_tensor, _results(as_function, as_function.inputs) or ()):
            name, sizes = f"x{len(operands) + len(outs)}", tuple(result.shape)
            outs.append(Input(name, sizes, contiguous(sizes), ("static",) * len(sizes), dtype=dtype_name(result)))
        if not outs or any(spec.dtype not in DTYPES for spec in outs):
            return None
    written = written_as(cell.form, code, data, [spec.name for spec in outs])
    return ending_in(written, (*operands, *outs)) if written else None


def _with_gradients(case: Case, data: Sequence[str], in_trace: bool) -> Iterator[Case]:
    """Of all the data, or else of the first operand. A compiled function is differentiated by its path."""
    for names in dict.fromkeys((tuple(data), tuple(data[:1]))):
        inputs = tuple(replace(s, requires_grad=s.name in names) if isinstance(s, Input) else s for s in case.inputs)
        step = Step(f"v{len(case.steps)}", f"{BACKWARD_OF}({', '.join([case.steps[-1].name, *names])})")
        traced = replace(case, steps=(*case.steps, step), outputs=(*case.outputs, step.name))
        yield replace(traced if in_trace and names else case, inputs=inputs)


def _candidates(cell: Cell, listing: Listing, plain: bool) -> Iterator[tuple[Case, list[str]]]:
    """Each with the names of the operands that may hold any values."""
    target = TARGETS[cell.target]
    is_traced = method_of(target.variants[0]) == Method.TRACE
    for sample in _samples(cell, listing):
        own, data = _operands(cell, listing, sample)
        free = [name for name in data if not is_degree(sample, int(name[1:]))]
        change = CHANGES.get(cell.inputs) or (with_vectors if cell.inputs == USUAL and target.compiles else None)
        without_zeros = tuple(replace(s, values=in_dtype(_NO_ZEROS, s.dtype)) if s.name in data else s for s in own)
        for base in (own, without_zeros) if "int" in cell.dtype or cell.dtype == "bool" else (own,):
            for changed in change(base, data) if change and not (plain and cell.inputs == USUAL) else [base]:
                operands = _wrapped(cell, target, changed, data)
                case = _program(cell, listing, sample, operands, data) if operands is not None else None
                if case and not target.is_static:
                    case = replace(case, inputs=_with_symbols(tuple(tensors_of(case.inputs)), cell))
                if case:
                    forms = _with_gradients(case, data, is_traced) if cell.form == BACKWARD else [case]
                    yield from ((other, free) for other in forms)


def _later_calls(case: Case, target: Target, free: Sequence[str]) -> Iterator[Arguments]:
    """A further call costs little beside a compile. Traces and exports find their own probes."""
    if target.compiles or target.placement:
        yield from at_edges(tuple(tensors_of(case.inputs)), free)
    if target.variants[0].endswith(".dynamic"):
        yield grown(case.inputs, 3)


def case_of(cell: Cell, listing: Listing, plain: bool = False) -> Case | NoCase:
    """It runs eager, which may die. A `plain` case has neither edge values nor, by choice, other sizes."""
    if not listing.samples:
        return NoCase.OP
    if cell.dtype not in DTYPES:
        return NoCase.DTYPE
    target, refused = TARGETS[cell.target], None
    for case, free in islice(_candidates(cell, listing, plain), _MOST_TRIES):
        case = replace(case, variants=target.variants)
        if cell.inputs.startswith(ERROR):
            return case
        if _results(case, case.inputs) is not None:
            later = () if plain else dict.fromkeys(_later_calls(case, target, free))
            return replace(case, probes=tuple(c for c in later if c != case.inputs and _results(case, c) is not None))
        refused = refused or case
    # A trace has to refuse the arguments that eager's checks refuse.
    if refused and cell.target == TRACED and cell.inputs in listing.arguments and _fails_a_check(refused):
        return refused
    return NoCase.SUBCLASS if target.family else NoCase.REFUSED
