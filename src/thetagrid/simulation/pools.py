"""The items that a test draws on in each replication."""

import functools
import logging
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thetagrid.formats.cells import some
from thetagrid.irt.bank import Bank
from thetagrid.irt.grid import NormalPrior
from thetagrid.simulation import streams
from thetagrid.simulation.calibration import Calibration, Sample, with_stand_ins
from thetagrid.simulation.examinees import AnyExaminees, Population, ReplayedExaminees
from thetagrid.simulation.generators import AnyBank
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.picking import Picking
from thetagrid.simulation.settings import SettingError, Settings
from thetagrid.simulation.truth import ItemPool, Truth, answer

__all__ = ["ItemPool", "PoolSettings", "Pools", "Truth", "answer"]

_POOLS_KEPT = 1024
_SECONDS_PER_CALIBRATED_ANSWER = 2e-7


@dataclass(frozen=True)
class Pools:
    """A condition's pool in each replication."""

    draw: Callable[[int], ItemPool]  # by replication, from 1
    varies: bool
    outline: Bank  # the first replication's bank. The others have its ids and labels.
    answer_stream: np.ndarray
    seconds_to_draw: float = 0.0  # a rough figure, for planning


@dataclass(frozen=True)
class _Job:
    key: Hashable
    run: Callable[[], Any] = field(compare=False)


def _shared(inputs: Inputs, key: Hashable, replication: int, make: Callable[[], Any]) -> Any:
    """Make once what several conditions need. The first replication's is kept; of the others, the latest."""
    if replication == 1:
        return inputs.remember(key, make)
    recent = inputs.remember("recent pools", lambda: functools.lru_cache(_POOLS_KEPT)(lambda job: job.run()))
    return recent(_Job((key, replication), make))


def _text(*tables: Settings | None) -> tuple[str, ...]:
    return tuple(table.model_dump_json(serialize_as_any=True) if table else "" for table in tables)


class PoolSettings(Settings):
    """The tables of a design that decide its items."""

    bank: AnyBank
    calibration: Calibration | None = None
    pool: Picking | None = None
    examinees: AnyExaminees

    def pools(self, inputs: Inputs, seed: int) -> Pools:
        calibration, truth = self.calibration, self.bank.draw(inputs, seed, 1)
        varies = self.bank.varies or bool(calibration and not calibration.once)
        self._check(truth, varies)
        people = sum(group.size for group, _ in self._groups(inputs, seed, truth))
        if calibration:
            calibration.check(truth, people)
        joining = self.examinees if calibration and calibration.with_examinees else None
        key = (seed, *_text(self.bank, calibration, joining))

        def build(replication: int) -> ItemPool:
            truth = self.bank.draw(inputs, seed, replication)
            pool, rows = ItemPool.known(truth), np.arange(len(truth))
            if calibration:
                pool, rows = _shared(
                    inputs,
                    ("calibration", key),
                    replication,
                    lambda: calibration.pool(
                        truth, self._sample(inputs, seed, truth, replication), replication
                    ),
                )
            if len(rows) < len(truth):
                self._report_losses(inputs, key, truth, rows, replication)
            return self.pool.pick(pool, truth, varies) if self.pool else with_stand_ins(pool, rows, truth)

        def draw(replication: int) -> ItemPool:
            replication = replication if varies else 1
            if self.pool is None:
                return build(replication)
            return _shared(inputs, ("pool", key, self.pool), replication, lambda: build(replication))

        seconds = _SECONDS_PER_CALIBRATED_ANSWER * people * len(truth)
        outline = draw(1).bank if calibration or self.pool else truth
        return Pools(draw, varies, outline, self._answer_stream(inputs, seed), seconds)

    def _check(self, truth: Bank, varies: bool) -> None:
        if self.pool:
            self.pool.check(truth, varies)
        if self.calibration is None:
            if "OGIVE" in truth.models:
                raise SettingError("calibration", "is required: normal ogive items only generate answers.")
        elif isinstance(self.examinees, ReplayedExaminees):
            raise SettingError(
                "calibration", "needs simulated examinees. For recorded answers, use `thetagrid calibrate`."
            )
        elif self.calibration.once and self.bank.varies:
            raise SettingError("calibration.once", "cannot hold, because each replication has its own bank.")

    def _answer_stream(self, inputs: Inputs, seed: int) -> np.ndarray:
        return streams.stream(seed, "answers", self.bank.stream_name(inputs))

    def _groups(self, inputs: Inputs, seed: int, truth: Bank) -> list[tuple[Population, np.ndarray]]:
        """The people who are calibrated on, with the streams of their answers."""
        if self.calibration is None:
            return []
        groups = [(self.calibration.sample, int(streams.stream(seed, "calibration sample")[0]))]
        groups += [(self.examinees, seed)] * self.calibration.with_examinees
        return [
            (people.population(inputs, own, truth, NormalPrior()), self._answer_stream(inputs, own))
            for people, own in groups
        ]

    def _sample(self, inputs: Inputs, seed: int, truth: Bank, replication: int) -> Sample:
        only, groups = range(replication, replication + 1), self._groups(inputs, seed, truth)
        keys = [
            streams.branch(streams.by_replication(stream, only), np.arange(group.size))
            for group, stream in groups
        ]
        return Sample(np.hstack([group.abilities(only) for group, _ in groups])[0], np.hstack(keys)[0])

    def _report_losses(
        self, inputs: Inputs, key: Hashable, truth: Bank, rows: np.ndarray, replication: int
    ) -> None:
        """Once for each calibration, since a small sample loses items in most replications."""
        lost = [truth.ids[item] for item in np.setdiff1d(np.arange(len(truth)), rows)]
        fate = "left out of the pool" if self.pool else "replaced by copies of the nearest items"
        message = (
            f"In replication {replication}, {len(lost)} of {len(truth)} items could not be calibrated "
            f"({some(lost)}). In every replication, such items are {fate}."
        )
        inputs.remember(("losses", key), lambda: logging.getLogger("thetagrid").warning(message))
