import os
import signal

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


def test_an_interrupted_call_leaves_no_answer_for_the_next():
    def interrupt(*_):
        raise KeyboardInterrupt

    helper, before = Helper(), signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            helper.call(exec, f"import os, time; os.kill({os.getpid()}, {signal.SIGUSR1:d}); time.sleep(1)")
        assert helper.call(abs, -2) == 2
    finally:
        signal.signal(signal.SIGUSR1, before)
        helper.close()
