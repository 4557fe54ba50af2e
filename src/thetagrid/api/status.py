"""How far a sweep has come."""

import numpy as np
import pandas as pd

from thetagrid.store.failures import read_failures
from thetagrid.store.snapshot import Snapshot, StoreLike


def status(store: StoreLike, *, failed: bool = False) -> pd.DataFrame:
    """One row that counts the wanted cells: done, missing and failed. Safe while a run is writing.

    With `failed`, a row for each failed cell instead: its levels, its replication and its error.
    """
    snapshot = Snapshot(store)
    failures = read_failures(snapshot)
    if failed:
        cells = np.array(list(failures), dtype=np.int64).reshape(-1, len(snapshot.cell_dims))
        table = pd.DataFrame(
            {dim: snapshot.labels[dim][cells[:, i]] for i, dim in enumerate(snapshot.cell_dims)}
        )
        table.insert(table.shape[1], "error", list(failures.values()), allow_duplicates=True)
        return table
    done, undone = np.count_nonzero(snapshot.done), np.count_nonzero(snapshot.missing())
    counts = {
        "cells": done + undone,
        "done": done,
        "missing": undone - len(failures),
        "failed": len(failures),
    }
    return pd.DataFrame([counts])
