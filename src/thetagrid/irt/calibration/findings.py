"""What a calibration has to say about each item, in words."""

from collections.abc import Iterator, Sequence

import numpy as np

from thetagrid.irt.calibration.coding import NO_KEY, Status
from thetagrid.irt.calibration.fit import Fit
from thetagrid.irt.models import MISSING

_ABLE = 2.0
_CLEAR_IN_SES = 2.58
_LARGEST_SLOPE_SE = 3.0


def findings(fit: Fit, labels: Sequence[Sequence[str]], keys: np.ndarray) -> list[list[str]]:
    """A list of remarks for each item given. `labels` names its options."""
    in_bank = {item: row for row, item in enumerate(fit.rows.tolist())}
    return [
        list(_remarks(fit, item, in_bank[item], labels[item], keys[item]))
        if item in in_bank
        else [_why_left_out(status, fit.tallies[item], labels[item], keys[item])]
        for item, status in enumerate(fit.status)
    ]


def _why_left_out(status: Status, tally: np.ndarray, labels: Sequence[str], key: int) -> str:
    if status == Status.UNANSWERED:
        return "nobody answered it"
    if status == Status.FLAT:
        return "its answers do not follow θ, so it has no difficulty"
    if status == Status.DIVERGED:
        return "its estimates run off to infinity (a prior on slopes may hold them)"
    if status == Status.UNCONVERGED:
        return "its estimates did not converge"
    if key != NO_KEY:
        return "everybody got it right" if tally[key] else "nobody got it right"
    return f"everybody answered {labels[int(tally.argmax())]}"


def _remarks(fit: Fit, item: int, row: int, labels: Sequence[str], key: int) -> Iterator[str]:
    coding, model = fit.coding[item], fit.bank.models[row]
    unchosen = [k for k in range(len(labels)) if not fit.tallies[item, k]]
    if dropped := [labels[k] + " (the key)" * int(k == key) for k in unchosen if coding[k] == MISSING]:
        yield f"nobody chose {' or '.join(dropped)}, so it has {fit.bank.categories[row]} categories"
    elif unchosen:
        yield f"nobody chose {' or '.join(labels[k] for k in unchosen)}"
    count = fit.bank.categories[row] if model == "NRM" else 1
    slopes = fit.bank.row(row)[:count]
    covariance = fit.covariances[row][:count, :count] if fit.covariances else np.zeros((count, count))
    if model == "NRM":
        options = np.flatnonzero(coding != MISSING).tolist()
        names = [labels[option] for option in options]
        for k, leader in enumerate(fit.leaders[row]):
            if leader != k:
                yield (
                    f"option {names[k]}, chosen by {fit.tallies[item, options[k]]}, has no finite slope "
                    f"and takes that of option {names[leader]}"
                )
        if key != NO_KEY and coding[key] != MISSING:
            rival = _rival(
                slopes, covariance, fit.bank.take([row]).probabilities(_ABLE)[0, :, 0], coding[key]
            )
            if rival is not None:
                yield (
                    f"doubtful key: abler people prefer option {names[rival]} (slope {slopes[rival]:.2f}) "
                    f"to the key {labels[key]} ({slopes[coding[key]]:.2f})"
                )
    elif slopes[0] < 0:
        yield f"the slope is negative: check {'its scoring' if key == NO_KEY else 'the key'}"
    if not (covariance.diagonal() < _LARGEST_SLOPE_SE**2).all():
        yield "the data hardly determine it: see its standard errors"


def _rival(slopes: np.ndarray, covariance: np.ndarray, among_able: np.ndarray, key: int) -> int | None:
    """An option steeper than the key, that is clearly so or that able people choose more often."""
    lead = slopes - slopes[key]
    variance = covariance.diagonal() + covariance[key, key] - 2 * covariance[key]
    clear = (variance > 0) & (lead**2 > _CLEAR_IN_SES**2 * variance)
    rivals = (lead > 0) & (clear | (among_able[: len(slopes)] > among_able[key]))
    return int(np.where(rivals, among_able[: len(slopes)], -1).argmax()) if rivals.any() else None
