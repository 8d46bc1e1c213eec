import os

import pytest

from shapefuzz.process.helper import Helper


@pytest.mark.parametrize(("given", "used"), [(None, "0"), ("random", "0"), ("7", "7")])
def test_cases_replay_under_the_hash_seed_that_found_them(monkeypatch, given, used):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    if given:
        monkeypatch.setenv("PYTHONHASHSEED", given)
    helper = Helper()
    try:
        assert helper.call(os.getenv, "PYTHONHASHSEED") == used
    finally:
        helper.close()
