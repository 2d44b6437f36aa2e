"""Theorem 5: the expected error of repeated ERM on three points, in float64.

The error is ``main + rest``. The main part covers the runs whose round 0 sees -1 and +1 but not 0,
which can only ever be wrong at 0. The rest covers those whose round 0 misses -1 or sees nothing
else, and is at most their probability, about ``3 * 2^-n``. All other runs have no error.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from jaxcollapse import checks
from jaxcollapse.experiments.arguments import by_alpha
from jaxcollapse.experiments.walk.exact import walk_limit

WRONG_AT_TIE = {"lowest": 0.0, "highest": 1.0, "random": 0.5}
MAX_UNSETTLED_ROUNDS = 2 * 10**7

_SIGMAS = 7.5  # A normal tail this far out is below 1e-13.
_NODES = 256  # Whose tables fit the cache.


def erm_floor(alpha: ArrayLike, n: int) -> np.ndarray:
    """Theorem 5's lower bound on the error of repeated ERM: ``max(0, 2 alpha - 1) / (8 n)``.

    Example:
        >>> import jaxcollapse as jc
        >>> float(jc.exact.erm_floor(0.75, n=25))
        0.0025
    """
    return walk_limit(alpha) / (8 * n)


def three_point_rest(n: int, mass: float | None = None) -> float:
    """``((1 + mass) / 2)^n + ((1 - mass) / 2)^n``: a bound on what ``three_point_main`` leaves out.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.three_point_rest(20) < 3e-6
        True
    """
    mass = _mass(n, mass)
    return ((1 + mass) / 2) ** n + ((1 - mass) / 2) ** n


def three_point_main(
    alpha: ArrayLike, n: int, t: ArrayLike, ties: str = "lowest", mass: float | None = None
) -> np.ndarray:
    """The main part of repeated ERM's error on three points, in the rounds ``t``.

    It is ``mass`` times the chance that round 0 sees just -1 and +1, and that the wrong labels at 0
    have outnumbered the right ones since. The arguments are those of ``RecursiveLearning`` and
    ``ThreePoint``. It is NaN past round 2e7 if it is still changing there (alpha within about 0.001
    of 1/2).

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.three_point_main(0.8, n=20, t=[0, 10**6]).round(4).tolist()
        [0.0179, 0.0118]
    """
    mass, tie = _mass(n, mass), WRONG_AT_TIE[checks.choice("ties", ties, WRONG_AT_TIE)]
    initial = mass * math.exp(n * math.log1p(-mass)) * (1 - 2.0 ** (1 - n))

    def error(alpha: float, t: np.ndarray) -> np.ndarray | float:
        return initial and initial * _still_wrong(alpha, int(n), mass, tie, t)

    return by_alpha(error, alpha, t, first=0)


def _mass(n: int, mass: float | None) -> float:
    checks.integer("n", n, 2, 10**12)
    return 1 / n if mass is None else checks.number("mass", mass, 1e-12, 0.999)


def _still_wrong(alpha: float, n: int, mass: float, tie: float, t: np.ndarray) -> np.ndarray:
    """The chance that a run of the main part is wrong at 0 after each round in ``t``.

    Were the model always wrong, its lead would be a random walk S. By Sparre Andersen's theorem,
    ``G = exp(sum_k s^k P(S_k > 0) / k)`` generates the chance that it stays positive, and
    ``Z = 1 - exp(-sum_k s^k P(S_k = 0) / k)`` that of its first fall being to 0. With ``quiet``
    the chance of no example at 0 in a round, ``G / (1 - tie Z - (1 - tie) quiet s)`` is then the
    generating function wanted.
    """
    log_decay = n * math.log1p(-mass * (math.sqrt(alpha) - math.sqrt(1 - alpha)) ** 2)
    settled = (40 if alpha > 0.5 else 750) / max(-log_decay, 1e-12)
    known = (t <= MAX_UNSETTLED_ROUNDS) | (settled <= MAX_UNSETTLED_ROUNDS)
    # Below 1/2 a settled error has underflowed, whatever it is multiplied by.
    horizon = np.minimum(t * known * (alpha > 0.5 or t <= settled), math.ceil(settled))
    last = int(horizon.max()) + 1

    # Up to 1/2 the decay is taken out of s, so that tiny values keep their digits.
    log_unit = log_decay if alpha <= 0.5 else 0
    x, weights = _spectrum(alpha, n, mass, last)
    degree = _degree(last)
    terms = _chebyshev_sums(x * math.exp(log_decay - log_unit), weights, degree)

    # With s = 2u / (1 + u^2), sqrt(t) powers of u stand in for t powers of s.
    size, k = 2 ** math.ceil(math.log2(2 * degree + 64)), np.arange(degree)
    radius = 1e-15 ** (1 / size)
    u = radius * np.exp(-2j * np.pi / size * np.arange(size // 2 + 1))
    terms -= np.outer(terms[:, 0], np.array([1, 0, -1, 0])[k % 4])
    against_drift, at_zero = np.fft.rfft(2 * terms * radius**k / k.clip(1), size)
    quiet_s = math.exp(n * math.log1p(-mass) - log_unit) * 2 * u / (1 + u * u)
    # Above 1/2, P(S > 0) is 1 minus the rest. Leaving out the 1 generates the changes instead.
    series = np.exp(against_drift if alpha <= 0.5 else -against_drift - at_zero)
    series /= 1 + tie * np.expm1(-at_zero) - (1 - tie) * quiet_s
    moments = np.fft.irfft((1 + series * (1 - u * u) / (1 + u * u)) / 2)[:degree] / radius**k

    if alpha <= 0.5:
        wrong = _power(moments, horizon) * np.exp(log_decay * t)
    else:  # Summing twice turns the moments for x^t into those for 1 + x + ... + x^(t-1).
        wrong = _power(np.r_[0, np.cumsum(2 * np.cumsum(moments) - moments[0])], horizon + 1)
    return np.where(known, wrong, np.nan)


def _spectrum(alpha: float, n: int, mass: float, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """``x`` and two rows of weights, such that ``decay^k weights @ x^k`` gives two chances.

    They are that S_k is on the side against its drift, and that it is 0. ``x`` is the Fourier
    transform of a round's step, tilted to be symmetric, on a ring that S does not go round in time.
    """
    side = mass * math.sqrt(alpha * (1 - alpha))
    moving = 2 * side / (1 - mass + 2 * side)
    size = math.ceil(_SIGMAS * math.sqrt(rounds * n * moving)) + 16
    angle = np.pi * (np.arange(size) + 0.5) / size
    fall = 2 * moving * np.sin(angle / 2) ** 2
    log_size = np.log1p(np.maximum(-fall, fall - 2).clip(2**-53 - 1))
    x = np.where(fall > 1, (-1) ** n, 1) * np.exp(n * log_size)
    z = math.sqrt(min(alpha, 1 - alpha) / max(alpha, 1 - alpha)) * np.exp(1j * angle)
    return x, np.stack([((z - z**size) / (1 - z)).real, np.ones(size)]) / size


def _degree(t: int) -> int:
    return min(t, math.ceil(_SIGMAS * math.sqrt(t))) + 2


def _chebyshev_sums(x: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """``weights @ T_k(x)`` for each k below ``degree``, as products of two short tables."""
    short = math.isqrt(degree) + 1

    def powers(z: np.ndarray) -> np.ndarray:
        """By doubling, which is several times as fast as ``np.vander``."""
        table, known = np.ones((short, len(z)), complex), 1
        while known < short:
            more = table[known : 2 * known]
            np.multiply(table[: len(more)], z, out=more)
            known, z = 2 * known, z * z
        return table

    total = np.zeros((len(weights), short, short))
    for i in range(0, len(x), _NODES):
        angle = np.arccos(x[i : i + _NODES])
        far = powers(np.exp(1j * short * angle)) * weights[:, None, i : i + _NODES]
        total += far.view(float) @ powers(np.exp(-1j * angle)).view(float).T
    return total.reshape(len(weights), -1)[:, :degree]


def _power(moments: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Moments of ``x^t = E T_|S|(x)``, for a fair walk S of t steps, from those of ``T_k(x)``."""
    rounds, place = np.unique(t, return_inverse=True)
    values = []
    for part in np.array_split(rounds[:, None], math.ceil(len(rounds) / 64)):
        k = part % 2 + 2 * np.arange(_degree(part[-1, 0]) // 2)
        ratio = np.maximum(part - k + 2, 0) / np.maximum(part + k, 1)
        ratio[:, 0] = 1
        weights = np.cumprod(ratio, 1) * np.where(k > 0, 2, 1)
        values.append((weights * moments[k]).sum(1) / weights.sum(1))
    return np.concatenate(values)[place]
