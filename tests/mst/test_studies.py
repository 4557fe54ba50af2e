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


def test_each_of_zhangs_findings_has_the_verdict_that_the_manual_gives(zhang):
    results = thetagrid.open_store(zhang)
    gaps = (results["method2"] - results["method1"]).mean("replication")
    assert thetagrid.compare(zhang, "findings").set_index("finding")["holds"].to_dict() == {
        # The adaptive section's gap is .001, which two replications cannot tell from 0.
        "Method 2 is above Method 1 in both sections": bool((gaps > 0).all()),
        "In the adaptive section the two agree within .02": True,
        "The gap is at least .01 wider in the linear section": False,
        "Method 1 is above Method 2, by more than rounding, in under 5% of panels": False,
        "Among linear panels, Method 1 varies more than Method 2": True,
        "Most examinees take MHH, and few take a secondary route": True,
        "On the primary routes Method 1 is at least .05 below Method 2": True,
        "On the secondary routes Method 1 is of no use, and often negative": True,
        "Method 1 falls from stage to stage, for medium and hard modules alike": False,
        "On the primary routes Method 1 extended is at least .05 above Method 1": False,
        "On the secondary routes Method 1 extended is at least .05 above Method 1": True,
        "Method 1 extended is within .05 of Method 2 on every route": False,
        "Method 1 extended hardly varies over routes and panels": False,
    }


def test_the_report_draws_the_panels_and_gives_the_reliability(zhang):
    page = thetagrid.report(zhang).read_text(encoding="utf-8")
    for text in ("Modules and moves", "Module information", "Reliability by route", "S1M-S2H-S3H", "Table 6"):
        assert text in page


def test_the_panel_diagram_is_a_plot(zhang):
    axis = thetagrid.plot(zhang, kind="panel", where={"section": "adaptive"}).axes[0]
    share = thetagrid.query(zhang, "module_share", where={"section": "adaptive", "module": "S2H"})["mean"][0]
    assert f"S2H\n{share:.0%}" in [text.get_text() for text in axis.texts]


def test_empirical_reliability_of_eap_is_true_where_the_prior_is():
    cell = simulate(
        bundled("reliability-methods"), range(1, 21), design="1-3-3", sample=1000, skewness=0, estimator="eap"
    )
    assert (cell["empirical"] - cell["true_reliability"]).mean() == pytest.approx(0, abs=0.005)
    assert (cell["method2"] == cell["method2_examinees"]).all()


def test_adapting_more_often_measures_better(tmp_path):
    results = thetagrid.run(EXPERIMENTS / "cat-mst-linear.toml", tmp_path / "s.zarr", replications=5)
    cat, mst, linear = results["rmse"].sel(design=["cat", "mst", "linear"]).mean("replication").values
    assert cat < mst < linear
