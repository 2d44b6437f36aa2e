"""Tuned Numba loops for ERM and certified ERM on a finite class, which keep counts of errors.

A key is ``errors * size + index``, so that one vectorised minimum finds the model.
"""

import numba
import numpy as np
from baselines import Estimate, f32, threaded, tuned
from numpy.random import Generator

import jaxcollapse as jc

_BLOCK = 8
_OUT = np.int32(2**30)
inlined = numba.njit(inline="always")


@inlined
def _draw(rng: Generator, table: np.ndarray, xs: np.ndarray, origins: np.ndarray) -> None:
    mask = len(table) - 1
    for i in range(len(xs)):
        word = np.int64(rng.random() * 2.0**53)
        origins[i], word = f32(word >> 32) * f32(2.0**-21), word & 0xFFFFFFFF
        entry = np.int64(table[word & mask])
        xs[i] = (word if word | mask < entry else entry) & mask


@inlined
def _count(errors: np.ndarray, wrong: np.ndarray, xs: np.ndarray) -> None:
    errors[:] = 0
    for i in range(len(xs)):
        x = xs[i]
        for h in range(wrong.shape[1]):
            errors[h] += wrong[x, h]


@tuned
def _finite(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    certified: bool,
    shared: bool,
    wrong: np.ndarray,
    table: np.ndarray,
    losses: np.ndarray,
) -> None:
    """``wrong[x, h]`` compares with the true label, and a run stops once its model has no error.

    A round's errors are counted in bytes as though all labels were true, and then corrected for
    the few that were not. If ``shared``, all alphas use one such count.
    """
    size = wrong.shape[1]
    xs, origins = np.empty(n, np.uint32), np.empty(n, f32)
    natural = np.zeros(size, np.int8)
    keys, models = np.empty((len(alphas), size), np.int32), np.empty(len(alphas), np.uint32)
    for _ in range(blocks * _BLOCK):
        keys[:] = np.arange(size)
        t, stop, settled = 0, 0, False
        while stop < len(record) and not settled:
            _draw(rng, table, xs, origins)
            if shared:
                _count(natural, wrong, xs)
            settled = True
            for a in range(len(alphas)):
                if t > 0 and losses[models[a]] == 0:
                    continue
                if not shared:
                    _count(natural, wrong, xs)
                for i in range(n):
                    x = xs[i]
                    disputed = t == 0 or wrong[x, models[a]] > 0
                    flipped = disputed and t > 0 and origins[i] < alphas[a]
                    if flipped:
                        for h in range(size):
                            keys[a, h] -= np.int32(2 * size) * wrong[x, h]
                    if certified and disputed and not flipped:
                        for h in range(size):
                            keys[a, h] = _OUT + h if wrong[x, h] else keys[a, h]
                best = _OUT
                for h in range(size):
                    keys[a, h] = key = np.int32(keys[a, h] + np.int32(size) * natural[h])
                    best = min(best, key)
                models[a] = best % size
                settled &= losses[models[a]] == 0
            if t == record[stop]:
                for a in range(len(alphas)):
                    sums[0, stop, a] += losses[models[a]]
                    sums[1, stop, a] += losses[models[a]] ** 2
                stop += 1
            t += 1


def finite_numba(
    alphas: np.ndarray, record: np.ndarray, seeds: int, process: jc.RecursiveLearning, shared: bool
) -> Estimate:
    problem = process.replace(alpha=0.5).prepare(0).problem
    wrong = problem.rows != problem.rows[np.argmin(problem.losses[: len(problem.rows)])]
    arrays = wrong.T.astype(np.int8, order="C"), problem.domain.table, problem.losses
    certified = process.learner.name == "certified"
    return threaded(_finite, _BLOCK)(alphas, record, seeds, process.n, certified, shared, *arrays)
