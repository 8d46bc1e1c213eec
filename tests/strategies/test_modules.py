"""Modules as arguments."""

import json

import pytest
import torch
from making import case, dynamo_backend, tensor

from shapefuzz.oracles.judge import judge
from shapefuzz.reports.report import report_of
from shapefuzz.strategies import build_inputs
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.strategies.case.runtime.state import python_state
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.strategies.input_kinds.module import checked_constructor
from shapefuzz.strategies.model import tensors_of

pytestmark = pytest.mark.filterwarnings("ignore")


def with_module(constructor, variant="compile.static", requires_grad=False, **fields):
    inputs = [tensor("x0", 4, 3, requires_grad=requires_grad), {"name": "m1", "module": constructor, "training": True}]
    return case(inputs, "v0 = m1(x0)", variant=variant, **fields)


def test_modules_are_drawn_in_both_modes_and_load_again():
    load_opinfo()
    cases = [example(cases_of("module"), seed) for seed in range(60)]
    assert len({spec.class_name for drawn in cases for spec in drawn.modules.values()}) > 25
    assert any(
        len({call[-1].training for call in drawn.calls}) == 2 for drawn in cases if drawn.inputs[-1].name[0] == "m"
    )
    for drawn in (drawn for drawn in cases if drawn.modules):
        data = json.loads(json.dumps(to_json(drawn)))
        has_imaginary_parts = any(spec.imaginary for call in drawn.calls for spec in tensors_of(call))
        assert (data["format"], from_json(data)) == (3 if has_imaginary_parts else 2, drawn)


@pytest.mark.parametrize("variant", ["compile.dynamic", "export.module", "export.original"])
def test_a_module_with_parameters_and_buffers_agrees(variant):
    verdict = judge(with_module("BatchNorm1d(3)", variant, requires_grad=True), probing=False)
    (observation,) = verdict.observations
    assert (observation.inconclusive, [f for f in verdict.findings if f.severity != "cosmetic"]) == (None, [])
    compared = set(map(str, observation.samples[0].got.data))
    assert {"args[1].running_mean", "out['gradients'][2]"} <= compared


def test_a_buffer_that_is_not_updated_is_seen():
    def on_copies(graph, example_inputs):
        return lambda *args: graph(*(arg.clone() for arg in args))

    with dynamo_backend(on_copies) as name:
        subject = with_module("BatchNorm1d(3)", backend=name)
        found = judge(subject).findings
    assert {(f.oracle, report_of(subject, f).op) for f in found} == {("values", "nn.BatchNorm1d")}


def test_an_export_that_changes_the_module_is_seen(monkeypatch):
    def export(module, args, **options):
        module(*args)
        raise RuntimeError("refused")

    monkeypatch.setattr(torch.export, "export", export)
    found = judge(with_module("Stateful('counter')", "export.original")).findings
    assert "input state" in {finding.property_name for finding in found}


def test_each_call_gets_a_module_in_its_first_state():
    call = with_module("Stateful('lazy buffer')").inputs
    x, used = build_inputs(call)
    used(x)
    assert python_state(used) != python_state(build_inputs(call)[1]) == python_state(build_inputs(call)[1])


def test_a_trace_says_that_it_takes_no_module():
    assert "no module" in judge(with_module("Linear(3, 2)", "fake.static")).observations[0].inconclusive


@pytest.mark.parametrize(
    ("constructor", "message"),
    [
        ("Linaer(3, 4)", "did you mean 'Linear'"),
        ("Linear(open('x'), 4)", "a call with literals"),
        ("Linear", "a call with literals"),
        ("init.torch.load('x')", "unknown module"),
        ("Linear(3)", "cannot be built"),
        ("Linear(3, 100000)", "above the limit"),
        ("Conv3d(200, 200, 200)", "exceeds the limit"),
    ],
)
def test_a_bad_module_names_the_cause(constructor, message):
    with pytest.raises(UsageError, match=message):
        with_module(constructor)


@pytest.mark.parametrize("module", ["Linear(2, 3, True, 'cpu')", "LSTM(2, 3, 1, True, False, 0.0, False, 0, 'cpu')"])
def test_a_module_cannot_name_a_device_by_position(module):
    with pytest.raises(UsageError, match="names a device"):
        checked_constructor(module)
