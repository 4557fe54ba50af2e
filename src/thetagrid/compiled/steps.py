"""Compiled functions bound to their arguments, for a compiled loop to call.

A loop that called its rules directly would have to be compiled again for every combination of them.
Through steps, each rule is compiled once, when first used.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from thetagrid.compiled import OPTIONS, always_inline, inline, kernel
from thetagrid.compiled.internals import address_of, compiler_lock, data_address, pack

_entry_points: dict[tuple[Any, ...], tuple[int, Any]] = {}


class Step:
    """An `inline` function that returns an integer, and its arguments: arrays, numbers, tuples of them."""

    def __init__(self, function: Callable[..., int], *arguments: Any) -> None:
        self._arguments = arguments  # the memory below points into these
        words: list[int] = []
        key = (function, pack(arguments, words))
        self._memory = np.array(words, dtype=np.int64)
        if key not in _entry_points:
            with compiler_lock:
                if key not in _entry_points:  # another thread may have been first
                    _entry_points[key] = _compile(function, numba.typeof(arguments))
        self.addresses = (_entry_points[key][0], data_address(self._memory))

    def run(self) -> int:
        """Call it from Python. This compiles quicker than a kernel that must unpack many arrays."""
        return run(addresses([self]))


def addresses(steps: Iterable[Step]) -> np.ndarray:
    """What `call` takes. Valid while the steps are alive."""
    return np.array([step.addresses for step in steps], dtype=np.int64).reshape(-1, 2)


def _compile(function: Callable[..., int], arguments_type: Any) -> tuple[int, Any]:
    # Inlining the body saves compiling it twice, and numba inlines only where each argument is spelt out.
    spelt_out = ", ".join(f"memory[0][{place}]" for place in range(len(arguments_type)))
    code = compile(f"lambda memory: body({spelt_out})", __file__, "eval")
    entry = eval(code, {"__name__": __name__, "body": always_inline(function)})
    entry.__qualname__ = f"{function.__module__}.{function.__name__}"  # names its file in the cache
    # The cache is versioned by this package's source, so it must not hold functions from elsewhere.
    is_ours = function.__module__.startswith("thetagrid.")
    compiled: Any = (kernel if is_ours else partial(numba.njit, **OPTIONS))(entry, no_cpython_wrapper=True)
    signature = types.int64(types.CPointer(arguments_type))
    compiled.compile(signature)
    return address_of(compiled, signature), compiled


@intrinsic
def _call(_: Any, function: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, taken = context.call_conv, (types.voidptr,)
        callee = builder.inttoptr(values[0], convention.get_function_type(types.int64, taken).as_pointer())
        memory = builder.inttoptr(values[1], context.get_value_type(types.voidptr))
        status, result = convention.call_function(builder, callee, types.int64, taken, [memory])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, types.int64), generate


@inline
def call(steps: np.ndarray) -> int:
    """Run steps in order, and add up what they return."""
    total = 0
    for step in range(len(steps)):
        total += _call(steps[step, 0], steps[step, 1])
    return total


@kernel
def run(steps: np.ndarray) -> int:
    """`call`, for Python."""
    return call(steps)
