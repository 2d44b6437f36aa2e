"""Exact variances for section 2, as multiples of the covariance, in float64."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.blas import dtbsv

_DIRECT_ROUNDS = 2048
_CHUNK = 2**15
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(32)

Coefficients = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def uniform_variance(alpha: float, t: ArrayLike) -> np.ndarray:
    """Theorem 1."""
    return harmonic_variance(1, 1, alpha, t)


def anchored_variance(alpha: float, t: ArrayLike) -> np.ndarray:
    """The variance under the paper's w-hat (its equation 7)."""
    return harmonic_variance(1 - alpha, 1 - alpha, alpha, t)


def optimal_variance(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``1 / (1 + (t - 1)(1 - alpha)^2)``: the least for any linear unbiased estimator."""
    return 1 / (1 + (np.asarray(t) - 1) * (1 - np.asarray(alpha)) ** 2)


def recursion(coefficients: Coefficients, t: np.ndarray) -> np.ndarray:
    """``V_k = factor_k V_{k-1} + term_k`` from ``V_1 = 1``, at the sorted rounds ``t``."""
    values, last = np.ones(len(t)), 1.0
    for first in range(2, t[-1] + 1, _CHUNK):
        rounds = np.arange(first, min(first + _CHUNK, t[-1] + 1))
        factor, term = coefficients(rounds.astype(float))
        band = np.zeros((2, len(rounds)), order="F")
        band[1, :-1] = -factor[1:]
        chunk = dtbsv(1, band, np.r_[term[0] + factor[0] * last, term[1:]], lower=1, diag=1)
        wanted = slice(*np.searchsorted(t, [first, rounds[-1] + 1]))
        values[wanted], last = chunk[t[wanted] - first], chunk[-1]
    return values


def harmonic_variance(scale: float, rate: float, alpha: float, t: ArrayLike) -> np.ndarray:
    """``V_t = (1 - b g_t)^2 V_{t-1} + g_t^2`` for the gains ``scale / (1 + (t - 1) rate)``."""

    def coefficients(k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = scale / (1 + (k - 1) * rate)
        return (1 - (1 - alpha) * gain) ** 2, gain**2

    if scale == 0:
        return np.ones(np.shape(t))
    rounds, place = np.unique(np.asarray(t, np.int64), return_inverse=True)
    switch = min(int(rounds[-1]), max(_DIRECT_ROUNDS, 32 * len(rounds)))
    early = recursion(coefficients, np.append(rounds[rounds <= switch], switch))
    kappa, late = scale / rate, rounds[rounds > switch]
    later = [
        _closed_form(early[-1], switch, part, kappa, 1 / rate - 1, (1 - alpha) * kappa)
        for part in (late[i : i + _CHUNK] for i in range(0, len(late), _CHUNK))
    ]
    return np.concatenate([early[:-1], *later])[place]


def _closed_form(
    variance: float, s: int, rounds: np.ndarray, kappa: float, shift: float, beta: float
) -> np.ndarray:
    """Go on from ``V_s`` with gains ``kappa / (k + shift)``, where ``beta = b kappa``.

    This is Theorem 1's sum of gamma ratios, by Stirling's series and the Euler-Maclaurin formula.
    Differences of ``gammaln`` would lose seven digits at a billion rounds.
    """
    t = rounds[:, None].astype(float)
    y = t + shift + (1 - beta) / 2

    def kept(k: ArrayLike) -> np.ndarray:
        """The product of ``(1 - beta / (j + shift))^2`` over rounds ``k < j <= t``."""
        log_ratio = np.log1p((k - t) / y)
        correction = (beta**2 - 1) / (24 * y**2) * np.expm1(-2 * log_ratio)
        return np.exp(2 * beta * (log_ratio - correction))

    def term(k: ArrayLike) -> np.ndarray:
        return (kappa / np.add(k, shift)) ** 2 * kept(k)

    # Integrate over log(k + ...), back from t + 1/2 to s + 1/2 or to where the terms vanish.
    span = np.minimum(-np.log1p((s - t) / (y + 0.5)), 40 / max(2 * beta - 1, 1))
    back = span * (_NODES + 1) / 2
    integrand = term(t + 0.5 + (y + 0.5) * np.expm1(-back)) * (y + 0.5) * np.exp(-back)
    integral = span / 2 * (integrand @ _NODE_WEIGHTS)[:, None]
    ends = (term(s + 1) - term(s) - term(t + 1) + term(t)) / 24
    return (variance * kept(s) + integral + ends)[:, 0]
