"""Compiling on a second core.

numba compiles one function at a time. So when a run finds something to compile, a child starts on what the
run will need last, and leaves it in the cache.
"""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from dask.system import CPU_COUNT
from numba.core import event

from thetagrid.compiled import FirstCompilation
from thetagrid.experiment.experiment import Experiment
from thetagrid.runner import processes


@contextmanager
def head_start(experiment: Experiment) -> Iterator[None]:
    with ExitStack() as stack:

        def start() -> None:
            if CPU_COUNT > 1:
                child = stack.enter_context(closing(processes.Child(__name__)))
                child.send(next(experiment.conditions).design.compilers())

        with event.install_listener(FirstCompilation.EVENT, FirstCompilation(start)):
            yield


if __name__ == "__main__":
    gc.disable()
    processes.open_replies()
    for compile_part in processes.receive():
        compile_part()
