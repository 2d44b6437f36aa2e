"""The theory of section 2, in float64. Variances are multiples of the noise's covariance."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import exprel, gamma, poch

from jaxcollapse import checks
from jaxcollapse.experiments import arguments
from jaxcollapse.experiments.arguments import by_alpha

from .harmonic import harmonic_variance

_TERMS = 2000  # Of a series, before the Euler-Maclaurin formula takes over.


class Rate(NamedTuple):
    """``V_t ~ constant * t^exponent``, times ``log t`` if ``logarithmic``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.uniform_rate(0.25)
        Rate(constant=2.0, exponent=-1, logarithmic=False)
    """

    constant: float
    exponent: float
    logarithmic: bool = False


def uniform_variance(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``Var(Y_t)`` when ``Y_t`` is the plain average of all rounds (Theorem 1).

    ``V_1 = 1`` and ``V_t = (1 - (1 - alpha) / t)^2 V_{t-1} + 1 / t^2``, as a multiple of the
    noise's covariance. The synthetic fractions ``alpha`` and the rounds ``t`` broadcast.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.uniform_variance([0, 0.9], 100).round(4).tolist()
        [0.01, 0.777]
    """
    return by_alpha(lambda a, t: harmonic_variance(1, 1, 1 - a, t), alpha, t)


def anchored_variance(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``Var(Y_t)`` under the paper's w-hat, normalised to sum to 1 (Proposition 1).

    ``V_t = (1 - b g_t)^2 V_{t-1} + g_t^2``, with ``b = 1 - alpha`` and
    ``g_t = b / (1 + (t - 1) b)``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.anchored_variance(0.5, [1, 2]).round(4).tolist()
        [1.0, 0.8056]
    """
    return by_alpha(lambda a, t: harmonic_variance(1 - a, 1 - a, 1 - a, t), alpha, t)


def optimal_variance(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``1 / (1 + (t - 1)(1 - alpha)^2)``: the least for any linear unbiased estimator.

    Example:
        >>> import jaxcollapse as jc
        >>> float(jc.exact.optimal_variance(0.5, t=13))
        0.25
    """
    return by_alpha(lambda a, t: 1 / (1 + (t - 1) * (1 - a) ** 2), alpha, t)


def variance_floor(t: ArrayLike) -> np.ndarray:
    """Theorem 3's ``1 / t``, which no weighting beats at any alpha.

    Example:
        >>> import jaxcollapse as jc
        >>> float(jc.exact.variance_floor(100))
        0.01
    """
    return 1 / arguments.rounds(t)


def theorem2_bounds(alpha: ArrayLike, t: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Theorem 2's bounds as printed: 1/2 and 4 times ``1/t + 1/t^2 + t^(2 alpha - 2)``.

    The lower one holds for ``t >= 3``. For the upper one, see ``theorem2_failure``.

    Example:
        >>> import jaxcollapse as jc
        >>> [round(float(x), 3) for x in jc.exact.theorem2_bounds(0.5, 10)]
        [0.105, 0.84]
    """
    bracket = by_alpha(lambda a, t: 1 / t + t**-2.0 + t ** (2.0 * a - 2), alpha, t)
    return bracket / 2, 4 * bracket


def theorem2_failing_alphas() -> tuple[float, float]:
    """The open interval of alphas at which the printed upper bound fails for large t.

    Example:
        >>> import jaxcollapse as jc
        >>> [round(alpha, 4) for alpha in jc.exact.theorem2_failing_alphas()]
        [0.375, 0.6626]
    """
    return 3 / 8, brentq(lambda alpha: uniform_constant(alpha) - 4, 0.6, 0.7, xtol=1e-14)


def theorem2_failure(alpha: float) -> float:
    """The first round at which the printed upper bound fails; infinity if none up to 1e15.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.theorem2_failure(0.5), jc.exact.theorem2_failure(0.8)
        (1084, inf)
    """

    def fails(t: int) -> bool:
        return bool(uniform_variance(alpha, t) > theorem2_bounds(alpha, t)[1])

    low, high = 3, 10**15
    if not fails(high):
        return math.inf
    while high - low > 1:
        middle = max(low + 1, math.isqrt(low * high))
        low, high = (low, middle) if fails(middle) else (middle, high)
    return high


def uniform_sandwich(alpha: ArrayLike, t: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on ``uniform_variance`` that do hold: ``B_t`` and ``B_t / Gamma(1 + alpha)^2``.

    ``B_t = t^(2 alpha - 2) sum_{k <= t} k^(-2 alpha)``.

    Example:
        >>> import jaxcollapse as jc
        >>> [round(float(x), 3) for x in jc.exact.uniform_sandwich(0.5, 2)]
        [0.75, 0.955]
    """

    def lower(alpha: float, t: np.ndarray) -> np.ndarray:
        s, start, end = 2 * alpha, _TERMS + 0.5, np.maximum(t, _TERMS) + 0.5
        head = np.cumsum(np.arange(1.0, _TERMS + 1) ** -s)[np.minimum(t, _TERMS) - 1]
        span = np.log(end / start)
        integral = start ** (1 - s) * span * exprel((1 - s) * span)
        return t ** (s - 2.0) * (head + integral + s / 24 * (end ** (-s - 1) - start ** (-s - 1)))

    bound = by_alpha(lower, alpha, t)
    return bound, bound / gamma(1 + np.asarray(alpha)) ** 2


def _gamma_series(alpha: float, shift: float) -> float:
    """``sum_{k>=2} (Gamma(k + shift) / Gamma(k + shift + alpha))^2``, continued below 1/2.

    At 1/2 it is the part left when ``log t`` is taken from the sum up to ``t``.
    """
    k = np.arange(2, _TERMS) + shift
    head = np.sum(np.cumprod(np.r_[1 / poch(2 + shift, alpha), k / (k + alpha)]) ** 2)
    y = _TERMS + shift + alpha / 2
    tail = -math.log(y) if alpha == 0.5 else y ** (1 - 2 * alpha) / (2 * alpha - 1)
    return head + tail + alpha / 12 * ((alpha**2 - 1) / (2 * alpha + 1) - 1) * y ** (-1 - 2 * alpha)


def uniform_constant(alpha: float) -> float:
    """``K`` in ``V_t ~ 1 / ((1 - 2 alpha) t) + K t^(2 alpha - 2)``, for uniform weights.

    ``K = sum_k (Gamma(k) / Gamma(k + alpha))^2``, continued analytically below 1/2. At 1/2 it is
    the constant in ``(log t + K) / t``.

    Example:
        >>> import jaxcollapse as jc
        >>> round(jc.exact.uniform_constant(1), 4)  # pi^2 / 6
        1.6449
    """
    alpha = checks.fraction("alpha", alpha)
    return float(gamma(1 + alpha) ** -2 + _gamma_series(alpha, 0))


def anchored_constant(alpha: float) -> float:
    """``K`` in the term ``K t^(2 alpha - 2)`` of ``anchored_variance``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.anchored_constant(0.9) < jc.exact.uniform_constant(0.9)
        True
    """
    if checks.fraction("alpha", alpha) == 1:
        return 1.0
    shift = alpha / (1 - alpha)
    return float(poch(1 + shift + alpha, 1 - alpha) ** 2 + _gamma_series(alpha, shift))


def uniform_asymptote(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """Both leading terms of ``uniform_variance``: see ``uniform_constant``. Near 1/2, one is poor.

    Example:
        >>> import jaxcollapse as jc
        >>> round(float(jc.exact.uniform_asymptote(0.5, 1000)), 5)
        0.00793
    """

    def both(a: float, t: np.ndarray) -> np.ndarray:
        first = np.log(t) / t if a == 0.5 else 1 / ((1 - 2 * a) * t)
        return first + uniform_constant(a) * t ** (2.0 * a - 2)

    return by_alpha(both, alpha, t)


def uniform_rate(alpha: float) -> Rate:
    """The leading term of ``uniform_variance``, which changes phase at ``alpha = 1/2``.

    It is ``1 / ((1 - 2 alpha) t)`` below, ``log(t) / t`` there, and ``K t^(2 alpha - 2)`` above.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.uniform_rate(0.75).exponent
        -0.5
    """
    if checks.fraction("alpha", alpha) < 0.5:
        return Rate(1 / (1 - 2 * alpha), -1)
    return Rate(1, -1, True) if alpha == 0.5 else Rate(uniform_constant(alpha), 2 * alpha - 2)


def optimal_rate(alpha: float) -> Rate:
    """The leading term of ``optimal_variance``: ``1 / ((1 - alpha)^2 t)`` at every alpha below 1.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.optimal_rate(0.75)
        Rate(constant=16.0, exponent=-1, logarithmic=False)
    """
    return Rate((1 - alpha) ** -2, -1) if checks.fraction("alpha", alpha) < 1 else Rate(1, 0)


def alpha_star(t: float = math.inf) -> float:
    """Theorem 4's threshold: above it, w-hat beats uniform weights at round ``t >= 2``.

    Example:
        >>> import jaxcollapse as jc
        >>> round(jc.exact.alpha_star(2), 4), round(jc.exact.alpha_star(), 4)
        (0.4226, 0.8335)
    """
    if t == math.inf:
        return brentq(lambda a: uniform_constant(a) - anchored_constant(a), 0.6, 0.99, xtol=1e-14)
    t = checks.integer("t", t, 2, 10**18)
    return brentq(
        lambda a: uniform_variance(a, t) / anchored_variance(a, t) - 1, 0.4, 0.9, xtol=1e-14
    )
