"""Anderson (1965) mixing: the combination of recent cycles whose change is least."""

import numpy as np

from thetagrid.compiled import kernel
from thetagrid.irt.calibration.sums import dot, eliminate

_MEMORY = 10
_RIDGE, _TINY = 1e-8, np.finfo(float).tiny


class Mixer:
    def __init__(self, size: int) -> None:
        # The latest cycle's result and change; then, by cycle, how they differed from the one before.
        self._latest: np.ndarray | None = None
        self._differences, self._cycles = np.empty((2, _MEMORY, size)), 0

    def leap(self, vector: np.ndarray, improved: np.ndarray) -> np.ndarray:
        """Take in a cycle, and return how far to go beyond its result."""
        former, self._latest = self._latest, np.array([improved, improved - vector])
        leap = np.zeros(len(vector))
        if former is not None:
            self._differences[:, self._cycles % _MEMORY] = self._latest - former
            self._cycles += 1
            count = min(self._cycles, _MEMORY)
            _extrapolate(self._differences, self._latest[1], np.empty((count, count + 1)), leap)
        return leap

    def keep_last_only(self) -> None:
        self._cycles = 0


@kernel
def _extrapolate(differences: np.ndarray, change: np.ndarray, system: np.ndarray, leap: np.ndarray) -> None:
    of_results, of_changes = differences[0], differences[1]
    for row in range(len(system)):
        for column in range(row + 1):
            system[row, column] = system[column, row] = dot(of_changes[row], of_changes[column])
        system[row, row] += _RIDGE * system[row, row] + _TINY
        system[row, -1] = dot(of_changes[row], change)
    eliminate(system, len(system))
    for row in range(len(system)):
        for value in range(len(leap)):
            leap[value] -= system[row, -1] * of_results[row, value]
    longest = 1.0
    for step in leap:
        longest = max(longest, abs(step))
    # Where cycles speed up, as on leaving a saddle, the point of least change lies behind.
    scale = -longest if dot(leap, change) + dot(change, change) < 0 else longest
    for value in range(len(leap)):
        leap[value] /= scale
