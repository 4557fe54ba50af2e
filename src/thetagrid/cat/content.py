"""Content balancing, and enemy items."""

import math
from collections import Counter
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from thetagrid.cat.lanes import OCCUPIED, STEP, Lanes, active, add, as_bits, latest, remove, ruled_out
from thetagrid.cat.rig import ANY_GROUP, Groups, Outline, Rig, Rule
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.errors import suggest
from thetagrid.irt.bank import Bank
from thetagrid.layout import Variable
from thetagrid.simulation.settings import Integer, Positive, SettingError

_VIOLATIONS = Variable("content_violations", "Mean items by which a test misses its content bounds")
ItemCounts = dict[str, Annotated[Integer, Field(ge=0)]]


class Tally(NamedTuple):
    groups: Groups
    members: np.ndarray  # bits by group and item
    areas: np.ndarray  # 0 or 1, by group and area
    counts: np.ndarray  # by lane and area


@inline
def _clear(lanes: Lanes, tally: Tally) -> int:
    for lane in active(lanes):
        for area in range(tally.counts.shape[1]):
            tally.counts[lane, area] = 0
    return 0


@inline
def _count(lanes: Lanes, tally: Tally) -> int:
    for lane in active(lanes):
        areas = tally.areas[tally.groups.of_item[lanes.given[lane, latest(lanes)]]]
        for area in range(len(areas)):
            tally.counts[lane, area] += areas[area]
    return 0


@inline
def _has_items(lanes: Lanes, lane: int, members: np.ndarray) -> bool:
    for word in range(len(members)):  # noqa: SIM110  numba has no any() of a generator
        if members[word] & ~ruled_out(lanes, lane, word):
            return True
    return False


@inline
def _furthest_behind(lanes: Lanes, tally: Tally, shares: np.ndarray) -> int:
    """Groups are the areas here, in the same order."""
    length = lanes.counts[STEP] + 1
    for lane in active(lanes):
        due, most = 0, -math.inf
        for area in range(len(shares)):
            behind = shares[area] * length - tally.counts[lane, area]
            if behind > most and _has_items(lanes, lane, tally.members[area]):
                due, most = area, behind
        tally.groups.due[lane] = due
    return 0


@inline
def _prioritise(lanes: Lanes, tally: Tally, least: np.ndarray, most: np.ndarray) -> int:
    for lane in active(lanes):
        counts, priority = tally.counts[lane], tally.groups.priority[lane]
        for minimums_first in (True, False):
            any_open = False
            for group in range(len(priority)):
                room, need, needed = 1.0 * _has_items(lanes, lane, tally.members[group]), 1.0, False
                for area in range(len(counts)):
                    if tally.areas[group, area]:
                        room *= max(most[area] - counts[area], 0) / max(most[area], 1)
                        if counts[area] < least[area]:
                            need, needed = need * (least[area] - counts[area]) / least[area], True
                priority[group] = need * (needed and room > 0.0) if minimums_first else room
                any_open |= priority[group] > 0.0
            if any_open:
                break
    return 0


@inline
def _hold_for_minimums(lanes: Lanes, tally: Tally, least: np.ndarray) -> int:
    for lane in active(lanes):
        for area in range(len(least)):
            if tally.counts[lane, area] < least[area]:
                lanes.reason[lane] = 0
    return 0


@inline
def _note_violations(
    lanes: Lanes, tally: Tally, least: np.ndarray, most: np.ndarray, note: np.ndarray
) -> int:
    """The bounds are by test length and area."""
    for lane in range(lanes.counts[OCCUPIED]):
        note[lane], length = 0.0, lanes.length[lane]
        for area in range(least.shape[1]):
            count = tally.counts[lane, area]
            note[lane] += max(least[length, area] - count, 0) + max(count - most[length, area], 0)
    return 0


@inline
def _block_enemies(lanes: Lanes, starts: np.ndarray, enemies: np.ndarray) -> int:
    for lane in active(lanes):
        item = lanes.given[lane, latest(lanes)]
        for enemy in enemies[starts[item] : starts[item + 1]]:
            add(lanes.blocked[lane], enemy)
            remove(lanes.aside[lane], enemy)
    return 0


class Content(Rule):
    """No balancing."""

    rule: str = "none"
    ignore_enemies: bool = False
    """Otherwise no test holds two items of which one lists the other in the bank's `enemies` column."""

    def membership(self, bank: Bank) -> np.ndarray:
        """Whether each item is in each of the areas that the rule names."""
        return np.zeros((len(bank), 0), dtype=bool)

    def groups(self, bank: Bank, width: int) -> Groups:
        """The groups of items with one area come in the order of the areas."""
        _, of_item = np.unique(~self.membership(bank), axis=0, return_inverse=True)
        return Groups(
            of_item.ravel().astype(np.uint32), np.zeros(width, np.int32), np.ones((width, of_item.max() + 1))
        )

    def items_needed(self, test: Outline) -> dict[str, float]:
        """The fewest items that every test takes from each area."""
        return {}

    def install(self, rig: Rig) -> None:
        if not self.ignore_enemies and "enemies" in rig.bank.labels:
            rig.blocks_unseen_items = True
            once = rig.bank.enemy_pairs()
            pairs = np.unique(np.vstack([once, once[:, ::-1]]), axis=0)
            starts = np.searchsorted(pairs[:, 0], np.arange(len(rig.bank) + 1))
            rig.program.answer.append(Step(_block_enemies, rig.lanes, starts, pairs[:, 1].copy()))


class _Balancing(Content):
    def areas(self, bank: Bank) -> list[str]:
        raise NotImplementedError

    def membership(self, bank: Bank) -> np.ndarray:
        areas = self.areas(bank)
        return np.array([[area in listed for area in areas] for listed in bank.listed("content")])

    def variables(self) -> tuple[Variable, ...]:
        return (_VIOLATIONS,)

    def check(self, test: Outline) -> None:
        present = sorted({area for listed in test.bank.listed("content") for area in listed})
        if not present:
            raise SettingError("content.rule", "needs a bank with a content column, or bank.content.")
        for area in set(self.areas(test.bank)) - set(present):
            raise SettingError("content", f"the bank has no area '{area}'. {suggest(area, present)}")
        sizes = dict(zip(self.areas(test.bank), self.membership(test.bank).sum(axis=0), strict=True))
        for area, needed in self.items_needed(test).items():
            if sizes[area] < math.floor(needed + 1e-9):
                raise SettingError(
                    "content", f"needs {needed:.3g} items of '{area}', and the bank has {sizes[area]}."
                )

    def _tally(self, rig: Rig, least: np.ndarray, most: np.ndarray) -> Tally:
        """Keep counts, and note how far they miss these bounds by test length and area."""
        groups, membership = rig.groups, self.membership(rig.bank)
        members = groups.members
        areas = membership[members.argmax(axis=1)].astype(np.int64)
        tally = Tally(groups, as_bits(members), areas, np.zeros((rig.width, membership.shape[1]), np.int64))
        rig.program.start.append(Step(_clear, rig.lanes, tally))
        rig.program.answer.append(Step(_count, rig.lanes, tally))
        rig.program.finish.append(
            Step(_note_violations, rig.lanes, tally, least, most, rig.notes[_VIOLATIONS.name])
        )
        return tally


class Proportions(_Balancing):
    """Each item comes from the area that is furthest behind its target share."""

    targets: dict[str, Positive] = Field(default_factory=dict)
    """Relative shares by area; the bank's own unless stated. Areas that are left out are not used."""

    def _shares(self, bank: Bank) -> dict[str, float]:
        sizes = self.targets or Counter(area for listed in bank.listed("content") for area in listed)
        total = math.fsum(sizes.values())
        return {area: sizes[area] / total for area in sorted(sizes)}

    def areas(self, bank: Bank) -> list[str]:
        return list(self._shares(bank))

    def items_needed(self, test: Outline) -> dict[str, float]:
        return {area: share * test.shortest for area, share in self._shares(test.bank).items()}

    def check(self, test: Outline) -> None:
        super().check(test)
        if (several := self.membership(test.bank).sum(axis=1) > 1).any():
            item = test.bank.ids[several.argmax()]
            raise SettingError(
                "content.rule", f'item {item} is in several areas, which needs rule = "priority".'
            )

    def install(self, rig: Rig) -> None:
        super().install(rig)
        shares = np.array(list(self._shares(rig.bank).values()))
        due = np.round(np.arange(rig.test.longest + 1.0)[:, None] * shares, 9)
        tally = self._tally(rig, np.floor(due), np.ceil(due))
        rig.program.prepare.append(Step(_furthest_behind, rig.lanes, tally, shares))


class Priority(_Balancing):
    """Minimum and maximum counts, by the maximum priority index. An item may be in several areas."""

    minimum: ItemCounts = Field(default_factory=dict)
    """Items by area. No stopping rule ends a test before these are met."""
    maximum: ItemCounts = Field(default_factory=dict)
    """Items by area."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not self.minimum and not self.maximum:
            raise SettingError("minimum", "or maximum is required, such as { algebra = 4 }.")
        for area, least in self.minimum.items():
            if least > self.maximum.get(area, least):
                raise SettingError(f"minimum.{area}", "is above its maximum.")
        return self

    def areas(self, bank: Bank) -> list[str]:
        return sorted(self.minimum | self.maximum)

    def items_needed(self, test: Outline) -> dict[str, float]:
        return dict(self.minimum)

    def _bounds(self, test: Outline) -> tuple[np.ndarray, np.ndarray]:
        bounds = [
            (self.minimum.get(area, 0), self.maximum.get(area, test.longest))
            for area in self.areas(test.bank)
        ]
        least, most = np.array(bounds, dtype=float).T.copy()
        return least, most

    def check(self, test: Outline) -> None:
        super().check(test)
        membership, (least, most) = self.membership(test.bank), self._bounds(test)
        if max(least.sum() / membership.sum(axis=1).max(), least.max()) > test.longest:
            raise SettingError("content.minimum", f"cannot be met by a test of {test.longest} items.")
        allowed = np.minimum(most, membership.sum(axis=0)).sum() + (~membership.any(axis=1)).sum()
        if allowed < test.shortest:
            raise SettingError(
                "content.maximum", f"allows only {allowed:.0f} items, and the test has {test.shortest}."
            )

    def install(self, rig: Rig) -> None:
        super().install(rig)
        least, most = self._bounds(rig.test)
        tally = self._tally(rig, *(np.tile(bound, (rig.test.longest + 1, 1)) for bound in (least, most)))
        rig.groups.due[:] = ANY_GROUP
        rig.program.prepare.append(Step(_prioritise, rig.lanes, tally, least, most))
        rig.program.overrule.append(Step(_hold_for_minimums, rig.lanes, tally, least))


CONTENT_RULES: dict[str, type[Content]] = {"none": Content, "proportions": Proportions, "priority": Priority}
