"""A tuned Numba loop for ERM and certified ERM on a finite class, which keeps counts of errors."""

import numpy as np
from baselines import Estimate, f32, threaded, tuned
from numpy.random import Generator

import jaxcollapse as jc

_BLOCK = 8
_OUT = np.int32(2**30)


@tuned
def _finite(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    certified: bool,
    wrong: np.ndarray,
    table: np.ndarray,
    losses: np.ndarray,
) -> None:
    """A key is ``errors * size + index``, so that one vectorised minimum finds the model.

    ``wrong[x, h]`` compares with the true label. A run stops once its model has no error.
    """
    size = wrong.shape[1]
    mask = len(table) - 1
    xs, origins = np.empty(n, np.uint32), np.empty(n, f32)
    natural = np.empty(size, np.int8)
    keys, models = np.empty((len(alphas), size), np.int32), np.empty(len(alphas), np.uint32)
    for _ in range(blocks * _BLOCK):
        for a in range(len(alphas)):
            for h in range(size):
                keys[a, h] = h
        t = stop = 0
        while stop < len(record):
            natural[:] = 0
            for i in range(n):
                word = np.int64(rng.random() * 2.0**53)
                origins[i], word = f32(word >> 32) * f32(2.0**-21), word & 0xFFFFFFFF
                entry = np.int64(table[word & mask])
                xs[i] = x = np.uint32((word if word | mask < entry else entry) & mask)
                for h in range(size):
                    natural[h] += wrong[x, h]
            settled = True
            for a in range(len(alphas)):
                if t > 0 and losses[models[a]] == 0:
                    continue
                for i in range(n):
                    x = xs[i]
                    if t > 0 and not wrong[x, models[a]]:
                        continue
                    if t > 0 and origins[i] < alphas[a]:
                        for h in range(size):
                            keys[a, h] -= np.int32(2 * size) * wrong[x, h]
                    elif certified:
                        for h in range(size):
                            keys[a, h] = _OUT if wrong[x, h] else keys[a, h]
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
            if settled:
                break
            t += 1


def finite_numba(
    alphas: np.ndarray, record: np.ndarray, seeds: int, process: jc.RecursiveLearning
) -> Estimate:
    problem = process.replace(alpha=0.5).prepare(0).problem
    wrong = problem.hypotheses != problem.hypotheses[problem.truth]
    arrays = wrong.T.astype(np.int8, order="C"), problem.domain.table, problem.losses
    certified = process.learner.name == "certified"
    return threaded(_finite, _BLOCK)(alphas, record, seeds, process.n, certified, *arrays)
