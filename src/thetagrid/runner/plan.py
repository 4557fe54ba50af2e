"""Cutting the missing cells into tasks of a sensible length."""

from collections import deque

import numpy as np

from thetagrid.runner.tasks import SIMULATORS_KEPT, Outcome, Piece

_MOST_BYTES_PER_TASK = 2**24
# Preparing a condition takes some milliseconds, which a shorter piece would not repay.
_SHORTEST_PIECE_SECONDS = 0.3


def _gaps(done: np.ndarray) -> deque[range]:
    edges = np.flatnonzero(np.diff(done, prepend=True, append=True)) + 1
    return deque(range(start, stop) for start, stop in edges.reshape(-1, 2).tolist())


class Plan:
    """Hands out the conditions in turn, a band of replications at a time.

    So a half-finished store is balanced, and conditions that share a replication's set-up meet in a task.
    """

    def __init__(self, done: np.ndarray, guessed_seconds: np.ndarray, bytes_per_cell: int) -> None:
        self._unassigned = (~done).sum(axis=1)
        self._gaps = {int(number): _gaps(done[number]) for number in np.flatnonzero(self._unassigned)}
        self._turns = deque(self._gaps)
        self._seconds = guessed_seconds.copy()
        self._measured = np.zeros(len(done), dtype=bool)
        self._most_cells = max(_MOST_BYTES_PER_TASK // bytes_per_cell, 1)

    def __bool__(self) -> bool:
        return bool(self._turns)

    @property
    def seconds_left(self) -> float:
        """On one core, for the cells not yet handed out."""
        return float((self._unassigned * self._seconds).sum())

    def take(self, seconds: float) -> list[Piece]:
        if len(self._turns) <= SIMULATORS_KEPT:
            turn_seconds = self._seconds[list(self._turns)].sum()
            if turn_seconds <= 2 * seconds and len(self._turns) <= self._most_cells:
                band = min(max(int(seconds / turn_seconds), 1), self._most_cells // len(self._turns))
                return [self._next_piece(band) for _ in range(len(self._turns))]
        pieces: list[Piece] = []
        room, piece_seconds = self._most_cells, max(seconds / 4, min(seconds, _SHORTEST_PIECE_SECONDS))
        while self._turns and seconds > 0 and room > 0:
            cost = self._seconds[self._turns[0]]
            pieces.append(self._next_piece(min(max(int(piece_seconds / cost), 1), room)))
            seconds -= cost * len(pieces[-1].replications)
            room -= len(pieces[-1].replications)
        return pieces

    def _next_piece(self, most: int) -> Piece:
        condition = self._turns.popleft()
        gaps = self._gaps[condition]
        gap = gaps.popleft()
        if len(gap) > most:
            gaps.appendleft(gap[most:])
        if gaps:
            self._turns.append(condition)
        self._unassigned[condition] -= len(gap[:most])
        return Piece(condition, gap[:most])

    def learn(self, outcomes: list[Outcome]) -> None:
        """Move each condition's cost towards what was measured, and the unmeasured ones with them."""
        conditions = np.array([outcome.piece.condition for outcome in outcomes])
        measured = np.array([outcome.seconds / len(outcome.piece.replications) for outcome in outcomes])
        before = self._seconds[conditions]
        # One slow piece may only have been compiling.
        measured = np.clip(measured, before / 8, before * 4)
        self._seconds[~self._measured] *= np.sqrt(np.median(measured / before))
        self._seconds[conditions] = (before + 3 * measured) / 4
        self._measured[conditions] = True
