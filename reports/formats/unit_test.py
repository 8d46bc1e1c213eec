"""A finding's script as a test method in the style of PyTorch's own suite, in a file that runs it."""

import ast
import re
from textwrap import indent

from shapefuzz.oracles.properties import PropertyName
from shapefuzz.reports.report import Report
from shapefuzz.strategies.availability import GENERATING_CODE

# Not torch's `run_tests`: where `CI` is set, it needs the packages and files of PyTorch's own CI.
_FILE = """\
import unittest
{imports}
from {base} import TestCase


class TestFinding(TestCase):
{method}


if __name__ == "__main__":
    unittest.main()
"""


def _as_assertions(statement: ast.stmt, is_exact: bool) -> str:
    match statement:
        case ast.Expr(ast.Call(callee, [actual, expected], keywords)) if ast.unparse(callee).endswith("assert_close"):
            tolerances = [keyword for keyword in keywords if keyword.arg != "equal_nan"]
            return f"self.assertEqual({', '.join(map(ast.unparse, [actual, expected, *tolerances]))})"
        case ast.Assert(ast.Compare(actual, [ast.Eq()], [expected])):
            return f"self.assertEqual({ast.unparse(actual)}, {ast.unparse(expected)}{', rtol=0, atol=0' * is_exact})"
        case ast.If(holds, [ast.Expr(ast.Call(callee, [message]))]) if ast.unparse(callee) == "sys.exit":
            return f"self.assertFalse({ast.unparse(holds)}, {ast.unparse(message)})"
        case ast.Expr(ast.Call(callee)) if ast.unparse(callee).endswith("init_process_group"):
            return f"{ast.unparse(statement)}\nself.addCleanup(torch.distributed.destroy_process_group)"
    return ast.unparse(statement)


def unit_test(report: Report) -> str:
    imports, decorators, body = [], [], []
    for statement in ast.parse(report.public_script or report.script).body:
        match statement:
            case ast.Import() | ast.ImportFrom():
                imports.append(ast.unparse(statement))
            case ast.Assign([ast.Attribute(owner, option)], value) if ast.unparse(owner).endswith(".config"):
                decorators.append(f"@{ast.unparse(owner)}.patch({option}={ast.unparse(value)})")
            case ast.FunctionDef() | ast.ClassDef():
                body += [ast.unparse(statement), ""]
            case _:
                body.append(_as_assertions(statement, is_exact=report.aspect == PropertyName.VALUE))
    name = re.sub(r"[\W_]+", "_", f"test {report.op} {report.aspect} {report.variant}").lower()
    method = "\n".join([*decorators, f"def {name}(self):", indent("\n".join(body), "    ")])
    base = "torch._inductor.test_case" if report.variant in GENERATING_CODE else "torch._dynamo.test_case"
    return _FILE.format(imports="\n".join(imports), base=base, method=indent(method, "    "))
