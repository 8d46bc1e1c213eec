"""summary.json."""

import json
from dataclasses import asdict
from typing import Any

from shapefuzz.reports.catalogue import catalogue
from shapefuzz.reports.results import Entry, Results
from shapefuzz.strategies.model import PATHS

FORMAT = 1


def _finding(entry: Entry) -> dict[str, Any]:
    report = entry.report
    bug = catalogue().get(report.known or "")
    shown = ("id", "title", "oracle", "path", "variant", "ops", "steps", "traits", "expected", "actual")
    return {
        **{name: getattr(report, name) for name in shown},
        "severity": report.shown_severity,
        "headline": report.shown_title,
        "internal": report.internal,
        "cause": report.cause_key,
        "at_fault": report.at_fault or None,
        "known": report.known if entry.status == "known" else None,
        "url": bug and bug.url,
        "status": entry.status,
        "elsewhere": entry.is_elsewhere,
        "first_seen": entry.first_seen,
        "last_seen": entry.last_seen,
        "case": f"findings/{report.id}/case.json",
        "reproducer": f"findings/{report.id}/repro.py" if report.script else None,
        "public_reproducer": f"findings/{report.id}/public.py" if report.public_script else None,
    }


def family_rates(results: Results) -> dict[str, dict[str, Any]]:
    reasons = results.table("family reason")
    return {
        family: {
            "cases": row["cases"],
            "verdict_rate": round(row.get("verdict", 0) / row["cases"], 3),
            "inconclusive": reasons.get(family, {}),
        }
        for family, row in results.table("family").items()
    }


def summary_json(results: Results) -> str:
    paths = results.table("path")
    by_status = {status: [_finding(e) for e in results.entries if e.status == status] for status in ("flaky", "fixed")}
    summary = {
        "format": FORMAT,
        "torch": results.torch,
        "seed": results.seed,
        "cases": results.total("cases"),
        "cells": asdict(results.cells),
        "probes": results.total("probes"),
        "harness_errors": len(results.harness_errors),
        "cpu_seconds": results.total("cpu ms") / 1000,
        "triage_cpu_seconds": results.total("triage cpu ms") / 1000,
        "triage": results.table("triage"),
        "awaiting_triage": results.waiting,
        "against": results.against or None,
        "aimed_at": results.aimed_at and asdict(results.aimed_at),
        "from": list(map(asdict, results.starts)),
        "verdict": results.verdict,
        "unproved": results.incomplete,
        "left_out": results.left_out,
        "no_verdict": results.without_verdict(),
        "ops": results.under("op"),
        "paths": {p: {what: paths[p].get(what, 0) for what in ("ran", "inconclusive")} for p in PATHS if p in paths},
        "variants": results.under("variant"),
        "inconclusive": results.table("reason"),
        "kinds": results.table("kind"),
        "subclasses": family_rates(results),
        **({"coverage": {**results.coverage, "files": results.coverage_by_file}} if results.coverage else {}),
        "findings": [_finding(entry) for entry in results.entries if entry.status not in by_status],
        **by_status,
        "stale_baseline": results.stale_baseline,
        "harness_error_details": results.harness_errors,
    }
    return json.dumps(summary, indent=1) + "\n"
