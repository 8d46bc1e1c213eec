import json

from making import CATALOGUED_FAULT, case_json, tensor

FINE = case_json([tensor("x0", 2)], "v0 = x0.neg()")
CATALOGUED = case_json([tensor("x0", 2, offset=1)], "v0 = torch.ops.faulty.keeps_offset(x0)", variant="fake.static")
FILES = {
    "fine": FINE,
    "catalogued": CATALOGUED,
    "listed": {"releases": {"2.9.0": True}, "case": CATALOGUED},
    "came_back": {"releases": {"2.9.0": False}, "case": CATALOGUED},
    "listed_but_passes": {"releases": {"2.9.0": True}, "case": FINE},
    "listed_but_changed": {"releases": {"2.9.0": True}, "case": {**CATALOGUED, "finding": {"oracle": "cache"}}},
    "newer": {**FINE, "format": 99},
    "inconclusive": case_json([tensor("x0", 2)], "v0 = x0.t() if x0.sum().item() > 0 else x0"),
    "someone_elses": {"colour": "blue"},
}


def test_case_files_are_tests_also_under_xdist(pytester):
    for name, data in FILES.items():
        (pytester.path / f"{name}.case.json").write_text(json.dumps(data))
    result = pytester.runpytest_subprocess("-n", "2", "-o", f"shapefuzz_plugins={CATALOGUED_FAULT}")
    result.assert_outcomes(passed=1, xfailed=2, failed=5)
    result.stdout.fnmatch_lines_random(["*XPASS(strict)*", "*format 99 is newer*", "*storage_offset: expected 0*"])


def test_two_stars_stand_for_any_number_of_folders(pytester):
    names = ["cases/a.json", "cases/x/a.json", "cases/x/y/a.json", "other/a.json"]
    for name in names:
        (pytester.path / name).parent.mkdir(exist_ok=True)
        (pytester.path / name).write_text(json.dumps(FINE))
    result = pytester.runpytest_subprocess("--collect-only", "-q", "-o", "shapefuzz_cases=cases/**/*.json")
    assert sorted(line.removesuffix("::replay") for line in result.outlines if "::" in line) == names[:3]
