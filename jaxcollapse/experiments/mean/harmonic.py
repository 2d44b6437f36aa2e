"""Variances of one-step weightings in float64: by their recursion, and in closed form.

``V_1 = 1`` and ``V_t = ((1 - b g_t)^2 + g_t^2 a b / pool) V_{t-1} + g_t^2``, with ``b = 1 - a``.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from jaxcollapse.loop import recurrence

_DIRECT_ROUNDS = 2048
_CHUNK = 2**14
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(32)


def recursion(
    gains_and_natural: Callable[[np.ndarray], tuple[Any, Any]], pool: float, t: np.ndarray
) -> np.ndarray:
    """At the sorted rounds ``t``, from ``g`` and ``b`` in consecutive stretches of rounds."""

    def terms(rounds: np.ndarray) -> tuple[Any, Any]:
        gain, b = gains_and_natural(rounds)
        return [[(1 - b * gain) ** 2 + gain**2 * (b * (1 - b) / pool)]], [gain**2]

    return recurrence.solve(t, [1.0], terms)[0]


def harmonic_variance(
    scale: float, rate: float, b: float, t: ArrayLike, pool: float = math.inf
) -> np.ndarray:
    """For the gains ``scale / (1 + (t - 1) rate)``, at a cost that does not grow with ``t``."""
    spread = b * (1 - b) / pool
    if rate == 0:  # A geometric series.
        steps = np.asarray(t) - 1
        loss = scale * (b * (2 - b * scale) - scale * spread)
        log_factor = math.log1p(-min(loss, 1 - 1e-16))
        series = steps * exprel(steps * log_factor) / exprel(log_factor)
        return np.exp(steps * log_factor) + scale**2 * series
    rounds, place = np.unique(np.asarray(t, np.int64), return_inverse=True)
    switch = min(int(rounds[-1]), max(_DIRECT_ROUNDS, 32 * len(rounds)))
    direct, late = np.append(rounds[rounds <= switch], switch), rounds[rounds > switch]
    early = recursion(lambda k: (scale / (1 + (k - 1) * rate), b), pool, direct)
    later = [
        _closed_form(early[-1], switch, late[i : i + _CHUNK], scale / rate, 1 / rate - 1, b, spread)
        for i in range(0, len(late), _CHUNK)
    ]
    return np.concatenate([early[:-1], *later])[place]


def _closed_form(
    variance: float, s: int, rounds: np.ndarray, kappa: float, shift: float, b: float, spread: float
) -> np.ndarray:
    """Go on from ``V_s`` with the gains ``kappa / (k + shift)``.

    This is Theorem 1's sum of gamma ratios, by Stirling's series and the Euler-Maclaurin formula.
    Differences of ``gammaln`` would lose seven digits at a billion rounds.
    """
    t, beta, gamma = rounds[:, None].astype(float), b * kappa, kappa**2 * spread
    y = t + shift + (1 - beta) / 2

    def kept(k: ArrayLike) -> np.ndarray:
        """The product of the recursion's factors over the rounds after ``k``, up to ``t``."""
        log_ratio = np.log1p((k - t) / y)
        correction = (beta**2 - 1) / (24 * y**2) * np.expm1(-2 * log_ratio)
        x, x_end = np.add(k, shift + 0.5 - beta), t + shift + 0.5 - beta
        origins = gamma * (t - k) / (x * x_end) - gamma**2 / 6 * (x**-3.0 - x_end**-3.0)
        return np.exp(2 * beta * (log_ratio - correction) + origins)

    # Integrate over log(k + ...), back from t + 1/2 to s + 1/2 or to where the terms vanish.
    span = np.minimum(-np.log1p((s - t) / (y + 0.5)), 40 / max(2 * beta - 1, 1))
    shrunk = np.expm1(-span * (_NODES + 1) / 2)
    # The nodes, and then the rounds on both sides of each end.
    k = np.hstack([t + 0.5 + (y + 0.5) * shrunk, t * [0, 0, 1, 1] + [s, s + 1, 0, 1]])
    terms = (kappa / (k + shift)) ** 2 * (factors := kept(k))
    integral = (terms[:, :-4] * (1 + shrunk) * ((y + 0.5) * span / 2)) @ _NODE_WEIGHTS
    return variance * factors[:, -4] + integral + terms[:, -4:] @ [-1, 1, 1, -1] / 24
