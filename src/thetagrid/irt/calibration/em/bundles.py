"""Items taken a few at a time, so that the E-step adds one row for a pattern of responses to several."""

from typing import NamedTuple

import numpy as np

from thetagrid.compiled import kernel, unsigned
from thetagrid.irt.models import MISSING

# The rows of a bundle should be few beside the people, and stay in the processor's cache.
_MOST_PATTERNS = 32
_PEOPLE_PER_PATTERN = 30


class Bundles(NamedTuple):
    """A bundle acts as one item, whose categories are the patterns of its items' responses."""

    responses: np.ndarray  # by person and bundle
    patterns: int
    links: np.ndarray  # pairs: the row of a bundle's pattern, and that of an item's category in it

    @classmethod
    def of(cls, responses: np.ndarray, categories: int) -> Bundles:
        lowest = responses.min(axis=0).clip(max=0)  # MISSING is one more outcome, where it occurs
        outcomes = (responses.max(axis=0) - lowest + 1).tolist()
        most, size = min(_MOST_PATTERNS, len(responses) // _PEOPLE_PER_PATTERN), np.inf
        groups: list[list[int]] = []
        for item, count in enumerate(outcomes):
            if (size := size * count) > most:
                groups.append([])
                size = count
            groups[-1].append(item)
        shapes = [[outcomes[item] for item in group] for group in groups]
        patterns = int(max(map(np.prod, shapes)))
        codes, links = np.empty((len(responses), len(groups)), np.int8), []
        for bundle, (group, shape) in enumerate(zip(groups, shapes, strict=True)):
            own = np.ravel_multi_index(tuple((responses[:, group] - lowest[group]).T), shape)
            codes[:, bundle] = own if (lowest[group] != MISSING).any() else np.where(own, own, MISSING)
            given = np.indices(shape).reshape(len(group), -1) + lowest[group, None]
            place, pattern = np.nonzero(given != MISSING)
            links.append(
                [bundle * patterns + pattern, (group[0] + place) * categories + given[place, pattern]]
            )
        return cls(codes, patterns, np.hstack(links))

    def summed(self, logs: np.ndarray) -> np.ndarray:
        """Each pattern's log probability by bundle, pattern and node, from those by item and category."""
        out = np.zeros((self.responses.shape[1], self.patterns, nodes := logs.shape[-1]))
        _add_rows(logs.reshape(-1, nodes), self.links[1], out.reshape(-1, nodes), self.links[0])
        return out

    def shared_out(self, counts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Counts by item, category and node, from those by bundle and pattern."""
        out = np.zeros(shape)
        _add_rows(
            np.ascontiguousarray(counts).reshape(-1, shape[-1]),
            self.links[0],
            out.reshape(-1, shape[-1]),
            self.links[1],
        )
        return out


@kernel
def _add_rows(source: np.ndarray, rows: np.ndarray, target: np.ndarray, places: np.ndarray) -> None:
    for link in range(len(rows)):
        given, taken = source[rows[link]], target[places[link]]
        for node in range(unsigned(len(given))):
            taken[node] += given[node]
