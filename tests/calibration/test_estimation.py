import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp
from support import REFERENCE, random_bank, reference_bank, reference_responses

from thetagrid.errors import InputError, ThetagridError
from thetagrid.irt.bank import Bank

THETA = np.linspace(-7, 7, 281)


def log_likelihood(bank, choices, theta=THETA, log_density=None):
    """The marginal likelihood, straight from its definition."""
    log_density = -(theta**2) / 2 if log_density is None else log_density
    logs = np.log(np.pad(bank.probabilities(theta) + 1e-300, [(0, 0), (0, 1), (0, 0)], constant_values=1))
    joint = sum(logs[item, choices[:, item]] for item in range(len(bank))) + log_density
    return (logsumexp(joint, axis=1) - logsumexp(log_density)).sum()


def normal(size, seed=1):
    return np.random.default_rng(seed).normal(size=size)


@pytest.mark.parametrize(
    ("name", "model", "method"),
    [
        ("2pl", "2PL", {}),
        ("3pl_beta", "3PL", {}),
        ("3pl_logitnormal", "3PL", {"guessing_prior": "logit-normal(-1.4, .5)"}),
        ("nrm", "NRM", {}),
        ("grm", "GRM", {}),
        ("gpcm", "GPCM", {}),
    ],
)
def test_fits_match_mirt(fit, name, model, method):
    expected = pd.read_csv(REFERENCE / "calibration/fits.csv", index_col="fit").loc[name]
    found = fit(reference_responses(f"calibration/{expected.responses}"), model, **method)
    estimates = reference_bank(f"calibration/{name}_estimates.csv")
    np.testing.assert_allclose(found.bank.parameters, estimates.parameters, atol=1e-4, rtol=0)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-3)
    assert found.log_prior == pytest.approx(expected.log_prior, abs=1e-3)
    assert found.free_parameters == expected.n_parameters
    assert found.cycles < 25


@pytest.mark.parametrize("model", ["2PL", "3PL", "NRM", "GRM", "GPCM"])
def test_parameters_are_recovered_with_30_percent_missing(fit, draw, model):
    truth = reference_bank(f"calibration/{model.lower()}_generating.csv")
    found = fit(draw(truth, normal(10_000), missing=0.3), model, standard_errors=True)
    errors = np.sqrt([matrix.diagonal() for matrix in found.covariances])
    misses = (found.bank.parameters - truth.parameters)[errors > 0]
    z = misses / errors[errors > 0]
    assert np.sqrt(np.mean(misses**2)) < (0.15 if model == "3PL" else 0.06)
    assert np.abs(z).max() < 4
    assert 0.6 < np.sqrt(np.mean(z**2)) < 1.4


# Each case: models, the free parameters of a true bank, and the bank's rows as a function of them.
SMALL_TESTS = {
    "1PL": (["1PL"] * 4, [1.3, -1, 0, 0.4, 1], lambda x: [[x[0], b, 0, 1] for b in x[1:]]),
    "PCM": (
        ["PCM"] * 3,
        [1.2, -1, 0, 0.5, -0.3, 0, 0.6, 1],
        lambda x: [[x[0], *x[1:3]], [x[0], *x[3:5]], [x[0], *x[5:8]]],
    ),
    "RSM": (
        ["RSM"] * 4,
        [0.9, 0.8, 1.5, -1.5, -1, -0.5, 0],
        lambda x: [[x[0], b, b + x[1], b + x[2]] for b in x[3:]],
    ),
    "mixed": (
        ["3PL", "2PL", "GRM", "GPCM", "NRM", "1PL", "PCM"],
        [1.5, 0, 0.2, 1, -0.5, 1.8, -1, 0.5, 1, 0.3, -0.2, -0.9, 0.1, 0.3, -0.2, 1.2, 0.4, -0.6, 0.6],
        lambda x: [
            [*x[:3], 1],
            [*x[3:5], 0, 1],
            x[5:8],
            x[8:11],
            [x[11], x[12], -x[11] - x[12], x[13], x[14], -x[13] - x[14]],
            [x[15], x[16], 0, 1],
            [x[15], *x[17:]],
        ],
    ),
}


@pytest.mark.parametrize("case", SMALL_TESTS)
@pytest.mark.parametrize("slope_sd", [None, 1.0])
def test_estimates_and_errors_match_brute_force(fit, draw, case, slope_sd):
    models, truth, rows = SMALL_TESTS[case]
    ids, theta = list(map(str, range(len(models)))), np.linspace(-6, 6, 61)
    choices = draw(Bank.of(ids, models, rows(truth)), normal(300), missing=0.1)
    found = fit(choices, models, standard_errors=True, slope_sd=slope_sd)

    def loss(x):
        value = log_likelihood(Bank.of(ids, models, rows(x)), choices, theta)
        if case == "mixed":
            gaps = 2 * (np.array(rows(x)[4][:3]) ** 2).sum()
            value += 4 * np.log(x[2]) + 16 * np.log(1 - x[2])
            value -= ((x[[0, 3, 5, 8]] ** 2).sum() + gaps) / 2 if slope_sd else 0
        return -value

    def flat(x):
        return np.concatenate(rows(x))

    units = np.eye(len(truth))
    design = np.column_stack([flat(unit) - flat(0 * unit) for unit in units])
    estimates = np.concatenate([found.bank.row(item) for item in range(len(models))])
    best = np.linalg.lstsq(design, estimates - flat(0 * units[0]))[0]
    np.testing.assert_allclose(flat(best), estimates, atol=1e-9)  # the constraints hold
    hessian = optimize.approx_fprime(best, lambda x: optimize.approx_fprime(x, loss, 3e-5), 3e-5)
    gradient = [(loss(best + 1e-5 * unit) - loss(best - 1e-5 * unit)) / 2e-5 for unit in units]
    assert np.abs(np.linalg.solve(hessian, gradient)).max() < 1e-4
    expected = np.sqrt(np.diag(design @ np.linalg.inv(hessian) @ design.T))
    errors = np.concatenate([np.sqrt(matrix.diagonal()) for matrix in found.covariances])
    np.testing.assert_allclose(errors, expected, rtol=3e-3, atol=1e-9)


def test_sparse_answers_give_the_errors_that_dense_arithmetic_does(fit, draw, monkeypatch):
    choices = draw(random_bank(1, 100, ["2PL"], spread=0.5), normal(2500), missing=0.92)
    sparse = fit(choices, "2PL", standard_errors=True).covariances
    monkeypatch.setattr("thetagrid.irt.calibration.uncertainty._SPARSE", 0)
    np.testing.assert_allclose(sparse, fit(choices, "2PL", standard_errors=True).covariances, 1e-4, 1e-10)


def test_an_item_unrelated_to_the_others_has_no_difficulty(fit):
    choices = np.tile(reference_responses("calibration/2pl_responses.csv")[:400], (3, 1))
    found = fit(np.column_stack([choices, np.arange(1200) < 400]).astype(np.int8), "2PL")
    assert found.status == ["estimated"] * 20 + ["flat"]


def test_a_miskeyed_3pl_item_diverges_whatever_the_order_of_the_people(fit, draw):
    choices = draw(random_bank(2, 15, ["3PL"]), normal(800))
    choices[:, 0] = (choices[:, 0] == 0) & (np.arange(800) % 3 == 0)  # one of three wrong options
    for turn in range(12):
        assert fit(np.roll(choices, turn, axis=0), "3PL").status[0] == "diverged"


def test_a_long_sharp_test_gets_a_finer_grid(fit, draw):
    truth = random_bank(3, 120, ["GRM"], slope=2.5, spread=0.8)
    choices = draw(truth, normal(600))
    choices = choices[
        :, [len(set(column)) == count for column, count in zip(choices.T, truth.categories, strict=True)]
    ]
    found = fit(choices, "GRM")
    assert found.log_likelihood == pytest.approx(
        log_likelihood(found.bank, choices, np.linspace(-7, 7, 1401)), abs=1e-2
    )
    assert found.cycles < 40


def test_an_estimated_distribution_finds_the_skew_and_removes_its_bias(fit, draw):
    truth = reference_bank("calibration/grm_generating.csv")
    theta = stats.zscore(np.random.default_rng(2).gamma(3, size=6000))
    choices = draw(truth, theta)
    assumed, estimated = (
        fit(choices, "GRM", standard_errors=True, estimate_latent=flag) for flag in (False, True)
    )
    nodes, weights = estimated.latent.nodes, estimated.latent.weights
    assert [weights @ nodes, weights @ nodes**2] == pytest.approx([0, 1], abs=1e-9)
    assert weights @ nodes**3 == pytest.approx(stats.skew(theta), abs=0.25)
    assert estimated.log_likelihood == pytest.approx(
        log_likelihood(estimated.bank, choices, nodes, np.log(weights))
    )
    before, after = (np.abs(each.bank.parameters - truth.parameters).mean() for each in (assumed, estimated))
    assert after < before / 1.5
    z = (estimated.bank.parameters - truth.parameters) / np.sqrt(
        [m.diagonal() for m in estimated.covariances]
    )
    assert 0.6 < np.sqrt(np.mean(z**2)) < 1.4


@pytest.mark.parametrize("seed", range(4))
def test_options_in_any_order_reach_the_same_fit(fit, seed):
    choices = reference_responses("calibration/nrm_responses.csv")
    orders = np.array([np.random.default_rng([seed, item]).permutation(4) for item in range(20)])
    shuffled = orders[np.arange(20), choices].astype(np.int8)
    assert fit(shuffled, "NRM").log_likelihood == pytest.approx(-48257.2821, abs=1e-3)
    slopes = reference_bank("calibration/nrm_estimates.csv").parameters[:, :4]
    for right, sign in (3, 1), (0, -1):
        keyed = fit(shuffled, "NRM", orders[:, right]).bank.parameters
        np.testing.assert_allclose(np.take_along_axis(keyed, orders, axis=1), sign * slopes, atol=1e-4)


def test_without_a_prior_c_may_reach_zero(fit):
    choices = reference_responses("calibration/2pl_responses.csv")
    found = fit(choices, "3PL", standard_errors=True, guessing_prior="none")
    assert found.log_likelihood > -21374.662  # the 2PL's
    assert (found.bank.parameters[:, 2] < 1e-3).sum() > 5


def test_a_duplicated_item_diverges_and_the_rest_are_fitted_without_it(fit):
    choices = reference_responses("calibration/2pl_responses.csv")
    copies = np.column_stack([choices, choices[:, :1], choices[:, :1]])
    found = fit(copies, "2PL", standard_errors=True)
    assert [item for item, status in enumerate(found.status) if status == "diverged"] == [0, 20, 21]
    np.testing.assert_allclose(found.bank.parameters, fit(choices[:, 1:], "2PL").bank.parameters, atol=1e-4)
    assert len(fit(copies, "2PL", slope_sd=1.0).bank) == 22


def test_too_few_cycles_give_no_bank(fit):
    with pytest.raises(ThetagridError, match=r"did not converge.*I000"):
        fit(reference_responses("calibration/3pl_responses.csv"), "3PL", max_cycles=2)


def test_too_few_items_are_refused(fit):
    with pytest.raises(InputError, match="too few items"):
        fit(reference_responses("calibration/2pl_responses.csv")[:, :2], "2PL")


@pytest.mark.parametrize("seed", range(12))
def test_small_samples_give_finite_estimates_or_a_status(fit, draw, seed):
    truth = random_bank(seed, 12, ["2PL", "3PL", "NRM", "GPCM", "GRM"], slope=1.3)
    choices = draw(truth, normal(40 + 20 * seed, seed), missing=0.2)
    found = fit(choices, truth.models, standard_errors=True, estimate_latent=seed % 3 == 0)
    assert np.isfinite(found.bank.parameters).all()
    assert [status == "estimated" for status in found.status] == [
        name in found.bank.ids for name in truth.ids
    ]
    coding = np.pad(found.coding, [(0, 0), (0, 1)], constant_values=-1)
    kept = coding[np.arange(12), choices][:, found.rows]
    direct = log_likelihood(found.bank, kept, found.latent.nodes, found.latent.log_weights)
    assert found.log_likelihood == pytest.approx(direct)
