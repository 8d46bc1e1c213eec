"""The script that shows a finding with torch alone: exit 1 while the bug is there, 0 once it is fixed."""

import ast
import os
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from shapefuzz.oracles.finding import DEATHS, Finding, Side
from shapefuzz.oracles.paths.registry import BY_NAME
from shapefuzz.oracles.properties import source_of
from shapefuzz.oracles.variant import distributions_of
from shapefuzz.reports.inline import names_used, support_for
from shapefuzz.strategies.availability import GENERATING_CODE
from shapefuzz.strategies.case.source import EXTERNALS, class_sources, dims_of, inputs_source, program_source
from shapefuzz.strategies.model import Arguments, Case, Method, compiles, method_of

PLUGIN_MARK = "  # plugin"


def _backend_of(case: Case, side: Side) -> str:
    return (side.variant in BY_NAME and BY_NAME[side.variant].backend) or case.backend


class _Script:
    """Collects the programs and inputs that the lines of a script come to need."""

    def __init__(self, seeded: bool) -> None:
        self.seeding = ["torch.manual_seed(0)"] * seeded
        self.programs: dict[str, str] = {}
        self.calls: dict[Arguments, str] = {}

    def program(self, case: Case) -> str:
        return self.programs.setdefault(program_source(case), f"program{len(self.programs) or ''}")

    def inputs(self, call: Arguments) -> str:
        return self.calls.setdefault(call, f"inputs{len(self.calls) or ''}") + "()"

    def definitions(self) -> list[str]:
        programs = [source.replace("program", name, 1) for source, name in self.programs.items()]
        return [*programs, *(inputs_source(call, name) for call, name in self.calls.items())]

    def start(self, case: Case, variant: str, program: str, backend: str) -> str:
        arguments = {
            "program": lambda: program,
            "args": lambda: self.inputs(case.inputs),
            "dims": lambda: repr(dims_of(case.inputs)),
            "backend": lambda: backend,
            "earlier_traces": lambda: repr(case.earlier_traces),
            "distributions": lambda: repr(distributions_of(case.inputs)),
            "twin": lambda: self.program(case.twin or case),
            "twin_args": lambda: self.inputs((case.twin or case).inputs),
        }
        return (
            f"{BY_NAME[variant].run.__name__}({', '.join(arguments[name]() for name in BY_NAME[variant].parameters)})"
        )

    def run(self, case: Case, side: Side) -> list[str]:
        """Lines that leave `args` and `out` as the side's query expects them."""
        lines, program, backend = [], self.program(case), repr(_backend_of(case, side))
        watched = names_used(ast.parse(source_of(side.query, self.inputs)))
        if "leaked" in watched:
            lines.append(f"leaked = watch_pauses({program})")
        if "mutated" in watched:
            lines, program = [*lines, "mutated = []"], f"watch_mutation({program}, mutated)"
        if "graphs" in watched:
            lines, backend = [*lines, "graphs = []"], f"recording({backend}, graphs)"
        if side.stage == "eager":
            function = program
        elif side.stage == "call":
            if "compilations" in watched:
                lines += ["torch._dynamo.reset()", "torch._dynamo.utils.counters.clear()"]
            # The control of a subclass finding has plain tensors from its first call on.
            first = (
                case.with_calls([(*side.earlier, side.call)[0]]) if method_of(side.variant) == Method.COMPILE else case
            )
            lines.append(f"compiled = {self.start(first, side.variant, program, backend)}")
            function = "compiled"
        else:
            lines.append(f"trace = {self.start(case, side.variant, program, backend)}")
            if side.call != case.inputs:
                lines.append(f"if not guards_accept(trace, {self.inputs(side.call)}):")
                lines.append("    sys.exit(0)  # The guards reject this input, so the trace claims nothing about it.")
            if side.stage == "trace":
                return [*lines, "args, out = trace.args, trace.out"] if watched & {"args", "out"} else lines
            function = "trace.graph"
        function = f"under_settings({function})" if case.has_python_state else function
        function = f"with_gradients({function})" if side.backward else function
        lines += [f"{function}(*{self.inputs(call)})" for call in side.earlier]
        if not watched & {"args", "out"}:
            return [*lines, f"{function}(*{self.inputs(side.call)})"]
        return [*lines, f"args = {self.inputs(side.call)}", *self.seeding, f"out = {function}(*args)"]

    def function(self, name: str, case: Case, side: Side) -> str:
        lines, answer = self.run(case, side), source_of(side.query, self.inputs)
        if side.evaluate:
            inputs = self.inputs(side.call)
            symbols = f"symbol_values(trace, {inputs})"
            if side.evaluate == "unbacked":
                symbols += f" | unbacked_values(trace, {inputs}, {self.program(case)}(*{inputs}))"
            answer = f"concrete({answer}, {symbols})"
        generates_code = "generates_code=True" * (side.variant in GENERATING_CODE)
        body = "\n".join([*lines, *([f"return {answer}"] * (answer != "None"))])
        if compiles(side.variant):  # No decorator: support comes later in the script, and is not yet defined.
            body = f"with own_disk_cache({generates_code}):\n{indent(body, '    ')}"
        return f"def {name}():\n{indent(body, '    ')}"


def plugin_lines(plugins: Sequence[str], script: str) -> list[str]:
    used = sorted(names_used(ast.parse(script)) & EXTERNALS.keys())
    lines = []
    for plugin in plugins:
        module = plugin
        if plugin.endswith(".py"):
            lines.append(f"sys.path.append({str(Path(plugin).parent)!r})")
            module = Path(plugin).stem
        lines.append(f"plugin = importlib.import_module({module!r})")
        lines += [f"{name} = getattr(plugin, {name!r}, globals().get({name!r}))" for name in used]
    return [line + PLUGIN_MARK for line in lines]


def _same_hash_seed(finding: Finding) -> list[str]:
    """Which symbol without a Source torch meets first, and so whether and how it raises, depends on hash order."""
    seed = os.environ.get("PYTHONHASHSEED", "")
    if not (finding.oracle == "sources" and finding.raise_site and seed.isdigit()):
        return []
    return [
        "import os",
        f"if os.environ.get('PYTHONHASHSEED') != {seed!r}:  # The order of a set decides how this fails.",
        f"    os.execve(sys.executable, [sys.executable, __file__], {{**os.environ, 'PYTHONHASHSEED': {seed!r}}})",
    ]


def without_plugins(script: str) -> str:
    return "\n".join(line for line in script.split("\n") if not line.endswith(PLUGIN_MARK))


def reproducer(case: Case, finding: Finding, title: str, plugins: Sequence[str] = (), time_limit: float = 60) -> str:
    script, comparison = _Script(finding.comparison.seeded), finding.comparison
    script.program(case)
    script.inputs(case.inputs)
    functions, main = [], []
    for number, earlier in enumerate(case.history, start=1):
        for variant in earlier.variants:
            stage = "call" if compiles(variant) else "trace"
            name = f"earlier_{number}_{BY_NAME[variant].run.__name__}"
            functions.append(script.function(name, earlier, Side(stage, variant, earlier.inputs)))
            main.append(f"attempt({name})")
    take = "attempt({})" if comparison.attempt else "{}()"
    expected = comparison.expected
    if isinstance(expected, Side):
        functions.append(script.function("reference", case, expected))
        expected = take.format("reference")
    functions.append(script.function("under_test", case, comparison.actual))
    if finding.property_name in DEATHS:
        main += [
            f"print('expected: returns; actual, while the bug is there: {finding.property_name}', file=sys.stderr)",
            "faulthandler.enable()",
            f"faulthandler.dump_traceback_later({time_limit:g}, exit=True)",
            "attempt(under_test)",
        ]
    else:
        main += [
            f"expected, actual = {expected}, {take.format('under_test')}",
            f"if not ({comparison.holds}):".replace("not (expected == actual)", "expected != actual"),
            f"    sys.exit(f'{finding.property_name}: expected {{expected}}, actual {{actual}}')",
        ]
    own = [*script.definitions(), *functions]
    classes = class_sources(tuple(script.calls))
    text = "\n".join([*classes, *own, *main])
    imports, helpers = support_for(text)
    standard = ["import faulthandler"] * (finding.property_name in DEATHS) + ["import importlib"] * bool(plugins)
    standard += ["import sys", *_same_hash_seed(finding)]
    header = "\n".join([f"# {' '.join(title.split())}", *standard, *imports, *plugin_lines(plugins, text)])
    support = [*classes, *helpers]
    if support:
        support[0] = "# What follows is support: it builds inputs and sets up the tracing.\n" + support[0]
    return "\n\n\n".join([header, *own, *support, "\n".join(main)]) + "\n"
