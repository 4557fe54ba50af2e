import errno
import time

import pytest
from distributed import get_worker
from support import assert_same_results, small_experiment

import thetagrid
from thetagrid.errors import InputError, ThetagridError
from thetagrid.runner.dask import executor, monitor, remote
from thetagrid.runner.stopping import seconds_in
from thetagrid.store.storage import Folder

STUDY = small_experiment(replications=40, factors={"items": {"sets": "stopping.max_items", "levels": [4, 8]}})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    store = tmp_path_factory.mktemp("undisturbed") / "whole.zarr"
    thetagrid.run(STUDY, store)
    return store


@pytest.mark.parametrize("error", [ZeroDivisionError("no luck"), SystemExit("no luck")])
def test_a_cell_that_raises_is_listed_and_retried(tmp_path, cli, before_simulating, whole, error):
    def fail(design, replications):
        if design.stopping.max_items == 8 and {1, 17, 18} & set(replications):
            raise error

    store = tmp_path / "s.zarr"
    before_simulating(fail)
    with pytest.raises(ThetagridError, match="3 of the cells failed"):
        thetagrid.run(STUDY, store)
    counts = cli("status", store, "--format", "csv").table
    assert counts.to_dict("records") == [{"cells": 80, "done": 77, "missing": 0, "failed": 3}]
    listed = cli("status", store, "--failed", "--format", "csv").table
    assert listed.to_numpy().tolist() == [[8, r, f"{type(error).__name__}: no luck"] for r in (1, 17, 18)]
    assert "no luck" in cli("status", store).out
    assert cli("resume", store).code == 1

    before_simulating(lambda *_: None)
    assert "Computed 3 cells" in cli("resume", store).err
    assert thetagrid.status(store)["failed"].item() == 0
    assert_same_results(store, whole)


def test_the_time_limit_saves_and_returns_even_if_cells_are_far_slower_than_guessed(
    tmp_path, before_simulating, whole, caplog
):
    before_simulating(lambda _, replications: time.sleep(0.16 * len(replications)))
    results = thetagrid.run(STUDY, tmp_path / "s.zarr", max_time=2, replications=4000)
    assert 0 < results["done"].sum() < 80
    assert "time limit" in caplog.text
    before_simulating(lambda *_: None)
    thetagrid.run(STUDY, tmp_path / "s.zarr")
    assert_same_results(tmp_path / "s.zarr", whole)


def test_times_are_read_as_people_and_slurm_write_them():
    texts = [90, "45s", "90m", "1.5H", "02:30:00", "1-12:00:00"]
    assert [seconds_in(text) for text in texts] == [90, 45, 5400, 5400, 9000, 129600]
    for text in ("soon", "0", -1, "10:00"):
        with pytest.raises(InputError, match="max_time"):
            seconds_in(text)


def test_a_full_disk_is_reported_with_the_way_to_resume(tmp_path, cli, monkeypatch):
    thetagrid.run(STUDY, tmp_path / "s.zarr")
    write = Folder.put

    def full_for_results(self, key, data, unseen=False):
        if key.startswith("rmse/") and not key.endswith(".json"):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, key, data)

    monkeypatch.setattr(Folder, "put", full_for_results)
    outcome = cli("resume", tmp_path / "s.zarr", "--replications", 50)
    assert outcome.code == 1
    assert "No space left" in outcome.err and "thetagrid resume" in outcome.err
    assert thetagrid.status(tmp_path / "s.zarr")["done"].item() == 80


@pytest.mark.parametrize("bytes_with_a_task", [0, 2**20])
def test_a_users_client_gives_the_same_results_and_is_left_clean(
    tmp_path, client, whole, monkeypatch, bytes_with_a_task
):
    monkeypatch.setattr(executor, "_MOST_BYTES_SENT_WITH_A_TASK", bytes_with_a_task)
    thetagrid.run(STUDY, tmp_path / "s.zarr", client=client)
    assert_same_results(tmp_path / "s.zarr", whole)
    assert not client.futures
    assert client.submit(abs, -1).result() == 1


def test_a_client_that_is_closed_or_comes_with_a_scheduler_is_refused(tmp_path, client):
    for other in (
        {"scheduler": client.scheduler.address},
        {"cluster": {"scheduler": client.scheduler.address}},
    ):
        with pytest.raises(InputError, match="client does not go with scheduler"):
            thetagrid.run(STUDY, tmp_path / "s.zarr", client=client, **other)
    client.close()
    with pytest.raises(InputError, match="Client is closed"):
        thetagrid.run(STUDY, tmp_path / "s.zarr", client=client)
    assert not list(tmp_path.iterdir())


def test_a_worker_with_another_thetagrid_is_refused_by_name(tmp_path, client, whole, monkeypatch, caplog):
    ours, odd_ones = remote.fingerprint(), {0}

    def fingerprint():
        try:
            return "thetagrid 9" if get_worker().name in odd_ones else ours
        except ValueError:  # the driver
            return ours

    monkeypatch.setattr(remote, "fingerprint", fingerprint)
    thetagrid.run(STUDY, tmp_path / "s.zarr", client=client, replications=400)
    assert f"Worker 0 at {client.cluster.workers[0].address} has thetagrid 9" in caplog.text
    odd_ones.add(1)
    with pytest.raises(InputError, match=r"Worker \d at .* has thetagrid 9"):
        thetagrid.run(STUDY, tmp_path / "none.zarr", client=client)
    assert thetagrid.status(tmp_path / "none.zarr")["done"].item() == 0


def test_a_task_that_never_comes_back_is_sent_again(tmp_path, client, whole, before_simulating, monkeypatch):
    stuck, released = [], []

    def freeze_once(_, replications):
        if 20 in replications and not stuck:
            stuck.append(time.monotonic())
            while not released and time.monotonic() < stuck[0] + 60:
                time.sleep(0.01)

    monkeypatch.setattr(executor, "_LEAST_PATIENCE_SECONDS", 0.3)
    before_simulating(freeze_once)
    thetagrid.run(STUDY, tmp_path / "s.zarr", client=client)
    released.append(True)
    assert time.monotonic() < stuck[0] + 60
    assert_same_results(tmp_path / "s.zarr", whole)


def test_the_others_do_a_paused_workers_tasks(tmp_path, client, whole, pause, before_simulating, monkeypatch):
    def pause_one(*_):
        pause(client.cluster.workers[0])
        time.sleep(0.15)

    monkeypatch.setattr(executor, "_LEAST_PATIENCE_SECONDS", 0.3)
    before_simulating(pause_one)
    thetagrid.run(STUDY, tmp_path / "s.zarr", client=client, max_time=60)
    assert_same_results(tmp_path / "s.zarr", whole)


def test_the_run_stops_with_the_cause_when_every_worker_stays_paused(
    tmp_path, client, pause, monkeypatch, caplog
):
    monkeypatch.setattr(monitor, "_PAUSE_SECONDS_TO_WARN", 0.1)
    monkeypatch.setattr(monitor, "_PAUSE_SECONDS_TO_STOP", 1.0)
    for worker in client.cluster.workers.values():
        pause(worker)
    with pytest.raises(ThetagridError, match=r"paused every worker .*--memory-limit.* thetagrid resume"):
        thetagrid.run(STUDY, tmp_path / "s.zarr", client=client, replications=100_000, max_time=60)
    assert client.cluster.workers[0].address in caplog.text
