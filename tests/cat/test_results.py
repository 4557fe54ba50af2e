import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import EXPERIMENTS, random_bank, simulate, small_experiment

import thetagrid
from thetagrid.irt.scoring.eap import eap
from thetagrid.irt.scoring.grid import even_grid
from thetagrid.irt.scoring.modes import modes, objective
from thetagrid.irt.scoring.priors import NormalPrior


def as_responses(steps, bank):
    return (
        steps.pivot(index="person", columns="item", values="response")
        .reindex(columns=bank.ids)
        .fillna(-1)
        .to_numpy(np.int8)
    )


@pytest.mark.parametrize(
    "examinees", [{"n": 301}, {"distribution": "grid", "levels": [1, -1, 0], "per_level": 40}]
)
def test_every_summary_matches_the_trace(tmp_path, examinees):
    experiment = small_experiment(
        examinees=examinees, stopping={"max_items": 20, "se": 0.45}, output={"persons": True, "lengths": [3]}
    )
    cell = thetagrid.run(experiment, tmp_path / "s.zarr").sel(replication=2).load()
    steps, theta = thetagrid.trace(experiment, replication=2), cell["person_theta"].values
    for length in (3, 20):
        final, stored = steps[steps["step"] <= length].groupby("person").last(), cell.sel(length=length)
        error = final["theta"] - theta
        nearest = cell["theta"].values[np.abs(theta[:, None] - cell["theta"].values).argmin(axis=1)]

        def by_theta(values, nearest=nearest):
            return values.groupby(nearest).mean().reindex(cell["theta"].values)

        expected = {
            "bias": error.mean(),
            "mse": (error**2).mean(),
            "rmse": (error**2).mean() ** 0.5,
            "correlation": stats.pearsonr(theta, final["theta"])[0],
            "spearman": stats.spearmanr(theta, final["theta"].round(11))[0],
            "mean_estimate": final["theta"].mean(),
            "sd_estimate": final["theta"].std(),
            "mean_se": final["se"].mean(),
            "coverage": (error.abs() <= stats.norm.ppf(0.975) * final["se"]).mean(),
            "mean_items": final["step"].mean(),
            "median_items": final["step"].median(),
            "sd_items": final["step"].std(),
            "conditional_bias": by_theta(error),
            "conditional_rmse": by_theta(error**2) ** 0.5,
            "conditional_items": by_theta(final["step"]),
            "conditional_n": (nearest[:, None] == cell["theta"].values).sum(axis=0),
            "mean_conditional_rmse": (by_theta(error**2) ** 0.5).mean(),
            "person_estimate": final["theta"],
            "person_se": final["se"],
            "person_items": final["step"],
        }
        for name, value in expected.items():
            np.testing.assert_allclose(stored[name], value, atol=1e-12, err_msg=name)
    given_to = pd.crosstab(steps["person"], steps["item"]).reindex(columns=cell["item"].values, fill_value=0)
    shared = (given_to @ given_to.T).to_numpy()[np.triu_indices(len(given_to), 1)]
    np.testing.assert_allclose(cell["exposure"], given_to.mean())
    assert cell["overlap"] == pytest.approx(shared.mean() / final["step"].mean())
    assert cell["max_exposure"] == 1
    assert cell["unused_items"] == pytest.approx((given_to.sum() == 0).mean())
    assert cell["stop_reason"].sel(reason="se") == pytest.approx((final["se"] <= 0.45).mean())
    assert cell["stop_reason"].sum() == pytest.approx(1)


def test_study_1_is_near_de_ayalas_table_3(tmp_path):
    results = thetagrid.run(EXPERIMENTS / "de-ayala-study1.toml", tmp_path / "s.zarr")
    assert results.sizes["replication"] == 100
    ours = results["conditional_rmse"].mean(["theta", "replication"]).to_series()
    published = pd.read_csv(EXPERIMENTS / "published/de-ayala-study1.csv", comment="#")
    gaps = (ours - published.set_index(ours.index.names)["rmse"]).abs()
    assert gaps.count() == 60
    assert (gaps.groupby("categories").max() <= [0.03, 0.07, 0.07]).all()


def test_answers_follow_the_model():
    bank = random_bank(5, 12)
    people = {"distribution": "grid", "levels": [-5, 0.3], "per_level": 10_000}
    steps = thetagrid.trace(
        small_experiment(bank={"file": bank}, examinees=people, stopping={"max_items": 12})
    )
    responses = as_responses(steps, bank).reshape(2, -1, 12)
    shares = (responses[..., None] == np.arange(bank.categories.max())).mean(axis=1)
    np.testing.assert_allclose(shares.transpose(1, 2, 0), bank.probabilities([-5, 0.3]), atol=4 * 0.005)
    between_items = np.corrcoef(responses[1].T)[np.triu_indices(12, 1)]
    assert np.abs(between_items).max() < 4 / 100


def test_designs_meet_the_same_people_giving_the_same_answers():
    one, other = (thetagrid.trace(small_experiment(selection=rule)) for rule in ("max-info", "random"))
    both = one.merge(other, on=["person", "item"])
    assert len(both) > 40
    assert both["response_x"].equals(both["response_y"])
    assert not one["response"].equals(thetagrid.trace(small_experiment(), replication=2)["response"])


@pytest.mark.parametrize("interim", ["eap", "map", "ml", "wle"])
@pytest.mark.parametrize("estimator", ["eap", "map", "ml", "wle"])
def test_final_estimates_are_those_of_scoring_the_answers(interim, estimator):
    bank = random_bank(6, 40)
    experiment = small_experiment(bank={"file": bank}, scoring={"estimator": estimator, "interim": interim})
    steps = thetagrid.trace(experiment)
    steered = thetagrid.trace(experiment | {"scoring": {"estimator": interim}})
    assert steps["item"].equals(steered["item"])
    responses = as_responses(steps, bank)
    if estimator == "eap":
        expected = eap(bank, responses, even_grid(NormalPrior(), -10, 10, 2001))
    else:
        expected = modes(responses, objective(bank, estimator, NormalPrior()))
    final = steps.groupby("person").last()[["theta", "se"]].T
    np.testing.assert_allclose(final, expected, atol=1e-3 if estimator == "eap" else 1e-7)


def test_all_right_and_all_wrong_patterns_go_to_the_bounds_and_are_counted():
    experiment = small_experiment(examinees={"n": 200, "sd": 4}, scoring={"estimator": "ml"})
    tests = (
        thetagrid.trace(experiment).groupby("person").agg(right=("response", "mean"), theta=("theta", "last"))
    )
    extreme, results = tests[tests["right"].isin([0, 1])], simulate(experiment)
    assert (extreme["theta"] == 8 * extreme["right"] - 4).all()
    assert results["extreme_patterns"][0] == len(extreme) / 200 > 0
    assert results["at_bound"][0] == (tests["theta"].abs() == 4).mean()


@given(st.integers(0, 10**6), st.sampled_from([{"max_items": 600}, {"se": 0.15}]), st.sampled_from([1, 3]))
def test_long_and_informative_tests_stay_accurate(seed, stopping, slope):
    bank = random_bank(seed, 600, slope=slope)
    steps = thetagrid.trace(
        small_experiment(bank={"file": bank}, examinees={"n": 6, "sd": 3}, stopping=stopping)
    )
    exact = eap(bank, as_responses(steps, bank), even_grid(NormalPrior(), -14, 14, 1601))
    np.testing.assert_allclose(steps.groupby("person").last()[["theta", "se"]].T, exact, atol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([-6, 6]), st.sampled_from(["eap", "map", "ml"]))
def test_an_off_target_bank_never_moves_theta_the_wrong_way(seed, centre, estimator):
    bank = {"generator": "random", "items": 30, "b": {"mean": centre}}
    steps = thetagrid.trace(small_experiment(seed=seed, bank=bank, scoring={"estimator": estimator}))
    move = steps["theta"] - steps.groupby("person")["theta"].shift(fill_value=0)
    assert (move * (2 * steps["response"] - 1) > -1e-8).all()


def test_replay_skips_unanswered_items_and_stops_when_none_are_left():
    answers = pd.DataFrame({"person": ["007", "b"], "I001": [1, None], "I002": [0, 1], "I003": [None, None]})
    experiment = small_experiment(bank={"generator": "random", "items": 3}, examinees={"responses": answers})
    steps = thetagrid.trace(experiment)
    assert steps.groupby("person")["item"].agg(set).to_dict() == {"007": {"I001", "I002"}, "b": {"I002"}}
    results = simulate(experiment)
    assert results["stop_reason"].tolist() == [[0, 1]]
    assert np.isnan(results["rmse"][0])  # the reference is the estimate from these very responses
