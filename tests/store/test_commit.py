"""A run that dies at any write leaves a store that opens, holds only right results, and can be finished."""

import itertools
import os
import shutil

import numpy as np
import pytest
import xarray as xr
from support import assert_same_results, small_experiment

import thetagrid
from thetagrid.store import growth
from thetagrid.store.files import DurableFiles


class Death(BaseException):
    pass


def study(items, replications):
    return small_experiment(
        replications=replications, factors={"bank": {"sets": "bank.items", "levels": items}}
    )


def test_death_at_any_write_of_growing_and_filling(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(growth, "_CELLS_PER_CHUNK", 16)
    grown, store, write = study([30, 20], 18), tmp_path / "s.zarr", DurableFiles.write
    expected = thetagrid.run(grown, tmp_path / "whole.zarr").load()
    thetagrid.run(study([20], 3), tmp_path / "small.zarr")

    alike = set(expected.data_vars) - {"done", "exposure"}  # dying at one variable stands for the rest

    def write_while_alive(self, path, data):
        if path.parent.name not in alike and next(writes) >= fatal:
            raise Death
        write(self, path, data)

    for fatal in itertools.count():  # noqa: B007
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(tmp_path / "small.zarr", store)
        writes = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(DurableFiles, "write", write_while_alive)
            try:
                thetagrid.run(grown, store, progress=False)
                break
            except Death:
                pass
        assert thetagrid.verify(store).empty
        found = thetagrid.open_store(store)
        assert xr.open_zarr(store, chunks=None)["done"].sum() >= 3
        right = expected["exposure"].reindex_like(found["exposure"]).where(found["done"])
        np.testing.assert_array_equal(found["exposure"], right)
        thetagrid.run(grown, store, progress=False)
        assert_same_results(store, tmp_path / "whole.zarr")
    assert fatal > 15


def test_death_while_creating_leaves_no_store_and_its_draft_is_cleared(tmp_path, monkeypatch):
    def die(*_):
        raise Death

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(DurableFiles, "sync", die)
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        thetagrid.run(small_experiment(), tmp_path / "s.zarr")
    assert [path.suffix for path in tmp_path.iterdir()] == [".new"]
    thetagrid.run(small_experiment(), tmp_path / "s.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]


def test_the_shape_of_chunks_does_not_change_results(tmp_path, monkeypatch):
    persons = study([20, 45, 30], 20) | {"output": {"persons": True, "lengths": [3]}}
    thetagrid.run(persons, tmp_path / "usual.zarr")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(growth, "_VALUES_PER_CHUNK", 40)
    thetagrid.run(persons | study([20], 7), tmp_path / "small.zarr")
    thetagrid.run(persons, tmp_path / "small.zarr")
    assert_same_results(tmp_path / "usual.zarr", tmp_path / "small.zarr")
