"""Baselines for the refitted models and for the guide's own process, as in ``baselines``.

The tuned ones keep sufficient statistics. They share normals across alphas, but not chi-squares
and counts, whose parameters differ. ``accumulate`` is a flag: otherwise the workflow is replace.
"""

import os

import numpy as np
from baselines import BLOCK, Estimate, add_squares, f32, threaded, tuned
from numpy.random import Generator

from jaxcollapse.random import alias

LANES = 64  # Seeds that advance together where each has a matrix.


@threaded
@tuned
def golden_numba(
    rng: Generator, sums: np.ndarray, weights: np.ndarray, record: np.ndarray, blocks: int
) -> None:
    """The process of docs/own-process.md at k = 1, over its weights in place of alphas."""
    natural, synthetic = np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    for _ in range(blocks):
        y, stop = np.zeros((len(weights), BLOCK), f32), 0
        for t in range(1, record[-1] + 1):
            for s in range(BLOCK):
                natural[s], synthetic[s] = rng.standard_normal(), rng.standard_normal()
            for a in range(len(weights)):
                w = weights[a] if t > 1 else f32(1)
                for s in range(BLOCK):
                    y[a, s] = w * natural[s] + (f32(1) - w) * (y[a, s] + synthetic[s])
            if t == record[stop]:
                add_squares(sums, stop, y)
                stop += 1


def _origins(alphas: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Alias tables of the natural count, and the count that each one's outcome 0 stands for."""
    tables, firsts = zip(*(alias.binomial_table(n, 1 - float(alpha)) for alpha in alphas))
    return np.stack(tables), np.array(firsts)


@tuned
def _word(rng: Generator) -> np.uint32:
    return np.uint32(rng.random() * 2**32)


@tuned
def _outcome(table: np.ndarray, word: np.uint32) -> int:
    mask = np.uint32(len(table) - 1)
    entry = table[word & mask]
    return np.intp((word if np.uint32(word | mask) < entry else entry) & mask)


@tuned
def _chisquare(rng: Generator, df: float) -> float:
    """Marsaglia and Tsang's method, written out so that a fixed ``df`` is set up only once."""
    if df < 2:
        return rng.standard_normal() ** 2 if df == 1 else 0.0
    d = df / 2 - 1 / 3
    c = 1 / np.sqrt(9 * d)
    while True:
        z = rng.standard_normal()
        v = (1 + c * z) ** 3
        if v > 0:
            u = rng.random()
            if u < 1 - 0.0331 * z**4 or np.log(u) < z * z / 2 + d * (1 - v + np.log(v)):
                return 2 * d * v


@tuned
def _scalar(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    accumulate: bool,
    tables: np.ndarray,
    firsts: np.ndarray,
) -> None:
    z, fresh, words = np.empty(BLOCK, f32), np.zeros(BLOCK, f32), np.empty(BLOCK, np.uint32)
    count, chi, other = np.empty(BLOCK, f32), np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    size = f32(n)
    for _ in range(blocks):
        mean, stop = np.zeros((len(alphas), BLOCK), f32), 0
        variance = np.ones_like(mean)
        for t in range(1, record[-1] + 1):
            g = f32(1 / t if accumulate else 1)
            for s in range(BLOCK):
                z[s] = rng.standard_normal()
            if alphas.min() < 1:
                for s in range(BLOCK):
                    fresh[s], words[s] = rng.standard_normal(), _word(rng)
            for a in range(len(alphas)):
                m, v = mean[a], variance[a]
                if alphas[a] == 1:
                    for s in range(BLOCK):
                        chi[s] = _chisquare(rng, n - 1)
                    for s in range(BLOCK):
                        shift = np.sqrt(v[s] / size) * z[s]
                        m[s] += g * shift
                        v[s] = (1 - g) * (v[s] + g * shift * shift) + g / size * v[s] * chi[s]
                    continue
                table = tables[a]
                for s in range(BLOCK):
                    count[s] = k = _outcome(table, words[s]) + firsts[a]
                    chi[s], other[s] = _chisquare(rng, n - k - 1), _chisquare(rng, k - 1)
                for s in range(BLOCK):
                    k, offset = count[s], np.sqrt(v[s]) * z[s]
                    surprise = np.sqrt(k) * fresh[s] - k * m[s]
                    shift = (np.sqrt(size - k) * offset + surprise) / size
                    gap = k * offset - np.sqrt(size - k) * surprise
                    between = gap * gap / (k * size) if 0 < k < size else f32(0)
                    scatter = v[s] * chi[s] + other[s] + between
                    m[s] += g * shift
                    v[s] = (f32(1) - g) * (v[s] + g * shift * shift) + g / size * scatter
            if t == record[stop]:
                add_squares(sums, stop, mean)
                stop += 1


@tuned
def _bartlett(rng: Generator, root: np.ndarray, normals: np.ndarray, df: np.ndarray) -> None:
    for i in range(len(root)):
        for s in range(LANES):
            root[i, i, s] = np.sqrt(_chisquare(rng, df[s] - i))
        for j in range(i):
            for s in range(LANES):
                root[i, j, s] = normals[i, j, s] if df[s] > j else f32(0)


@tuned
def _cholesky(matrix: np.ndarray, root: np.ndarray) -> None:
    for i in range(len(root)):
        for j in range(i + 1):
            for s in range(LANES):
                root[i, j, s] = matrix[i, j, s]
            for k in range(j):
                for s in range(LANES):
                    root[i, j, s] -= root[i, k, s] * root[j, k, s]
            for s in range(LANES):
                x = root[i, j, s]
                root[i, j, s] = np.sqrt(x) if i == j else x / root[j, j, s]


@tuned
def _multiply(root: np.ndarray, other: np.ndarray, z: np.ndarray, out: np.ndarray) -> None:
    """``out`` gets the product of two triangles, and ``root z`` in its extra column."""
    d = len(root)
    out[:] = 0
    for i in range(d):
        for k in range(i + 1):
            for j in range(k + 1):
                for s in range(LANES):
                    out[i, j, s] += root[i, k, s] * other[k, j, s]
            for s in range(LANES):
                out[i, d, s] += root[i, k, s] * z[k, d, s]


@tuned
def _add_square(matrix: np.ndarray, root: np.ndarray, weight: float) -> None:
    for i in range(len(root)):
        for j in range(i + 1):
            for k in range(j + 1):
                for s in range(LANES):
                    matrix[i, j, s] += weight * root[i, k, s] * root[j, k, s]


@tuned
def _matrix(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    accumulate: bool,
    tables: np.ndarray,
    firsts: np.ndarray,
    d: int,
) -> None:
    """Needs n > d. Under replace at alpha = 1 it keeps a root, and never factors."""
    normals, drawn = np.zeros((2, d, d + 1, LANES), f32), np.zeros((d, d + 1, LANES), f32)
    root, factor = np.zeros((d, d, LANES), f32), np.zeros((d, d, LANES), f32)
    shift, gap = np.zeros((d, LANES), f32), np.zeros((d, LANES), f32)
    words, natural, size = np.zeros(LANES, np.uint32), np.zeros(LANES, f32), f32(n)
    for _ in range(blocks):
        means, stop = np.zeros((len(alphas), d, LANES), f32), 0
        spreads = np.zeros((len(alphas), d, d, LANES), f32)
        for i in range(d):
            spreads[:, i, i] = 1
        for t in range(1, record[-1] + 1):
            g = f32(1 / t if accumulate else 1)
            for group in range(2 if alphas.min() < 1 else 1):
                for i in range(d):
                    for j in range(-1, i):
                        for s in range(LANES):
                            normals[group, i, j, s] = rng.standard_normal()
            for s in range(LANES if alphas.min() < 1 else 0):
                words[s] = _word(rng)
            for a in range(len(alphas)):
                mean, spread, mixed = means[a], spreads[a], alphas[a] < 1
                for s in range(LANES):
                    natural[s] = _outcome(tables[a], words[s]) + firsts[a] if mixed else 0
                _bartlett(rng, factor, normals[0], size - 1 - natural)
                if mixed or accumulate:
                    _cholesky(spread, root)
                _multiply(root if mixed or accumulate else spread, factor, normals[0], drawn)
                for i in range(d):
                    for s in range(LANES):
                        k, rest = natural[s], np.sqrt(size - natural[s])
                        surprise = np.sqrt(k) * normals[1, i, d, s] - k * mean[i, s]
                        shift[i, s] = (rest * drawn[i, d, s] + surprise) / size
                        between = (k * drawn[i, d, s] - rest * surprise) / np.sqrt(k * size)
                        gap[i, s] = between if 0 < k < size else f32(0)
                        mean[i, s] += g * shift[i, s]
                for i in range(d):
                    for j in range(i + 1):
                        if not (mixed or accumulate):
                            for s in range(LANES):
                                spread[i, j, s] = drawn[i, j, s] / np.sqrt(size)
                            continue
                        for s in range(LANES):
                            old = spread[i, j, s] + g * shift[i, s] * shift[j, s]
                            spread[i, j, s] = (f32(1) - g) * old + g / size * gap[i, s] * gap[j, s]
                if mixed or accumulate:
                    _add_square(spread, drawn, g / size)
                if mixed:
                    _bartlett(rng, factor, normals[1], natural - 1)
                    _add_square(spread, factor, g / size)
                if t == record[stop]:
                    errors = (mean * mean).sum(0)
                    sums[0, stop, a] += errors.sum()
                    sums[1, stop, a] += (errors * errors).sum()
            stop += t == record[stop]


def gaussian_numba(
    alphas: np.ndarray, record: np.ndarray, seeds: int, n: int, d: int, accumulate: bool
) -> Estimate:
    rest = n, accumulate, *_origins(alphas, n)
    if d == 1:
        return threaded(_scalar)(alphas, record, seeds, *rest)
    return threaded(_matrix, LANES)(alphas, record, seeds, *rest, d)


def _gaussian_numpy(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    d: int,
    accumulate: bool,
) -> None:
    """At alpha = 1 only, with seeds first as batched linear algebra needs. Needs n > d."""
    size, (rows, columns), eye = 4096, np.tril_indices(d, -1), np.arange(d)
    factor, multiply = np.zeros((size, d, d), f32), np.multiply if d == 1 else np.matmul
    for _ in range(blocks):
        mean, stop = np.zeros((size, d, 1), f32), 0
        spread = root = np.tile(np.eye(d, dtype=f32), (size, 1, 1))
        for t in range(1, record[-1] + 1):
            factor[:, rows, columns] = rng.standard_normal((size, len(rows)), f32)
            factor[:, eye, eye] = np.sqrt(2 * rng.standard_gamma((n - 1 - eye) / 2, (size, d), f32))
            root = root * f32(n**-0.5)
            shift = multiply(root, rng.standard_normal((size, d, 1), f32))
            root, g = multiply(root, factor), f32(1 / t if accumulate else 1)
            mean += g * shift
            if accumulate:
                spread = (1 - g) * (spread + g * shift * shift.mT) + g * multiply(root, root.mT)
                root = np.sqrt(spread) if d == 1 else np.linalg.cholesky(spread)
            if t == record[stop]:
                errors = np.einsum("sij,sij->s", mean, mean)
                sums[:, stop, 0] += errors.sum(), errors @ errors
                stop += 1


gaussian_numpy = threaded(_gaussian_numpy, block=4096)


@tuned
def _build_alias(counts: np.ndarray, total: int, table: np.ndarray, work: np.ndarray) -> None:
    """Vose's method, in whole numbers: a column holds ``total``."""
    size, share, queue = len(table), work[0], work[1]
    light, heavy = 0, size
    for i in range(size):
        share[i], table[i] = counts[i] * size, i
        queue[light] = queue[heavy - 1] = i  # Only one is kept, which spares a branch.
        light, heavy = light + (share[i] < total), heavy - (share[i] >= total)
    scale = 2**32 / size / total
    for place in range(size):
        if place >= heavy or heavy == size:
            break
        i, j = queue[place], queue[heavy]
        table[i] = np.int64(share[i] * scale) * size + j
        share[j] -= total - share[i]
        heavy += share[j] < total


@tuned
def _categorical(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    truth: np.ndarray,
    accumulate: bool,
    keep_examples: bool,
) -> None:
    counts, table = np.zeros(len(truth), np.int64), np.empty_like(truth)
    work = np.empty((2, len(truth)), np.int64)
    examples = np.empty(n * (record[-1] if accumulate and keep_examples else 2), np.uint16)
    for _ in range(blocks):
        for a, alpha in enumerate(alphas):
            counts[:], stop, total = 0, 0, n
            for t in range(1, record[-1] + 1):
                synthetic = 0 if t == 1 else n if alpha == 1 else rng.binomial(n, alpha)
                if keep_examples:
                    old = 0 if accumulate else (t % 2) * n
                    first = (t - 1) * n if accumulate else n - old
                    new = examples[first : first + n]
                    for i in range(synthetic):
                        new[i] = examples[old + np.intp(rng.random() * total)]
                else:
                    new = examples[:n]
                    if synthetic:
                        _build_alias(counts, total, table, work)
                    for i in range(synthetic):
                        new[i] = _outcome(table, _word(rng))
                for i in range(synthetic, n):
                    new[i] = _outcome(truth, _word(rng))
                total = n * t if accumulate else n
                if accumulate or not keep_examples or t == record[stop]:
                    if not accumulate:
                        counts[:] = 0
                    for symbol in new:
                        counts[symbol] += 1
                if t == record[stop]:
                    squares = 0
                    for count in counts:
                        squares += count * count
                    diversity = 1 - squares / total**2
                    sums[0, stop, a] += diversity
                    sums[1, stop, a] += diversity**2
                    stop += 1


def categorical_numba(
    alphas: np.ndarray,
    record: np.ndarray,
    seeds: int,
    n: int,
    probabilities: np.ndarray,
    accumulate: bool,
    keep_examples: bool = False,
) -> Estimate:
    """Counts, with an alias table a round; or every example that can still be copied."""
    padding = (1 << (len(probabilities) - 1).bit_length()) - len(probabilities)
    truth = alias.table(np.pad(probabilities, (0, padding)))
    return threaded(_categorical, 1)(alphas, record, seeds, n, truth, accumulate, keep_examples)


def _categorical_numpy(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    probabilities: np.ndarray,
    accumulate: bool,
) -> None:
    for _ in range(blocks):
        for a, alpha in enumerate(alphas.astype(float)):
            fit, stop = np.tile(probabilities, (32, 1)), 0
            for t in range(1, record[-1] + 1):
                counts = rng.multinomial(n, alpha * fit + (1 - alpha) * probabilities)
                fit = fit + (counts / n - fit) / t if accumulate else counts / n
                if t == record[stop]:
                    diversity = 1 - np.einsum("sk,sk->s", fit, fit)
                    sums[:, stop, a] += diversity.sum(), diversity @ diversity
                    stop += 1


categorical_numpy = threaded(_categorical_numpy, block=32)


def _regression_published(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    n: int,
    d: int,
    accumulate: bool,
    fresh: bool,
) -> None:
    """As the papers do it: a NumPy loop for each seed, which solves for all its data each round."""
    for _ in range(blocks):
        for a, alpha in enumerate(alphas):
            truth, x = rng.standard_normal(d), rng.standard_normal((n, d))
            fit, xs, ys, stop = truth, [], [], 0
            for t in range(1, record[-1] + 1):
                x = rng.standard_normal((n, d)) if fresh else x
                y = x @ fit if alpha == 1 else np.where(rng.random(n) < alpha, x @ fit, x @ truth)
                y = y + rng.standard_normal(n)
                xs, ys = ([*xs, x], [*ys, y]) if accumulate else ([x], [y])
                fit = np.linalg.lstsq(np.concatenate(xs), np.concatenate(ys))[0]
                if t == record[stop]:
                    risk = np.sum((fit - truth) ** 2)
                    sums[:, stop, a] += risk, risk**2
                    stop += 1


def regression_published(
    alphas: np.ndarray, record: np.ndarray, seeds: int, *rest: object
) -> Estimate:
    """One core's share of the seeds, as if other processes ran the rest: threads would queue."""
    sums, runs = np.zeros((2, len(record), len(alphas))), seeds // len(os.sched_getaffinity(0))
    _regression_published(np.random.default_rng(0), sums, alphas, record, runs, *rest)
    return sums[0].T / runs, np.sqrt((sums[1] / runs - (sums[0] / runs) ** 2) / runs).T
