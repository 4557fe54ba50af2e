"""Queries and ANOVA beside plain xarray, as whole processes; and their error rates under a true null."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

import thetagrid
from benchmarks.timing import THETAGRID, process, report

LOAD = "import sys, xarray; xarray.open_zarr(sys.argv[1], chunks=None)['rmse'].load()"
COMMANDS = {
    "grouped query": ["query", "--metric", "rmse", "--by", "see", "--by", "items"],
    "four-factor ANOVA": ["anova", "--metric", "rmse"],
}


def factor(sets, levels):
    return {"sets": sets, "levels": list(levels)}


def thousand_conditions(replications):
    """Cells that cost little to simulate, and as much as any to analyse."""
    return {
        "replications": replications,
        "bank": {"generator": "random"},
        "examinees": {"distribution": "normal"},
        "output": {"bin_width": 3},
        "factors": {
            "see": factor("stopping.se", np.linspace(0.5, 0.95, 10).round(2).tolist()),
            "items": factor("bank.items", range(6, 11)),
            "longest": factor("stopping.max_items", range(2, 7)),
            "people": factor("examinees.n", range(3, 7)),
        },
    }


def speed(folder):
    store, seconds = folder / "grid.zarr", {}
    for replications in (100, 1000):
        thetagrid.run(thousand_conditions(replications), store, workers=1, progress=False)
        baseline = process(sys.executable, "-c", LOAD, store, repeats=3)
        for name, (verb, *options) in COMMANDS.items():
            usage = process(*THETAGRID, verb, store, *options, repeats=3)
            seconds[name, replications] = usage.wall
            report(
                f"{name}, {replications * 1000:,} cells, against loading with xarray",
                f"{usage.wall / baseline.wall:.2f}× ({usage.wall:.2f} s, {usage.megabytes:.0f} MB)",
                "at most 5×",
            )
    for name in COMMANDS:
        growth = seconds[name, 1000] / seconds[name, 100]
        report(f"{name}, ten times the cells", f"{growth:.2f}×", "at most 10×")


def null_experiment(replications):
    """The banks and the population are symmetric about 0, so the true bias is 0 in every condition."""
    return {
        "replications": replications,
        "bank": {"generator": "peak-information", "locations": [-2, -1, 0, 1, 2], "copies": 4},
        "examinees": {"distribution": "normal", "n": 50},
        "stopping": {"max_items": 12},
        "output": {"lengths": [3, 6, 9, 12]},
        "factors": {
            "peak": factor("bank.peak", [0.1, 0.3, 0.6]),
            "options": factor("bank.categories", [2, 3]),
        },
    }


def error_rates(folder, studies=2000, replications=20):
    results = thetagrid.run(
        null_experiment(studies * replications), folder / "null.zarr", workers=1, progress=False
    )
    true_rmse = thetagrid.query(results, "rmse", "length")["mean"].to_numpy()
    split = results[["done", "bias", "rmse"]].load().drop_vars(["replication", "planned"], errors="ignore")
    split = split.coarsen(replication=replications).construct(
        replication=("study", "replication"), keep_attrs=True
    )
    effects = thetagrid.anova(split, "bias", by="study", outcomes=1)
    rates = effects.groupby("effect")["significant"].mean()
    report(
        "null effects found significant",
        f"{rates.mean():.3f} ({rates.min():.3f} to {rates.max():.3f})",
        "0.05",
    )
    report("the same, without the Huynh-Feldt correction", f"{(effects['p'] < 0.05).mean():.3f}")
    for what, metric, difference, truth in (
        ("bias", "bias", None, 0),
        ("RMSE", "rmse", None, np.tile(true_rmse, studies)),
        ("a paired difference", "bias", {"peak": [0.6, 0.3]}, 0),
    ):
        table = thetagrid.query(split, metric, ["study", "length"], difference=difference, confidence=0.95)
        covered = (table["ci_low"] < truth) & (truth < table["ci_high"])
        report(f"coverage of the 95% interval for {what}", f"{covered.mean():.3f}", "0.95")


def main():
    logging.getLogger("thetagrid").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        speed(Path(folder))
        error_rates(Path(folder))


if __name__ == "__main__":
    main()
