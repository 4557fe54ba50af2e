"""Where EM starts."""

import numpy as np

from thetagrid.irt.calibration.blocks import Block
from thetagrid.irt.calibration.coding import NO_KEY, right_or_wrong
from thetagrid.irt.calibration.em.expectation import Likelihoods, expect

_POLES = np.array([-1.0, 1.0])
_MOST_ROUNDS = 50


def starting_values(
    responses: np.ndarray, tallies: np.ndarray, keys: np.ndarray, blocks: list[Block], size: int
) -> np.ndarray:
    """`tallies` counts the answers by item and category. `keys` holds a category, or `NO_KEY`."""
    scores = right_or_wrong(keys, tallies.shape[1]).astype(float)
    if any(block.model == "NRM" and (keys[block.rows] == NO_KEY).any() for block in blocks):
        scores = _reciprocal_averages(responses, tallies)
    vector = np.zeros(size)
    for block in blocks:
        counts = tallies[block.rows, : block.categories] + 0.5
        shares = counts / counts.sum(axis=1, keepdims=True)
        vector[block.places] = block.form.start(shares, scores[block.rows, : block.categories])
    return vector


def _reciprocal_averages(responses: np.ndarray, tallies: np.ndarray) -> np.ndarray:
    """Order options that have no key, by Guttman's (1941) optimal scaling.

    People are placed by the options they chose and options by the people who chose them, in turn.
    An E-step on two nodes with faint slopes does both. Higher categories end up higher on average.
    """
    ranks = _normalised(np.indices(tallies.shape)[1].astype(float), tallies)
    faint = 0.1 / np.sqrt(tallies.sum() / len(responses) * len(tallies))
    scores = ranks
    for _ in range(_MOST_ROUNDS):
        logs = Likelihoods.of(np.log([0.5, 0.5]), faint * scores[..., None] * _POLES)
        counts = expect(responses, logs, np.ones(len(responses))).counts
        former, scores = scores, _normalised(np.diff(counts)[..., 0] / (tallies + 1), tallies)
        if np.abs(scores - former).max() < 0.01:
            break
    return np.copysign(0.5, (tallies * scores * ranks).sum()) * scores


def _normalised(scores: np.ndarray, tallies: np.ndarray) -> np.ndarray:
    """With mean 0 in each item, and variance 1 over all answers."""
    scores = scores - np.average(scores, axis=1, weights=tallies, keepdims=True)
    return scores / np.sqrt(np.average(scores**2, weights=tallies) + np.finfo(float).tiny)
