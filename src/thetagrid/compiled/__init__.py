"""How this package uses numba.

Compiled functions never allocate: callers pass the arrays to fill. That lets numba drop reference
counting, which shortens both the loops and their compilation. Fast-math stays off, so that sums
keep their order on every processor.
"""

import logging
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from thetagrid.compiled.cache import KernelCache
from thetagrid.compiled.parts import Function, inline

__all__ = ["OPTIONS", "FirstCompilation", "inline", "kernel", "paste", "unsigned"]

OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# An index of this type is spared numba's check for negative ones.
unsigned = cast(Callable[[Any], int], np.uint32)


class FirstCompilation(event.Listener):
    """Acts when a kernel is first compiled. Code that comes from the cache raises no event."""

    EVENT = "numba:compile"

    def __init__(self, act: Callable[[], object]) -> None:
        self._acts = [act]

    def on_start(self, compilation: Any) -> None:
        if self._acts and str(compilation.data["dispatcher"].py_func.__module__).startswith("thetagrid."):
            self._acts.pop()()

    def on_end(self, compilation: Any) -> None:
        pass


def _explain_the_wait() -> None:
    logging.getLogger("thetagrid").info("Compiling what this job uses for the first time...")


event.register(FirstCompilation.EVENT, FirstCompilation(_explain_the_wait))


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, keep the result on disk, and release the GIL."""
    compiled = numba.njit(function, nogil=True, **OPTIONS, **options)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def paste(function: Function) -> Function:
    """A part that is never compiled alone: one that wraps a large part, or that returns a slice."""
    return cast(Function, numba.njit(inline="always")(function))
