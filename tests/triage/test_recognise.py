"""A known bug is recognised before reduction, and only on evidence."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from making import FAULTY_OPS, case, case_json, dynamo_backend, keeps_offset_entry, summary, tensor
from torch.utils._sympy.value_ranges import SymPyValueRangeAnalysis, ValueRanges

from shapefuzz.campaign.avoiding import around
from shapefuzz.oracles.failure import RaiseSite
from shapefuzz.plugins import load_plugins
from shapefuzz.process.executor import Executor
from shapefuzz.process.isolation import Limits
from shapefuzz.process.replaying import replay_case
from shapefuzz.reports.catalogue import catalogue
from shapefuzz.strategies.case.allowed import REGISTERED
from shapefuzz.strategies.case.codec import from_json, to_json
from shapefuzz.triage.blame import Reduction
from shapefuzz.triage.known.cases import catalogued_cases, known_case
from shapefuzz.triage.known.indexing import index
from shapefuzz.triage.known.recognise import Recogniser
from shapefuzz.triage.pipeline import Triage, identify

load_plugins([FAULTY_OPS])
NOISE = ("v0 = x0.mul(2)", "v1 = v0.flip([0])")
# The inputs at which the fake kernel of `recognised::op` gives float64. Tests plant faults by adding to it.
FAULTS = []


@torch.library.custom_op("recognised::op", mutates_args=())
def _op(x: torch.Tensor) -> torch.Tensor:
    return torch.zeros(2)


_op.register_fake(lambda x: torch.empty(2, dtype=torch.float64 if any(at(x) for at in FAULTS) else torch.float32))
REGISTERED.add("torch.ops.recognised.op")
IS_BOOL, HAS_OFFSET = (lambda x: x.dtype == torch.bool), (lambda x: x.storage_offset() > 0)


@pytest.fixture(autouse=True)
def _no_faults():
    FAULTS.clear()


def failing(*noise, variant="fake.static", **fields):
    subject = case([tensor("x0", 5, 3, **fields)], *noise, "v9 = torch.ops.recognised.op(x0)", variant=variant)
    return Reduction(subject, Executor()(subject).first[0], Executor())


def known_by(reduction):
    reduction.run()
    return Recogniser([known_case("bug", to_json(reduction.case), reduction.case, reduction.finding)], Executor())


def outcome(reduction, recogniser):
    known, reduced = identify(reduction, recogniser)
    return known and known.name, reduced


@pytest.mark.parametrize("variant", ["fake.static", "fake.symbolic", "proxy.symbolic"])
def test_a_known_bug_in_another_program_is_not_reduced(variant):
    FAULTS.append(IS_BOOL)
    recogniser = known_by(failing(dtype="bool"))
    assert outcome(failing(*NOISE, variant=variant, dtype="bool", offset=2), recogniser) == ("bug", False)


def test_a_wider_fault_is_new_even_in_the_known_bugs_own_case():
    FAULTS.append(IS_BOOL)
    recogniser = known_by(reduced := failing(dtype="bool"))
    FAULTS.append(lambda x: True)
    assert outcome(Reduction(reduced.case, reduced.finding, Executor()), recogniser) == (None, True)


@pytest.mark.parametrize("fields", [{"offset": 1}, {"offset": 1, "dtype": "bool"}], ids=["alone", "with its trigger"])
def test_a_new_fault_in_the_same_op_stays_new(fields):
    FAULTS.append(IS_BOOL)
    recogniser = known_by(failing(dtype="bool"))
    FAULTS.append(HAS_OFFSET)
    reduction = failing(*NOISE, **fields)
    assert outcome(reduction, recogniser) == (None, True)
    assert [trait for trait in reduction.signature.traits if trait in ("bool", "offset")] == ["offset"]


def test_a_known_bug_whose_own_case_passes_explains_nothing():
    FAULTS.append(IS_BOOL)
    recogniser = known_by(failing(dtype="bool"))
    FAULTS[:] = [lambda x: IS_BOOL(x) and x.size(0) == 5]
    assert outcome(failing(dtype="bool"), recogniser) == (None, True)


def test_a_bug_with_no_trigger_does_not_cover_a_fault_that_has_one():
    FAULTS.append(lambda x: x.numel() < 5)
    small = case([tensor("x0", 2)], "v0 = torch.ops.recognised.op(x0)", variant="fake.static")
    recogniser = known_by(Reduction(small, Executor()(small).first[0], Executor()))
    FAULTS.append(lambda x: IS_BOOL(x) and x.numel() >= 5)
    assert recogniser.recognise(failing(dtype="bool")) is None


def test_wrong_values_at_special_data_do_not_cover_those_at_any_data():
    wrong_above = [1e6]

    def backend(graph, inputs):
        return lambda x: [torch.where(x > wrong_above[0], 0, result) for result in graph(x)]

    def wrong_at(*values):
        subject = case([tensor("x0", 2, values=list(values))], "v0 = x0.sqrt()", variant="compile.static", backend=name)
        return Reduction(subject, Executor()(subject).first[0], Executor())

    with dynamo_backend(backend) as name:
        known = wrong_at(1e9)
        cases = [known_case("bug", to_json(known.case), known.case, known.finding)]
        recogniser = Recogniser(cases, Executor())
        assert recogniser.recognise(wrong_at(1e8, 4)).name == "bug"
        wrong_above[0] = 0
        assert recogniser.recognise(wrong_at(1e8, 4)) is None
        # A run that has the new fault from its start sees it in the known case too.
        catalogued = Recogniser([replace(cases[0], needs_special_data=True)], Executor())
        assert catalogued.recognise(wrong_at(1e8, 4)) is None


def test_the_catalogue_says_which_wrong_values_take_special_data():
    noted = {known.name for known in catalogued_cases() if known.needs_special_data}
    assert "std-overflows" in noted
    assert "donated-buffers-refuse-retain-graph" not in noted


def catalogued_as(subject):
    finding = Executor()(subject).first[0]
    return outcome(Reduction(subject, finding, Executor()), Recogniser(catalogued_cases(), Executor()))[0]


@pytest.mark.skipif(not catalogue()["equal-conditions"].affects(torch.__version__), reason="this release lacks the bug")
def test_one_error_of_an_operator_is_known_for_any_classes_of_operands():
    subject = case([tensor("x0", 5)], "v0 = 2 if (x0.size(0) > 2) == (x0.size(0) <= 7) else 1")
    assert catalogued_as(subject) == "equal-conditions"


def test_an_invalid_range_of_another_operator_is_new(monkeypatch):
    monkeypatch.setattr(SymPyValueRangeAnalysis, "mod", staticmethod(lambda *_: ValueRanges(1, 0)))
    assert catalogued_as(case([tensor("x0", 5, 7)], "v0 = x0.size(1) % 4", "v1 = x0[v0:]")) is None


def _raising_for_bools(x):
    if x.dtype == torch.bool or (FAULTS and x.dtype == torch.int32):
        raise KeyError("planted")
    return torch.empty(2)


for _name in ("first", "second"):
    torch.library.custom_op(f"recognised::{_name}", _op._init_fn, mutates_args=()).register_fake(_raising_for_bools)
    REGISTERED.add(f"torch.ops.recognised.{_name}")


def raising(op, dtype):
    subject = case([tensor("x0", 3, dtype=dtype)], f"v0 = torch.ops.recognised.{op}(x0)", variant="fake.static")
    return Reduction(subject, Executor()(subject).first[0], Executor())


def test_the_same_exception_in_another_op_is_known_only_if_it_has_the_same_trigger():
    recogniser = known_by(raising("first", "bool"))
    assert outcome(raising("second", "bool"), recogniser) == ("bug", False)
    FAULTS.append(True)
    assert outcome(raising("second", "int32"), recogniser) == (None, True)


class Everything:
    """As the ids that are reported already, it spares the scripts."""

    def __contains__(self, identifier):
        return True


def test_two_bugs_that_the_usual_id_cannot_tell_apart_get_two():
    FAULTS.extend([IS_BOOL, HAS_OFFSET])
    ids, known = [], []
    for fields in (
        {"dtype": "bool"},
        {"offset": 1},
        {"offset": 3, "dtype": "int32"},
        {"dtype": "bool", "strides": [1, 5]},
    ):
        reduction = failing(**fields)
        triaged = Triage(Recogniser(known, Executor()), Limits(), reported=Everything())(reduction)
        ids.append(triaged.id)
        known += triaged.learnt[:1] if triaged.learnt else ()
    assert (ids[1].startswith(f"{ids[0]}-"), ids[2:]) == (True, [ids[1], ids[0]])


def test_a_baseline_entry_that_was_not_replayed_yet_accepts_no_namesake():
    FAULTS.extend([IS_BOOL, HAS_OFFSET])
    first = Triage(Recogniser([], Executor()), Limits(), Everything())(failing(dtype="bool"))
    triage = Triage(Recogniser([], Executor()), Limits(), Everything(), accepted={first.id: first.learnt[0].case})
    assert (triage(failing(dtype="bool")).id, triage(failing(offset=1)).id != first.id) == (first.id, True)


@pytest.mark.parametrize(("offset_in_entry", "name"), [(1, "fixed-bug"), (0, None)])
def test_a_fixed_bug_has_come_back_only_if_its_own_case_fails(monkeypatch, offset_in_entry, name):
    monkeypatch.setitem(catalogue(), "fixed-bug", keeps_offset_entry("fixed-bug", {"2.9.0": False}, offset_in_entry))
    subject = case([tensor("x0", 4, offset=3)], "v0 = torch.ops.faulty.keeps_offset(x0)", variant="fake.static")
    reduction = Reduction(subject, Executor()(subject).first[0], Executor())
    assert outcome(reduction, Recogniser(catalogued_cases(), Executor()))[0] == name


@pytest.mark.parametrize(("depends_on", "status"), [(None, "FIXED"), ("the CPU", "ERROR")])
def test_a_bug_that_depends_on_the_machine_is_never_called_fixed(monkeypatch, depends_on, status):
    bug = keeps_offset_entry("elusive", {"2.9.0": True}, offset=0, depends_on=depends_on)
    monkeypatch.setitem(catalogue(), bug.key, bug)
    assert replay_case(Executor(), from_json(bug.case), {"known": bug.key}).status == status


def test_a_result_of_which_nothing_was_compared_is_not_called_fixed():
    def other_garbage(graph, inputs):
        return lambda x: [torch.full_like(x, 12345.0)]

    with dynamo_backend(other_garbage) as name:
        subject = case([tensor("x0", 3)], "v0 = torch.empty_like(x0)", variant="compile.static", backend=name)
        statuses = [replay_case(Executor(), subject, {"oracle": oracle}).status for oracle in ("values", "errors")]
    assert statuses == ["ERROR", "FIXED"]


def test_indexing_writes_the_triggers_and_keeps_what_other_releases_gave(tmp_path, helper):
    inputs = [tensor("x0", 3, offset=1, dtype="float16", strides=[2])]
    data = case_json(inputs, "v0 = torch.ops.faulty.keeps_offset(x0)", finding={"oracle": "metadata"})
    older = {"case": 0, "op": "older", "triggers": [], "torch": ["1.0.0"]}
    path = tmp_path / "entry.json"
    path.write_text(
        json.dumps({"title": "", "url": None, "releases": {"1.0.0": True}, "case": data, "signatures": [older]})
    )
    helper.call(load_plugins, [FAULTY_OPS])
    assert helper.call(index, path) == [True]
    kept, new = json.loads(path.read_text())["signatures"]
    assert (kept, new["op"], new["aspect"], new["triggers"]) == (older, "keeps_offset", "storage_offset", ["offset"])


def test_most_cases_are_drawn_around_a_bug_that_keeps_firing():
    FAULTS.append(IS_BOOL)
    bug = known_by(failing(dtype="bool")).known[0].signature
    meets, other_op = failing(dtype="bool").case, case([tensor("x0", 2, dtype="bool")], "v0 = x0.t()")
    dtypes = [around(meets, [bug], str(seed)).inputs[0].dtype for seed in range(40)]
    assert 20 < dtypes.count("float32") < 40
    assert {around(other_op, [bug], str(seed)) for seed in range(10)} == {other_op}


def test_a_run_reduces_one_bug_once_and_finds_what_is_left_of_it_after_a_partial_fix(shapefuzz_cli, tmp_path):
    source = (
        "import os, shapefuzz, torch\n"
        "@torch.library.custom_op('half::op', mutates_args=())\n"
        "def op(x: torch.Tensor) -> torch.Tensor:\n    return torch.ones(2)\n"
        "op.register_fake(lambda x: torch.empty(2 if os.path.exists('mended') and x.dim() < 2 else 3))\n"
        "shapefuzz.register_op('torch.ops.half.op({float})')\n"
    )
    (tmp_path / "halfway.py").write_text(source)
    run = (
        "run --cases 8 --seed 1 --paths fake --oracles metadata --ops op --subclasses none --plugin halfway.py".split()
    )
    assert shapefuzz_cli(*run).status == 1
    (counts,) = summary(tmp_path / "shapefuzz-out")["triage"].values()
    assert (counts["reduced"], counts["recognised"] > 0) == (1, True)
    (tmp_path / "mended").touch()
    assert shapefuzz_cli(*run).status == 1


@pytest.mark.parametrize(
    "text", ["KeyError", "KeyError in f", "RuntimeError in get_proxy_slot on a sum", "Unsupported for Call in a loop"]
)
def test_a_stored_raise_site_reads_back_as_it_was_written(text):
    assert (str(RaiseSite.parse(text)), RaiseSite.parse("")) == (text, None)


def test_a_known_gradient_is_reproduced_by_a_process_that_has_used_autograd():
    """Only CUDA builds refuse autograd in such a process's forks."""
    torch.ones(1, requires_grad=True).sum().backward()
    [known] = [known for known in catalogued_cases() if known.name == "mutated-buffer-gradient"]
    assert Recogniser([known], Executor(limits=Limits())).reproduced(known, known.signature)


def test_triage_ends_though_recognising_undoes_what_reducing_does():
    known = SimpleNamespace(key="known")

    class Swinging:
        signature, rounds = "unlike it", 0
        narrow = blame_example = blame_lowest_path = staticmethod(bool)

        def run(self, until):
            self.signature, self.rounds = "like it", self.rounds + 1
            assert self.rounds < 5
            return not until()

    recogniser = SimpleNamespace(
        candidates=lambda signature: [known] * (signature == "like it"),
        recognise=lambda reduction, thorough: setattr(reduction, "signature", "unlike it"),
    )
    assert identify(Swinging(), recogniser) == (None, True)
