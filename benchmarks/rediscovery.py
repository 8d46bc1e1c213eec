"""Which of the bugs in tests/regressions a campaign finds. The generator was written with them in view."""

import json
import random
import time

import torch
from campaigns import campaign_folder
from making import ROOT

from shapefuzz.campaign.coordinator import Campaign
from shapefuzz.campaign.pools import LocalPool
from shapefuzz.campaign.settings import Settings
from shapefuzz.reports.catalogue import catalogue, is_affected
from shapefuzz.reports.formats.files import Files
from shapefuzz.reports.results import Found
from shapefuzz.store.database import open_store
from shapefuzz.strategies.generate.ops.opinfo import load_opinfo


def faults_present():
    """For each fault that this release has, the catalogue entries of its scripts. The cases stay unread."""
    faults = {}
    for path in sorted((ROOT / "tests/regressions").glob("*.json")):
        data = json.loads(path.read_text())
        if is_affected(data["releases"], torch.__version__):
            faults.setdefault(path.stem.partition("_")[0], set()).add(data["case"]["finding"].get("known"))
    return faults


def rediscovery(minutes=20):
    load_opinfo()
    first_hits = {}

    def listen(event):
        if isinstance(event, Found) and event.entry.report.state == "confirmed":
            for bug in catalogue().values():
                if bug.matches(event.entry.report):
                    first_hits.setdefault(bug.key, campaign.totals["cpu ms",] / 1000)

    with campaign_folder() as out, open_store(out, write=True) as store:
        settings = Settings(out, random.randrange(10**9), minutes * 60, workers=2, use_catalogue=False)
        campaign = Campaign(settings, store, {}, [listen, Files(out)])
        print(campaign.run(LocalPool(settings.workers), time.monotonic()).headline(), f"Seed {settings.seed}.")
    found = 0
    for fault, keys in faults_present().items():
        hits = sorted((first_hits[key], key) for key in keys & first_hits.keys())
        found += bool(hits)
        print(f"{fault}: " + (", ".join(f"{key} after {cpu:.0f} CPU s" for cpu, key in hits) or "not found"))
    print(f"{found} of {len(faults_present())} faults; {len(first_hits)} entries of the whole catalogue")
