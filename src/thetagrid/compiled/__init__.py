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
from numba.extending import register_jitable

from thetagrid.compiled.internals import NO_REFERENCE_COUNTING, PartCompiler, keep_on_disk

OPTIONS = {**NO_REFERENCE_COUNTING, "error_model": "numpy", "no_cfunc_wrapper": True}
# An index of this type is spared numba's check for negative ones.
unsigned = cast(Callable[[Any], int], np.uint32)
signed = cast(Callable[[Any], int], np.int64)


class _ExplainTheWait(event.Listener):
    """Speaks when a kernel is first compiled. Code that comes from the cache raises no event."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and str(compilation.data["dispatcher"].py_func.__module__).startswith("thetagrid."):
            self.said = True
            logging.getLogger("thetagrid").info("Compiling what this job uses for the first time...")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _ExplainTheWait())


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first call, keep the result on disk, and release the GIL."""
    return cast(Function, keep_on_disk(numba.njit(function, nogil=True, **OPTIONS, **options)))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel. Called from Python, it is plain Python."""
    return cast(
        Function, register_jitable(forceinline=True, pipeline_class=PartCompiler, **OPTIONS)(function)
    )


def always_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A part that is never compiled alone: one that wraps a large part, or that returns a slice."""
    return cast(Function, numba.njit(inline="always")(function))
