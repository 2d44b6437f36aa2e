"""Tuned baselines for the variants of mean estimation, all under uniform weights but the window."""

import numpy as np
from baselines import BLOCK, Estimate, add_squares, f32, threaded, tuned
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from jaxcollapse.random import alias


@threaded
@tuned
def window_numba(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    width: int,
) -> None:
    noise = np.empty(BLOCK, f32)
    for _ in range(blocks):
        ring, total = (
            np.zeros((width, len(alphas), BLOCK), f32),
            np.zeros((len(alphas), BLOCK), f32),
        )
        stop = 0
        for t in range(1, record[-1] + 1):
            for s in range(BLOCK):
                noise[s] = rng.standard_normal()
            oldest = ring[t % width]
            for a in range(len(alphas)):
                feedback = alphas[a] / f32(min(max(t - 1, 1), width))
                for s in range(BLOCK):
                    x = feedback * total[a, s] + noise[s]
                    total[a, s] += x - oldest[a, s]
                    oldest[a, s] = x
            if t == record[stop]:
                add_squares(sums, stop, total * f32(1 / min(t, width)))
                stop += 1


@threaded
@tuned
def _pool(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    table: np.ndarray,
) -> None:
    mask, scale = np.uint32(len(table) - 1), f32(n**-0.5)
    for _ in range(blocks):
        y, stop = np.zeros((BLOCK, len(alphas)), f32), 0
        for t in range(1, record[-1] + 1):
            gain = f32(1 / t)
            pull = gain / f32(n)
            for s in range(BLOCK):
                noise = gain * scale * f32(rng.standard_normal())
                word = np.uint32(rng.random() * 2**32)
                row, top = np.intp(word & mask), np.uint32(word | mask)
                for a in range(len(alphas)):
                    entry = table[row, a]
                    natural = np.int32((word if top < entry else entry) & mask)
                    y[s, a] += noise - pull * f32(natural) * y[s, a]
            if t == record[stop]:
                add_squares(sums, stop, y.T)
                stop += 1


def pool_numba(alphas: np.ndarray, record: np.ndarray, seeds: int, n: int) -> Estimate:
    """One normal for the pool's noise, and alias tables for its origins (n below 128)."""
    table = np.stack([alias.binomial_table(n, 1 - alpha)[0] for alpha in alphas], axis=1)
    return _pool(alphas, record, seeds, n, table)


@tuned
def _diagonal(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    variances: np.ndarray,
) -> None:
    deviations, noise = np.sqrt(variances).astype(f32), np.empty(len(variances), f32)
    for _ in range(blocks):
        y, stop = np.zeros((len(alphas), len(noise)), f32), 0
        for t in range(1, record[-1] + 1):
            gain = f32(1 / t)
            for i in range(len(noise)):
                noise[i] = gain * deviations[i] * f32(rng.standard_normal())
            for a in range(len(alphas)):
                kept = f32(1) - (f32(1) - alphas[a]) * gain
                for i in range(len(noise)):
                    y[a, i] = kept * y[a, i] + noise[i]
            if t == record[stop]:
                for a in range(len(alphas)):
                    x = f32(0)
                    for i in range(len(noise)):
                        x += y[a, i] * y[a, i]
                    sums[0, stop, a] += x
                    sums[1, stop, a] += x * x
                stop += 1


diagonal_numba = threaded(_diagonal, block=1)


def _full(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    root: np.ndarray,
) -> None:
    for _ in range(blocks):
        y, stop = np.zeros((len(alphas), 64, len(root)), f32), 0
        for t in range(1, record[-1] + 1):
            noise = rng.standard_normal(y.shape[1:], dtype=f32) @ root
            noise *= f32(1 / t)
            y *= (1 - (1 - alphas) * f32(1 / t))[:, None, None]
            y += noise
            if t == record[stop]:
                x = np.einsum("asi,asi->as", y, y)
                sums[:, stop] += x.sum(1), (x * x).sum(1)
                stop += 1


def full_numpy(alphas: np.ndarray, record: np.ndarray, seeds: int, matrix: np.ndarray) -> Estimate:
    with threadpool_limits(1):  # Each core has its own seeds.
        return threaded(_full, 64)(alphas, record, seeds, np.linalg.cholesky(matrix).T.astype(f32))
