"""Cutting the missing cells into tasks of a sensible length."""

from collections import deque

import numpy as np

from thetagrid.runner.tasks import SIMULATORS_KEPT, Outcome, Piece

_MOST_BYTES_PER_TASK = 2**23
# Preparing a condition takes some milliseconds, which a shorter piece would not repay.
_SHORTEST_PIECE_SECONDS = 0.3
_CONDITIONS_SAMPLED = 16


class Plan:
    """Hands out a few dozen conditions in turn, a band of replications at a time.

    So a half-finished store is balanced, conditions that share a replication's set-up meet in a task,
    and neither the simulators that workers keep nor the chunks being filled outgrow their room.
    """

    def __init__(
        self, done: np.ndarray, wanted: np.ndarray, guessed_seconds: np.ndarray, bytes_per_cell: int
    ) -> None:
        self._taken, self._wanted = done.copy(), wanted.copy()
        self._next = np.zeros(len(done), dtype=np.int64)  # all before it are taken
        self._unassigned = (~done & (np.arange(done.shape[1]) < wanted[:, None])).sum(axis=1)
        self._turns = deque(np.flatnonzero(self._unassigned).tolist())
        self._few = len(self._turns) <= SIMULATORS_KEPT
        self._seconds = np.maximum(guessed_seconds, 1e-7)
        self._measured = np.zeros(len(done), dtype=bool)
        self._most_cells = max(_MOST_BYTES_PER_TASK // bytes_per_cell, 1)

    def __bool__(self) -> bool:
        return bool(self._turns)

    @property
    def seconds_left(self) -> float:
        """On one core, for the cells not yet handed out."""
        return float(self._unassigned @ self._seconds)

    @property
    def slowest_cell(self) -> float:
        return float(self._seconds[self._unassigned > 0].max(initial=0))

    def want(self, condition: int, replications: int) -> None:
        had_turn = self._unassigned[condition] > 0
        self._wanted[condition] = replications
        ahead = self._taken[condition, self._next[condition] : replications]
        self._unassigned[condition] = len(ahead) - np.count_nonzero(ahead)
        if had_turn and not self._unassigned[condition]:
            self._turns.remove(condition)
        elif self._unassigned[condition] and not had_turn:
            self._turns.appendleft(condition)

    def take_back(self, piece: Piece) -> None:
        condition, first = piece.condition, piece.replications.start - 1
        self._taken[condition, first : first + len(piece.replications)] = False
        self._next[condition] = min(self._next[condition], first)
        self.want(condition, self._wanted[condition])

    def sample(self, seconds: float) -> list[Piece]:
        """One cell of each of several conditions."""
        count = min(len(self._turns), _CONDITIONS_SAMPLED, self._most_cells, int(seconds / self.slowest_cell))
        return [self._next_piece(1) for _ in range(max(count, 1))]

    def take(self, seconds: float) -> list[Piece]:
        if self._few and len(self._turns) <= self._most_cells:
            turn_seconds = self._seconds[list(self._turns)].sum()
            if turn_seconds <= 2 * seconds:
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
        taken = self._taken[condition, : self._wanted[condition]]
        first = int(self._next[condition] + taken[self._next[condition] :].argmin())
        ahead = taken[first : first + most]
        count = int(ahead.argmax()) or len(ahead)
        ahead[:count] = True
        self._next[condition] = first + count
        self._unassigned[condition] -= count
        if self._unassigned[condition]:
            self._turns.insert(SIMULATORS_KEPT - 1, condition)
        return Piece(condition, range(first + 1, first + 1 + count))

    def learn(self, outcomes: list[Outcome]) -> None:
        """Move each condition's cost towards what was measured, and the unmeasured ones with them."""
        tried = [outcome for outcome in outcomes if outcome.seconds]
        if not tried:
            return
        conditions, which = np.unique([outcome.piece.condition for outcome in tried], return_inverse=True)
        seconds = np.bincount(which, [outcome.seconds for outcome in tried])
        cells = np.bincount(which, [len(outcome.piece.replications) for outcome in tried])
        before = self._seconds[conditions]
        # One slow piece may only have been compiling.
        measured = np.clip(seconds / cells, before / 8, before * 4)
        self._seconds[conditions] = (before + 3 * measured) / 4
        self._measured[conditions] = True
        self._seconds[~self._measured] *= np.sqrt(np.median(measured / before))
