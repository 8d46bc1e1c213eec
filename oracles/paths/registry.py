"""Every variant by name. A path's module is found by its name in `PATH_TABLE`."""

from importlib import import_module

from shapefuzz.oracles.variant import Variant
from shapefuzz.strategies.model import VARIANTS

PATH_MODULES = [import_module(f"{__package__}.{path}") for path in VARIANTS]
BY_NAME: dict[str, Variant] = {variant.name: variant for module in PATH_MODULES for variant in module.VARIANTS}
