"""Short ways to write cases, and to run the command line."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from shapefuzz.cli import main as cli
from shapefuzz.oracles.finding import Comparison, Finding, Severity, Side
from shapefuzz.oracles.judge import judge
from shapefuzz.plugins import load_plugin, load_plugins
from shapefuzz.process.executor import Executor, is_compiled
from shapefuzz.process.isolation import Limits, run_child
from shapefuzz.process.scripts import own_runner
from shapefuzz.process.warm_up import warm_up, warm_up_inductor
from shapefuzz.reports.catalogue import KnownBug
from shapefuzz.reports.report import report_of
from shapefuzz.strategies.availability import GENERATING_CODE
from shapefuzz.strategies.case.codec import from_json, load_case, to_json
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.confirm import confirmed
from shapefuzz.triage.diagnose import located, made_public
from shapefuzz.triage.known.cases import catalogued_cases
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.locating.locate import location
from shapefuzz.triage.pipeline import Triage, identify

ROOT = Path(__file__).parents[2]
FAULTY_OPS, CATALOGUED_FAULT = (str(ROOT / "tests/support" / name) for name in ("faulty_ops.py", "catalogued_fault.py"))
COMMAND = [sys.executable, "-m", "shapefuzz"]


def tensor(name, *sizes, **fields):
    return {"name": name, "sizes": list(sizes), **fields}


def case_json(inputs, *steps, variant="fake.symbolic", **fields):
    return {"format": 1, "inputs": inputs, "steps": list(steps), "variants": [variant], **fields}


def case(*args, **kwargs):
    return from_json(case_json(*args, **kwargs))


def keeps_offset_entry(key, releases, offset=1, **fields):
    """A catalogue entry for the fault of `faulty::keeps_offset`."""
    finding = {"oracle": "metadata", "severity": "wrong"}
    step = "v0 = torch.ops.faulty.keeps_offset(x0)"
    data = case_json([tensor("x0", 2, offset=offset)], step, variant="fake.static", finding=finding)
    how = {"path": "fake", "aspect": "storage_offset", "op": "keeps_offset", "cause": "", "gist": ""}
    row = {"case": 0, **finding, **how, "any_op": False, "triggers": ["offset"]}
    return KnownBug(key, "A planted fault", None, releases, data, signatures=[row], **fields)


def judge_in_fork(subject, *plugins, seconds=Limits.seconds):
    warm_up(is_compiled(subject))
    if set(subject.variants) & set(GENERATING_CODE):
        warm_up_inductor()
    return Executor(plugins=plugins, limits=Limits(seconds))(subject)


@dataclass
class Ran:
    status: int
    out: str
    err: str


def invoke(folder, *arguments):
    """The command line in a fork, which spares importing torch. Call it through the `helper` fixture."""
    warm_up(compiled=True)
    own_runner()

    def work(send):
        os.chdir(folder)
        cli.STARTED = time.monotonic()
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
            status = cli.invoke(list(map(str, arguments)))
        send(Ran(status, out.getvalue(), err.getvalue()))

    messages = list(run_child(work, Limits(seconds=600, megabytes=64_000)))
    assert isinstance(messages[0], Ran), messages
    return messages[0]


def start(folder, *arguments, **options):
    """The command line as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=folder, **pipes, **options)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def wait_for(condition, seconds=180):
    for _ in range(seconds * 20):
        if result := condition():
            return result
        time.sleep(0.05)
    raise TimeoutError


def run_in_fork(function, *arguments):
    warm_up(compiled=True)
    own_runner()
    (result, _) = run_child(lambda send: send([function(*arguments)]), Limits(seconds=600, megabytes=64_000))
    assert isinstance(result, list), result
    return result[0]


def json_and_id(path, plugin):
    load_plugin(str(plugin))
    case = load_case(path)
    return to_json(case), report_of(case, judge(case).first_findings()[0]).id


def a_report(**fields):
    """The report of a fake `mm` that accepts mixed dtypes. Nothing runs."""
    failing = case([tensor("x0", 2, 3), tensor("x1", 3, 4, dtype="float64")], "v0 = x0.mm(x1)")
    sides = Side("eager", "real", failing.inputs), Side("trace", "fake.symbolic", failing.inputs)
    finding = Finding(
        "errors", "fake.symbolic", Severity.LENIENT, "error", "v0", "raises RuntimeError", "returns",
        Comparison(*sides, attempt=True), message="expected and to have the same dtype",
    )  # fmt: skip
    return replace(report_of(failing, finding), **{"state": "confirmed", "script": "import torch\n", **fields})


@contextlib.contextmanager
def dynamo_backend(function):
    """Registers the function for a while, and gives its name."""
    registry = torch._dynamo.backends.registry
    torch._dynamo.register_backend(function, name="planted")
    try:
        yield "planted"
    finally:
        del registry._BACKENDS["planted"], registry._COMPILER_FNS["planted"]


def diagnosed(subject, oracle, plugins, public=False, reduce=True):
    """Call it in a fork. The confirmed report, and what is measured without asking which plugin is at fault."""
    load_plugins(plugins)
    executor = Executor(plugins=tuple(plugins), limits=Limits())
    finding = min((f for f in executor(subject).findings if f.oracle == oracle), key=lambda f: f.severity.rank)
    reduction = Reduction(subject, finding, executor)
    if reduce:
        identify(reduction, Recogniser([], executor))
    report = confirmed(reduction, Limits())
    measured = location(report, reduction.case, reduction.finding, executor).culprit.name
    report = located(report, reduction, Limits())
    return made_public(report, reduction, Limits()) if public else report, measured


def triaged(subject, plugins=(), oracle=None):
    """Call it in a fork. What a campaign with the catalogue makes of the worst finding."""
    load_plugins(plugins)
    executor = Executor(plugins=tuple(plugins), limits=Limits())
    finding = min((f for f in executor(subject).findings if oracle in (None, f.oracle)), key=lambda f: f.severity.rank)
    return Triage(Recogniser(catalogued_cases(), executor), Limits())(Reduction(subject, finding, executor))


def known_as(subject, finding, plugins):
    """Call it in a fork. The bug of this torch that the catalogue takes the finding for, with nothing reduced."""
    load_plugins(plugins)
    executor = Executor(plugins=tuple(plugins), limits=Limits())
    known = Recogniser(catalogued_cases(), executor).recognise(Reduction(subject, finding, executor))
    return known.name if known and known.is_expected else None


def confirmed_as_it_is(subject, plugin):
    """Call it in a fork. The report of the first finding, with no reduction."""
    load_plugins([plugin])
    executor = Executor(plugins=(plugin,), limits=Limits())
    reduction = Reduction(subject, executor(subject, False).first[0], executor)
    return confirmed(reduction, Limits())
