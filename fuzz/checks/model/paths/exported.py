"""A fresh `torch.export` of the model, before and after it is saved."""

import inspect
import io
from contextlib import redirect_stderr
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from shapefuzz.checks.model.guards import watching
from shapefuzz.checks.model.paths.artefact import Artefact
from shapefuzz.checks.model.search.dims import Dim
from shapefuzz.checks.model.search.inputs import Call, Trial
from shapefuzz.checks.model.sites import keeping_helpers
from shapefuzz.checks.model.subject import Function, Outcome, Subject

_AS_MODULE = "type('Model', (torch.nn.Module,), {'forward': staticmethod(model)})()"


def as_module(function: Function) -> torch.nn.Module:
    if isinstance(function, torch.nn.Module):
        return function

    def passing_on(*args: Any) -> Any:
        return function(*args)

    class Wrapper(torch.nn.Module):
        forward = staticmethod(passing_on if inspect.isbuiltin(function) else function)

    return Wrapper()


class Exported(Artefact):
    """`torch.export`, with the user's `dynamic_shapes`, or else with `Dim.AUTO` for every dim that can vary."""

    variant = "export.nonstrict"

    def __init__(self, subject: Subject, dims: list[Dim], shapes: Any, at: Call | None, strict: bool = False) -> None:
        """`at` is the call to trace with `Dim.AUTO`, or None to go by `shapes`."""
        super().__init__(subject, dims)
        self.shapes, self.strict, self.is_declared = shapes, strict, at is None
        self.traced_at = at or subject.inputs.example
        self.variant = "export.strict" if strict else self.variant
        self.is_reloaded = False
        leaves = subject.inputs.leaves
        automatic: dict[str, list[int]] = {}
        for position, dim in sorted({axis for varied in dims for axis in varied.axes}):
            if not leaves[position].is_int:
                automatic.setdefault(leaves[position].address, []).append(dim)
        marks = [f"shapes[{at}] = dict.fromkeys({dims}, torch.export.Dim.AUTO)" for at, dims in automatic.items()]
        self._marking = "\n".join(["shapes = torch.export.ShapesCollection()", *marks])

    def _trace_again(self) -> object:
        return super()._trace_again() if self.strict else self.anew().prepare()

    def anew(self) -> "Exported":
        at = None if self.is_declared else self.traced_at
        return Exported(self.subject, self.dims, self.shapes, at, self.strict)

    def prepare(self) -> Exception | None:
        """Exports, and returns the error if that fails."""
        assert self.traced_at
        self.subject.state.restore()
        args, kwargs = self.subject.inputs.build(self.traced_at)
        scope = {"torch": torch, "args": args, "kwargs": kwargs, "shapes": self.shapes}
        exec("" if self.is_declared else self._marking, scope)
        module = as_module(self.subject.function)
        try:
            # torch prints the partial graph when it fails.
            with (
                watching(self.subject, self.dims, self.traced_at, self.guards),
                redirect_stderr(io.StringIO()),
                keeping_helpers(),
            ):
                program = torch.export.export(module, args, kwargs, dynamic_shapes=scope["shapes"], strict=self.strict)
            self.subject.state.restore()
            if any(map(is_fake, program.constants.values())):
                return AssertionError("export has left fake tensors among the program's constants")
            self.use(program)
        except Exception as error:
            return error
        return None

    def reload(self) -> Exception | None:
        """Goes on with the program as it is after saving and loading."""
        assert self.program
        self.is_reloaded, file = True, io.BytesIO()
        try:
            self.restore()
            torch.export.save(self.program, file)
            file.seek(0)
            self.use(torch.export.load(file))
        except Exception as error:
            return error
        return None

    @property
    def setup(self) -> str:  # type: ignore[override]
        assert self.traced_at
        shapes = "dynamic_shapes" if self.is_declared else "shapes"
        body = [
            "args, kwargs = example()",
            *([] if self.is_declared else self._marking.split("\n")),
            f"return torch.export.export(model, tuple(args), kwargs, dynamic_shapes={shapes}, strict={self.strict})",
        ]
        lines = [self.subject.inputs.source(self.traced_at, "example"), "\n    ".join(["def export(model):", *body])]
        export = f"export({'model' if isinstance(self.subject.function, torch.nn.Module) else _AS_MODULE})"
        saving = f"torch.export.save({export}, file := io.BytesIO())\nfunction = torch.export.load(file).module()"
        return "\n\n".join([*lines, saving if self.is_reloaded else f"function = {export}.module()"])

    def run(self, trial: Trial) -> Outcome | str:
        assert self.traced_at
        pairs = zip(self.subject.inputs.leaves, self.traced_at.shapes, strict=True)
        ints = {position: shape for position, (leaf, shape) in enumerate(pairs) if leaf.is_int}
        if not self.is_declared and any(call.shapes[at] != shape for call in trial for at, shape in ints.items()):
            return "export takes an int for a constant unless it is declared dynamic"
        constants_of = self.subject.inputs.constants_of
        if not self.is_declared and any(constants_of(call) != constants_of(self.traced_at) for call in trial):
            return "an export has only the flags and strings that it was traced with"
        return super().run(trial)
