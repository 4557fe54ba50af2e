import shutil
from types import SimpleNamespace

import psutil
import pytest
from support import small_experiment

import thetagrid
from thetagrid.errors import InputError


@pytest.fixture(params=[thetagrid.run, thetagrid.check])
def refusal(request, tmp_path):
    def message(experiment):
        with pytest.raises(InputError) as error:
            request.param(experiment, tmp_path / "s.zarr")
        assert not list(tmp_path.iterdir())
        return str(error.value)

    return message


def test_too_many_cells_or_conditions_are_refused(refusal):
    assert "past the limit" in refusal(small_experiment(replications=10**9))
    factors = {
        f"their_{key}": {"sets": f"examinees.{key}", "levels": list(range(1, 400))} for key in ("mean", "sd")
    }
    assert "159,201 conditions" in refusal(small_experiment(factors=factors))


def test_a_cell_that_outgrows_memory_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=5e6, total=1e9))
    assert "of memory, and 5.0 MB is free" in refusal(small_experiment(examinees={"n": 500_000}))


def test_a_store_that_outgrows_the_disk_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e6))
    assert "of disk, and 1.0 MB is free" in refusal(small_experiment(replications=100_000))


def test_a_store_that_fits_only_once_compressed_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e5))
    sparse = small_experiment(bank={"generator": "random", "items": 2000}, replications=40)
    assert thetagrid.run(sparse, tmp_path / "s.zarr")["exposure"].nbytes > 2e5
