"""A backend that lies about one element fails, whichever way the verdict is reached."""

from dataclasses import replace

import pytest
from lying import fails, lies_told

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(("entry", "count"), [("campaign", 30), ("check", 8), ("check_export", 12), ("check_op", 1)])
def test_a_lie_fails_and_the_truth_does_not(entry, count):
    told = lies_told(entry, count)
    assert len(told) == count
    assert [liar for liar, failed in told if not failed] == []
    assert not fails(entry, replace(told[0][0], target="nothing"))
