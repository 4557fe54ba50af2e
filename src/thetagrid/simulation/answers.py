"""Drawing answers without evaluating the model.

Cumulative probabilities are interpolated from a table, with a known bound on the error. Only when a
person's random number falls within that bound is the model evaluated, so the answer is always `answer`'s.
"""

from typing import NamedTuple

import numpy as np

from thetagrid.compiled import paste, unsigned
from thetagrid.irt import curves
from thetagrid.irt.bank import steepness
from thetagrid.irt.models import LOGISTIC
from thetagrid.simulation import streams
from thetagrid.simulation.truth import Truth, answer

_LOW, _HIGH = -4.5, 4.5
_FLOAT32_SLACK = 1e-6


class AnswerTable(NamedTuple):
    truth: Truth
    steps_per_unit: float
    cumulative: np.ndarray  # by item, θ and category but the last
    margin: np.ndarray  # by item


def answer_table(truth: Truth, steps: int = 144) -> AnswerTable:
    theta, width = np.linspace(_LOW, _HIGH, steps + 1), (_HIGH - _LOW) / steps
    information, probabilities = curves.information_and_probabilities(truth.items, theta)
    cumulative = np.array(probabilities[:, :-1].cumsum(axis=1).transpose(0, 2, 1), np.float32, order="C")
    # A cumulative probability's second derivative is at most a² / 10 for a logistic item. Otherwise it is
    # at most steepness² / 4 and at most the information, whose log changes no faster than the steepness.
    steep = steepness(truth.items)
    most_information = information.max(axis=1) * np.exp(np.minimum(steep * width, 700))
    bend = np.where(truth.items.family == LOGISTIC, steep**2 / 10, np.minimum(steep**2 / 4, most_information))
    margin = bend * width**2 / 8 + _FLOAT32_SLACK
    return AnswerTable(truth, steps / (_HIGH - _LOW), cumulative, margin)


@paste
def quick_answer(table: AnswerTable, item: int, theta: float, person_key: np.uint64, work: np.ndarray) -> int:
    position = (theta - _LOW) * table.steps_per_unit
    if 0.0 <= position < table.cumulative.shape[1] - 1:
        step = unsigned(position)
        left, right = table.cumulative[item, step], table.cumulative[item, unsigned(step + 1)]
        drawn = streams.uniform(person_key, table.truth.counter[item])
        category, nearest, k = 0, 1.0, 0
        while True:  # a `for` loop would be vectorised, which costs more than it gains on so few categories
            gap = drawn - (left[k] + (right[k] - left[k]) * (position - step))
            category, nearest, k = category + (gap > 0.0), min(nearest, abs(gap)), k + 1
            if k >= len(left):
                break
        if nearest > table.margin[item]:
            return table.truth.scored_as[item, unsigned(category)]
    return answer(table.truth, item, theta, person_key, work)
