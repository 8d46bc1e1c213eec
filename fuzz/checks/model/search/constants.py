"""The numbers that a model's code uses. A size just below, at or above one of them may take another branch."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from shapefuzz.checks.model.sites import is_installed, is_model_code

_LARGEST = 1 << 17


def _numbers(value: Any, names: tuple[str, ...], depth: int = 2) -> Iterator[int]:
    """In a value, or in those of its attributes that the code mentions, as in `self.config.window`."""
    if type(value) is int:
        yield abs(value)
    elif type(value) is slice:
        yield from _numbers((value.start, value.stop, value.step), names)
    elif type(value) in (tuple, list, frozenset) and len(value) <= 16 and depth:
        for item in value:
            yield from _numbers(item, names, depth - 1)
    elif isinstance(value, CodeType):
        for constant in value.co_consts:
            yield from _numbers(constant, names)
    elif depth and hasattr(value, "__dict__"):
        attributes = {**vars(type(value)), **vars(value)}
        for name in names:
            yield from _numbers(attributes.get(name), names, depth - 1)


@contextmanager
def collecting(own: set[int], of_libraries: set[int]) -> Iterator[None]:
    """Adds the numbers in all model code that runs meanwhile: its literals, variables, globals and attributes."""

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event == "return" and is_model_code(code.co_filename):
            values = (code, *frame.f_locals.values(), *(frame.f_globals.get(name) for name in code.co_names))
            found = {number for value in values for number in _numbers(value, code.co_names) if 2 <= number <= _LARGEST}
            (of_libraries if is_installed(code.co_filename) else own).update(found)

    before = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(before)
