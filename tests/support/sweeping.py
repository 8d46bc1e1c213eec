"""Running cells with no campaign around them."""

from pathlib import Path
from unittest.mock import patch

from torch._inductor.cpp_builder import CppBuilder

from shapefuzz.campaign.jobs import FuzzJob
from shapefuzz.campaign.messages import Settled
from shapefuzz.campaign.settings import Settings
from shapefuzz.process.warm_up import warm_up_inductor
from shapefuzz.strategies.cells.cell import INDUCTOR, Cell
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo


def outcomes_of_job(ops, plugin):
    """Call it in a fork. What is wrong with each op under inductor, and how often the C++ compiler ran."""
    load_opinfo()
    warm_up_inductor()
    cells, messages = tuple(Cell(op, "float32", "function", "usual", INDUCTOR) for op in ops), []
    with patch.object(CppBuilder, "build", autospec=True, side_effect=CppBuilder.build) as build:
        FuzzJob(Settings(Path(), 0, plugins=(plugin,)), "compiled cells", cells)(messages.append)
    settled = {m.cell.op: m.outcomes["inductor"] for m in messages if isinstance(m, Settled)}
    return {op: getattr(outcome, "property_name", outcome) for op, outcome in settled.items()}, build.call_count
