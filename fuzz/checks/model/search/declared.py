"""Reading `dynamic_shapes`, in any of the forms that `torch.export` takes."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.export import dynamic_shapes as torch_shapes
from torch.utils._pytree import tree_leaves, tree_map

from shapefuzz.checks.model.search.dims import Axis, Dim, size_at
from shapefuzz.checks.model.search.inputs import Call, Inputs
from shapefuzz.checks.model.search.learning import learnt_dims
from shapefuzz.strategies.errors import UsageError


def resolved(module: torch.nn.Module, inputs: Inputs, dynamic_shapes: Any) -> Any:
    """A ShapesCollection goes by the identity of tensors, so it would not apply to copies of them."""
    if hasattr(dynamic_shapes, "dynamic_shapes"):
        return dynamic_shapes.dynamic_shapes(module, inputs.args, inputs.kwargs)
    return dynamic_shapes


def _position(inputs: Inputs, value: Any, name: str = "") -> int | None:
    def is_it(leaf: Any) -> bool:
        return bool(leaf.name == name if leaf.is_int else leaf.value is value)

    return next((position for position, leaf in enumerate(inputs.leaves) if is_it(leaf) and leaf.shape), None)


def declarations(module: torch.nn.Module, inputs: Inputs, dynamic_shapes: Any) -> dict[Axis, Any]:
    """The `torch.export.Dim` of each axis that is not static."""
    found: dict[Axis, Any] = {}

    def note(path: Any, value: Any, shape: Any) -> None:
        is_int_argument = type(value) is int and len(path) == 1
        name = (names[path[0].idx] if by_position else getattr(path[0], "key", "")) if is_int_argument else ""
        position = _position(inputs, value, name)
        if position is not None and shape is not None:
            listed = shape if isinstance(shape, list | tuple) else [shape]
            for dim, declared in shape.items() if isinstance(shape, dict) else enumerate(listed):
                if not isinstance(declared, int | None) and declared != torch.export.Dim.STATIC:
                    found[position, dim % len(inputs.leaves[position].shape)] = declared

    try:
        arguments: Any = torch_shapes._combine_args(module, inputs.args, inputs.kwargs)
        # Export wraps each int before it asks whether that may be dynamic.
        wrapped = tree_map(lambda leaf: torch_shapes._IntWrapper(leaf) if type(leaf) is int else leaf, arguments)
        torch_shapes._check_dynamic_shapes(wrapped, dynamic_shapes)
        names, by_position = list(arguments), isinstance(dynamic_shapes, tuple | list)
        if dynamic_shapes:
            arguments = type(dynamic_shapes)(arguments.values()) if by_position else arguments
            torch_shapes._tree_map_with_path(note, arguments, dynamic_shapes, tree_name="inputs")
    except Exception as error:
        reason = str(error).partition("For more information")[0].strip()
        raise UsageError(f"dynamic_shapes does not fit the arguments: {reason}") from error
    return found


def declarations_of(program: torch.export.ExportedProgram, inputs: Inputs) -> dict[Axis, Any]:
    """What an exported program says about its own inputs."""
    values = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    in_spec: Any = program.call_spec.in_spec
    order = in_spec.unflatten(range(in_spec.num_leaves))[1]
    given = tree_leaves((inputs.args, [inputs.kwargs.get(name) for name in order]))
    found: dict[Axis, Any] = {}
    for spec, value in zip(specs, given, strict=False):
        position = _position(inputs, value)
        for dim, size in enumerate(getattr(values.get(spec.arg.name), "shape", ())):
            bounds = program.range_constraints.get(size.node.expr) if isinstance(size, torch.SymInt) else None
            if position is not None and bounds is not None and dim < len(inputs.leaves[position].shape):
                # torch traces as if sizes were 2 or more, and then lets 1 in as well.
                low, high = int(bounds.lower), _bound(bounds.upper)
                found[position, dim] = torch.export.Dim.AUTO(min=1 if low <= 2 else low, max=high)
    return found


def _bound(high: Any) -> int | None:
    return None if high is None or high >= sys.maxsize - 1 else int(high)


def declared_dims(inputs: Inputs, declared: dict[Axis, Any], accepts: Callable[[Call], bool]) -> list[Dim]:
    """Named dims are taken at their word. Which of the unnamed ones go together is learnt from eager."""
    named: dict[str, Dim] = {}
    for axis, given in declared.items():
        if isinstance(given, torch.export.Dim):
            root, derive = getattr(given, "root", given), getattr(given, "fn", lambda size: size)
            new = Dim(root.__name__, {}, max(1, int(root.min)), _bound(root.max), offset=derive(0), promised=True)
            dim = named.setdefault(root.__name__, replace(new, may_be_empty=root.min == 0))
            dim.axes[axis] = derive(1) - derive(0)
            if derive(dim.size_in(inputs.example)) != size_at(inputs.example, axis):
                leaf = inputs.leaves[axis[0]]
                raise UsageError(
                    f"{leaf.name}.size({axis[1]}) is declared as {given.__name__}, but the example differs"
                )
    for dim in named.values():
        if (size := dim.size_in(inputs.example)) != dim.allowed(size, inputs.example):
            raise UsageError(f"the example has {dim.name}={size}, which is outside its declared range")
    hinted = learnt_dims(inputs, [axis for axis, given in declared.items() if hasattr(given, "type")], accepts)
    for dim in hinted:
        hint = declared[next(iter(dim.axes))]
        dim.low, dim.high, dim.promised = max(dim.low, hint.min or 0), _bound(hint.max), hint.type.name == "DYNAMIC"
        dim.may_be_empty = hint.min == 0
    return sorted([*named.values(), *hinted], key=lambda dim: next(iter(dim.axes)))
