"""A finding's title in PyTorch's words, such as "torch.compile returns the wrong shape for nansum(dim=[])"."""

import ast

from shapefuzz.oracles.finding import DEATHS, Finding, Severity
from shapefuzz.oracles.properties import PropertyName
from shapefuzz.oracles.traits import traits_of
from shapefuzz.strategies.case.constructs import constructs_in
from shapefuzz.strategies.case.syntax import PYTHON, SETITEM, is_arithmetic, op_in, op_name, parse
from shapefuzz.strategies.model import Case, Method, method_of

_BY_METHOD = {
    Method.EAGER: "Eager mode",
    Method.RANKS: "DTensor",
    Method.COMPILE: "torch.compile",
    Method.EXPORT: "torch.export",
}
_BY_PATH = {"fake": "FakeTensorMode", "cached": "The FakeTensor cache", "proxy": "make_fx", "aoti": "AOTInductor"}
_WRONG = {
    "size": "returns the wrong shape for",
    "dtype": "returns the wrong dtype for",
    "values": "returns wrong values for",
    "value": "miscomputes",
    "gradient values": "returns wrong gradients for",
    "stride": "gets the strides wrong for",
    "storage_offset": "gets the storage offset wrong for",
    "storage": "gets the aliasing wrong for",
    "range": "assumes a wrong range for",
    "size range": "assumes a wrong range for the size of",
    "segfault": "segfaults on",
    "abort": "aborts on",
    "hang": "hangs on",
    "exit": "ends the process on",
    "out of memory": "runs out of memory on",
}
_CONDITIONS = {
    "dtensor": "a DTensor",
    "jagged": "a jagged tensor",
    "two_tensor": "a wrapper subclass",
    "generated": "a wrapper subclass",
    "function": "a __torch_function__ subclass",
    "overlap": "overlapping inputs",
    "duplicate": "one tensor passed twice",
    "empty": "an empty tensor",
    "unbacked": "unbacked sizes",
    "gradient": "requires_grad",
    "non-contiguous": "a non-contiguous input",
    "mixed dtypes": "mixed dtypes",
    "dynamic": "dynamic shapes",
}
_LONGEST_CALL, _MOST_CONSTRUCTS = 50, 5


def _call(case: Case, code: str) -> str:
    """The op with the arguments that say something: those that are not just the name of an operand."""
    if op_name(code) == PYTHON:
        return f"Python code ({', '.join(sorted(constructs_in(code))[:_MOST_CONSTRUCTS])})".removesuffix(" ()")
    if op_name(code) == SETITEM:
        return ast.unparse(ast.parse(code).body[0])[:_LONGEST_CALL]
    node = parse(code)
    if isinstance(node, ast.Call) and not is_arithmetic(code):
        arguments = [argument for argument in node.args if not isinstance(argument, ast.Name)]
        code = f"{op_in(case, code)}({', '.join(map(ast.unparse, [*arguments, *node.keywords]))})"
        return code if len(code) <= _LONGEST_CALL else code.partition("(")[0]
    return code if len(code) <= _LONGEST_CALL else f"{code[:_LONGEST_CALL]}..."


def _verb(finding: Finding) -> str:
    if finding.severity == Severity.LENIENT:
        return "accepts arguments that eager rejects in"
    if finding.property_name == PropertyName.GRAPH_BREAK:
        return "breaks the graph at"
    if finding.severity == Severity.SPECIALISES:
        return (
            "recompiles needlessly for"
            if finding.property_name == PropertyName.COMPILATIONS
            else "specializes a size in"
        )
    if finding.raise_site and finding.property_name not in DEATHS:
        return f"raises {finding.raise_site.exception} for"
    return _WRONG.get(finding.property_name, f"gets {finding.property_name} wrong for")


def headline(case: Case, finding: Finding, seen_on: str | None = None) -> str:
    """`seen_on` is the path on which a user sees the finding, if that is not the finding's own."""
    path = seen_on or finding.path
    subject = _BY_PATH.get(path) or _BY_METHOD.get(method_of(path), f"The {path} path")
    step = next((step for step in case.steps if step.name == finding.step), case.steps[-1])
    traits = traits_of(case, finding)
    conditions = list(dict.fromkeys(words for trait, words in _CONDITIONS.items() if trait in traits))[:2]
    return f"{subject} {_verb(finding)} {_call(case, step.code)}" + (
        f" with {' and '.join(conditions)}" * bool(conditions)
    )
