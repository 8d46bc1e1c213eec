"""Plants faults in the running torch, one at a time, and has a blind campaign look for each."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import without_plugins
from shapefuzz.reports.results import Event, Found
from shapefuzz.store.database import open_store
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.triage.unreduced import Sighting

CORE = ("fake", "cached", "proxy")


@dataclass(frozen=True)
class Fault:
    """The campaign is told which paths and subclass families to run, and nothing of ops or programs."""

    oracle: str
    paths: tuple[str, ...] = CORE
    families: tuple[str, ...] = ()


FAULTS = {
    "slice_loses_offset": Fault("metadata"),
    "sum_keeps_dtype": Fault("metadata"),
    "permute_copies": Fault("aliasing"),
    "cat_rejects_dim": Fault("errors"),
    "fake_flip_segfaults": Fault("errors"),
    "cache_key_ignores_offset": Fault("cache"),
    "cache_key_ignores_dtype": Fault("cache"),
    "hit_makes_new_symnode": Fault("identity"),
    "undo_164717": Fault("identity"),
    "undo_164718": Fault("cache", ("export",)),
    "source_names_wrong_dim": Fault("sources"),
    "wrong_fake_mode": Fault("sources"),
    "guards_dropped": Fault("guards"),
    "stride_guards_dropped": Fault("guards"),
    "duplicate_guard_dropped": Fault("guards", ("compile",)),
    "floordiv_truncates": Fault("arithmetic"),
    "abs_range_too_narrow": Fault("arithmetic"),
    "graph_subtracts": Fault("values"),
    "unbacked_range_too_narrow": Fault("unbacked"),
    "cat_pins_size": Fault("specialisation"),
    "policy_ignored": Fault("subclass", families=("generated",)),
}


def fault_file(name: str) -> str:
    return str(Path(__file__).parent / "faults" / f"{name}.py")


def hunt(name: str, seconds: float, seed: int, workers: int) -> Report | None:
    """A finding of the expected oracle whose script fails with the fault and passes without it."""
    fault = FAULTS[name]
    caught: list[Report] = []
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), write=True) as store:
        scope = Scope(fault.paths, families=fault.families)
        settings = Settings(
            Path(folder), seed, seconds, workers=workers, scope=scope, plugins=(fault_file(name),), use_catalogue=False
        )
        # Only workers load the fault, so forks of this process have torch as it is.
        unplanted = replace(settings.examiner, plugins=())
        real: set[str] = set()

        def is_planted(sighting: Sighting) -> bool:
            if sighting.symptom.oracle != fault.oracle or sighting.bucket in real or campaign.backlog.taken:
                return False
            case = from_json(sighting.case)
            anyway = any(sighting.symptom.shown_by(case, finding) for finding in unplanted(case).findings)
            if anyway:
                real.add(sighting.bucket)
            return not anyway

        def listen(event: Event) -> None:
            report = event.entry.report if isinstance(event, Found) else None
            if not report or (report.oracle, report.state) != (fault.oracle, "confirmed"):
                return
            if own_runner().run(without_plugins(report.script), settings.limits).status == 0:
                caught.append(report)
                campaign.stop()

        campaign = Campaign(settings, store, {}, [listen])
        campaign.worth_triage = is_planted
        campaign.run(LocalPool(workers), time.monotonic())
    return caught[0] if caught else None
