"""Keeps a kernel's machine code on disk, for as long as the sources that it came from stand."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba

# The quick cache uses numba's internals, so it serves only the versions that it was tested with.
QUICK_CACHE_VERSIONS = (0, 62), (0, 68)
OWN_IMPORT = re.compile(r"^from (streamppm\S*) import (\([^)]*|.*)", re.MULTILINE)


def cached(function: Callable[..., Any], **flags: Any) -> Any:
    # numba watches a kernel's own file, and not the helpers and constants that it compiles in.
    # It names the cache after the function, so a digest of those goes into the name.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    try:
        compiled = numba.njit(cache=True, **flags)(function)
    except RuntimeError:  # no folder can be written, so each run compiles
        return numba.njit(**flags)(function)
    oldest, newest = QUICK_CACHE_VERSIONS
    if oldest <= numba.version_info.short <= newest and not numba.config.DISABLE_JIT:
        compiled._cache = _quick_cache()(function)
    return compiled


@cache
def _digest(module: str) -> str:
    """Of its source, and of the digests of the project's modules that it imports."""
    spec: Any = sys.modules[module].__spec__
    source = spec.loader.get_data(spec.origin)
    digest = hashlib.sha256(source)
    for parent, names in OWN_IMPORT.findall(source.decode(errors="replace")):
        for name in [parent, *(f"{parent}.{each}" for each in re.findall(r"\w+", names))]:
            if name in sys.modules:
                digest.update(_digest(name).encode())
    return digest.hexdigest()[:12]


@cache
def _quick_cache() -> Any:
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    class QuickCache(FunctionCache):  # type: ignore[misc]
        """numba loads its whole compiler, and scipy, before it looks in its cache: a third of a
        short run. Machine code from the cache needs only the runtime."""

        def load_overload(self, signature: Any, context: Any) -> Any:
            rtsys.initialize(context)
            loaded = self._load_overload(signature, context)
            # Two processes that compile at once can leave one's code under the other's signature.
            return loaded if loaded and tuple(loaded.signature.args) == tuple(signature) else None

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with suppress(OSError):  # a full disk costs the next run time, and ends no run
                super().save_overload(signature, compiled)

    return QuickCache
