import pytest
from making import invoke


@pytest.fixture
def shapefuzz_cli(helper, tmp_path):
    return lambda *arguments: helper.call(invoke, tmp_path, *arguments)
