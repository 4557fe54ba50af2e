"""Small sums and systems of equations, compiled: in numpy, a cycle would spend its time on the calls.

Their order of summation is fixed, whereas that of BLAS can depend on its thread count.
"""

import numpy as np

from thetagrid.compiled import inline, kernel
from thetagrid.compiled.simd import WIDTH, load, multiply_add, splat, total


@inline
def dot(left: np.ndarray, right: np.ndarray) -> float:
    whole, products = len(left) - len(left) % WIDTH, splat(0.0)
    for start in range(0, whole, WIDTH):
        products = multiply_add(load(left, start), load(right, start), products)
    result = total(products)
    for place in range(whole, len(left)):
        result += left[place] * right[place]
    return result


@inline
def eliminate(system: np.ndarray, count: int) -> None:
    """Solve a positive definite system for its first `count` unknowns, in place (Gauss-Jordan).

    Their rows then give them in terms of the further columns, and the other rows hold the Schur complement.
    """
    for pivot in range(count):
        scale = 1.0 / system[pivot, pivot]
        for column in range(pivot + 1, system.shape[1]):
            system[pivot, column] *= scale
        for row in range(len(system)):
            factor = system[row, pivot] * (row != pivot)
            for column in range(pivot + 1, system.shape[1]):
                system[row, column] -= factor * system[pivot, column]


@kernel
def solve(system: np.ndarray) -> None:
    """The last column is the right-hand side, and then the solution."""
    eliminate(system, len(system))
