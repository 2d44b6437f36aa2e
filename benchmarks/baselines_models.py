"""The loops that ``jc.models`` replace, under ``replace`` with Bernoulli origins.

The NumPy and Numba ones are tuned as in ``baselines``, and compute the main metric alone. The
scikit-learn ones are what the papers' code does: a fit for each seed and round, on one core.
"""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from baselines import Estimate, f32, threaded, tuned
from numpy.random import Generator
from threadpoolctl import threadpool_limits

FLOOR, PENALTY = f32(1e-6), f32(1e-6)


def _add(sums: np.ndarray, t: int, values: np.ndarray) -> None:
    """``values`` are over (alphas, seeds). Every round is recorded."""
    sums[:, t] += values.sum(1), np.square(values).sum(1)


def _in_blocks(block: int) -> Callable:
    """``threaded``, for a NumPy function that plays one block of seeds."""

    def wrap(play: Callable) -> Callable[..., Estimate]:
        def kernel(rng: Generator, sums: Any, alphas: Any, record: Any, blocks: int, *rest: Any):
            for _ in range(blocks):
                play(rng, sums, alphas, len(record), block, *rest)

        return threadpool_limits.wrap(1)(threaded(kernel, block))

    return wrap


def _by_seed(play: Callable) -> Callable[..., Estimate]:
    """For a generator of one run's metric, round by round."""

    @wraps(play)
    def run(alphas: np.ndarray, record: np.ndarray, seeds: int, *rest: Any) -> Estimate:
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            runs = np.array(
                [[list(play(rng, a, len(record), *rest)) for a in alphas] for _ in range(seeds)]
            )
        return runs.mean(0), runs.std(0, ddof=1) / np.sqrt(seeds)

    return run


def _l2(weights: Any, means: Any, variances: Any) -> Any:
    """From the even mixture of N(-2, 1) and N(2, 1). Components lie on the first axis."""
    terms = [*zip(weights, means, variances), (-0.5, -2, 1), (-0.5, 2, 1)]
    square = sum(
        w * v * np.exp(-((m - n) ** 2) / (2 * (s + r))) / np.sqrt(2 * np.pi * (s + r))
        for w, m, s in terms
        for v, n, r in terms
    )
    return np.sqrt(np.maximum(square, 0))


@_in_blocks(128)
def mixture_numpy(rng, sums, alphas, rounds, seeds, n, steps) -> None:
    """Two components in one dimension, so that one exponential serves an example."""
    shape = len(alphas), seeds, 1
    w, v = np.full((2, *shape), 0.5, f32), np.ones((2, *shape), f32)
    m = v * np.array([-2, 2], f32)[:, None, None, None]
    for t in range(rounds):
        u, pick = rng.random((2, seeds, n), f32)
        z, first = rng.standard_normal((seeds, n), f32), pick < w[0]
        made = np.where(first, m[0], m[1]) + np.where(first, *np.sqrt(v)) * z
        x = np.where(u < alphas[:, None, None], made, z + np.where(pick < 0.5, f32(-2), f32(2)))
        powers = np.stack([np.ones_like(x), x, x * x], -2)
        totals = powers.sum(-1, keepdims=True)
        for _ in range(steps):
            c = np.stack([np.log(w / np.sqrt(v)) - m * m / (2 * v), m / v, -0.5 / v], -1)
            odds = (c[1] - c[0]) @ powers
            np.exp(np.minimum(odds, 80, out=odds), out=odds)
            np.reciprocal(np.add(odds, 1, out=odds), out=odds)
            own = powers @ odds.swapaxes(-1, -2)
            count, total, square = np.moveaxis(np.stack([own, totals - own]), -2, 0)
            count = np.maximum(count, 1e-4)
            w, m = count / n, total / count
            v = np.maximum(square / count - m * m, 0) + FLOOR
        _add(sums, t, _l2(w, m, v)[..., 0])


@_by_seed
def mixture_sklearn(rng, alpha, rounds, n, steps):
    from sklearn.mixture import GaussianMixture

    model = GaussianMixture(2, max_iter=steps, tol=0, warm_start=True, init_params="k-means++")
    for t in range(rounds):
        made = rng.binomial(n, alpha) if t else 0
        x = rng.normal(rng.choice([-2, 2], (n, 1)))
        if made:
            x[:made] = model.sample(made)[0]
        model.fit(x)
        yield _l2(model.weights_, model.means_.ravel(), model.covariances_.ravel())


@_in_blocks(1)
def kernel_density_numpy(rng, sums, alphas, rounds, seeds, n, width, test) -> None:
    """A matrix product gives the exponents, and one alpha's fit in the cache."""
    test, points = test.astype(f32) / f32(width), np.zeros((len(alphas), n, 2), f32)
    rows = np.vstack([test.T, np.ones(len(test), f32)])
    constant = np.log(2 * np.pi * width**2 * n) + np.square(test).sum(1).mean() / 2
    logs, ones = np.empty((n, len(test)), f32), np.ones(n, f32)
    for t in range(rounds):
        real, noise = rng.standard_normal((2, n, 2), f32)
        made = rng.random((n, 1), f32) < alphas[:, None, None] * (t > 0)
        points = np.where(made, points[:, rng.integers(n, size=n)] + noise, real / f32(width))
        terms = np.concatenate([points, -np.square(points).sum(2, keepdims=True) / 2], 2)
        values = np.empty((len(alphas), 1))
        for a, own in enumerate(terms):
            top = np.matmul(own, rows, out=logs).max(0)
            np.maximum(np.subtract(logs, top, out=logs), -80, out=logs)  # No subnormal numbers.
            values[a] = constant - (top + np.log(ones @ np.exp(logs, out=logs))).mean()
        _add(sums, t, values)


@_by_seed
def kernel_density_sklearn(rng, alpha, rounds, n, width, test):
    from sklearn.neighbors import KernelDensity

    model = KernelDensity(bandwidth=width)
    for t in range(rounds):
        made, x = rng.binomial(n, alpha) if t else 0, rng.normal(size=(n, 2))
        if made:
            x[:made] = model.sample(made)
        yield -model.fit(x).score_samples(test).mean()


@tuned
def _newton(x: np.ndarray, y: np.ndarray, w: np.ndarray, work: np.ndarray) -> None:
    """From ``w``, in place, to the same tolerance as ``jc.models.Logistic``."""
    (d, n), z, r, c = x.shape, work[0], work[1], work[2]
    h, g = np.empty((d, d), f32), np.empty(d, f32)
    if np.sum(w * w) > 25:  # From so far out, undamped steps can diverge.
        w[:] = 0
    for _ in range(200):
        z[:] = 0
        for j in range(d):
            for i in range(n):
                z[i] += w[j] * x[j, i]
        for i in range(n):
            z[i] = np.exp(min(-z[i], f32(80)))
        for i in range(n):
            p = f32(1) / (f32(1) + z[i])
            r[i], c[i] = y[i] - p, p * (f32(1) - p)
        for j in range(d):  # The gradient, and a row of the Hessian's Cholesky root.
            total = -PENALTY * n * w[j]
            for i in range(n):
                total += r[i] * x[j, i]
            for k in range(j + 1):
                entry = PENALTY * n * f32(j == k)
                for i in range(n):
                    entry += c[i] * x[j, i] * x[k, i]
                for m in range(k):
                    entry -= h[j, m] * h[k, m]
                h[j, k] = entry / h[k, k] if k < j else np.sqrt(max(entry, PENALTY))
            for k in range(j):
                total -= h[j, k] * g[k]
            g[j] = total / h[j, j]
        gain = np.sum(g * g)
        for j in range(d - 1, -1, -1):
            for k in range(j + 1, d):
                g[j] -= h[k, j] * g[k]
            g[j] /= h[j, j]
            w[j] += g[j]
        if gain < f32(5e-5) * n:
            break


@tuned
def _logistic(rng, sums, alphas, record, blocks, n, d) -> None:
    x, y, work = np.empty((d, n), f32), np.empty(n, f32), np.empty((3, n), f32)
    u, cut, true = np.empty(n, f32), np.empty(n, f32), f32(d**-0.5)
    for _ in range(blocks):
        fits = np.zeros((len(alphas), d), f32)
        for t in range(len(record)):
            for i in range(n):
                u[i], cut[i] = rng.random(dtype=f32), rng.random(dtype=f32) + f32(1e-9)
                cut[i] = np.log(cut[i] / (f32(1) - cut[i]))
                for j in range(d):
                    x[j, i] = rng.standard_normal()
            for a in range(len(alphas)):
                y[:], alpha = 0, alphas[a] * f32(t > 0)
                for j in range(d):
                    own = fits[a, j]
                    for i in range(n):
                        y[i] += x[j, i] * (own if u[i] < alpha else true)
                for i in range(n):
                    y[i] = y[i] > cut[i]
                _newton(x, y, fits[a], work)
                error = np.sum((fits[a] - true) ** 2)
                sums[0, t, a] += error
                sums[1, t, a] += error * error


logistic_numba = threaded(_logistic, 1)


@_by_seed
def logistic_sklearn(rng, alpha, rounds, n, d):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / (float(PENALTY) * n), fit_intercept=False, warm_start=True)
    w = true = np.full(d, d**-0.5)
    for _ in range(rounds):
        x = rng.normal(size=(n, d))
        y = np.where(rng.random(n) < alpha, x @ w, x @ true) > rng.logistic(size=n)
        w = model.fit(x, y).coef_[0].copy()
        yield np.sum((w - true) ** 2)


def _forward(x: np.ndarray, params: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Examples lie on the last axis, so that the softmax's sums vectorise."""
    hidden = np.maximum(params[0] @ x + params[1], 0)
    odds = params[2] @ hidden + params[3]
    np.exp(odds - odds.max(-2, keepdims=True), out=odds)
    return hidden, odds / odds.sum(-2, keepdims=True)


@_in_blocks(2)
def network_numpy(rng, sums, alphas, rounds, seeds, n, steps, rate, data, test) -> None:
    shape, classes = (len(alphas), seeds), np.arange(10)[:, None]
    params = [
        np.broadcast_to(x, (*shape, *x.shape[1:])).astype(f32, order="C")
        for fan_in, fan_out in [(64, 32), (32, 10)]
        for x in (rng.normal(0, fan_in**-0.5, (seeds, fan_out, fan_in)), np.zeros((1, fan_out, 1)))
    ]
    rows, test_x = data[0].astype(f32), test[0].T.astype(f32, order="C")
    for t in range(rounds):
        chosen = rng.integers(len(rows), size=(seeds, 1, n))
        x = rows[chosen[:, 0]].swapaxes(1, 2).copy()
        u, v = rng.random((2, seeds, 1, n), f32)
        made = (_forward(x, params)[1].cumsum(-2)[..., :-1, :] < v).sum(-2, keepdims=True)
        y = np.where(u < alphas[:, None, None, None] * (t > 0), made, data[1][chosen]) == classes
        for _ in range(steps):
            hidden, chances = _forward(x, params)
            outer = (chances - y) * f32(rate / n)
            inner = (params[2].swapaxes(2, 3) @ outer) * (hidden > 0)
            for k, (error, inputs) in enumerate([(inner, x), (outer, hidden)]):
                params[2 * k] -= error @ inputs.swapaxes(-1, -2)
                params[2 * k + 1] -= error.sum(-1, keepdims=True)
        chances = _forward(test_x, params)[1][..., test[1], np.arange(len(test[1]))]
        _add(sums, t, -np.log(chances).mean(-1))


@tuned
def _ngram(rng, sums, alphas, record, blocks, n, table) -> None:
    """A synthetic bigram copies an earlier one, and a natural one comes from an alias table."""
    counts, real, place = (
        np.empty(len(table), np.int32),
        np.empty(n, np.int32),
        np.empty(n, np.uint32),
    )
    mask = np.uint32(len(table) - 1)
    for _ in range(blocks):
        grams = np.zeros((2, len(alphas), n), np.int32)
        for t in range(len(record)):
            words = rng.integers(0, 2**64 - 1, n, np.uint64, endpoint=True).view(np.uint32)
            for i in range(n):
                word = words[i]
                entry = table[word & mask]
                real[i] = (word if word | mask < entry else entry) & mask
                place[i] = (np.uint64(word) * np.uint64(n)) >> np.uint64(32)
            for a in range(len(alphas)):
                old, new, cut = grams[t % 2, a], grams[1 - t % 2, a], alphas[a] * 2.0**32 * (t > 0)
                counts[:], limit = 0, np.uint64(cut)
                for i in range(n):
                    copy = old[place[i]]
                    new[i] = real[i] + (copy - real[i]) * np.int32(words[n + i] < limit)
                for i in range(n):
                    counts[np.uint32(new[i])] += 1
                squares = 0
                for count in counts:
                    squares += count * count
                diversity = 1 - squares / n**2
                sums[0, t, a] += diversity
                sums[1, t, a] += diversity * diversity


ngram_numba = threaded(_ngram, 1)


@_in_blocks(256)
def median_numpy(rng, sums, alphas, rounds, seeds, n) -> None:
    """NumPy's vectorised sort is faster than its median, and than selection in Numba."""
    fits = np.zeros((len(alphas), seeds, 1), f32)
    for t in range(rounds):
        x = fits * (rng.random((seeds, n), f32) < alphas[:, None, None])
        x += rng.standard_normal((seeds, n), f32)
        x.sort()
        fits = x[..., n // 2, None]
        _add(sums, t, np.square(fits[..., 0]))
