"""Loading `--plugin` modules."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from shapefuzz.strategies.errors import UsageError


def located(plugin: str) -> str:
    """The plugin as other processes can find it: an absolute path for a file, else the module's name."""
    if plugin.endswith(".py") or "/" in plugin:
        if not plugin.endswith(".py") or not Path(plugin).is_file():
            raise UsageError(f"plugin {plugin}: no such Python file")
        return str(Path(plugin).resolve())
    local = Path(f"{plugin}.py")
    return str(local.resolve()) if local.is_file() else plugin


def load_plugin(plugin: str) -> ModuleType:
    """Imports it the way that a reproducer does. A second call does nothing."""
    name, path = plugin, Path(plugin)
    if plugin.endswith(".py"):
        name = path.stem
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(name)
    except Exception as error:
        raise UsageError(f"plugin {plugin}: {type(error).__name__}: {str(error).partition(chr(10))[0]}") from error
    if plugin.endswith(".py") and Path(getattr(module, "__file__", None) or "").resolve() != path.resolve():
        raise UsageError(f"plugin {plugin}: another module is called {name!r}; rename the file")
    return module


def load_plugins(plugins: Iterable[str]) -> None:
    for plugin in plugins:
        load_plugin(plugin)
