import tomllib

import pytest
from support import EXPERIMENTS, simulate

import thetagrid


def bundled(name):
    return tomllib.loads((EXPERIMENTS / f"{name}.toml").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def zhang(tmp_path_factory):
    store = tmp_path_factory.mktemp("zhang") / "zhang-mst.zarr"
    thetagrid.run(EXPERIMENTS / "zhang-mst.toml", store, replications=2, workers=1, progress=False)
    return store


def test_zhangs_tables_stand_beside_ours(zhang):
    table = thetagrid.compare(zhang)
    rows = table.groupby("table", sort=False).size().to_dict()
    assert rows == {
        "Table 1": 4,
        "Table 2": 68,
        "Table 3": 72,
        "Table 4": 136,
        "Table 5": 170,
        "Table 6": 408,
        "Findings": 13,
    }
    figures = table.set_index(["table", "statistic", "panel"]).sort_index()
    results = thetagrid.open_store(zhang).sel(section="adaptive", panel=8).mean("replication")
    assert figures.loc[("Table 6", "MMH M1", "8"), "published"].item() == -3.25
    assert figures.loc[("Table 5", "S3H", "8"), ["published", "ours"]].squeeze().tolist() == pytest.approx(
        [0.59, float(results["module_method1"].sel(module="S3H"))]
    )
    verdicts = table.dropna(subset="finding").set_index("finding")["holds"]
    assert verdicts["On the secondary routes Method 1 is of no use, and often negative"]


def test_the_report_draws_the_panels_and_gives_the_reliability(zhang):
    page = thetagrid.report(zhang).read_text(encoding="utf-8")
    for text in ("Modules and moves", "Module information", "Reliability by route", "S1M-S2H-S3H", "Table 6"):
        assert text in page


def test_empirical_reliability_of_eap_is_true_where_the_prior_is():
    cell = simulate(
        bundled("reliability-methods"), range(1, 21), design="1-3-3", sample=1000, skewness=0, estimator="eap"
    )
    assert (cell["empirical"] - cell["true_reliability"]).mean() == pytest.approx(0, abs=0.005)
    assert (cell["method2"] == cell["method2_examinees"]).all()


def test_adapting_more_often_measures_better():
    document = bundled("cat-mst-linear")
    cat, mst, linear = (
        simulate(document, range(1, 6), design=name)["rmse"].mean() for name in ("cat", "mst", "linear")
    )
    assert cat < mst < linear
