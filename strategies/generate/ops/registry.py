"""The op registry. An op is a line of Python with `{placeholders}`, which `operands` fills in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from shapefuzz.strategies.case.allowed import REGISTERED
from shapefuzz.strategies.case.source import EXTERNALS
from shapefuzz.strategies.case.syntax import op_name
from shapefuzz.strategies.errors import UnknownName, require_known
from shapefuzz.strategies.generate.listings.listing import Sample
from shapefuzz.strategies.generate.ops.operands import FILLERS, PLACEHOLDER
from shapefuzz.strategies.generate.ops.table import TABLE

_CALLEE = re.compile(r"(\.?[A-Za-z_][\w.]*)\(")


@dataclass(frozen=True)
class Op:
    """An op from torch's own tables has samples in place of a template."""

    name: str
    template: str
    group: str
    samples: Sequence[Sample] = ()
    forms: Sequence[str] = ()


OPS: list[Op] = []


def register_op(template: str, *, names: Mapping[str, object] | None = None, group: str = "plugin") -> None:
    """Add an op to campaigns, as in `register_op("torch.ops.mylib.scale({x}, {number})")`.

    `names` holds the plugin's own module-level functions that the template calls.
    """
    for placeholder, _ in PLACEHOLDER.findall(template):
        require_known("placeholder", placeholder, FILLERS)
    skeleton = PLACEHOLDER.sub("x0", template)
    OPS.append(Op(op_name(skeleton), template, group))
    REGISTERED.update(re.sub(r"^(\w\d+)?\.", "torch.", callee) for callee in _CALLEE.findall(skeleton))
    EXTERNALS.update(names or {})


def select_ops(globs: Iterable[str] = ()) -> list[Op]:
    """The ops whose names, with or without a namespace, match any glob; all of them if there is none."""
    globs = list(globs)
    if not globs:
        return list(OPS)
    spellings = {(op.name, spelling) for op in OPS for spelling in (op.name, op.name.rpartition(".")[2])}
    chosen: set[str] = set()
    for glob in globs:
        matching = {name for name, spelling in spellings if fnmatchcase(spelling, glob)}
        if not matching:
            raise UnknownName("op", glob, (spelling for _, spelling in spellings))
        chosen |= matching
    return [op for op in OPS if op.name in chosen]


def names_in_programs(globs: Iterable[str]) -> set[str]:
    """OpInfo's name for an op need not be that of the function which it calls."""
    ops = select_ops(globs)
    return {op.name for op in ops} | {op_name(sample.code) for op in ops for sample in op.samples if not sample.module}


def ops_by_group(globs: tuple[str, ...], opinfo: bool) -> Mapping[str, list[Op]]:
    """Every case needs these, so they are kept until an op is added or taken away."""
    return _ops_by_group(globs, opinfo, (len(OPS), id(OPS[-1])))


@lru_cache(8)
def _ops_by_group(globs: tuple[str, ...], opinfo: bool, registry_state: object) -> Mapping[str, list[Op]]:
    groups: dict[str, list[Op]] = {}
    for op in select_ops(globs):
        if opinfo or not op.samples:
            groups.setdefault(op.group, []).append(op)
    return groups


for _group, _templates in TABLE.items():
    for _template in _templates.strip().splitlines():
        register_op(_template.strip(), group=_group)
