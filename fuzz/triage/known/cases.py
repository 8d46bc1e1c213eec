"""The cases by which bugs are known: those of the catalogue, of a baseline, and of confirmed findings."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.signature import Signature
from shapefuzz.oracles.traits import AFTER, ARGUMENT, INCIDENTAL, NESTS, USES, VIEW_RESULT
from shapefuzz.reports.catalogue import KnownBug, catalogue
from shapefuzz.strategies.model import Case


@dataclass(frozen=True)
class KnownCase:
    """`name` is the id that a finding of its bug gets. The traits of `signature` are those that the bug needs.

    `needs_special_data` says that the case passed at small positive data when the catalogue was indexed.
    """

    name: str
    case: dict[str, Any]
    signature: Signature
    bug: KnownBug | None = None
    needs_special_data: bool = False

    @cached_property
    def key(self) -> str:
        return json.dumps(self.case)

    @property
    def is_expected(self) -> bool:
        """Whether the catalogue lists it for the installed torch."""
        return bool(self.bug and self.bug.affects(torch.__version__))

    @property
    def is_elusive(self) -> bool:
        return bool(self.bug and self.bug.is_elusive(torch.__version__))


def generalised(signature: Signature) -> Signature:
    """The signature of a reduced case, less the traits that only say how that one case happens to be written."""
    # Reduction puts torch's own TwoTensor in the place of any wrapper that does not matter.
    spare = {*INCIDENTAL, "two_tensor"}
    if signature.op != "unsqueeze":  # As the plainest op, that stands for every view.
        spare.add(VIEW_RESULT)
    if signature.op == "arithmetic":  # It is symbolic by way of a dim, an int or data.
        spare.add("dynamic")
    of_the_op: tuple[str, ...] = (AFTER, ARGUMENT, "random") if signature.is_of_any_op else ()
    of_the_op += (USES, NESTS) if signature.any_op else ()
    return replace(
        signature, traits=tuple(t for t in signature.traits if t not in spare and not t.startswith(of_the_op))
    )


def known_case(name: str, data: dict[str, Any], case: Case, finding: Finding) -> KnownCase:
    """Of a reduced case. The reducer has tried to take each trait away, so those that are left count as needed."""
    return KnownCase(name, data, generalised(Signature.of(case, finding.placed_in(case))))


def _cases_of(bug: KnownBug) -> list[KnownCase]:
    known = []
    for row in bug.signatures:
        signature = replace(Signature.from_stored(row, row["triggers"]), any_op=row["any_op"] or bool(bug.any_op))
        case = bug.cases[row["case"]]
        known.append(KnownCase(bug.key, case, generalised(signature), bug, row.get("special_data", False)))
    return known


def catalogued_cases() -> list[KnownCase]:
    """Those that this release is listed as having come first, and of those, the ones that ask for most."""
    known = [case for bug in catalogue().values() for case in _cases_of(bug)]
    return sorted(known, key=lambda k: (not k.is_expected, k.signature.is_of_any_op, -len(k.signature.traits)))
