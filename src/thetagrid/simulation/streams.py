"""Counter-based random numbers.

A number is a hash of what it is for: the seed, a purpose, the replication, the person, the item. So it
never depends on the order of work, and conditions that share a purpose share their numbers. The hash is
SplitMix64's (Steele, Lea and Flood, 2014). Its functions work on scalars in kernels and on arrays in numpy.
"""

import hashlib
import json
from typing import Any

import numpy as np

from thetagrid.compiled import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def stream(seed: int, *purpose: Any) -> np.ndarray:
    """The key of a stream. `purpose` is anything that JSON can hold."""
    text = json.dumps([seed, *purpose], sort_keys=True)
    return np.array([int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])], dtype=np.uint64)


@inline
def _scramble(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def branch(key: Any, counter: Any) -> Any:
    """The key of a stream's `counter`-th branch."""
    return _scramble(key + _GOLDEN * np.uint64(counter))


@inline
def uniform(key: Any, counter: Any) -> Any:
    """A stream's `counter`-th number, strictly between 0 and 1."""
    return (np.int64(branch(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


def by_replication(key: np.ndarray, replications: range) -> np.ndarray:
    """A column of keys, to broadcast against a row of counters. Replications count from 1."""
    return branch(key, np.array(replications))[:, None]


@kernel
def _branch_all(key: np.ndarray, replications: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    for cell in range(len(out)):
        of_cell = branch(key[0], replications[cell])
        for place in range(len(numbers)):
            out[cell, place] = branch(of_cell, numbers[place])


def by_person(key: np.ndarray, replications: range, numbers: np.ndarray) -> np.ndarray:
    """Keys by replication and person."""
    out = np.empty((len(replications), len(numbers)), np.uint64)
    _branch_all(key, np.array(replications), numbers.astype(np.uint32, copy=False), out)
    return out
