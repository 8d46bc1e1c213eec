"""Where our processes write, so that the user's own caches stay as they were."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from torch._inductor.runtime.cache_dir_utils import default_cache_dir

from shapefuzz.strategies.errors import UsageError
from shapefuzz.strategies.generate.ops.opinfo import cache_file


def compiler_cache() -> Path:
    """For what inductor takes half a minute to make: its probes of the CPU and its precompiled headers."""
    try:
        return cache_file().with_name("inductor")
    except UsageError:  # A check or a replay needs no home folder that can be written to.
        return Path(f"{default_cache_dir()}_shapefuzz")


@contextmanager
def own_compiler_cache() -> Iterator[None]:
    from torch._inductor import codecache

    # Inductor settles where its headers go as it is imported, and no setting moves them.
    headers = compiler_cache() / Path(default_cache_dir()).name / "precompiled_headers"  # As `script_server` has it.
    with (
        patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(compiler_cache())),
        patch.multiple(codecache, create=True, _HEADER_DIR=str(headers), _HEADER_LOCK_DIR=str(headers / "locks")),
    ):
        yield
