"""Bundled studies beside their papers.

Each module is named after a study, with underscores, and defines `compare(dataset) -> Comparison`. Its
tidy tables should have the columns `published`, `ours` and `sd`, the spread of a single replication.
"""

import importlib
import pkgutil
import re

import numpy as np
import pandas as pd
import xarray as xr

from thetagrid.analysis.content import Comparison
from thetagrid.errors import InputError
from thetagrid.tables import fixed


def studies() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def compare_with_paper(dataset: xr.Dataset) -> Comparison:
    study = dataset.attrs.get("study")
    if study not in studies():
        raise InputError(
            "These results are not those of a published study. The studies that can be compared are "
            f"{', '.join(studies())}; start one with: thetagrid init STUDY"
        )
    return importlib.import_module(f"{__name__}.{study.replace('-', '_')}").compare(dataset)


def published_table(name: str) -> pd.DataFrame:
    """The table experiments/published/NAME.csv."""
    from thetagrid.bundle import bundled_folder

    return pd.read_csv(bundled_folder() / "published" / f"{name}.csv")


def with_spread(summary: pd.DataFrame) -> pd.DataFrame:
    """From `summarise`: our mean as `ours`, and the SD of a single replication as `sd`."""
    table = summary.rename(columns={"mean": "ours"})
    table.insert(table.columns.get_loc("mcse"), "sd", table["mcse"] * np.sqrt(table["n"]))
    return table


def side_by_side(table: pd.DataFrame, places: int = 3) -> list[str]:
    """Each row as `ours ±sd [published]`, without leading zeros."""

    def cell(ours: float, sd: float, published: float) -> str:
        parts = (fixed(ours, places), f"±{fixed(sd, places)}", f"[{fixed(published, places)}]")
        text = " ".join(part for part in parts if part not in ("", "±", "[]"))
        return re.sub(r"(?<!\d)0\.", ".", text)

    return [cell(*row) for row in table[["ours", "sd", "published"]].itertuples(index=False)]


SIDE_BY_SIDE = "Ours ± the SD of a single replication [published]."
