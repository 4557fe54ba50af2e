import numpy as np
import pytest

from thetagrid.irt.calibration.coding import NO_KEY, Answers
from thetagrid.irt.calibration.fit import Method, calibrate


@pytest.fixture(scope="session")
def draw():
    """Answers to a bank from people of these abilities, with a share of them missing."""

    def call(bank, theta, seed=0, missing=0.0):
        rng = np.random.default_rng(seed)
        below = bank.probabilities(theta).cumsum(axis=1)
        choices = (rng.random(below[:, :1].shape) > below).sum(axis=1).T.astype(np.int8)
        choices[rng.random(choices.shape) < missing] = -1
        return choices

    return call


@pytest.fixture(scope="session")
def fit():
    """Calibrate an array of categories."""

    def call(choices, models, keys=NO_KEY, standard_errors=False, **method):
        size = choices.shape[1]
        options, keys = np.full(size, choices.max() + 1), np.broadcast_to(keys, size)
        answers = Answers([f"I{item:03}" for item in range(size)], choices, options, keys)
        return calibrate(answers, np.broadcast_to(models, size).tolist(), Method(**method), standard_errors)

    return call
