"""The scheduler against a pretend clock: every job takes one second."""

from collections import Counter
from itertools import count

import pytest
from making import case_json, tensor

from shapefuzz.campaign.cells import CELL_SOURCES, CellQueue
from shapefuzz.campaign.jobs import FuzzJob
from shapefuzz.campaign.scheduler import MILD_TRIAGE_SHARE, RECHECK_SHARE, Scheduler
from shapefuzz.campaign.settings import Settings
from shapefuzz.campaign.triaging.jobs import Knowledge, RecheckJob, TriageJob
from shapefuzz.campaign.triaging.queue import TriageQueue
from shapefuzz.oracles.finding import Severity
from shapefuzz.oracles.signature import Signature
from shapefuzz.process.isolation import Ended
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import PROFILES, Scope
from shapefuzz.triage.unreduced import UnreducedFinding

CASE = case_json([tensor("x0", 2)], "v0 = x0.t()")
NUMBERS = count()


@pytest.fixture
def scheduler_for(tmp_path):
    with open_store(tmp_path, write=True) as store:

        def make(**options):
            settings = Settings(tmp_path, 0, **{"scope": Scope(opinfo=False), "use_catalogue": False, **options})
            return Scheduler(settings, TriageQueue(store, "2", settings), Knowledge(), CellQueue(settings, store))

        yield make


def add_finding(scheduler, severity=Severity.COSMETIC):
    signature = Signature("metadata", "fake", "size", severity, f"op{next(NUMBERS)}", None, "")
    scheduler.queue.add(UnreducedFinding(signature, CASE))


def run(scheduler, seconds, each_second=lambda scheduler: None):
    jobs = []
    for left in range(seconds, 0, -1):
        each_second(scheduler)
        jobs.append(job := scheduler.next([], left))
        scheduler.note_spent(job, Ended(1))
        if isinstance(job, TriageJob):
            scheduler.queue.done(job.unreduced, "id")
    return jobs


def test_cells_get_half_of_the_time_and_the_core_paths_nearly_half(scheduler_for):
    load_opinfo()
    scheduler = scheduler_for(seconds=420, scope=Scope())
    seconds = Counter(job.source for job in run(scheduler, 420)[:400])
    core = ["core cells", *(name for name, profile in PROFILES.items() if profile.is_core)]
    assert seconds.keys() == {*CELL_SOURCES, *scheduler.profiles}
    assert sum(seconds[source] for source in CELL_SOURCES) == pytest.approx(200, abs=15)
    assert sum(seconds[source] for source in core) >= 0.45 * 400


def test_a_source_that_has_lately_found_a_cause_gets_more_time(scheduler_for):
    scheduler = scheduler_for(seconds=400)
    scheduler.note_news("layout")
    assert scheduler.shares()["layout"] == 2 * scheduler.shares()["tensor"]
    scheduler.note_spent(FuzzJob(scheduler.settings, "layout", ()), Ended(300))
    assert scheduler.shares()["layout"] == pytest.approx(scheduler.shares()["tensor"], rel=0.01)


def test_a_flood_of_mild_findings_gets_its_share(scheduler_for):
    jobs = run(scheduler_for(seconds=200), 200, add_finding)
    assert sum(isinstance(job, TriageJob) for job in jobs) == pytest.approx(200 * MILD_TRIAGE_SHARE, abs=1)


def test_rechecks_come_first_and_keep_to_their_share(scheduler_for):
    scheduler = scheduler_for(seconds=120)
    scheduler.rechecks.extend([RecheckJob(scheduler.settings, ())] * 100)
    rechecks = [isinstance(job, RecheckJob) for job in run(scheduler, 120)]
    assert (rechecks[0], sum(rechecks)) == (True, pytest.approx(120 * RECHECK_SHARE, abs=1))


def test_a_very_short_run_compiles_nothing(scheduler_for):
    assert not any(job.compiles for job in run(scheduler_for(seconds=10), 10))


def test_a_run_by_count_draws_that_many_then_triages_all_and_ends(scheduler_for):
    scheduler = scheduler_for(cases=50)
    add_finding(scheduler)
    *fuzzing, last = iter(lambda: scheduler.next([], 1e9), None)
    assert all(isinstance(job, FuzzJob) for job in fuzzing)
    assert (sum(len(job.items) for job in fuzzing), type(last)) == (50, TriageJob)


def test_fuzzing_stops_in_time_for_the_severe_findings(scheduler_for):
    scheduler = scheduler_for(seconds=100)
    for _ in range(80):
        add_finding(scheduler, Severity.CRASH)
    run(scheduler, 100)
    assert scheduler.queue.severe() == []


def test_only_severe_findings_are_triaged_when_time_is_up(scheduler_for):
    scheduler = scheduler_for(seconds=100)
    add_finding(scheduler)
    add_finding(scheduler, Severity.WRONG)
    jobs = list(iter(lambda: scheduler.next([], -1), None))
    assert [job.unreduced.signature.severity for job in jobs] == [Severity.WRONG]


def test_a_sweep_with_no_cells_left_replays_all_that_is_stored(scheduler_for):
    scheduler = scheduler_for(sweeps=True)
    scheduler.rechecks.extend([RecheckJob(scheduler.settings, ())] * 10)
    assert all(isinstance(job, RecheckJob) for job in run(scheduler, 10))


def test_one_cheap_case_does_not_earn_its_source_a_large_batch(scheduler_for):
    scheduler = scheduler_for(seconds=600)
    scheduler.note_spent(FuzzJob(scheduler.settings, "layout", (0,)), Ended(0.01))
    assert next(len(job.items) for job in run(scheduler, 600) if job.source == "layout") == 2
