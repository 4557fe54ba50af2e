"""Drawing responses without evaluating the model.

Cumulative probabilities are interpolated from a table, with a known bound on the error. Only when a
person's random number falls within that bound is the model evaluated, so the response is always exact.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.simd import at_least, gather, load, lowest_bit, maximum, minimum, splat, store, where
from thetagrid.irt import curves
from thetagrid.irt.bank import steepness
from thetagrid.irt.models import LOGISTIC, workspace
from thetagrid.simulation import streams
from thetagrid.simulation.responses.requests import AT_ONCE, Requests
from thetagrid.simulation.responses.truth import Truth, true_category

FINEST_STEPS = 144
_LOW, _HIGH = -4.5, 4.5
_FLOAT32_SLACK = 1e-6


class ResponseTable(NamedTuple):
    truth: Truth
    steps: int
    boundaries: int  # the most categories, less one
    cumulative: np.ndarray  # flat, by item, θ and boundary
    margin: np.ndarray  # by item


def response_table(truth: Truth, steps: int = FINEST_STEPS) -> ResponseTable:
    theta, width = np.linspace(_LOW, _HIGH, steps + 1), (_HIGH - _LOW) / steps
    information, probabilities = curves.information_and_probabilities(truth.items, theta)
    below = itertools.accumulate(probabilities.swapaxes(0, 1)[:-1])  # cumsum is slow along so short an axis
    cumulative = np.stack(list(below), axis=-1, dtype=np.float32)
    # A cumulative probability's second derivative is at most a² / 10 for a logistic item. Otherwise it is
    # at most steepness² / 4 and at most the information, whose log changes no faster than the steepness.
    steep = steepness(truth.items)
    most_information = information.max(axis=1) * np.exp(np.minimum(steep * width, 700))
    bend = np.where(truth.items.family == LOGISTIC, steep**2 / 10, np.minimum(steep**2 / 4, most_information))
    margin = np.minimum(bend * width**2 / 8 + _FLOAT32_SLACK, 2).astype(np.float32)
    return ResponseTable(truth, steps, cumulative.shape[2], cumulative.ravel(), margin)


class Workspace(NamedTuple):
    """By place of the request."""

    key: np.ndarray
    counter: np.ndarray
    row: np.ndarray  # of the table, at the θ below
    singles: np.ndarray  # first by quantity
    work: np.ndarray


_MARGIN, _WITHIN, _DRAWN, _CATEGORY = range(4)


def new_workspace(table: ResponseTable, requests: Requests) -> Workspace:
    size = len(requests.item)
    (key, counter), singles = np.zeros((2, size), np.uint64), np.zeros((4, size), np.float32)
    return Workspace(key, counter, np.zeros(size, np.uint32), singles, workspace(table.truth.items))


@inline
def draw(requests: Requests, table: ResponseTable, keys: np.ndarray, room: Workspace) -> int:
    """A step that responds at `requests.theta`. `keys` is by person.

    The places up to the end of the last vector are worked out too, and ignored.
    """
    count, items, categories = requests.used[0], requests.item, room.singles[_CATEGORY]
    margin, within, drawn = room.singles[_MARGIN], room.singles[_WITHIN], room.singles[_DRAWN]
    size, steps_per_unit = count + -count % AT_ONCE, table.steps / (_HIGH - _LOW)
    for place in range(count):
        room.key[place], room.counter[place] = keys[requests.person[place]], table.truth.counter[items[place]]
        margin[place] = table.margin[items[place]]
    for place in range(size):
        drawn[place] = streams.uniform(room.key[place], room.counter[place])
    for place in range(size):
        position = (requests.theta[place] - _LOW) * steps_per_unit
        inside = (position >= 0.0) & (position < table.steps)
        step = unsigned(position * inside)
        room.row[place], within[place] = step, position - step if inside else math.nan
    for place in range(size):
        room.row[place] = (items[place] * (table.steps + 1) + room.row[place]) * table.boundaries

    zero, one = splat(np.float32(0)), splat(np.float32(1))
    for start in range(0, count, AT_ONCE):
        category, nearest = zero, one
        for k in range(table.boundaries):
            left = gather(table.cumulative, k, room.row, start)
            right = gather(table.cumulative, k + table.boundaries, room.row, start)
            gap = load(drawn, start) - (left + (right - left) * load(within, start))
            category = where(at_least(gap, zero), category + one, category)
            nearest = minimum(nearest, maximum(gap, zero - gap))  # NaN beyond the table
        store(categories, start, category)
        doubts = at_least(nearest, load(margin, start)) ^ np.uint64(2**AT_ONCE - 1)
        while doubts:
            place, doubts = start + unsigned(lowest_bit(doubts)), doubts & (doubts - np.uint64(1))
            if place < count:
                categories[place] = true_category(
                    table.truth, items[place], requests.theta[place], room.key[place], room.work
                )
    for place in range(count):
        requests.response[place] = table.truth.scored_as[items[place], unsigned(categories[place])]
    return 0
