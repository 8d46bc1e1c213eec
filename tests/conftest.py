import hypothesis
import pytest
from making import invoke, run_in_fork

from shapefuzz.process.helper import Helper

pytest_plugins = ["pytester"]

hypothesis.settings.register_profile(
    "tests", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("tests")


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _own_compiler_settings():
    """The snippet of a finding is a script, so it sets options for its whole process."""
    import torch._dynamo.config
    import torch._inductor.config

    configs = torch._dynamo.config, torch._inductor.config
    before = [config.get_config_copy() for config in configs]
    yield
    for config, settings in zip(configs, before, strict=True):
        after = config.get_config_copy()
        config.load_config({name: old for name, old in settings.items() if after[name] != old})


@pytest.fixture(scope="session")
def helper():
    """For what has to fork: the test process has run autograd, after which forks of some builds cannot."""
    process = Helper()
    yield process
    process.close()


@pytest.fixture
def shapefuzz_cli(helper, tmp_path):
    return lambda *arguments: helper.call(invoke, tmp_path, *arguments)


@pytest.fixture
def in_fork(helper):
    """Runs a function of `tests/support` in a process of its own, so that plugins and planted faults do not leak."""
    return lambda function, *arguments: helper.call(run_in_fork, function, *arguments)
