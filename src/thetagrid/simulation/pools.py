"""The items that a test draws on, and the truth behind the answers to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline
from thetagrid.irt import models
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import Items
from thetagrid.simulation import streams
from thetagrid.simulation.generators import AnyBank
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.settings import Settings


class Truth(NamedTuple):
    """How answers arise, row by row of the bank that the test uses."""

    items: Items
    scored_as: np.ndarray  # int8, by item and true category: the category that the test sees
    counter: np.ndarray  # uint64, by item: which of a person's random numbers decides the answer


@dataclass(frozen=True)
class ItemPool:
    bank: Bank  # what the test selects from and scores with
    truth: Truth

    @classmethod
    def known(cls, bank: Bank) -> "ItemPool":
        """A pool whose bank is the truth."""
        as_they_are = np.tile(np.arange(bank.categories.max(), dtype=np.int8), (len(bank), 1))
        return cls(bank, Truth(bank.items, as_they_are, np.arange(len(bank), dtype=np.uint64)))


@dataclass(frozen=True)
class Pools:
    """A condition's pool in each replication."""

    draw: Callable[[int], ItemPool]  # by replication, from 1
    varies: bool
    outline: Bank  # cheap to get, with the ids and labels of every replication's bank
    answer_stream: np.ndarray
    seconds_to_draw: float = 0.0  # a rough figure, for planning


@inline
def answer(truth: Truth, item: int, theta: float, person_key: np.uint64, work: np.ndarray) -> int:
    """A person's answer. It is the same in every test that gives them this item."""
    models.evaluate(truth.items, item, theta, False, work)
    remaining = streams.uniform(person_key, truth.counter[item])
    category = 0
    for k in range(truth.items.categories[item] - 1):
        remaining -= work[k, 0]
        category += remaining > 0.0
    return truth.scored_as[item, category]


class PoolSettings(Settings):
    """The tables of a design that decide its items."""

    bank: AnyBank

    def pools(self, inputs: Inputs, seed: int) -> Pools:
        return Pools(
            draw=lambda replication: ItemPool.known(self.bank.draw(inputs, seed, replication)),
            varies=self.bank.varies,
            outline=self.bank.draw(inputs, seed, 1),
            answer_stream=streams.stream(seed, "answers", self.bank.stream_name(inputs)),
        )
