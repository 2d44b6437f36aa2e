"""Expected values in float64, at sorted rounds ``t``, for a prepared workflow. NaN where unknown.

Throughout, ``a`` is alpha, ``b = 1 - a``, and ``g`` is a round's gain.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dtbsv
from scipy.special import digamma, gammaln, xlog1py, xlogy

from jaxcollapse.loop.workflows import host_gains, kind

_SMALL_GAIN = 1e-3  # Below it, three terms of a series give a logarithm's mean.
_CHAIN_WORK = 3e8  # The most multiplications that one jump of a symbol's chain may take.


def _recursion(
    workflow: Any, t: np.ndarray, first: list[float], terms: Callable[..., tuple[Any, Any]]
) -> np.ndarray:
    """``x_t = A x_{t-1} + c``, where ``A, c = terms(t, g)``. A stretch is one banded system."""
    size, last = len(first), np.array(first, float)
    values = np.tile(last[:, None], len(t))
    for rounds, gains in host_gains(workflow, int(t[-1])):
        matrix, constant = terms(rounds, gains)
        band, right = np.zeros((len(rounds) + 1, size, 2 * size)), np.empty((len(rounds) + 1, size))
        right[0] = last
        for i in range(size):
            right[1:, i] = constant[i]
            for j in range(size):
                band[:-1, j, size + i - j] = -matrix[i][j]
        found = dtbsv(2 * size - 1, band.reshape(-1, 2 * size).T, right.ravel(), lower=1, diag=1)
        found = found.reshape(-1, size)[1:]
        wanted = slice(*np.searchsorted(t, [rounds[0], rounds[-1] + 1]))
        values[:, wanted] = found[t[wanted] - int(rounds[0])].T
        last = np.where(np.abs(found[-1]) < 1e-300, 0, found[-1])
    return np.where(np.abs(values) < 1e-300, 0, values)


def moments(
    workflow: Any, a: float, n: int, t: np.ndarray, unbiased: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The fitted mean's squared error and the fitted variance, over the true variance.

    Only the first two moments of an example matter, so this holds for any law. The recursion is
    on the squared error of the weighted pool's mean, and on the pool's variance.
    """
    b, subsamples = 1 - a, kind(workflow) == "subsample"
    overlaps = _overlaps(n)

    def sampling(t: Any) -> Any:
        """The variance of a subsample's mean, over the pool's variance."""
        return (t - 1) / np.maximum(n * t - 1, 1) if subsamples else 0

    def correction(overlap: Any) -> Any:
        return 1 / (1 - (1 / n if subsamples else overlap)) if unbiased else 1

    def terms(t: np.ndarray, g: np.ndarray) -> tuple[Any, Any]:
        before, f = overlaps(g) if unbiased else 0, sampling(t - 1)
        # An example's variance given the fit: the factors of the two unknowns, and b.
        spread = a * b, a * (b * f + correction(before) * (1 - f))
        to_mean, within, between = g * g / n, g * (1 - g / n), g * (1 - g)
        matrix = (
            ((1 - g * b) ** 2 + to_mean * spread[0], (g * a) ** 2 * f + to_mean * spread[1]),
            (
                within * spread[0] + between * b * b,
                1 - g + within * spread[1] + between * a * a * f,
            ),
        )
        return matrix, (to_mean * b, within * b)

    error, variance = _recursion(workflow, t, [1 / n, 1 - 1 / n], terms)
    fitted = variance * (1 - sampling(t))
    if unbiased:
        fitted *= correction(_squared_weights(workflow, 0, t) / n)
    return error + sampling(t) * variance, fitted


def _overlaps(n: int) -> Callable[[np.ndarray], np.ndarray]:
    """For each stretch of gains in turn, the examples' squared weights before its rounds."""
    last = 1 / n

    def before(g: np.ndarray) -> np.ndarray:
        nonlocal last
        band = np.stack([-np.append(0, (1 - g) ** 2), np.ones(len(g) + 1)])
        values = dtbsv(1, band, np.append(last, g * g / n), trans=1, diag=1)
        last = values[-1]
        return values[:-1]

    return before


def _squared_weights(workflow: Any, a: float, t: np.ndarray) -> np.ndarray:
    """The sum of squares of the weights that each round's noise has in the fit."""
    return _recursion(workflow, t, [1], lambda _, g: ([[(1 - g * (1 - a)) ** 2]], [g * g]))[0]


def _natural_sample(workflow: Any, a: float, n: int, t: np.ndarray) -> np.ndarray:
    """Where the fit is on natural examples with equal weights, how many; elsewhere NaN."""
    size = {"accumulate": n * t.astype(float), "replace": n, "subsample": n}.get(kind(workflow))
    later: Any = n if kind(workflow) == "first" else size if a == 0 and size is not None else np.nan
    return np.where(t == 1, float(n), later)


def log_variance(
    workflow: Any, a: float, n: int, t: np.ndarray, unbiased: bool, variances: np.ndarray
) -> np.ndarray:
    """On natural examples with equal variances; and at ``a = 1`` in one dimension."""
    d = np.count_nonzero(variances)
    if np.ptp(variances[variances > 0]):
        return np.full(len(t), np.nan)
    size = _natural_sample(workflow, a, n, t)
    logs = digamma(d * (size - 1) / 2) - np.log(d * (size - unbiased) / 2)
    if d > 1 or a < 1 or kind(workflow) == "subsample":
        return logs
    if kind(workflow) == "replace":
        return t * (digamma((n - 1) / 2) - math.log((n - unbiased) / 2))
    overlaps = _overlaps(n)

    def terms(_: np.ndarray, g: np.ndarray) -> tuple[Any, Any]:
        return [[1]], [_log_factor(g, g / n / (1 - overlaps(g) if unbiased else 1), n)]

    logs = _recursion(workflow, t, [digamma((n - 1) / 2) - math.log(n / 2)], terms)[0]
    return logs - np.log1p(-_squared_weights(workflow, 0, t) / n) if unbiased else logs


def _log_factor(g: np.ndarray, w: np.ndarray, n: int) -> np.ndarray:
    """``E log(1 - g + w (chi2(n - 1) + (1 - g) chi2(1)))``: a round's effect on the variance."""
    keep = 1 - g
    mean = w * (n - g) - g
    second, third = 2 * w**2 * (n - 1 + keep**2), 8 * w**3 * (n - 1 + keep**3)
    logs = np.log1p(mean) - second / (2 * (1 + mean) ** 2) + third / (3 * (1 + mean) ** 3)
    if (large := g > _SMALL_GAIN).any():
        # log x is the integral of exp(-s) - exp(-s x) over log s.
        pairs, place = np.unique(g[large] + 1j * w[large], return_inverse=True)
        keep, w, s = 1 - pairs.real[:, None], pairs.imag[:, None], np.exp(np.arange(-30, 60, 0.3))
        power = s * keep + ((n - 1) * np.log1p(2 * s * w) + np.log1p(2 * s * w * keep)) / 2
        logs[large] = 0.3 * (np.expm1(-s) - np.expm1(-power)).sum(1)[place]
    return logs


def fixed_design_floor(workflow: Any, a: float, n: int, d: int, t: np.ndarray) -> np.ndarray:
    """The excess risk if origins did not vary between examples, which only adds to it."""
    if kind(workflow) == "subsample":
        return np.full(len(t), np.nan)
    return d / (n - d - 1) * _squared_weights(workflow, a, t)


def excess_risk(workflow: Any, a: float, n: int, d: int, t: np.ndarray, fixed: bool) -> np.ndarray:
    """For noise of variance 1."""
    b, once = 1 - a, d / (n - d - 1)
    if fixed and a * b == 0:
        return np.where(t == 1, once, fixed_design_floor(workflow, a, n, d, t))
    if fixed:
        return np.where((t == 1) | (kind(workflow) == "first"), once, np.nan)
    if kind(workflow) == "replace":
        kept = a * a + a * b * leverage(n, d)
        return _recursion(workflow, t, [once], lambda *_: ([[kept]], [once]))[0]
    if kind(workflow) != "accumulate":
        return d / (_natural_sample(workflow, a, n, t) - d - 1)

    def terms(t: np.ndarray, _: np.ndarray) -> tuple[Any, Any]:
        # The examples that agree with the last fit: all earlier ones, and the synthetic ones.
        agreeing, free = n * (t - b), n * t - d - 1
        kept = (agreeing * (agreeing - d - 1) + n * a * b) / (n * t * free)
        return [[kept]], [d / (t * free)]

    return _recursion(workflow, t, [once], terms)[0]


def leverage(n: int, d: int) -> float:
    """``E sum_i |x_i|^2 |G^-1 x_i|^2 / d``: how much random origins amplify an old error."""
    return ((n * d - 2) / (n - d - 1) + 2) / (n + 2)


@np.errstate(invalid="ignore")
def support_and_distance(
    workflow: Any, a: float, n: int, t: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many symbols the fit has, and its total variation from the truth."""
    p, copies = np.unique(probabilities[probabilities > 0], return_counts=True)
    work = max(len(p), (n + 1) * (1 if a == 1 else len(p))) * (n + 1) ** 2
    if kind(workflow) == "replace" and a > 0 and work <= _CHAIN_WORK:
        return _chain(a, n, t, p, copies)
    support, distance = np.full((2, len(t)), np.nan)
    sizes = _natural_sample(workflow, a, n, t)
    for size in np.unique(sizes[np.isfinite(sizes)]):
        k = np.minimum(np.floor(size * p) + 1, size)  # De Moivre's mean absolute deviation.
        distance[sizes == size] = copies @ (k * (1 - p) * _binomial(k, size, p)) / size
        support[sizes == size] = copies @ -np.expm1(xlog1py(size, -p))
    # While old rounds keep some weight, the fit has each symbol that was ever drawn naturally.
    if kind(workflow) in ("accumulate", "fading"):
        first, later = xlog1py(n, -p), np.maximum(xlog1py(n, (a - 1) * p), -1e100)
        rounds, place = np.unique(t if a < 1 else 1 + 0 * t, return_inverse=True)
        support = np.array([copies @ -np.expm1(first + (s - 1) * later) for s in rounds])[place]
    return support, distance


def _binomial(k: Any, n: Any, p: Any) -> np.ndarray:
    if n > 1e5:  # Logarithms of such factorials have too few digits left.
        from scipy.stats import binom  # Slow to import.

        return binom.pmf(k, n, p)
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return np.exp(ways + xlogy(k, p) + xlog1py(n - k, -p))


def _chain(
    a: float, n: int, t: np.ndarray, p: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Under ``replace``, each symbol's count is a Markov chain of its own."""
    k, p = np.arange(n + 1), p[:, None, None]
    natural = (1 - a) * p if a < 1 else 0
    powers = [_binomial(k, n, np.minimum(a * k[:, None] / n + natural, 1))]
    law, support, distance = _binomial(k, n, p), [], []
    for jump in np.diff(t, prepend=1).tolist():
        for bit in range(jump.bit_length()):
            if bit == len(powers):
                powers.append(powers[-1] @ powers[-1])
            powers[bit][powers[bit] < 1e-150] = 0  # Subnormal numbers are slow.
            if jump >> bit & 1:
                law = (law if a < 1 else law[:, 0]) @ powers[bit]
                law = law.reshape(len(p), 1, -1) / law.sum(-1).reshape(-1, 1, 1)
        support.append(copies @ law[:, 0, 1:].sum(1))
        distance.append(copies @ (law * np.abs(k / n - p)).sum((1, 2)) / 2)
    return np.array(support), np.array(distance)
