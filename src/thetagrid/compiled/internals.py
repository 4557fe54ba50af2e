"""Every use of numba's private interfaces. Each has a test that fails if it stops applying."""

import hashlib
import os
import pickle
import struct
import sys
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.mviewbuf import memoryview_get_buffer

from thetagrid.compiled import cache

NO_REFERENCE_COUNTING = {"_nrt": False}
REFERENCE_COUNTING = {"_nrt": True}  # unless stated, a function has it only if its first caller does
compiler_lock = global_compiler_lock


class _DiskCache(NullCache):
    """One file for each signature and processor."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def _name(self, signature: Any, context: Any) -> str:
        settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("NUMBA_"))
        compiler = numba.__version__, sys.version, context.codegen().magic_tuple(), settings
        name = self._function.__qualname__
        identity = repr((self._function.__module__, name, str(signature), compiler))
        return f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Unlike numba, this does not load the whole compiler first, which takes a quarter of a second.
        if (code := cache.load(self._name(signature, context))) is None:
            return None
        if b"NRT_" in code:  # it calls numba's runtime after all
            context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # as has a user's function with a very large array
            cache.save(self._name(signature, compiled.target_context), dumps(compiled._reduce()))


class _PartLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        # The engine gets no code, only the globals in which numba goes on to store a pointer.
        names = (each.name for each in self._final_module.global_variables if "NumbaEnv" in each.name)
        stand_in = "".join(f'@"{name}" = common global ptr null\n' for name in names)
        self._codegen._add_module(llvm.parse_assembly(stand_in))
        self._codegen._engine.finalize_object()
        self._finalized = True


class PartCompiler(Compiler):
    """For a function that is only ever inlined. numba would first optimise it and make machine code of it."""

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *others)


def keep_on_disk(dispatcher: Any) -> Any:
    dispatcher._cache = _DiskCache(dispatcher.py_func)
    return dispatcher


def address_of(dispatcher: Any, signature: Any) -> int:
    """Of the compiled function itself, which follows numba's own calling convention."""
    result = dispatcher.overloads[signature.args]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def data_address(array: np.ndarray) -> int:
    """As `array.ctypes.data`, in a sixth of the time."""
    return memoryview_get_buffer(array, True)


def pack(value: Any, words: list[int]) -> Hashable:
    """Append a value as numba holds it in memory. Returns a quick stand-in for its numba type."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        words += (0, 0, value.size, value.itemsize, data_address(value))  # the zeros say that nothing owns it
        words += value.shape + value.strides
        return value.dtype, value.ndim, flags.c_contiguous or (flags.f_contiguous and "F"), flags.writeable
    if isinstance(value, tuple):
        return type(value), *[pack(part, words) for part in value]
    if isinstance(value, float):
        words += struct.unpack("q", struct.pack("d", value))
        return float
    if type(value) is not int:
        raise TypeError(f"a step cannot take a {type(value).__name__}")
    words.append(value)
    return int
