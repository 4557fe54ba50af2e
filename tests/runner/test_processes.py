"""Real processes, and real signals."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster, Security
from support import assert_same_results, small_experiment

import thetagrid
from thetagrid.runner.credentials import write_credentials
from thetagrid.runner.dask import monitor

THETAGRID = [sys.executable, "-m", "thetagrid"]
STUDY = """
seed = 3
replications = 150
bank = { generator = "random", items = 40 }
examinees.n = 50
factors.items = { sets = "stopping.max_items", levels = [4, 8] }
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs process groups or a pseudo-terminal")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """In the working folder, with its undisturbed results."""
    monkeypatch.chdir(tmp_path)
    Path("s.toml").write_text(STUDY)
    thetagrid.run("s.toml", "whole.zarr")
    return "s.toml"


@contextmanager
def started(*command, faults=None, stderr=subprocess.PIPE):
    paths = os.pathsep.join([str(Path(__file__).parent / "faults"), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    environment |= {"PYTHONPATH": paths, "TEST_FAULTS": json.dumps(faults)} if faults else {}
    with psutil.Popen(command, env=environment, stderr=stderr, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def worker_with_a_nanny(memory_limit):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=memory_limit, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def done():
    return thetagrid.status("s.zarr")["done"].item() if Path("s.zarr").exists() else 0


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def finish(study):
    thetagrid.run(study)
    assert_same_results("s.zarr", "whole.zarr")


def test_the_local_cluster_is_private_outlives_a_worker_and_dies_with_its_driver(study, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    with started(*THETAGRID, "run", study, "--workers", "2", faults={"sleep": 0.2}) as driver:
        wait_until(done)
        first, second = driver.children()
        wait_until(lambda: first.net_connections() and second.net_connections())
        assert first.environ()["OPENBLAS_NUM_THREADS"] == "1"
        sockets = [each for process in (driver, first, second) for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        own = {each.laddr.port for each in driver.net_connections() if each.status == "LISTEN"}
        (port,) = own & {each.raddr.port for each in sockets if each.raddr}
        for protocol, security in (("tcp", None), ("tls", Security.temporary())):
            with pytest.raises(OSError):
                Client(f"{protocol}://127.0.0.1:{port}", security=security, timeout=0.5)
        assert thetagrid.query("s.zarr", "rmse")["n"].item() > 0

        first.kill()
        wait_until(lambda: len(set(driver.children()) - {first}) == 2)
        before = done()
        wait_until(lambda: done() > before)
        workers = driver.children()
        driver.kill()
        wait_until(lambda: all(map(is_gone, workers)))
    assert done() < 300
    assert thetagrid.verify("s.zarr").empty
    finish(study)


@posix_only
@pytest.mark.parametrize(
    ("number", "moment", "options"),
    [
        (signal.SIGINT, "starting workers", ["--workers", "2"]),
        (signal.SIGINT, "running", []),
        (signal.SIGTERM, "running", ["--workers", "1"]),
    ],
)
def test_a_signal_to_the_process_group_saves_and_stops(study, number, moment, options):
    with started(*THETAGRID, "run", study, *options, faults={"sleep": 0.1}) as driver:
        wait_until(done if moment == "running" else driver.children)
        workers, saved = driver.children(), done()
        os.killpg(driver.pid, number)
        messages = driver.communicate(timeout=60)[1]
    assert driver.returncode == 128 + number
    assert "Traceback" not in messages
    assert "thetagrid resume s.zarr" in messages
    assert all(map(is_gone, workers))
    assert saved <= done() < 300
    finish(study)


def test_a_signal_while_libraries_load_ends_the_command_with_nothing_written(study):
    script = (
        "import signal, sys; from thetagrid.cli import main;"
        "sys.addaudithook(lambda what, about: what == 'import' and about[0] == 'numba.core'"
        " and signal.raise_signal(signal.SIGINT));"
        "main(['run', 's.toml'])"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "Interrupted by SIGINT. Nothing was written.\n")
    assert not Path("s.zarr").exists()


def test_a_cell_that_kills_its_worker_fails_alone(study):
    Path(study).write_text(f"exclude = [{{ items = 4 }}]\n{STUDY}")
    with started(*THETAGRID, "run", study, "--workers", "1", faults={"crash": [70]}) as driver:
        messages = driver.communicate(timeout=240)[1]
    assert driver.returncode == 1, messages
    assert thetagrid.status("s.zarr").iloc[0].tolist() == [150, 149, 0, 1]
    ((items, replication, error),) = thetagrid.status("s.zarr", failed=True).to_numpy()
    assert (items, replication) == (8, 70)
    assert "killed its worker, with " + ("signal 9" if os.name == "posix" else "exit code") in error
    Path(study).write_text(STUDY)
    finish(study)


def test_a_script_needs_no_main_guard(study):
    Path("script.py").write_text(
        "import thetagrid\nopen('runs', 'a').write('once')\nthetagrid.run('s.toml', workers=2)"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    assert Path("runs").read_text() == "once"
    assert_same_results("s.zarr", "whole.zarr")


def test_joining_by_file_with_tls_waits_for_workers_and_survives_the_schedulers_death(study):
    write_credentials("keys.pem")
    assert os.name != "posix" or Path("keys.pem").stat().st_mode & 0o077 == 0
    joining = ["--scheduler-file", "at.json", "--tls-ca-file", "keys.pem", "--tls-cert", "keys.pem"]
    dask = [sys.executable, "-m", "dask"]
    private = [*joining, "--host", "127.0.0.1", "--protocol", "tls", "--no-dashboard"]
    private += ["--dashboard-address", "127.0.0.1:0", "--preload", "thetagrid.runner.dask.tls"]
    with (
        started(*dask, "scheduler", "--port", "0", *private) as scheduler,
        started(*THETAGRID, "run", study, *joining) as driver,
    ):
        assert any("no workers" in line for line in driver.stderr)
        with started(*dask, "worker", "--nthreads", "1", "--no-nanny", *private, faults={"sleep": 0.1}):
            wait_until(done)
            scheduler.kill()
            messages = driver.communicate(timeout=60)[1]
    assert driver.returncode == 1
    assert "scheduler was lost" in messages and "thetagrid resume s.zarr" in messages
    assert "Traceback" not in messages
    finish(study)


def test_a_worker_keeps_its_tables_within_its_memory_limit(tmp_path):
    """Kept all at once, these banks' tables would take it past the limit."""
    sizes = {"sets": "bank.items", "levels": list(range(3000, 3030))}
    study = small_experiment(bank={"generator": "random"}, replications=1, factors={"size": sizes})
    thetagrid.run(study, tmp_path / "whole.zarr")
    with worker_with_a_nanny("500MB") as client:
        first = client.run(os.getpid)
        thetagrid.run(study, tmp_path / "s.zarr", client=client)
        assert client.run(os.getpid) == first  # Dask did not restart it
    assert_same_results(tmp_path / "s.zarr", tmp_path / "whole.zarr")


def test_a_worker_that_stays_paused_is_restarted(study, monkeypatch, caplog):
    def fill_memory(dask_worker):
        dask_worker.monitor.get_process_memory = lambda: 0.85 * dask_worker.memory_manager.memory_limit

    monkeypatch.setattr(monitor, "_PAUSE_SECONDS_TO_RESTART", 0.1)
    with worker_with_a_nanny("2GB") as client:
        client.run(fill_memory)
        wait_until(lambda: "paused" in str(client.scheduler_info()["workers"]))
        thetagrid.run(study, client=client, max_time=60)
    assert "Restarting worker" in caplog.text
    assert_same_results("s.zarr", "whole.zarr")


@posix_only
def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left(study):
    screen, terminal = os.openpty()
    shown = b""
    with started(*THETAGRID, "run", study, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    assert all(part in shown.decode() for part in ("━", "100%", "300/300 cells", "cells/s", "0:00:00 left"))


def test_status_imports_nothing_heavy(study):
    script = (
        "import sys, thetagrid; thetagrid.status('whole.zarr');"
        "assert not {'numba', 'pydantic', 'dask', 'xarray'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_users_rule_that_raises_fails_its_cells_on_workers_and_trace_shows_why(study, cli):
    Path("rules.py").write_text(
        "def picky(item, test):\n"
        "    if test.length == 6:\n"
        "        raise ValueError('too long')\n"
        "    return item.information(test.theta)\n"
    )
    Path(study).write_text(f'selection = {{ rule = "custom", function = "rules.py:picky" }}\n{STUDY}')
    assert cli("run", study, "--replications", 5, "--workers", 1).code == 1
    failed = thetagrid.status("s.zarr", failed=True)
    assert failed.to_numpy().tolist() == [[8, r, "ValueError: too long"] for r in range(1, 6)]
    assert done() == 5
    with pytest.raises(ValueError, match="too long"):
        thetagrid.trace("s.zarr", {"items": 8}, 2, trust=True)
