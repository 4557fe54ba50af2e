"""How evenly a cell uses its bank."""

import numpy as np

from thetagrid.layout import Variable

VARIABLES = (
    Variable("exposure", "Share of examinees who were given this item", ("item",)),
    Variable("max_exposure", "Highest exposure of any item"),
    Variable("unused_items", "Share of the bank that nobody was given"),
    Variable("overlap", "Items that two examinees share, over the mean test length"),
)


def summarise(counts: np.ndarray, examinees: int) -> dict[str, np.ndarray]:
    """`VARIABLES`, from how often each item was given, by cell and item."""
    with np.errstate(all="ignore"):
        overlap = (counts * (counts - 1.0)).sum(axis=1) / (counts.sum(axis=1) * (examinees - 1.0))
    return {
        "exposure": counts / examinees,
        "max_exposure": counts.max(axis=1) / examinees,
        "unused_items": (counts == 0).mean(axis=1),
        "overlap": overlap,
    }
