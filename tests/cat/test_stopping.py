import math

import numpy as np
import pytest
from support import random_bank, simulate, small_experiment

import thetagrid
from thetagrid.irt.curves import log_probabilities

BANK = random_bank(7, 60, ("3PL", "GRM"))
NODES = np.linspace(-8, 8, 1601)
LOGS, PROBABILITIES = log_probabilities(BANK.items, NODES), BANK.probabilities(NODES)
CUT, DELTA = 0.5, 0.3


def posterior_sd(weights):
    return math.sqrt(np.cov(NODES, aweights=weights, ddof=0))


def best_left(items, theta):
    information = BANK.information(theta)[:, 0]
    information[items] = -1
    return information.argmax(), information.max()


def predicted_reduction(items, log_likelihood, theta):
    item, weights = best_left(items, theta)[0], np.exp(log_likelihood - NODES**2 / 2)
    chances = BANK.probabilities(theta)[item, : BANK.categories[item], 0]
    after = sum(
        chance * posterior_sd(weights * PROBABILITIES[item, k]) ** 2 for k, chance in enumerate(chances)
    )
    return posterior_sd(weights) - math.sqrt(after)


def log_ratio(log_likelihood, reach):
    def highest(low, high):
        return log_likelihood[(low - 1e-9 <= NODES) & (high + 1e-9 >= NODES)].max()

    return highest(CUT + DELTA, reach or CUT + DELTA) - highest(-reach or CUT - DELTA, CUT - DELTA)


def classify(rule, **more):
    return {"classification": {"rule": rule, "cut": CUT, **more}}


@pytest.mark.parametrize(
    ("stopping", "is_met"),
    [
        ({"se": 0.4}, lambda items, logs, theta, se: se[-1] <= 0.4),
        ({"change": 0.05}, lambda items, logs, theta, se: abs(theta[-1] - theta[-2]) < 0.05),
        ({"information": 0.6}, lambda items, logs, theta, se: best_left(items, theta[-1])[1] < 0.6),
        (
            {"se_reduction": 0.015},
            lambda items, logs, theta, se: predicted_reduction(items, logs, theta[-1]) < 0.015,
        ),
        (
            classify("ci", confidence=0.9),
            lambda items, logs, theta, se: abs(theta[-1] - CUT) > 1.6448536 * se[-1],
        ),
        (
            classify("sprt", delta=DELTA),
            lambda items, logs, theta, se: abs(log_ratio(logs, 0)) >= math.log(19),
        ),
        (
            classify("glr", delta=DELTA),
            lambda items, logs, theta, se: abs(log_ratio(logs, 4)) >= math.log(19),
        ),
    ],
)
def test_a_test_stops_at_the_first_step_that_meets_its_rule(stopping, is_met):
    experiment = small_experiment(bank={"file": BANK}, stopping={"min_items": 3, "max_items": 25} | stopping)
    lengths, by_rule = set(), 0
    for _, test in thetagrid.trace(experiment).groupby("person"):
        items = [BANK.ids.index(id) for id in test["item"]]
        logs, theta, se = (
            LOGS[items, test["response"]].cumsum(axis=0),
            test["theta"].values,
            test["se"].values,
        )
        met = [is_met(items[:n], logs[n - 1], theta[:n], se[:n]) for n in range(3, len(test) + 1)]
        assert not any(met[:-1])
        assert met[-1] or len(test) == 25
        lengths.add(len(test))
        by_rule += met[-1]
    assert len(lengths) > 2
    assert simulate(experiment)["stop_reason"][0, -1] == by_rule / 50


def test_the_pool_can_run_out():
    results = simulate(small_experiment(stopping={"se": 0.01}))
    assert results["mean_items"][0] == 40
    assert results["stop_reason"].tolist() == [[0, 1, 0]]


def test_decisions_are_counted_against_the_truth():
    results = simulate(
        small_experiment(stopping={"max_items": 8} | classify("none"), output={"persons": True})
    )
    passes, deserves = results["person_estimate"] >= CUT, results["person_theta"] >= CUT
    assert results["accuracy"][0] == (passes == deserves).mean()
    assert results["pass_rate"][0] == passes.mean()
    assert results["false_pass"][0] == (passes & ~deserves).mean()
    assert results["false_fail"][0] == (~passes & deserves).mean()
    assert np.nansum(results["conditional_accuracy"] * results["conditional_n"]) == pytest.approx(
        (passes == deserves).sum()
    )


def test_sprt_keeps_its_error_rates():
    results = simulate(
        small_experiment(
            bank={"generator": "random", "items": 400},
            examinees={"distribution": "grid", "levels": [CUT - DELTA, CUT + DELTA], "per_level": 4000},
            selection={"at": CUT},
            stopping=classify("sprt", delta=DELTA, alpha=0.02, beta=0.1),
        )
    )
    errors = 1 - results["conditional_accuracy"][0]
    assert 0.005 < errors[0] <= 0.02 / 0.9
    assert 0.04 < errors[1] <= 0.1 / 0.98
