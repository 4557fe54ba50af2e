"""What conditions should cost, and which go into a task together because they share a calibration."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from thetagrid.experiment.experiment import Experiment
from thetagrid.runner.tasks import MOST_BYTES_PER_TASK, SIMULATORS_KEPT
from thetagrid.simulation.latest import room_for

# A team with this much work of its own can afford to repeat what it shares with another.
_ENOUGH_SECONDS, _ENOUGH_TIMES_THE_SHARED = 1.0, 20


class Teams(NamedTuple):
    """The arrays are by condition."""

    leader: np.ndarray  # the team's first condition
    seconds: np.ndarray  # guessed for a cell, with its part of what the team shares
    preparing: np.ndarray  # the seconds guessed for each worker that takes the condition up
    kept: int = SIMULATORS_KEPT  # how many conditions a worker can hold prepared


def form_teams(experiment: Experiment) -> Teams:
    inputs, seed = experiment.inputs, experiment.seed
    leader, (own, shared, preparing) = np.arange(experiment.size), np.zeros((3, experiment.size))
    most = min(MOST_BYTES_PER_TASK // experiment.layout.bytes_per_cell, SIMULATORS_KEPT)
    kept = SIMULATORS_KEPT
    forming: dict[Hashable, list[int]] = {}
    for number, condition in zip(experiment.numbers, experiment.conditions, strict=True):
        own[number] = condition.design.seconds_per_cell(inputs, seed)
        pools = condition.design.pools(inputs, seed)
        kept = room_for(pools.table_bytes, kept)
        (own if pools.varies else preparing)[number] += condition.design.seconds_to_prepare(inputs, seed)
        if pools.varies and pools.calibration:
            team = forming.setdefault(pools.calibration, [])
            team.append(number)
            leader[number], shared[number] = team[0], pools.seconds_to_draw
            enough = max(_ENOUGH_TIMES_THE_SHARED * pools.seconds_to_draw, _ENOUGH_SECONDS)
            if len(team) >= most or own[team].sum() > enough:
                team.clear()
    return Teams(leader, own + shared / np.bincount(leader)[leader], preparing, kept)
