"""`shapefuzz check FILE.py:FUNCTION`."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import torch

from shapefuzz.checks.function import check
from shapefuzz.checks.result import NoVerdict
from shapefuzz.oracles.finding import Severity
from shapefuzz.plugins import load_plugin, located
from shapefuzz.reports.formats.terminal import console
from shapefuzz.strategies.case.runtime import filled
from shapefuzz.strategies.errors import UsageError, require_known
from shapefuzz.strategies.model import DTYPES


def _argument(text: str) -> Any:
    if found := re.fullmatch(r"([a-z]\w*)\[([\d,\s]*)\]", text):
        require_known("dtype", found[1], DTYPES)
        dtype, size = getattr(torch, found[1]), torch.Size(map(int, re.findall(r"\d+", found[2])))
        # Integers are often indices, so they stay small.
        return (
            filled(size.numel(), dtype) if dtype.is_floating_point else filled(size.numel(), dtype, (0, 1, 1))
        ).view(size)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise UsageError(f"{text!r} is neither a tensor such as float32[3,4] nor a Python literal") from None


def check_file(target: str, arguments: Sequence[str], fail_on: str, settings: dict[str, Any]) -> int:
    file, colon, name = target.rpartition(":")
    if not colon:
        raise UsageError(f"write {target}:FUNCTION, to say which function to check")
    module = load_plugin(located(file))
    require_known("function", name, [key for key, value in vars(module).items() if callable(value)])
    args: Any = tuple(map(_argument, arguments)) or getattr(module, "example_args", None)
    if args is None:
        raise UsageError(f"give arguments such as 'float32[3,4]' after {target}, or define example_args in {file}")
    function = getattr(module, name)
    try:
        result = check(function, args() if callable(args) else args, raise_exception=False, **settings)
    except NoVerdict as error:
        raise UsageError(str(error)) from None
    console().print(str(result))
    return int(any(report.severity.rank <= Severity(fail_on).rank for report in result.findings))
