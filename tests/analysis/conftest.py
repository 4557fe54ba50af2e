import numpy as np
import pytest
import xarray as xr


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
