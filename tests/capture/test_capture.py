"""What `run --from` makes of a script."""

from itertools import islice
from textwrap import dedent

import pytest
from capturing import captured
from making import ROOT, case, summary, tensor

from shapefuzz.capture.neighbours import neighbours_of
from shapefuzz.reports.aims import Start
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.strategies.model import State, tensors_of

PARTIAL_FIX = ROOT / "tests/support/partial_fix.py"
ADDS = """
    def f(x, y):
        return x + y

    x, y = torch.ones(3), torch.ones(3)
    assert torch.equal(torch.compile(f, backend="aot_eager")(x, y), f(x, y))
"""


def write(folder, body):
    (folder / "report.py").write_text("import torch\nimport torch.nn.functional as F\n" + dedent(body))
    return folder / "report.py"


@pytest.fixture
def capture(in_fork, tmp_path):
    return lambda body: in_fork(captured, write(tmp_path, body))


def steps_of(origin):
    return [str(step) for step in origin.cases[0].steps]


def test_straight_code_becomes_one_step_for_each_op_and_keeps_its_sizes_symbolic(capture):
    [origin] = capture(
        """
        SCALE, weight = 2.5, torch.ones(3, 2, dtype=torch.float64)

        @torch.compile(backend="eager", dynamic=True)
        def f(x, n, *, dim=-1):
            '''Its words are left out.'''
            top, _ = (1 - x @ weight).max(dim)
            top[1:] *= SCALE
            return F.relu(top).view(x.size(0) // n, n)

        f(torch.arange(12.0, dtype=torch.float64).view(3, 4).t(), 2)
        """
    )
    assert steps_of(origin) == [
        "v0 = x0.matmul(x3)",
        "v1 = v0.__rsub__(1)",
        "v2 = v1.max(n2)",
        "v2[0][1:] *= 2.5\nv3 = v2[0]",
        "v4 = F.relu(v2[0])",
        "v5 = v4.view(x0.size(0) // n1, n1)",
    ]
    first = origin.cases[0].inputs[0]
    assert (first.sizes, first.strides, first.dtype, first.values[:3]) == ((4, 3), (1, 4), "float64", (0, 1, 2))
    assert (origin.start.outcome, origin.cases[0].variants) == (Start.AGREES, ("compile.dynamic",))


def test_later_calls_keep_what_changes_between_them(capture):
    [origin] = capture(
        """
        class Options:
            gain = 2

        compiled = torch.compile(lambda x, y: x * Options.gain + y, backend="eager")
        compiled(torch.ones(2), torch.ones(2))
        Options.gain, x = 3, torch.ones(2)
        with torch.no_grad():
            compiled(x, x)
        """
    )
    first, second = origin.cases[0].calls
    assert [spec.literal for spec in (*first, *second) if isinstance(spec, State)] == ["2", "3"]
    assert (second[1].same_as, first[-1].setting, second[-1].setting) == ("x0", "default", "no_grad")


@pytest.mark.parametrize(
    ("line", "variant", "dims"),
    [
        ("make_fx(M(), tracing_mode='symbolic')(x)", "proxy.symbolic", ("dynamic", "dynamic")),
        ("export(M(), (x,), dynamic_shapes=[{1: Dim.AUTO}])", "export.nonstrict", ("static", "dynamic")),
        ("export(M(), (x,), dynamic_shapes={'x': {0: Dim('n')}})", "export.ranged", ("dynamic", "static")),
        ("export(M(), (x,)).run_decompositions()", "export.decomposed", ("static", "static")),
        ("mark_dynamic(x, 1); torch.compile(M(), backend='eager')(x)", "compile.marked", ("static", "dynamic")),
        ("m = M(); m.compile(backend='eager'); m(x)", "compile.static", ("static", "static")),
    ],
)  # fmt: skip
def test_each_entry_point_gives_its_variant(capture, line, variant, dims):
    [origin] = capture(
        f"""
        from torch._dynamo import mark_dynamic
        from torch.export import Dim, export
        from torch.fx.experimental.proxy_tensor import make_fx

        class M(torch.nn.Module):
            def forward(self, x):
                return x.sin()

        x = torch.ones(2, 3)
        {line}
        """
    )
    assert (steps_of(origin), origin.cases[0].variants) == (["v0 = x0.sin()"], (variant,))
    assert origin.cases[0].inputs[0].dims == dims


def test_a_model_is_cut_into_small_slices(capture):
    [origin] = capture(
        """
        layers = [torch.nn.Embedding(30_000, 768)]
        for _ in range(4):
            layers += [torch.nn.Linear(768, 768), torch.nn.GELU(), torch.nn.LayerNorm(768)]
            layers += [torch.nn.Unflatten(-1, (12, 64)), torch.nn.Softmax(-1), torch.nn.Flatten(-2)]
        torch.compile(torch.nn.Sequential(*layers), backend="eager")(torch.tensor([[5, 29_000, 7]]))
        """
    )
    assert (origin.start.outcome, 5 <= len(origin.cases) <= 12) == (Start.SLICED, True), origin.start
    assert any("unflatten" in str(part.steps) and "linear" in str(part.steps) for part in origin.cases)
    assert max(size for part in origin.cases for spec in tensors_of(part.inputs) for size in spec.sizes) < 100


@pytest.mark.parametrize(
    ("setting", "keywords", "lost"),
    [
        ("", "options={'pattern_matcher': False}", "options="),
        ("torch._inductor.config.pattern_matcher = False", "", "pattern_matcher"),
        ("torch._inductor.config.fx_graph_cache = False", "mode='default'", None),
    ],
)
def test_a_case_that_lacks_its_scripts_settings_is_no_pass(setting, keywords, lost, capture):
    agrees, *rest = capture(f"{setting}\ntorch.compile(lambda x: x.t(), {keywords})(torch.ones(2, 3))")
    assert agrees.start.outcome == Start.AGREES
    doubts = [(origin.start.outcome, f"sets {lost}," in origin.start.reason) for origin in rest]
    assert doubts == [(Start.NOT_CAPTURED, True)] * bool(lost)


def test_a_script_that_fails_is_no_pass_though_its_case_agrees(capture):
    agrees, lost = capture("torch.compile(torch.sin, backend='eager')(torch.ones(2))\nraise ValueError('wrong')")
    assert (agrees.start.outcome, lost.start.outcome) == (Start.AGREES, Start.NOT_CAPTURED)
    assert "raises ValueError: wrong" in lost.start.reason


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("import missing_module", "ModuleNotFoundError"),
        ("print(torch.ones(2))", "runs nothing through torch.compile"),
        ("torch.compile(lambda x: x.to_dense(), backend='eager')(torch.ones(2).to_sparse())", "sparse"),
    ],
)
def test_a_script_that_cannot_be_captured_says_why(body, reason, shapefuzz_cli, tmp_path):
    ran = shapefuzz_cli("run", "--from", write(tmp_path, body))
    assert (ran.status, reason in ran.out, "nothing was captured" in ran.err) == (2, True, True), ran


def test_neighbours_are_of_every_kind():
    load_opinfo()
    origin = case([tensor("x0", 2, 3)], "v0 = x0.amax(1)", variant="compile.static")
    labels = [label for label, _ in islice(neighbours_of(origin, Scope()), 150)]
    wanted = ["float16", "inputs permuted", "size 0 for 2", "inputs with a dim more", "gradients", "-1 for 1 in amax"]
    wanted += ["torch.amax(x0, [1])", "torch.amin(x0, 1)", "export.decomposed", "two_tensor", "then v0.sum()"]
    assert [label for label in wanted if label not in labels] == []
    assert any("out=" in label for label in labels)
    assert any(label.startswith("sample") for label in labels)


@pytest.mark.parametrize(
    ("fixed", "outcome", "neighbour"),
    [
        ("Tensor", Start.AGREES, "torch.add(x0, 2)"),
        ("int8", Start.FAILS, "float64"),
    ],
)
def test_a_fix_of_one_dtype_or_overload_is_exposed(fixed, outcome, neighbour, shapefuzz_cli, tmp_path):
    plugin = tmp_path / "fault.py"
    plugin.write_text(PARTIAL_FIX.read_text().replace('"float32"', repr(fixed)))
    options = "--cases 3 --seed 1 --paths compile --workers 1".split()
    ran = shapefuzz_cli("run", "--from", write(tmp_path, ADDS), "--plugin", plugin, *options)
    [start] = summary(tmp_path / "shapefuzz-out")["from"]
    assert (ran.status, start["outcome"]) == (1, outcome), ran.out
    assert neighbour in [label for labels in start["failing"].values() for label in labels], ran.out
    assert shapefuzz_cli("report").status == 1


def test_programs_that_one_line_compiles_keep_their_own_outcomes(capture):
    origins = capture(
        """
        for f in (lambda x: x.sin(), lambda x: x.cos()):
            torch.compile(f, backend="eager")(torch.ones(2))
        """
    )
    assert len({origin.start.name for origin in origins}) == 2


WRONG_SINH = """
import torch

@torch._dynamo.register_backend
def wrong_sinh(graph, inputs):
    for node in graph.graph.find_nodes(op="call_method", target="sinh"):
        node.target = "cosh"
    graph.recompile()
    return graph.forward
"""
ONLY_PRINTING = {
    "after an error": """
        compiled = compile(lambda x, y: (x + y).sinh())
        with contextlib.suppress(Exception):
            compiled(x, torch.ones(3))
        compiled(x, x + 1)
        """,
    "another kind of argument": """
        compiled = compile(lambda x, mask=None: x.neg() if mask is None else (x * mask).sinh())
        compiled(x), compiled(x, x + 1)
        """,
    "a hook": """
        model = torch.nn.ReLU()
        model.register_forward_hook(lambda module, args, out: out.sinh())
        compile(model)(x)
        """,
    "an object": """
        compile(lambda x: (x.neg(), types.SimpleNamespace(logits=x.sinh())))(x)
        """,
}


@pytest.mark.parametrize("name", ONLY_PRINTING)
def test_no_part_of_what_a_script_compiles_is_dropped(name, in_fork, tmp_path):
    (tmp_path / "fault.py").write_text(WRONG_SINH)
    start = "import contextlib, types\nx, compile = torch.ones(2), lambda f: torch.compile(f, backend='wrong_sinh')"
    origins = in_fork(captured, write(tmp_path, start + dedent(ONLY_PRINTING[name])), str(tmp_path / "fault.py"))
    assert Start.FAILS in [origin.start.outcome for origin in origins], origins


def test_every_setting_in_force_is_kept(capture):
    [origin] = capture(
        """
        with torch.no_grad(), torch.autocast("cpu"):
            torch.compile(lambda x: x.mm(x), backend="eager")(torch.ones(2, 2))
        """
    )
    assert [spec.setting for spec in origin.cases[0].inputs[1:]] == ["no_grad", "autocast"]


def test_each_thing_that_is_done_with_an_export_is_replayed_with_the_dims_of_each_name(capture):
    origins = capture(
        """
        import io

        class Model(torch.nn.Module):
            def forward(self, x, y):
                return x.sum() + y

        shapes = {"y": {0: torch.export.Dim.AUTO}, "x": None}
        program = torch.export.export(Model(), (torch.ones(2), torch.ones(3)), dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions(), io.BytesIO())
        """
    )
    assert [origin.cases[0].variants for origin in origins] == [("export.decomposed",), ("export.saved",)]
    assert [spec.dims for spec in origins[0].cases[0].inputs] == [("static",), ("dynamic",)]


@pytest.mark.parametrize("line", ["y @= x", "y = x.shape[2] * y"])
def test_code_that_cannot_be_split_is_no_harness_error(capture, line):
    [origin, *_] = capture(
        f"""
        def f(x):
            y = x.clone()
            {line}
            return y

        torch.compile(f, backend="eager")(torch.ones(2, 2))
        """
    )
    assert origin.start.outcome != Start.FAILS
