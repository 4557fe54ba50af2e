from pathlib import Path

import numpy as np
import pandas as pd

from thetagrid.irt.bank import Bank

REFERENCE = Path(__file__).parent / "reference"
EXPERIMENTS = Path(__file__).parent.parent / "experiments"


def reference_bank(path):
    """Read a reference bank without the product's reader."""
    table = pd.read_csv(REFERENCE / path)
    numbers = table.filter(regex=r"^[abcd]\d*$").to_numpy()
    labels = {"module": table["module"]} if "module" in table else {}
    return Bank.of(table["id"], table["model"], [row[~np.isnan(row)] for row in numbers], labels)


def reference_responses(path):
    return pd.read_csv(REFERENCE / path, index_col="person").fillna(-1).to_numpy(np.int8)


def random_bank(seed, size, models=("3PL", "4PL", "NRM", "GPCM", "GRM"), slope=1.0, spread=1.5):
    rng = np.random.default_rng(seed)

    def row(model):
        a, categories = slope * rng.lognormal(0.1, 0.4), rng.integers(2, 7)
        locations = rng.normal(0, spread, categories - 1)
        if model == "NRM":
            slopes = rng.normal(0, a / 1.5, categories)
            return [*slopes, *(rng.normal(0, 1.5, categories) - slopes * locations[0])]
        if model in ("GPCM", "GRM"):
            return [a, *(np.sort(locations) if model == "GRM" else locations)]
        c = 0.0 if model == "2PL" else rng.uniform(0, 0.3)
        return [a, locations[0], c, rng.uniform(0.85, 1) if model == "4PL" else 1.0]

    chosen = [str(model) for model in rng.choice(models, size)]
    return Bank.of([f"I{item:03}" for item in range(size)], chosen, [row(model) for model in chosen])
