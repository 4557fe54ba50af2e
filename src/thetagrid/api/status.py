"""How far a sweep has come."""

import pandas as pd

from thetagrid.store.snapshot import Snapshot, StoreLike


def status(store: StoreLike) -> pd.DataFrame:
    """One row that counts the store's cells. Safe while a run is writing."""
    done = Snapshot(store).done
    finished = int(done.sum())
    return pd.DataFrame([{"cells": done.size, "done": finished, "missing": done.size - finished}])
