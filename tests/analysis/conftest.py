import numpy as np
import pytest
import xarray as xr
from support import small_experiment

from thetagrid import run


def _results(seed=0, replications=6, chunks=None):
    """A store's Dataset, with noise that conditions share."""
    rng = np.random.default_rng(seed)
    coords = {
        "rule": ["info", "a, b", "random"],
        "see": [0.2, 0.1 + 0.2],
        "replication": np.arange(1, replications + 1),
        "length": [10, 20, 30],
        "theta": [-1.0, 0.0, 1.0, 2.0],
    }

    def variable(dims, **attrs):
        shape = [len(coords[dim]) for dim in dims]
        shared = rng.uniform(size=replications).reshape(-1, *[1] * (len(dims) - 3))
        encoding = {"preferred_chunks": chunks} if chunks else {}
        return xr.Variable(dims, rng.uniform(size=shape) + shared, attrs, encoding)

    dims = list(coords)
    variables = {
        "done": (dims[:3], np.ones((3, 2, replications), bool)),
        "overlap": variable(dims[:3], long_name="Test overlap"),
        "bias": variable(dims[:4], long_name="Bias"),
        "rmse": variable(dims[:4], long_name="RMSE", pooling="rms"),
        "conditional_bias": variable(dims, long_name="Bias at θ"),
        "conditional_rmse": variable(dims, long_name="RMSE at θ", pooling="rms"),
    }
    return xr.Dataset(variables, coords)


@pytest.fixture(scope="session")
def make_results():
    return _results


@pytest.fixture
def results():
    return _results()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A real store, whose labels would be markup if they were not escaped."""
    path = tmp_path_factory.mktemp("analysis") / "study.zarr"
    levels = {"=1+1": {"bank": {"model": "3PL"}}, r"_<script>$\x$": {"bank": {"model": "NRM"}}}
    experiment = small_experiment(
        title="<script>alert(1)</script>",
        replications=4,
        bank={"generator": "random", "items": 40, "fresh": True},
        output={"persons": True, "lengths": [4, 8]},
        factors={"model": {"levels": levels}, "see": {"sets": "stopping.se", "levels": [0.6, 0.4]}},
    )
    run(experiment, path, workers=1, progress=False)
    return path
