"""How this package uses numba.

Compiled functions never allocate: callers pass the arrays to fill. That lets numba drop reference
counting, which shortens both the loops and their compilation. Fast-math stays off, so that sums
keep their order on every processor.
"""

import functools
import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from thetagrid.compiled.parts import Function, inline

__all__ = ["OPTIONS", "inline", "kernel", "paste", "unsigned"]

PACKAGE = Path(__file__).parent.parent
# Whole packages count, since kernels also take in constants and tuples from files that compile nothing.
_COMPILED_PACKAGES = ("compiled", "irt", "simulation", "cat", "mst")
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# An index of this type is spared numba's check for negative ones.
unsigned = cast(Callable[[Any], int], np.uint32)


@functools.cache
def _cache_folder() -> str:
    """A writable folder named after all compiled sources, or "" if there is none.

    numba checks only a function's own file, so it would keep code whose callee has changed.
    """
    sources = (path for name in _COMPILED_PACKAGES for path in sorted((PACKAGE / name).rglob("*.py")))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    root = os.environ.get("THETAGRID_CACHE") or platformdirs.user_cache_dir("thetagrid")
    folder = Path(root, digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ""
    return str(folder)


class _Announcer(event.Listener):
    """Explains the wait, once in a process. Code that comes from the cache raises no event."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and str(compilation.data["dispatcher"].py_func.__module__).startswith(
            "thetagrid"
        ):
            self.announced = True
            logging.getLogger("thetagrid").info("Compiling what this job uses for the first time...")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


@global_compiler_lock
def kernel(function: Function) -> Function:
    """Compile on first call, keep the result on disk, and release the GIL."""
    # numba reads this setting while it decorates; the user's own functions keep theirs.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        return cast(Function, numba.njit(cache=bool(_cache_folder()), nogil=True, **OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def paste(function: Function) -> Function:
    """A part that is never compiled alone: one that wraps a large part, or that returns a slice."""
    return cast(Function, numba.njit(inline="always")(function))
