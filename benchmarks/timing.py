"""Clocks and table rows for the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import psutil

THETAGRID = [sys.executable, "-m", "thetagrid"]


def cpu_seconds(work, repeats=3):
    """The least CPU time of several calls, after one that compiles and warms up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


class Usage(NamedTuple):
    wall: float
    cpu: float  # of the process itself, without its children
    megabytes: float  # its peak resident memory


def _environment():
    """With bytecode caching on, as users have it."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def wall_seconds(*command):
    """For a process that fills every core, from which watching its memory would take about 1%."""
    start = time.perf_counter()
    subprocess.run([*map(str, command)], env=_environment(), capture_output=True, check=True)
    return time.perf_counter() - start


def process(*command, repeats=1, cwd=None, env=None):
    """The quickest of several runs of a whole process."""
    return min(_run([*map(str, command)], cwd, _environment() | (env or {})) for _ in range(repeats))


def _run(command, cwd, environment):
    with tempfile.TemporaryFile() as messages:
        start, cpu, memory = time.perf_counter(), 0.0, 0
        child = psutil.Popen(command, cwd=cwd, env=environment, stdout=subprocess.DEVNULL, stderr=messages)
        while child.poll() is None:
            try:
                cpu, memory = sum(child.cpu_times()[:2]), max(memory, child.memory_info().rss)
            except psutil.Error:
                break
            time.sleep(min(max((time.perf_counter() - start) / 200, 0.001), 0.02))
        code, wall = child.wait(), time.perf_counter() - start
        if code:
            messages.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{messages.read().decode()}")
    return Usage(wall, cpu, memory / 1e6)


def import_seconds():
    """What it takes just to import the libraries that a run builds on."""
    libraries = "numpy, scipy.special, numba, pandas, xarray, zarr, distributed, pydantic, typer"
    return process(sys.executable, "-c", f"import {libraries}", repeats=5).wall


def report(what, figure, target=""):
    print(f"{what:<68} {figure}{f'   (target: {target})' if target else ''}", flush=True)
