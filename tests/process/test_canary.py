"""A pass needs proof that something was compiled, and a broken machine is no bug of torch."""

import json
import sys
from collections import Counter

import pytest
import torch
from making import case, case_json, dynamo_backend, summary, tensor

from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.judge import judge
from shapefuzz.oracles.skips import Skip
from shapefuzz.process.canary import require_working
from shapefuzz.process.executor import Executor
from shapefuzz.process.replaying import replay_case
from shapefuzz.strategies.availability import has_compiler
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.profiles import Scope

BREAK = "v0 = torch._dynamo.graph_break()"
NEG = case([tensor("x0", 2)], "v0 = x0.neg()", variant="compile.static", backend="eager")


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        (lambda: torch._dynamo.config.patch(disable=True), "compiles nothing"),
        (lambda: torch.compiler.set_stance("force_eager"), "compiles nothing"),
        (lambda: torch._dynamo.config.patch(suppress_errors=True), "hides its errors"),
    ],
)
def test_a_dynamo_that_is_off_or_silent_is_an_error_of_the_compiling_paths_only(environment, cause):
    with environment():
        replayed = replay_case(Executor(), NEG)
        with pytest.raises(UsageError, match=cause):
            require_working(["fake.static", "export.strict"])
        require_working(["fake.static", "proxy.symbolic"])
    assert (replayed.status, cause in replayed.reason) == ("ERROR", True)
    assert replay_case(Executor(), NEG).status == "FIXED"


def test_a_run_with_dynamo_off_stops_before_it_touches_the_store(shapefuzz_cli, tmp_path):
    (tmp_path / "off.py").write_text("import os\nos.environ['TORCHDYNAMO_DISABLE'] = '1'\n")
    ran = shapefuzz_cli("run", "--cases", "1", "--plugin", "off.py")
    assert (ran.status, "TORCHDYNAMO_DISABLE" in ran.err) == (2, True), ran.err
    assert not (tmp_path / "shapefuzz-out").exists()


def test_another_interpreter_has_to_compile_too(shapefuzz_cli, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nTORCHDYNAMO_DISABLE=1 exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    ran = shapefuzz_cli("run", "--cases", "1", "--paths", "compile", "--against", python)
    assert (ran.status, f"under {python}, torch.compile compiles nothing" in ran.err) == (2, True), ran.err


def test_a_compiler_that_builds_nothing_is_named_with_its_complaint(shapefuzz_cli, tmp_path):
    compiler = tmp_path / "g++"
    compiler.write_text(
        '#!/bin/sh\ncase "$1" in --version|-v) echo "g++ 13.1.0";; *) echo "fatal error: no Python.h"; exit 1;; esac\n'
    )
    compiler.chmod(0o755)
    (tmp_path / "mine.py").write_text(f"import torch\ntorch._inductor.config.cpp.cxx = ({str(compiler)!r},)\n")
    (tmp_path / "case.json").write_text(json.dumps(case_json([tensor("x0", 2)], "v0 = -x0", variant="inductor.static")))
    ran = shapefuzz_cli("replay", "case.json", "--plugin", "mine.py")
    assert (ran.status, ran.out.split()[0], "fatal error: no Python.h" in ran.out) == (2, "ERROR", True), ran.out


@pytest.mark.skipif(not has_compiler(), reason="it needs a C++ compiler")
def test_an_inductor_that_fails_on_every_graph_is_a_finding(shapefuzz_cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\ntorch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = 'compile_error'\n"
    )
    relu = case_json([tensor("x0", 2)], "v0 = x0.relu()", variant="inductor.static")
    (tmp_path / "case.json").write_text(json.dumps(relu))
    ran = shapefuzz_cli("replay", "case.json", "--plugin", "mine.py")
    assert (ran.status, ran.out.split()[0]) == (1, "FAILS"), ran.out


def test_with_no_compiler_a_named_path_is_an_error_and_a_default_one_is_left_out(shapefuzz_cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\nfrom shapefuzz.strategies.availability import missing_for\n"
        "torch._inductor.config.cpp.cxx = ('no-such-compiler',)\nmissing_for.cache_clear()\n"
    )
    run = ("run", "--cases", "1", "--seed", "1", "--ops", "neg", "--subclasses", "none", "--plugin", "mine.py")
    named = shapefuzz_cli(*run, "--paths", "inductor")
    assert (named.status, "no-such-compiler was not found" in named.err) == (2, True), named.err
    # Aiming at inductor brings its path in, as a long run does.
    default = shapefuzz_cli(*run, "--around", "torch/_inductor/lowering.py:view")
    assert "Left out: inductor.static" in default.out, default.err
    assert "would need a C++ compiler" in summary(tmp_path / "shapefuzz-out")["left_out"][-1]


def test_inductor_is_not_compared_until_it_has_generated_code(tmp_path):
    settings = Settings(tmp_path, 0, scope=Scope(("inductor",)), named_paths=("inductor",))
    counts = Counter([("path", "inductor", "ran"), ("backend", "aot_eager_decomp_partition")])
    assert settings.never_compared(counts) == ["inductor's generated code was never compared with eager"]
    assert settings.never_compared(counts + Counter([("backend", "inductor")])) == []


def test_a_call_that_ran_no_graph_has_no_verdict():
    def raises(graph, inputs):
        raise RuntimeError

    with dynamo_backend(raises) as backend, torch._dynamo.config.patch(suppress_errors=True):
        hidden = case([tensor("x0", 2)], BREAK, "v1 = -x0", outputs=["v1"], variant="compile.static", backend=backend)
        [observation] = judge(hidden).observations
    assert observation.inconclusive == Skip.NOT_COMPILED


@pytest.mark.parametrize("step", ["v0 = x0.size(0) + 1", "v0 = x0.is_floating_point()", "v0 = x0.neg()"])
def test_a_program_with_nothing_to_compile_has_a_verdict_like_any_other(step):
    verdict = judge(case([tensor("x0", 2)], step, variant="compile.static", backend="eager"))
    assert (verdict.observations[0].inconclusive, verdict.findings) == (None, [])
