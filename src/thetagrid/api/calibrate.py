"""Item parameters from a file of responses."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from thetagrid.errors import InputError, suggest
from thetagrid.formats.answer_key import KeyLike, key_file, read_key
from thetagrid.formats.banks import bank_table, write_bank
from thetagrid.formats.option_sets import RawAnswers, item_models, raw_answers
from thetagrid.formats.outputs import refuse_to_overwrite
from thetagrid.formats.raw_options import read_options
from thetagrid.formats.source import TableLike
from thetagrid.irt.bank import Bank
from thetagrid.irt.calibration import fit as estimation
from thetagrid.irt.calibration.coding import NO_KEY, Status
from thetagrid.irt.calibration.findings import findings
from thetagrid.irt.calibration.priors import DEFAULT_GUESSING_PRIOR
from thetagrid.irt.models import MISSING

_log = logging.getLogger("thetagrid")
_LATENT = ("normal", "estimated")


def calibrate(
    responses: TableLike,
    model: str | Mapping[str, str] = "nrm",
    *,
    out: str | os.PathLike | None = None,
    key: KeyLike | None = None,
    missing: Sequence[str] = (),
    options: Sequence[str] = (),
    ignore: Sequence[str] = (),
    latent: str = "normal",
    guessing_prior: str = DEFAULT_GUESSING_PRIOR,
    slope_prior: float | None = None,
    max_cycles: int = 1000,
    standard_errors: bool = True,
) -> pd.DataFrame:
    """Estimate item parameters by marginal maximum likelihood, and write the bank to `out`.

    `model` is one for all items, or a mix such as "3PL,Essay*=GRM". `key` gives the right options, and
    `options` lists all of them where the responses leave a doubt. `slope_prior` is the SD of a normal prior.

    Returns a row for each item: the columns of a native bank, standard errors (`se_a`, ...), `n`, `status`
    and `note`. Only items whose status is "estimated" have parameters, and only they go into `out`.
    `attrs` holds the log-likelihood and other facts of the fit.
    """
    if latent not in _LATENT:
        raise InputError(f"--latent: unknown distribution '{latent}'. {suggest(latent, _LATENT)}")
    if slope_prior is not None and not 0.01 <= slope_prior <= 1000:
        raise InputError(f"--slope-prior is an SD from 0.01 to 1000, not {slope_prior:g}.")
    if max_cycles < 1:
        raise InputError("--max-cycles must be 1 or more.")
    if out is not None:
        refuse_to_overwrite(out, responses, key_file(key))
    place = os.fspath(responses) if isinstance(responses, str | os.PathLike) else "the responses"
    read = read_options(responses, missing=missing, ignore=ignore)
    models = item_models(model, read.items)
    keys = [""] * len(models) if key is None else read_key(key, read.items)
    keys = [
        right if name == "NRM" or name.endswith("PL") else ""
        for right, name in zip(keys, models, strict=True)
    ]
    raw = raw_answers(place, read, models, keys, options)
    method = estimation.Method(guessing_prior, slope_prior, latent == "estimated", max_cycles)
    fit = estimation.calibrate(raw.answers, models, method, standard_errors)
    bank = _labelled(fit, raw)
    if out is not None:
        write_bank(bank, out)
    table = _table(fit, bank, raw, models)
    _report(table, method.estimate_latent)
    return table


def _labelled(fit: estimation.Fit, raw: RawAnswers) -> Bank:
    """With the options and key by which the bank reads the responses that it came from."""
    options, keys = [], []
    for item in fit.rows:
        labels, key = raw.labels[item], raw.answers.keys[item]
        kept = [
            label for label, category in zip(labels, fit.coding[item], strict=False) if category != MISSING
        ]
        keys.append(labels[key] if key != NO_KEY and labels[key] in kept else "")
        is_native = not keys[-1] and kept == [str(category) for category in range(len(kept))]
        options.append("" if is_native else "|".join(kept))
    columns = {"options": tuple(options), "key": tuple(keys)}
    return replace(fit.bank, labels={name: texts for name, texts in columns.items() if any(texts)})


def _table(fit: estimation.Fit, bank: Bank, raw: RawAnswers, models: list[str]) -> pd.DataFrame:
    parts = [bank_table(bank).drop(columns=["id", "model"])]
    if fit.covariances:
        errors = Bank.of(
            bank.ids, bank.models, [np.sqrt(np.abs(matrix.diagonal())) for matrix in fit.covariances]
        )
        columns = bank_table(errors).drop(columns=["id", "model"])
        parts.append(columns.mask(columns == 0).dropna(axis=1, how="all").add_prefix("se_"))
    estimates = pd.concat(parts, axis=1).set_axis(fit.rows)
    table = pd.DataFrame({"id": raw.answers.ids, "model": models}).join(estimates)
    table["n"] = fit.tallies.sum(axis=1)
    table["status"] = [status.value for status in fit.status]
    table["note"] = ["; ".join(remarks) for remarks in findings(fit, raw.labels, raw.answers.keys)]
    people = int((raw.answers.choices[:, fit.rows] != MISSING).any(axis=1).sum())
    deviance = -2 * fit.log_likelihood
    table.attrs = {
        "people": people,
        "log_likelihood": fit.log_likelihood,
        "log_prior": fit.log_prior,
        "parameters": fit.free_parameters,
        "aic": deviance + 2 * fit.free_parameters,
        "bic": deviance + math.log(people) * fit.free_parameters,
        "cycles": fit.cycles,
        "skewness": float((fit.latent.weights * fit.latent.nodes**3).sum()),
        "kurtosis": float((fit.latent.weights * fit.latent.nodes**4).sum()),
        "latent": {"theta": fit.latent.nodes.tolist(), "weight": fit.latent.weights.tolist()},
    }
    return table


def _report(table: pd.DataFrame, shape: bool) -> None:
    for item, status, note in zip(table["id"], table["status"], table["note"], strict=True):
        if note:
            _log.warning(f"{item}{'' if status == Status.ESTIMATED else ' is left out of the bank'}: {note}.")
    summary = (
        "Calibrated {kept:,} of {items:,} items on {people:,} people in {cycles} cycles. "
        "Log-likelihood {log_likelihood:.4f}, log prior {log_prior:.4f}, {parameters:,} parameters, "
        "AIC {aic:.1f}, BIC {bic:.1f}."
    ) + " θ has skewness {skewness:.2f} and kurtosis {kurtosis:.2f}." * shape
    kept = (table["status"] == Status.ESTIMATED).sum()
    _log.info(summary.format(kept=kept, items=len(table), **table.attrs))
