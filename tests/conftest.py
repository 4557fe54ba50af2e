import gc
import os
from dataclasses import dataclass
from io import StringIO

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

from thetagrid.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # or numba's compiler has the collector visit the libraries' objects over and over


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(StringIO(self.out))


@pytest.fixture(autouse=True, scope="session")
def without_fsync():
    """No test cuts the power, and waiting for the disk would be most of a small run's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture
def client():
    """Of a user's own cluster, whose two workers are in this process."""
    from distributed import Client, LocalCluster

    options = {
        "processes": False,
        "memory_limit": "10GB",
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return call
