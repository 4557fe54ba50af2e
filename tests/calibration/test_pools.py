import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import EXPERIMENTS, random_bank, simulate

import thetagrid
from thetagrid.experiment.loading import load_experiment
from thetagrid.formats.banks.writing import bank_table
from thetagrid.irt import curves
from thetagrid.irt.bank import Bank
from thetagrid.simulation.pools import calibration
from thetagrid.simulation.pools.pool_filter import PoolFilter
from thetagrid.simulation.responses.truth import ItemPool
from thetagrid.study import banks as stored_banks

KEYED = thetagrid.read_bank(EXPERIMENTS / "data/keyed-nrm.csv").take(np.arange(25))
THETA = np.linspace(-2, 2, 9)


def study(**tables):
    return {
        "seed": 3,
        "bank": {"file": KEYED},
        "examinees": {"n": 50},
        "stopping": {"max_items": 25},
    } | tables


def pools(document):
    experiment = load_experiment(document)
    return experiment.condition(0).test.pools


def test_factor_items_are_the_cut_factor_model():
    experiment = load_experiment(
        study(bank={"generator": "factor", "items": 6, "top_cut": 0.4, "gaps": [0.5, 0.8]})
    )
    bank = experiment.condition(0).design.bank.draw(experiment.context.reseeded(3), 1)
    a = bank.parameters[:, :1, None]
    loading, cuts = a / np.sqrt(1 + a**2), np.array([-np.inf, -0.9, -0.1, 0.4, np.inf])[:, None]
    assert ((loading > 0.62) & (loading < 0.84)).all()
    expected = np.diff(stats.norm.cdf(cuts, loading * THETA, np.sqrt(1 - loading**2)), axis=1)
    np.testing.assert_allclose(bank.probabilities(THETA), expected, atol=1e-14)
    below, at, above = (np.log(bank.probabilities(THETA + step)) for step in (-1e-4, 0, 1e-4))
    _, score, score_slope = curves.curves(bank.items, THETA)
    np.testing.assert_allclose(score, (above - below) / 2e-4, atol=1e-6)
    np.testing.assert_allclose(score_slope, (above - 2 * at + below) / 1e-8, atol=1e-5)
    assert np.isfinite(bank.information([-1e300, -60, 60, 1e300])).all()


@pytest.mark.parametrize("link", ["abilities", "stocking-lord", "mean-sigma"])
def test_estimates_land_on_the_true_scale(link):
    sample = {"mean": 0.5, "sd": 1.4, "n": 6000}
    bank = pools(study(calibration={"sample": sample, "link": link, "answered": 0.7})).draw(2).bank
    assert np.abs(bank.probabilities(THETA) - KEYED.probabilities(THETA)).mean() < 0.012


def test_nominal_and_keyed_tests_get_the_same_answers():
    levels = {"true": {"calibration": False}, **{m: {"calibration": {"model": m}} for m in ("nrm", "3pl")}}
    document = study(factors={"model": {"levels": levels}})
    true, nominal, keyed = (
        thetagrid.trace(document, where={"model": level}, replication=2).pivot(
            index="person", columns="item", values="response"
        )
        for level in levels
    )
    np.testing.assert_array_equal(nominal, true)
    np.testing.assert_array_equal(keyed, true == ["ABCD".index(key) for key in KEYED.labels["key"]])


def test_examinees_in_the_sample_repeat_their_answers(monkeypatch):
    seen, original = [], calibration.calibrate
    monkeypatch.setattr(
        calibration, "calibrate", lambda answers, *rest: seen.append(answers) or original(answers, *rest)
    )
    steps = thetagrid.trace(study(calibration={"with_examinees": True, "sample": {"n": 600}}))
    assert seen[0].choices.shape == (650, 25)
    np.testing.assert_array_equal(
        steps.pivot(index="person", columns="item", values="response"), seen[0].choices[600:]
    )


def test_a_calibration_is_shared_by_conditions_and_new_in_each_replication(monkeypatch, tmp_path):
    sizes, original = [], calibration.calibrate
    monkeypatch.setattr(
        calibration,
        "calibrate",
        lambda answers, *rest: sizes.append(len(answers.choices)) or original(answers, *rest),
    )
    factors = {
        "see": {"sets": "stopping.se", "levels": [0.4, 0.5]},
        "sample": {"sets": "calibration.sample.n", "levels": [300, 500]},
        "kept": {"sets": "pool.size", "levels": [20, 30]},
    }
    experiment = load_experiment(study(calibration={"model": "2pl"}, factors=factors))
    for condition in experiment.conditions:
        condition.test.simulator().simulate(range(1, 4))
    assert sorted(sizes) == [300] * 3 + [500] * 3
    anew, once = (pools(study(calibration={"once": flag})) for flag in (False, True))
    assert anew.draw(1).bank.digest != anew.draw(2).bank.digest
    assert (once.varies, anew.varies) == (False, True)
    assert once.draw(1).bank.digest == once.draw(2).bank.digest


def test_a_shared_calibration_counts_once_against_the_time_for_drawing_banks(monkeypatch, tmp_path):
    factors = {"kept": {"sets": "pool.size", "levels": [20, 25, 30]}}
    document = study(calibration={"model": "2pl"}, factors=factors)
    results = thetagrid.run(document, tmp_path / "s.zarr", progress=False)
    monkeypatch.setattr(stored_banks, "_MOST_SECONDS", 1.5 * pools(document).seconds_to_draw)
    assert [len(bank) for bank in stored_banks.stored_banks(results).values()] == [20, 25, 30]


def test_workers_get_the_first_calibration_ready_made(monkeypatch):
    experiment = load_experiment(study(calibration={"once": True}))
    here = experiment.condition(0).test.simulator().simulate(range(1, 3))
    monkeypatch.delattr(calibration, "calibrate")
    sent = pickle.loads(pickle.dumps(experiment))
    np.testing.assert_equal(sent.condition(0).test.simulator().simulate(range(1, 3)), here)


def test_a_replication_depends_on_neither_order_nor_threads():
    document = study(
        bank={"generator": "factor", "fresh": True},
        calibration={"model": "nrm", "latent": "estimated"},
        pool={"min_peak": 0.2, "size": 160},
    )
    here = pools(document)
    digests = [here.draw(replication).bank.digest for replication in (2, 3)]
    script = (
        "from thetagrid.experiment.loading import load_experiment\n"
        f"e = load_experiment({document!r})\n"
        "print(e.condition(0).test.pools.draw(3).bank.digest)"
    )
    threads = "1" if os.environ.get("OPENBLAS_NUM_THREADS") != "1" else "4"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
    there = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert there.strip() == digests[1] != digests[0]


def test_items_that_fail_get_stand_ins_and_unchosen_options_a_neighbour(caplog):
    table = bank_table(KEYED)
    table.loc[0, f"c{'ABCD'.index(table.key[0])}"] = 30.0  # everybody is right
    slopes = table.loc[1, ["a0", "a1", "a2", "a3"]].to_numpy(float)
    unchosen, neighbour = slopes.argsort()[:2]
    table.loc[1, f"c{unchosen}"] = -30.0
    pool = pools(study(bank={"file": table}, calibration={})).draw(1)
    assert "1 of 25 items could not be calibrated (Q001)" in caplog.text
    assert pool.bank.ids == KEYED.ids
    twin = [item for item in range(1, 25) if np.array_equal(pool.bank.row(item), pool.bank.row(0))]
    np.testing.assert_array_equal(pool.truth.items.parameters[[0]], pool.truth.items.parameters[twin])
    assert len(set(pool.truth.counter)) == 25
    assert pool.truth.scored_as[1].tolist() == [0, 1, 2, 3]
    assert pool.bank.row(1)[unchosen] == pool.bank.row(1)[neighbour]
    assert pool.bank.probabilities(THETA)[1, unchosen].max() < 0.01


@pytest.mark.parametrize("kind", ["cat", "mst"])
def test_items_that_fail_are_counted_in_each_replication(kind):
    table = bank_table(KEYED).assign(module="S1")
    for item in (0, 5):
        table.loc[item, f"c{'ABCD'.index(table.key[item])}"] = 30.0
    document = study(kind=kind, bank={"file": table}, calibration={})
    if kind == "mst":
        del document["stopping"]
    assert simulate(document, range(1, 4))["uncalibrated_items"].tolist() == [2, 2, 2]


def test_a_score_that_nobody_reached_counts_as_the_next():
    table = bank_table(random_bank(1, 10, ["2PL"], spread=0.5))
    table = table.drop(columns=["c", "d"]).rename(columns={"b": "b1"}).assign(model="GRM", b2=2.5)
    table.loc[0, "b2"] = 40.0
    pool = pools(study(bank={"file": table}, calibration={})).draw(1)
    assert pool.bank.categories.tolist() == [2] + [3] * 9
    assert pool.truth.scored_as[:2].tolist() == [[0, 1, 1], [0, 1, 2]]


@given(st.integers(0, 99), st.integers(2, 40), st.integers(40, 90), st.booleans())
def test_a_pool_is_filtered_and_copied_evenly(seed, items, size, spread):
    bank = random_bank(seed, 80)
    picking = PoolFilter(
        min_peak=0.2, spread={"low": -2, "high": 2} if spread else None, items=items, size=size
    )
    pool = picking.pick(ItemPool.known(bank), bank, numbered=False)
    peak, location = bank.peak_information()
    eligible = (peak >= 0.2) & ((np.abs(location) <= 2) | (not spread))
    sources = [bank.ids.index(name.partition("~")[0]) for name in pool.bank.ids]
    rows, copies = np.unique(sources, return_counts=True)
    assert eligible[rows].all()
    assert len(rows) == min(items, eligible.sum())
    assert np.ptp(copies) <= 1
    assert len(set(pool.bank.ids)) == len(set(pool.truth.counter)) == size
    np.testing.assert_array_equal(pool.truth.items.parameters, bank.parameters[sources])
    np.testing.assert_array_equal(pool.bank.parameters, bank.parameters[sources])
    assert spread or peak[rows].min() == np.sort(peak)[-len(rows)]


def test_spreading_flattens_a_peaked_bank_within_each_content_area():
    b = np.repeat(stats.norm.ppf(np.linspace(0.001, 0.999, 200)), 3)
    bank = Bank.of(map(str, range(600)), ["2PL"] * 600, [[1, x, 0, 1] for x in b], {"content": "xxy" * 200})
    picked = (
        PoolFilter(spread={"low": -2, "high": 2}, size=12)
        .pick(ItemPool.known(bank), bank, numbered=True)
        .bank
    )
    assert picked.labels["content"] == tuple("x" * 8 + "y" * 4)
    np.testing.assert_allclose(
        picked.parameters[:, 1], [*np.arange(-1.75, 2, 0.5), -1.5, -0.5, 0.5, 1.5], atol=0.03
    )


def test_copies_keep_their_enemies_and_may_share_answers():
    bank = Bank.of(
        "abc", ["2PL"] * 3, [[2, 0, 0, 1], [2, 1, 0, 1], [0.1, 0, 0, 1]], {"enemies": ["b|c", "", "a"]}
    )
    pool = PoolFilter(min_peak=0.5, size=4, same_answers=True).pick(
        ItemPool.known(bank), bank, numbered=False
    )
    assert pool.bank.ids == ("a", "b", "a~2", "b~2")
    assert pool.bank.labels["enemies"] == ("b|b~2", "", "b|b~2", "")
    assert pool.truth.counter.tolist() == [0, 1, 0, 1]


def test_the_steepest_category_can_serve_as_the_key():
    bank = {"generator": "random", "model": "NRM", "items": 15}
    pool = pools(study(bank=bank, calibration={"model": "3PL", "key": "steepest"})).draw(1)
    assert pool.truth.scored_as.tolist() == [[0, 0, 0, 1]] * 15


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"bank": {"generator": "factor"}}, "calibration: is required"),
        ({"bank": {"generator": "factor", "loading": 1}}, "bank.loading: must stay between"),
        ({"bank": {"generator": "random", "model": "NRM"}, "calibration": {"model": "3pl"}}, "has no key"),
        ({"calibration": {"model": "4pl"}}, "calibration.model: '4pl' is unknown"),
        ({"calibration": {"guessing_prior": "flat"}}, "calibration.guessing_prior: 'flat' is not a prior"),
        ({"calibration": {"sample": {"responses": "x.csv"}}}, "calibration.sample: is simulated"),
        ({"calibration": {"sample": {"distribution": "grid", "levels": [0]}}}, "different abilities"),
        ({"calibration": {"sample": {"n": 2}}}, "calibration: in replication 1"),
        ({"calibration": {"model": "3pl", "link": "mean-sigma"}}, "use stocking-lord"),
        ({"calibration": {}, "pool": {"min_peak": 0.2}}, "pool.size: is required"),
        (
            {"bank": {"generator": "factor", "fresh": True}, "calibration": {"once": True}},
            "once: cannot hold",
        ),
        ({"pool": {"min_peak": 9}}, "pool: no item qualifies"),
        ({"pool": {"items": 9, "size": 5}}, "pool.items: cannot exceed"),
    ],
)
def test_settings_that_cannot_work_are_refused(tables, message):
    with pytest.raises(thetagrid.InputError, match=message):
        thetagrid.check(study(**tables))


def test_the_template_finds_nominal_tests_shorter(cli, tmp_path):
    assert cli("init", "nominal-vs-keyed", tmp_path).code == 0
    assert cli("run", tmp_path / "nominal-vs-keyed.toml", "--replications", 2, "--workers", 1).code == 0
    means = thetagrid.open_store(tmp_path / "nominal-vs-keyed.zarr").mean("replication")
    nominal, keyed = means.sel(model="nominal"), means.sel(model="keyed")
    assert (nominal.mean_items < keyed.mean_items).all()
    assert abs(nominal.rmse - keyed.rmse).max() < 0.03


def test_a_multistage_test_can_run_on_estimates():
    def rmse(**tables):
        bank = {"generator": "panels", "structure": "1-2-2"}
        experiment = load_experiment({"kind": "mst", "bank": bank, "examinees": {"n": 2000}} | tables)
        return experiment.condition(0).test.simulator().simulate(range(1, 3))["rmse"].mean()

    known, large, small = rmse(), *(rmse(calibration={"sample": {"n": n}}) for n in (2000, 100))
    assert known < large < small < 1.4 * known


@pytest.mark.parametrize("model", ["1PL", "RSM", "PCM"])
def test_rounding_does_not_choose_between_rasch_items_with_equal_scores(model, monkeypatch):
    bank = {"generator": "random", "items": 40, "model": model, "categories": 2 if model == "1PL" else 3}
    document = study(bank=bank, stopping={"max_items": 8}, calibration={"sample": {"n": 70}})

    def results():
        test = load_experiment(document).condition(0).test
        assert test.fixes == {"tied estimates"}
        return test.simulator().simulate(range(1, 9))["exposure"]

    usual = results()
    monkeypatch.setattr("thetagrid.irt.calibration.em.bundles._MOST_PATTERNS", 1)  # sums in another order
    monkeypatch.setattr("thetagrid.irt.calibration.em.expectation._LEAST_LOG_PRODUCT", 0)
    np.testing.assert_array_equal(results(), usual)
    assert not load_experiment(document | {"calibration": {"model": "gpcm"}}).condition(0).test.fixes


def test_only_a_miskeyed_bank_is_touched_by_the_fix_for_miskeyed_items():
    def fixes(bank, model):
        return (
            load_experiment(study(bank={"file": bank}, calibration={"model": model})).condition(0).test.fixes
        )

    table = bank_table(KEYED)
    table.loc[0, "key"] = "A" if table.loc[0, "key"] != "A" else "B"
    assert (fixes(table, "3pl"), fixes(table, "nrm"), fixes(KEYED, "3pl")) == (
        {"miskeyed items"},
        set(),
        set(),
    )
