"""Exposure control: rules that turn down some of the items that selection picks."""

from collections.abc import Callable, Mapping
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from thetagrid.cat.lanes import (
    CHOOSING,
    MOST_PASSED,
    NO_ITEM,
    STEP,
    Lanes,
    add,
    choosing,
    fresh_key,
    has,
    remove,
    ruled_out,
)
from thetagrid.cat.rig import Outline, Rig, Rule
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.simulation import streams
from thetagrid.simulation.settings import Count, Proportion, SettingError

# Gives each item's exposure among about so many new examinees; the first argument numbers the trial.
Trial = Callable[[int, int], np.ndarray]


class Exposure(Rule):
    """No control."""

    rule: str = "none"
    # Whether an examinee's test depends on those before it in the cell.
    sequential: ClassVar[bool] = False

    def check_supply(self, test: Outline, needed: Mapping[str, float]) -> None:
        """`needed` is the fewest items that each test takes from each content area."""

    @property
    def examinees_to_tune(self) -> int:
        return 0

    def tune(self, rig: Rig, trial: Trial) -> None:
        """Find the rule's own parameters, once the test is assembled."""


@inline
def _draw_rank(lanes: Lanes, lane: int, top: int) -> None:
    lanes.to_pass[lane] = int(streams.uniform(fresh_key(lanes, lane), 0) * top)


@inline
def _draw_ranks(lanes: Lanes, top: int) -> int:
    for lane in choosing(lanes):
        _draw_rank(lanes, lane, top)
    return 0


@inline
def _go_down_to_rank(lanes: Lanes, top: int) -> int:
    """If the items run out first, draw again, which leaves the chances equal among those there are."""
    step, kept = lanes.counts[STEP], 0
    for lane in choosing(lanes):
        item, passed = lanes.choice[lane], lanes.passed[lane]
        again = passed > 0 if item == NO_ITEM else lanes.to_pass[lane] > 0
        if again and item != NO_ITEM:
            add(lanes.blocked[lane], item)
            lanes.given[lane, step + passed], lanes.passed[lane] = item, passed + 1
            lanes.to_pass[lane] -= 1
        elif passed:
            for place in range(step, step + passed):
                remove(lanes.blocked[lane], lanes.given[lane, place])
            lanes.passed[lane] = 0
            if again:
                _draw_rank(lanes, lane, top)
        lanes.choosing[unsigned(kept)] = lane
        kept += again
    lanes.counts[CHOOSING] = kept
    return kept


class Randomesque(Exposure):
    """One of the best few items, with equal chances."""

    top: Annotated[Count, Field(le=MOST_PASSED)] = 5
    """How many items to choose among."""

    def install(self, rig: Rig) -> None:
        rig.passes_over = True
        rig.program.prepare.append(Step(_draw_ranks, rig.lanes, self.top))
        rig.program.review.append(Step(_go_down_to_rank, rig.lanes, self.top))


@inline
def _release(lanes: Lanes, lane: int) -> bool:
    """Finishing the test, and its content, come before the ceiling. Returns whether any item was freed."""
    freed = False
    for word in range(lanes.aside.shape[1]):
        freed |= lanes.aside[lane, word] != 0
        lanes.blocked[lane, word], lanes.aside[lane, word] = ruled_out(lanes, lane, word), 0
    return freed


@inline
def _admit_by_chance(lanes: Lanes, chance: np.ndarray) -> int:
    kept = 0
    for lane in choosing(lanes):
        item = lanes.choice[lane]
        again = (
            _release(lanes, lane)
            if item == NO_ITEM
            else streams.uniform(fresh_key(lanes, lane), 0) > chance[item]
        )
        if again and item != NO_ITEM:
            add(lanes.blocked[lane], item)
            add(lanes.aside[lane], item)
        lanes.choosing[kept] = lane
        kept += again
    lanes.counts[CHOOSING] = kept
    return kept


class _Ceiling(Exposure):
    ceiling: Proportion = 0.25
    """The highest share of examinees who should meet any one item."""

    def check_supply(self, test: Outline, needed: Mapping[str, float]) -> None:
        supplies: dict[str, tuple[float, int]] = {"the bank": (test.shortest, len(test.bank))}
        for area, count in needed.items():
            supplies[f"area '{area}'"] = (
                count,
                sum(area in listed for listed in test.bank.listed("content")),
            )
        for place, (count, size) in supplies.items():
            if count > self.ceiling * size + 1e-9:
                cause = f"each test takes {count:.3g} of the {size} items in {place}"
                raise SettingError("exposure.ceiling", f"cannot be below {count / size:.3g}: {cause}.")

    def chances(self, rig: Rig) -> np.ndarray:
        return rig.shared("chances", lambda: np.ones(len(rig.bank)))

    def install(self, rig: Rig) -> None:
        rig.blocks_unseen_items = True
        rig.program.review.append(Step(_admit_by_chance, rig.lanes, self.chances(rig)))


class SympsonHetter(_Ceiling):
    """A picked item is given with its own probability, found by simulating this condition beforehand."""

    sample: Annotated[Count, Field(ge=1000, le=10_000_000)] = 20_000
    """Examinees in each of the last rounds of that simulation. All rounds together take 8 times as many."""

    @property
    def _rounds(self) -> list[tuple[int, float]]:
        """Each pushes use onto the next best items, so many small ones come before a few precise ones."""
        precise = [(self.sample, weight) for weight in (1, 1, 1 / 2, 1 / 3, 1 / 4)]
        return [(self.sample // 10, 1.0)] * 30 + precise

    @property
    def examinees_to_tune(self) -> int:
        return sum(size for size, _ in self._rounds)

    def tune(self, rig: Rig, trial: Trial) -> None:
        chances = self.chances(rig)
        for number, (size, weight) in enumerate(self._rounds):
            correction = self.ceiling / np.maximum(trial(number, size), self.ceiling / 4)
            chances[:] = np.clip(chances * correction**weight, self.ceiling / 4, 1.0)


@inline
def _draw_eligibility(lanes: Lanes, ceiling: float, eligible: np.ndarray, given: np.ndarray) -> int:
    """There is one lane. The counts are by item, over the cell's earlier examinees."""
    key, earlier = fresh_key(lanes, 0), lanes.person[0]
    for item in range(len(given)):
        if earlier == 0:
            eligible[item] = given[item] = 0
        # The probabilities alone overshoot for tens of thousands of tests, so an item at its ceiling waits.
        within_ceiling = given[item] <= ceiling * earlier
        if within_ceiling and streams.uniform(key, item + 2) * given[item] <= ceiling * eligible[item]:
            eligible[item] += 1
        elif not has(lanes.blocked[0], item):
            add(lanes.blocked[0], item)
            add(lanes.aside[0], item)
    return 0


@inline
def _count_given(lanes: Lanes, given: np.ndarray) -> int:
    for step in range(lanes.length[0]):
        given[lanes.given[0, step]] += 1
    return 0


class Eligibility(_Ceiling):
    """Before each test, items are made ineligible with probabilities learnt from the cell's earlier tests."""

    sequential = True

    def install(self, rig: Rig) -> None:
        super().install(rig)
        eligible, given = np.zeros((2, len(rig.bank)))
        rig.program.start.append(Step(_draw_eligibility, rig.lanes, self.ceiling, eligible, given))
        rig.program.finish.append(Step(_count_given, rig.lanes, given))


EXPOSURE_RULES: dict[str, type[Exposure]] = {
    "none": Exposure,
    "randomesque": Randomesque,
    "sympson-hetter": SympsonHetter,
    "eligibility": Eligibility,
}
