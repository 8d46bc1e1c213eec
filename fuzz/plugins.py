"""Loading `--plugin` modules, and the functions with which they register subclasses and oracles."""

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from shapefuzz.oracles.compare import Oracle, differences, from_difference, real_samples
from shapefuzz.oracles.finding import Finding
from shapefuzz.oracles.judge import ORACLES
from shapefuzz.oracles.observation import Observation
from shapefuzz.oracles.properties import TENSOR_PROPERTIES, Property
from shapefuzz.strategies.case.source import EXTERNALS, is_free_name
from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.input_kinds.subclass import FAMILIES, Family


def located(plugin: str) -> str:
    """The plugin as other processes can find it: an absolute path for a file, else the module's name."""
    plugin = os.path.expanduser(plugin)
    if plugin.endswith(".py") or "/" in plugin:
        if not plugin.endswith(".py") or not Path(plugin).is_file():
            raise UsageError(f"plugin {plugin}: no such Python file")
        return str(Path(plugin).resolve())
    local = Path(f"{plugin}.py")
    return str(local.resolve()) if local.is_file() else plugin


def module_name(plugin: str) -> str:
    return Path(plugin).stem if plugin.endswith(".py") else plugin


def load_plugin(plugin: str) -> ModuleType:
    """Imports it the way that a reproducer does. A second call does nothing."""
    name, path = module_name(plugin), Path(plugin)
    if plugin.endswith(".py") and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"plugin {plugin}: {type(error).__name__}: {str(error).partition(chr(10))[0]}") from error
    if plugin.endswith(".py") and Path(getattr(module, "__file__", None) or "").resolve() != path.resolve():
        raise UsageError(f"plugin {plugin}: another module is called {name!r}; rename the file")
    return module


def load_plugins(plugins: Iterable[str]) -> None:
    for plugin in plugins:
        load_plugin(plugin)


def _source_of(function: Callable[..., Any]) -> str:
    """The name by which programs and reproducers reach the function."""
    owner = getattr(function, "__self__", None)
    source = f"{owner.__qualname__}.{function.__name__}" if isinstance(owner, type) else function.__qualname__
    root = source.partition(".")[0]
    module = sys.modules.get((owner if isinstance(owner, type) else function).__module__)
    if "<" in source or not hasattr(module, root):
        raise UsageError(f"{source} cannot be imported by a reproducer; define it with `def` at the top of the plugin")
    if not is_free_name(root):
        raise UsageError(f"programs already use the name {root!r}; rename it")
    EXTERNALS[root] = getattr(module, root)
    return source


def _require_new(what: str, name: str, taken: set[str]) -> None:
    if not name.isidentifier() or name in taken:
        raise UsageError(f"{name!r} is {'taken' if name in taken else 'no identifier'}; give the {what} another name")


def register_subclass(
    name: str, from_plain: Callable[[torch.Tensor], torch.Tensor], to_plain: Callable[[Any], torch.Tensor] | None = None
) -> None:
    """Add a subclass family to campaigns. With `to_plain`, values are compared through it too."""
    _require_new("subclass", name, set(FAMILIES))
    wrap = _source_of(from_plain)
    FAMILIES[name] = Family(lambda source, traits, rank: f"{wrap}({source})", unwrap=to_plain and _source_of(to_plain))


def register_oracle(name: str, read: Callable[[torch.Tensor], object]) -> None:
    """Add an oracle: `read(tensor)` must give the same for each result on every path as in eager."""
    _require_new("oracle", name, {*ORACLES, *TENSOR_PROPERTIES, "value", "storage"})
    TENSOR_PROPERTIES[name] = Property(name, read, f"{_source_of(read)}({{}})")

    def check(observation: Observation) -> Iterator[Finding]:
        for sample in real_samples(observation, "trace", "call"):
            for difference in differences(sample.real, sample.got, (name,)):
                yield from_difference(name, observation, sample, difference)

    ORACLES[name] = Oracle(name, check)
