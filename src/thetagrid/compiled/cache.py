"""Compiled kernels on disk.

numba's own cache keeps code whose callee in another file has changed. It also numbers a function's files
in a shared index, so that workers which compile at once, perhaps for different processors, can swap them.
"""

import functools
import hashlib
import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

PACKAGE = Path(__file__).parent.parent
# Whole packages count, since kernels also take in constants and tuples from files that compile nothing.
_COMPILED_PACKAGES = ("compiled", "irt", "simulation", "cat", "mst")


@functools.cache
def _folder() -> Path:
    """Named after all compiled sources."""
    sources = (path for name in _COMPILED_PACKAGES for path in sorted((PACKAGE / name).rglob("*.py")))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    root = os.environ.get("THETAGRID_CACHE") or platformdirs.user_cache_dir("thetagrid")
    return Path(root, digest.hexdigest()[:16])


class KernelCache(NullCache):
    """One file for each signature and processor. What cannot be read or written is simply compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, context: Any) -> Path:
        settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("NUMBA_"))
        compiler = numba.__version__, sys.version, context.codegen().magic_tuple(), settings
        name = self._function.__qualname__
        identity = repr((self._function.__module__, name, str(signature), compiler))
        return _folder() / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Unlike numba, this does not load the whole compiler first, which takes a quarter of a second.
        try:
            data = zlib.decompress(self._path(signature, context).read_bytes())
        except (OSError, zlib.error):
            return None
        if b"NRT_" in data:  # it calls numba's runtime after all
            context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.target_context)
        draft = path.with_name(f"{uuid.uuid4().hex}.part")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(zlib.compress(dumps(compiled._reduce()), 1))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
