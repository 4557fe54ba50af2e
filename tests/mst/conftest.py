from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from support import random_bank

from thetagrid.irt.bank import Bank

LENGTHS = {"S1M": 9, "S2E": 6, "S2H": 6, "S3E": 5, "S3H": 7}


@dataclass
class Programme:
    """Two panels of mixed models that share their first module, and everybody's answer to every item."""

    bank: Bank
    answers: pd.DataFrame
    items: dict  # ids by panel and module

    def on_routes(self, routes):
        """The answers, blank off each person's (panel, modules)."""
        kept = pd.DataFrame(False, index=self.answers.index, columns=self.answers.columns)
        for person, (panel, modules) in zip(kept.index, routes, strict=True):
            kept.loc[person, [id for module in modules for id in self.items[panel, module]]] = True
        return self.answers.where(kept)


@pytest.fixture(scope="session")
def programme():
    places = [("A|B", "S1M")] * LENGTHS["S1M"]
    places += [(panel, name) for panel in "AB" for name in list(LENGTHS)[1:] for _ in range(LENGTHS[name])]
    plain = random_bank(5, len(places), slope=1.3, spread=1.0)
    labels = dict(zip(("panel", "module"), zip(*places, strict=True), strict=True))
    bank = Bank(plain.ids, plain.models, plain.categories, plain.parameters, labels)
    random = np.random.default_rng(1)
    below = bank.probabilities(random.normal(size=120)).cumsum(axis=1)
    categories = (below < random.random((len(bank), 1, 120))).sum(axis=1).T
    answers = pd.DataFrame(categories, pd.Index([f"P{n}" for n in range(120)], name="person"), bank.ids)
    items = {
        (panel, name): [
            id for id, place in zip(bank.ids, places, strict=True) if panel in place[0] and name == place[1]
        ]
        for panel in "AB"
        for name in LENGTHS
    }
    return Programme(bank, answers, items)
