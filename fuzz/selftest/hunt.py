"""Plants faults in the running torch, one at a time, and has a blind campaign look for each."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa

from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.executor import HarnessFailure
from shapefuzz.process.scripts import own_runner
from shapefuzz.reports.catalogue import release_of
from shapefuzz.reports.report import Report
from shapefuzz.reports.reproducer import without_plugins
from shapefuzz.reports.results import FAILING_STATUSES, Event, Found
from shapefuzz.store.database import open_store
from shapefuzz.strategies.availability import missing_for
from shapefuzz.strategies.case.codec import from_json
from shapefuzz.strategies.generate.profiles import Scope
from shapefuzz.triage.blame import is_kept
from shapefuzz.triage.unreduced import UnreducedFinding

_FOLDER = Path(__file__).parent / "faults"


@dataclass(frozen=True)
class PlantedFault:
    """The campaign is told which paths and subclass families to run, and nothing of ops or programs."""

    oracle: str
    paths: tuple[str, ...]
    families: tuple[str, ...]
    since: str | None = None
    before: str | None = None
    needs_vector_code: bool = False

    def missing(self) -> str | None:
        """What the fault needs to have any effect, if this torch lacks it."""
        release = release_of(torch.__version__)
        if self.since and release < release_of(self.since):
            return f"torch {self.since} or newer"
        if self.before and release >= release_of(self.before):
            return f"a torch older than {self.before}"
        if self.needs_vector_code and (missing_for("inductor.static") or not pick_vec_isa()):
            return "an inductor that can compile vector code"
        return None

    def may_be_seen_as(self, unreduced: Signature) -> bool:
        """Until triage, a value that is wrong in later calls too is put down to the guards."""
        return unreduced.oracle in ((self.oracle, "guards") if self.oracle == "values" else (self.oracle,))


def _read_fault(path: Path) -> PlantedFault:
    """Importing a fault would plant it, so its first line says what to run: `# oracle=NAME paths=A,B subclasses=C`.

    `since=2.10`, `before=2.16` and `needs=vectors` say where it has an effect.
    """
    header = dict(word.split("=") for word in path.read_text(encoding="utf-8").partition("\n")[0].split()[1:])
    return PlantedFault(
        header["oracle"],
        paths=tuple(header.get("paths", "fake,cached,proxy").split(",")),
        families=tuple(filter(None, header.get("subclasses", "").split(","))),
        since=header.get("since"),
        before=header.get("before"),
        needs_vector_code=header.get("needs") == "vectors",
    )


FAULTS = {path.stem: _read_fault(path) for path in sorted(_FOLDER.glob("[a-z]*.py"))}


def fault_file(name: str) -> str:
    return str(_FOLDER / f"{name}.py")


def needing_plugins(settings: Settings) -> Callable[[UnreducedFinding], bool]:
    """A test of whether a finding goes away without the plugins. Only workers may have loaded those."""
    unplanted = replace(settings.executor, plugins=())
    real: set[tuple[Signature, tuple[str, ...]]] = set()

    def needs_plugins(unreduced: UnreducedFinding) -> bool:
        signature, case = unreduced.signature, from_json(unreduced.case)
        # Equal signatures may differ in their traits, as all findings in size arithmetic do.
        key = signature, signature.traits
        if key not in real and any(is_kept(signature, Signature.of(case, f)) for f in unplanted(case).findings):
            real.add(key)
        return key not in real

    return needs_plugins


def hunt(name: str, seconds: float, seed: int, workers: int) -> Report | None:
    """A finding of the expected oracle, which the catalogue does not take for a known bug, and whose
    script fails with the fault and passes without it."""
    fault = FAULTS[name]
    caught: list[Report] = []
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), write=True) as store:
        scope = Scope(fault.paths, families=fault.families)
        settings = Settings(Path(folder), seed, seconds, workers=workers, scope=scope, plugins=(fault_file(name),))
        needs_fault = needing_plugins(settings)

        def is_planted(unreduced: UnreducedFinding) -> bool:
            return fault.may_be_seen_as(unreduced.signature) and not campaign.queue.taken and needs_fault(unreduced)

        def listen(event: Event) -> None:
            report = event.entry.report if isinstance(event, Found) and event.entry.status in FAILING_STATUSES else None
            if not report or (report.oracle, report.state) != (fault.oracle, "confirmed"):
                return
            if own_runner().run(without_plugins(report.script), settings.limits).status == 0:
                caught.append(report)
                campaign.stop()

        campaign = Campaign(settings, store, {}, [listen])
        campaign.worth_triage = is_planted
        errors = campaign.run(LocalPool(workers), time.monotonic()).harness_errors
    if errors and not caught:  # That would be no miss of the oracle's.
        raise HarnessFailure(errors[0])
    return caught[0] if caught else None
