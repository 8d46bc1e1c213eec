"""How long a campaign takes to meet a fault that it is aimed at. Several hunts run at a time, each with one worker."""

import os
import tempfile
import time
from multiprocessing.connection import wait
from pathlib import Path

from shapefuzz.aim.target import target_of
from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.cli.options import cores
from shapefuzz.process.isolation import Child, HarnessError, Limits
from shapefuzz.process.scripts import own_runner
from shapefuzz.process.warm_up import warm_up_inductor
from shapefuzz.selftest.hunt import needing_plugins
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo
from shapefuzz.strategies.generate.profiles import SECONDS_FOR_GENERATED_CODE, Scope

SEED = int(os.environ.get("SHAPEFUZZ_BENCHMARK_SEED", "1"))


def in_forks(function, items, at_once=None):
    """Each item with `function(item)`, as they finish. Start-up is paid once, before any clock starts."""
    load_opinfo()
    warm_up_inductor()
    own_runner()
    waiting, running = list(items), {}
    while waiting or running:
        while waiting and len(running) < (at_once or cores()):
            item = waiting.pop(0)
            running[Child(lambda send, item=item: send([function(item)]), Limits(3600, 64_000))] = item
        wait([child.connection for child in running], 1)
        for child in list(running):
            for message in child.messages():
                assert not isinstance(message, HarnessError), message.text
                if isinstance(message, list):
                    yield running[child], message[0]
            if child.ended:
                del running[child]


def first_finding(plugin, around, seconds, wanted):
    """The seconds until a case fails with the plugin and not without, and that finding's signature; or None, None.

    The campaign has the paths and subclasses of `run --around`. It triages nothing.
    """
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), write=True) as store:
        target = target_of([around], None)
        paths, families = target.shown_by(has_time=seconds >= SECONDS_FOR_GENERATED_CODE)
        scope, limits = Scope(paths, families=families), Limits(20)
        settings = Settings(Path(folder), SEED, seconds, scope=scope, plugins=(plugin,), limits=limits, target=target)
        needs_plugin, found = needing_plugins(settings), []

        def look_at(unreduced):
            elapsed = time.monotonic() - started
            if not found and wanted(unreduced.signature) and needs_plugin(unreduced):
                found.append((elapsed, unreduced.signature))
                campaign.stop()
            return False

        started = time.monotonic()
        campaign = Campaign(settings, store, {}, [])
        campaign.worth_triage = look_at
        campaign.run(LocalPool(1), started)
    return found[0] if found and found[0][0] <= seconds else (None, None)
