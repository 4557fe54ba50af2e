"""One CAT condition, ready to simulate any of its replications."""

import math
from typing import TYPE_CHECKING

import numpy as np

from thetagrid.cat import ranking
from thetagrid.cat.answering import add_answering
from thetagrid.cat.lanes import MAX_ITEMS, NO_ITEM, POOL, REASONS, SE, STEP, Cohort, Lanes, active, new_lanes
from thetagrid.cat.loop import History, Program, Results, keep_history, record
from thetagrid.compiled import inline
from thetagrid.compiled.simd import aligned_zeros
from thetagrid.compiled.steps import Step
from thetagrid.irt import eap
from thetagrid.irt.models import Items, workspace
from thetagrid.simulation import recovery, streams
from thetagrid.simulation.inputs import Inputs

if TYPE_CHECKING:
    import pandas as pd

    from thetagrid.cat.design import CatDesign


@inline
def _start(lanes: Lanes, theta: float, se: float) -> int:
    for lane in active(lanes):
        lanes.theta[0, lane], lanes.se[0, lane] = theta, se
    return 0


@inline
def _select(lanes: Lanes, table: ranking.Ranking, items: Items, work: np.ndarray) -> int:
    theta, exhausted = lanes.theta[lanes.counts[STEP]], 0
    for lane in active(lanes):
        lanes.choice[lane] = ranking.most_informative(table, items, theta[lane], lanes.blocked[lane], work)
        exhausted += lanes.choice[lane] == NO_ITEM
    return exhausted


@inline
def _update(lanes: Lanes, table: eap.Quadrature, posterior: np.ndarray, mass: np.ndarray) -> int:
    step = lanes.counts[STEP]
    last = np.uint64(step - 1)
    theta, se = lanes.theta[step], lanes.se[step]
    for lane in active(lanes):
        before, scale = (table.prior, 1.0) if step == 1 else (posterior[lane], mass[lane])
        likelihood = table.likelihood[lanes.given[lane, last], lanes.answers[lane, last]]
        mass[lane], theta[lane], variance = eap.absorb(
            before, scale, likelihood, table.nodes, posterior[lane]
        )
        se[lane] = math.sqrt(variance)
    return 0


@inline
def _precise(lanes: Lanes, fewest: int, target: float) -> int:
    step, stopped = lanes.counts[STEP], 0
    if step >= fewest:
        for lane in active(lanes):
            lanes.reason[lane] = SE * (lanes.se[step, lane] <= target)
            stopped += lanes.reason[lane] != 0
    return stopped


class CatSimulator:
    def __init__(self, design: "CatDesign", inputs: Inputs, seed: int) -> None:
        self.design, self.seed = design, seed
        self.pools = design.pools(inputs, seed)
        self.population = design.population(inputs, seed)
        self.layout = design.layout(inputs, seed)
        self.longest = design.longest(len(self.pools.outline))
        self.lengths = np.array(self.layout.labels.get("length", [self.longest]), dtype=np.uint32)
        self._prepare(1)

    def _prepare(self, replication: int) -> None:
        self.pool = self.pools.draw(replication)
        stopping = self.design.stopping
        grid = self.design.scoring.nodes(self.pool.bank, self.longest, stopping.min_items, stopping.se)
        self.quadrature = eap.quadrature(self.pool.bank, grid)
        self.ranking = ranking.rank(self.pool.bank, grid.nodes[0], grid.nodes[-1], 512, 2 * self.longest + 16)

    def _administer(self, replications: range, history: History | None = None) -> tuple[np.ndarray, Results]:
        if self.pools.varies:
            self._prepare(replications[0])
        bank, size, stopping = self.pool.bank, self.population.size, self.design.stopping
        theta = self.population.abilities(replications)
        keys = streams.branch(streams.by_replication(self.pools.answer_stream, replications), np.arange(size))
        cohort = Cohort(theta.ravel(), keys.ravel(), keys.ravel(), size)
        shape = (len(self.lengths), theta.size)
        counts = [np.zeros((len(replications), n), np.int64) for n in (len(REASONS), len(bank))]
        results = Results(np.empty(shape), np.empty(shape), np.empty(shape, np.uint32), *counts)
        lanes, program = new_lanes(32, len(bank), self.longest), Program()
        program.start.append(Step(_start, lanes, float(self.design.scoring.prior.build().mean), 1.0))
        add_answering(program, lanes, cohort, self.pool.truth, self.population.recorded)
        program.select.append(Step(_select, lanes, self.ranking, bank.items, workspace(bank.items)))
        posterior = aligned_zeros(32, len(self.quadrature.nodes))
        program.estimate.append(Step(_update, lanes, self.quadrature, posterior, np.zeros(32)))
        if stopping.se:
            program.stop.append(Step(_precise, lanes, stopping.min_items, stopping.se))
        program.finish.append(Step(record, lanes, cohort, self.lengths, results))
        if history:
            program.finish.append(Step(keep_history, lanes, history))
        program.run(lanes, theta.size, MAX_ITEMS if stopping.max_items == self.longest else POOL)
        return theta, results

    def simulate(self, replications: range) -> dict[str, np.ndarray]:
        cells = 1 if self.pools.varies else max(1, 50_000 // self.population.size)
        parts = [
            self._block(replications[start : start + cells]) for start in range(0, len(replications), cells)
        ]
        return {v.name: np.concatenate([part[v.name] for part in parts]) for v in self.layout.variables}

    def _block(self, replications: range) -> dict[str, np.ndarray]:
        theta, results = self._administer(replications)
        by_cell = [values.reshape(-1, *theta.shape) for values in results[:3]]
        values = recovery.summarise(theta, by_cell[0], by_cell[1], by_cell[2], self.layout.labels["theta"])
        values |= {v.name: x.swapaxes(0, 1) for v, x in zip(recovery.PERSON_RESULTS, by_cell, strict=True)}
        if "length" not in self.layout.labels:
            values = {name: value[:, 0] for name, value in values.items()}
        size, counts = self.population.size, results.exposure
        with np.errstate(all="ignore"):
            overlap = (counts * (counts - 1.0)).sum(axis=1) / (counts.sum(axis=1) * (size - 1.0))
        return values | {
            "person_theta": theta,
            "stop_reason": results.reasons[:, :3] / size,
            "exposure": counts / size,
            "max_exposure": counts.max(axis=1) / size,
            "unused_items": (counts == 0).mean(axis=1),
            "overlap": overlap,
        }

    def trace(self, replication: int) -> "pd.DataFrame":
        import pandas as pd

        shape = (self.population.size, self.longest)
        history = History(np.full(shape, NO_ITEM), np.zeros(shape, int), np.zeros(shape), np.zeros(shape))
        self._administer(range(replication, replication + 1), history)
        taken = person, step = np.nonzero(history.given != NO_ITEM)
        return pd.DataFrame(
            {
                "person": self.population.persons[person],
                "step": step + 1,
                "item": np.array(self.pool.bank.ids, dtype=object)[history.given[taken]],
                "response": history.answers[taken],
                "theta": history.theta[taken],
                "se": history.se[taken],
            }
        )
