import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REFERENCE, random_bank, reference_bank

from thetagrid.irt.bank import Bank
from thetagrid.irt.curves import curves

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("model", ["3pl", "4pl", "nrm", "grm", "gpcm"])
def test_probabilities_and_information_match_catr(model):
    bank = reference_bank(f"models/{model}_bank.csv")
    expected = pd.read_csv(REFERENCE / f"models/{model}_expected.csv")
    theta = expected["theta"].unique()
    probabilities = bank.probabilities(theta).transpose(0, 2, 1).reshape(len(expected), -1)
    wanted = expected.filter(regex=r"^p\d").fillna(0).to_numpy()[:, : probabilities.shape[1]]
    np.testing.assert_allclose(probabilities, wanted, atol=1e-11, rtol=0)
    np.testing.assert_allclose(bank.information(theta).ravel(), expected["info"], atol=1e-11, rtol=0)


def test_de_ayalas_worked_example():
    bank = Bank.of(["x"], ["NRM"], [[0.4, 0.25, -0.65, 0.25, -0.15, -0.1]])
    peak, location = bank.peak_information()
    assert (peak[0], location[0]) == (pytest.approx(0.245, abs=5e-4), pytest.approx(-0.84, abs=5e-3))
    np.testing.assert_allclose(bank.category_information([0.3]).sum(axis=1), bank.information([0.3]))


@given(seeds)
def test_everything_is_finite_at_any_theta(seed):
    bank = random_bank(seed, 20, ("2PL", "3PL", "4PL", "NRM", "GPCM", "GRM"), slope=3)
    theta = np.array([-np.inf, -1e308, -1e4, -300, -40, 0, 40, 300, 1e4, 1e308, np.inf])
    assert np.isfinite(curves(bank.items, theta)).all()
    assert (bank.information(theta) >= 0).all()
    np.testing.assert_allclose(bank.probabilities(theta).sum(axis=1), 1)


@given(seeds)
def test_derivatives_match_finite_differences(seed):
    bank, theta, step = random_bank(seed, 10), np.linspace(-3, 3, 7), 1e-5
    below, at, above = (curves(bank.items, theta + shift) for shift in (-step, 0, step))
    slope = (above.probability - below.probability) / (2 * step)
    np.testing.assert_allclose(at.probability * at.score, slope, atol=1e-7)
    np.testing.assert_allclose(at.score_slope, (above.score - below.score) / (2 * step), atol=1e-6)


@given(seeds)
def test_peak_is_the_highest_point_of_a_dense_search(seed):
    bank = random_bank(seed, 15)
    peak, location = bank.peak_information()
    assert (peak >= bank.information(np.linspace(-15, 15, 6001)).max(axis=1) * (1 - 1e-12)).all()
    np.testing.assert_allclose(np.diag(bank.information(location)), peak)


@given(seeds)
def test_adjacent_categories_are_equally_likely_where_they_cross(seed):
    bank = random_bank(seed, 15)
    crossings = bank.crossings()
    assert np.isfinite(crossings).any()
    for item, k in np.argwhere(np.isfinite(crossings)):
        probabilities = bank.probabilities(crossings[item, k])[item, :, 0]
        assert probabilities[k] == pytest.approx(probabilities[k + 1], rel=1e-6)


@given(seeds)
def test_log_information_bends_no_more_than_its_bound(seed):
    bank, step = random_bank(seed, 30), 0.01
    log_information = np.log(bank.information(np.arange(-5, 5, step)))
    bend = np.where(log_information[:, 1:-1] > -40, np.diff(log_information, 2), 0) / step**2
    assert (np.column_stack([-bend.min(axis=1), bend.max(axis=1)]) <= bank.information_bend() + 1e-7).all()
