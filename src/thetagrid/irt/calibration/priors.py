"""Priors on the 3PL's lower asymptote, and on slopes."""

import math
import re
from dataclasses import dataclass

import numpy as np

from thetagrid.errors import InputError


def normal_log_density(deviations: np.ndarray, sd: float) -> np.ndarray:
    return -0.5 * (deviations / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi))


@dataclass(frozen=True)
class Beta:
    alpha: float
    beta: float

    def log_density(self, c: np.ndarray) -> np.ndarray:
        constant = math.lgamma(self.alpha + self.beta) - math.lgamma(self.alpha) - math.lgamma(self.beta)
        return constant + (self.alpha - 1) * np.log(c) + (self.beta - 1) * np.log1p(-c)

    def gradient_and_curvature(self, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        up, down = (self.alpha - 1) / c, (self.beta - 1) / (1 - c)
        return up - down, up / c + down / (1 - c)


@dataclass(frozen=True)
class LogitNormal:
    """A normal density for logit(c), with no Jacobian, as in mirt and flexMIRT."""

    mean: float
    sd: float

    def _deviations(self, c: np.ndarray) -> np.ndarray:
        return np.log(c / (1 - c)) - self.mean

    def log_density(self, c: np.ndarray) -> np.ndarray:
        return normal_log_density(self._deviations(c), self.sd)

    def gradient_and_curvature(self, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curvature is Gauss-Newton's, which is never negative."""
        rate = 1 / (self.sd * c * (1 - c))
        return -self._deviations(c) / self.sd * rate, rate**2


GuessingPrior = Beta | LogitNormal

DEFAULT_GUESSING_PRIOR = "beta(5,17)"
# Flat, but for a barrier that lets c approach 0 without reaching it.
_FLAT = Beta(1.0001, 1.0001)
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+))"


def guessing_prior(text: str) -> GuessingPrior:
    """From `beta(5,17)`, `logit-normal(-1.4,0.5)` or `none`."""
    compact = "".join(text.lower().split())
    if compact == "none":
        return _FLAT
    if match := re.fullmatch(rf"(beta|logit-?normal)\({_NUMBER},{_NUMBER}\)", compact):
        first, second = float(match[2]), float(match[3])
        if match[1] == "beta" and min(first, second) > 1:
            return Beta(first, second)
        if match[1] != "beta" and second > 0:
            return LogitNormal(first, second)
    raise InputError(
        f"'{text}' is not a prior on c. Write beta(A,B) with A and B above 1, "
        "logit-normal(MEAN,SD) with SD above 0, or none."
    )
