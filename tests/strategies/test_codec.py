import json

import pytest
from making import case_json, tensor

from shapefuzz.strategies import load_case, save_case
from shapefuzz.strategies.draw import example
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.strategies.generate.programs import cases_of
from shapefuzz.strategies.model import Case, Scalar, Step

X = [tensor("x0", 2, 3)]


def load(tmp_path, content):
    path = tmp_path / "case.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return load_case(path)


@pytest.mark.parametrize("kind", PROFILES)
def test_drawn_cases_survive_a_file(kind, tmp_path):
    load_opinfo()
    if kind not in Scope().profiles():
        pytest.skip("this torch can run none of its variants")
    for seed in range(60 // PROFILES[kind].programs):
        case = example(cases_of(kind), seed)
        save_case(case, tmp_path / "case.json")
        assert load_case(tmp_path / "case.json") == case


@pytest.mark.parametrize("value", [-(1 << 63), (1 << 63) - 1])
def test_an_int_at_either_end_of_64_bits_loads(value, tmp_path):
    case = Case((Scalar("n0", value),), (Step("v0", "n0 + 0"),), ("v0",), ("fake.static",))
    save_case(case, tmp_path / "case.json")
    assert load_case(tmp_path / "case.json").inputs[0].value == value


def test_a_power_inside_a_bounded_exponent_loads(tmp_path):
    assert load(tmp_path, case_json(X, "v0 = 2 << x0.size(0) ** 2 % 4")).outputs == ("v0",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_load(encoding, tmp_path):
    data = case_json(X, "v0 = x0.t()")
    assert load(tmp_path, json.dumps(data, indent=1).replace("\n", "\r\n").encode(encoding)) == load(tmp_path, data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(case_json(X, "v0 = x0.t()")).encode()[:40], "truncated"),
        (b"", "truncated"),
        (b"[" * 100_000, "nests too deeply"),
        (b" " * 2_000_000, "limit"),
        ([], "a case must be of type dict"),
        ({**case_json(X, "v0 = x0.t()"), "format": 4}, "format 4 is newer"),
        ({**case_json(X, "v0 = x0.t()"), "step": []}, "did you mean 'steps'"),
        (case_json(X, "v0 = x0.reshap(6)"), "unknown op 'reshap'; did you mean 'reshape'"),
        (case_json(X, "v0 = x0.t()", variant="fake.symbolc"), "did you mean 'fake.symbolic'"),
        (case_json(X, "v0 = x1.t()"), "unknown name 'x1'"),
        (case_json(X, "x0 = x0.t()"), "defined twice"),
        (case_json(X), "at least one step"),
        (case_json(X, *(f"v{i} = x0.t()" for i in range(201))), "limit is 200"),
        (case_json(X, "v0 = " + "-" * 30 + "x0"), "limit of 24"),
        (case_json(X, "v0 = 9 ** 9 ** 9"), "exponent"),
        (case_json([tensor("x0", 10**6, 10**6)], "v0 = x0.t()"), "limit of 16777216 bytes"),
        (case_json([tensor("x0", 10**6, 10**6, strides=[0, 0])], "v0 = x0.t()"), "limit of 16777216 bytes"),
        (case_json([tensor("x0", 2, strides=[1, 1])], "v0 = x0.t()"), "one stride"),
        (case_json([tensor("x0", -2)], "v0 = x0.t()"), "negative"),
        (case_json([tensor("x0", 2, values=[float("nan")])], "v0 = x0.t()"), "finite"),
        (case_json(X, "v0 = x0.t()", probes=[[]]), "same arguments"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_one_line_that_names_the_cause(content, message, tmp_path):
    with pytest.raises(UsageError, match=message) as error:
        load(tmp_path, content)
    assert "\n" not in str(error.value)
    assert "case.json" in str(error.value)


@pytest.mark.parametrize(
    "step",
    [
        "v0 = open('f', 'w')",
        "v0 = torch.save(x0, 'f')",
        "v0 = torch.load('f')",
        "v0 = torch.from_file('f')",
        "v0 = x0.numpy().tofile('f')",
        "v0 = __import__('os')",
        "v0 = x0.__class__",
        "v0 = torch.hub",
        "v0 = (lambda r0: r0)(x0)",
        "v0 = [r0 for r0 in x0]",
        "v0 = f'{x0}'",
        "v0 = x0.add(**x0)",
        "v0 = torch.vmap(lambda r0=open('f'): r0)(x0)",
        "v0 = x0.t(); import os",
        "with open('f'): v0 = x0.t()",
        "torch = x0.t()",
    ],
)
def test_steps_outside_the_allow_list_are_refused(step, tmp_path):
    with pytest.raises(UsageError):
        load(tmp_path, case_json(X, step))


def test_no_field_can_carry_code(tmp_path):
    def mutations(data):
        if isinstance(data, dict | list):
            for key in data if isinstance(data, dict) else range(len(data)):
                for changed in mutations(data[key]):
                    copy = data.copy()
                    copy[key] = changed
                    yield copy
        yield "x0);print(1"

    wrapped = tensor("x1", 2, dtype="int64", view="slice", values=[1], wrappers=[{"family": "dtensor", "mesh": "2"}])
    inputs = [tensor("x0", 2, offset=1), wrapped, tensor("x2", 2, alias_of="x0"), {"name": "n3", "value": 1}]
    valid = case_json(inputs, "v0 = x0.t()", outputs=["v0"], backend="eager")
    assert load(tmp_path, valid).outputs == ("v0",)
    for data in mutations(valid):
        with pytest.raises(UsageError):
            load(tmp_path, data)
