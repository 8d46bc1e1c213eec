import hypothesis
import pytest

from shapefuzz.helper import Helper

pytest_plugins = ["pytester"]

hypothesis.settings.register_profile(
    "tests", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("tests")


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def helper():
    """For what has to fork: the test process has run autograd, after which forks of some builds cannot."""
    process = Helper()
    yield process
    process.close()
