"""The Windows build of Python, with Windows wheels, under Wine. Wine is not Windows.

`python -m benchmarks.trials.windows FOLDER` keeps that Python in FOLDER, and runs a local cluster and every
template. Any further arguments go to pytest, which is run in their place.
Needs wine, x86_64-w64-mingw32-gcc, micromamba and uv.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import thetagrid
from benchmarks.timing import report
from benchmarks.trials import common

_ROOT = Path(__file__).parents[2]
# Wheels built with Rust need this function, which Wine 8 lacks.
_PROCESS_PRNG = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size)
{ return SystemFunction036(data, size); }
"""
# Wine 8 has no CopyFile2, which `shutil` can do without, and asyncio's default loop can hang in it.
_SITE = """
import _winapi
from asyncio import windows_events

del _winapi.CopyFile2
windows_events._DefaultEventLoopPolicy._loop_factory = windows_events.SelectorEventLoop
"""


def _install(python):
    if not (python / "python.exe").exists():
        create = ["micromamba", "create", "-qy", "-p", python, "--platform", "win-64", "-c", "conda-forge"]
        subprocess.run([*create, "python=3.15"], check=True)
        shutil.rmtree(python / "lib", ignore_errors=True)  # it would hide Lib
        (python / "DLLs/_wmi.pyd").unlink()  # Wine aborts when `platform` asks WMI
        build = ["x86_64-w64-mingw32-gcc", "-shared", "-o", python / "bcryptprimitives.dll", "-xc", "-"]
        subprocess.run([*build, "-ladvapi32"], input=_PROCESS_PRNG, text=True, check=True)
    (python / "Lib/sitecustomize.py").write_text(_SITE)
    install = [
        "uv",
        "pip",
        "install",
        "-q",
        "--python",
        sys.executable,
        "--target",
        python / "Lib/site-packages",
    ]
    platform = ["--python-platform", "windows", "--python-version", "3.15"]
    subprocess.run([*install, *platform, "--reinstall-package", "thetagrid", f"{_ROOT}[test]"], check=True)


def _start_wine(folder):
    python = f"Z:{folder / 'python'}".replace("/", "\\")
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    os.environ.update(
        WINEPREFIX=str(folder / "prefix"),
        WINEDEBUG="-all",
        WINEDLLOVERRIDES="ucrtbase,vcruntime140,msvcp140=n,b;mscoree,mshtml=",
        WINEPATH=f"{python};{python}\\Library\\bin",
    )
    subprocess.run(["wine", "winecfg", "-v", "win10"], stdin=subprocess.DEVNULL, check=True)
    subprocess.run(["wineserver", "--persistent"])


def _windows(*command):
    """Its standard error. Wine's Python needs pipes for its output."""
    done = subprocess.run(["wine", *command], stdin=subprocess.DEVNULL, capture_output=True, timeout=900)
    messages = done.stderr.decode(errors="replace")
    assert done.returncode == 0, messages
    return messages


def _thetagrid(*arguments):
    return _windows("python", "-m", "thetagrid", *map(str, arguments))


def _workers():
    return [each for each in psutil.process_iter(["cmdline"]) if "local_worker" in str(each.info["cmdline"])]


def _try_the_local_cluster(folder):
    study, store = common.write_study(".", 400).name, "R&D (my) results.zarr"
    _thetagrid("run", study, "--store", "threads.zarr")
    expected = thetagrid.open_store("threads.zarr").load()
    # With a bare name, Wine would start a launcher, whose death ends every process below it.
    command = [
        "wine",
        folder / "python/python.exe",
        "-m",
        "thetagrid",
        "run",
        study,
        "--store",
        "killed.zarr",
        "--workers",
        "2",
    ]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with common.started(*command, "--replications", 100_000, **pipes) as driver:
        common.wait_until(lambda: driver.poll() is not None or common.done_cells("killed.zarr"))
        assert len(_workers()) == 2, driver.stderr.read()
        driver.kill()
        common.wait_until(lambda: not _workers(), 30)
    assert (damage := thetagrid.verify("killed.zarr")).empty, damage
    report("Local workers compute, and end when their driver is killed", "yes")

    stopped = _thetagrid("run", study, "--store", store, "--max-time", "0.1s")
    hint = stopped[stopped.index("thetagrid resume") :].splitlines()[0]
    Path("go-on.cmd").write_text(f"python -m {hint} --workers 2\n")
    _windows("cmd", "/c", "go-on.cmd")
    common.check_store(store, expected, whole=True)
    report("The hint runs in cmd, and workers give the bits that threads gave", "yes")


def _try_the_templates():
    for name in sorted(path.stem for path in (_ROOT / "experiments").glob("*.toml")):
        Path(name).mkdir()
        os.chdir(name)
        _thetagrid("init", name)
        _thetagrid("run", f"{name}.toml", "--replications", 2)
        _thetagrid("report", f"{name}.zarr")
        _thetagrid(
            "export", f"{name}.zarr", "--banks", "--where", "replication=1", "--trust", "--out", "b.csv"
        )
        assert thetagrid.status(f"{name}.zarr")["missing"].item() == 0
        report(f"init, run and report of {name}", "yes")
        os.chdir("..")


def main():
    folder, for_pytest = Path(sys.argv[1]).absolute(), sys.argv[2:]
    if os.getpid() != 1:  # the namespaces have no network
        _install(folder / "python")
    common.isolate(__spec__.name)
    _start_wine(folder)
    if for_pytest:
        command = ["wine", "python", "-m", "pytest", *for_pytest]
        with common.started(
            *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as tests:
            sys.stdout.buffer.writelines(tests.stdout)
            sys.exit(tests.wait())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        _try_the_local_cluster(folder)
        _try_the_templates()


if __name__ == "__main__":
    main()
