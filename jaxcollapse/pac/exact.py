"""Theorem 5: the expected error of repeated ERM on three points, in float64.

The error is ``main + rest``. The main part covers the runs whose round 0 sees -1 and +1 but not 0,
which can only ever be wrong at 0. The rest covers those whose round 0 misses -1 or sees nothing
else, and is at most their probability, about ``3 * 2^-n``. All other runs have no error.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..theory import by_alpha
from ..walk.exact import walk_limit

WRONG_AT_TIE = {"lowest": 0.0, "highest": 1.0, "random": 0.5}
MAX_UNSETTLED_ROUNDS = 2 * 10**7

_SIGMAS = 7.5  # A normal tail this far out is below 1e-13.


def erm_floor(alpha: ArrayLike, n: int) -> np.ndarray:
    """Theorem 5's lower bound ``c* / (8 n)``."""
    return walk_limit(alpha) / (8 * n)


def three_point_rest(n: int, mass: float | None = None) -> float:
    """An upper bound on the error that ``three_point_main`` leaves out, in any round."""
    mass = _mass(n, mass)
    return ((1 + mass) / 2) ** n + ((1 - mass) / 2) ** n


def three_point_main(
    alpha: ArrayLike, n: int, t: ArrayLike, ties: str = "lowest", mass: float | None = None
) -> np.ndarray:
    """The main part of ``E L(f_t)``: a dynamic programme on wrong minus right labels at 0.

    It is NaN past round 2e7 if it is still changing there (alpha within about 0.001 of 1/2).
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

    A state is ``(P(0 unseen), P(lead = 0), P(lead = 1) / r, P(lead = 2) / r^2, ...)`` with
    ``r^2 = alpha / (1 - alpha)``. A round is then ``decay`` times a symmetric convolution.
    """
    log_decay = n * math.log1p(-mass * (math.sqrt(alpha) - math.sqrt(1 - alpha)) ** 2)
    decay, quiet = math.exp(log_decay), math.exp(n * math.log1p(-mass) - log_decay)
    settled = (40 if alpha > 0.5 else 750) / max(-log_decay, 1e-12)
    known = (t <= MAX_UNSETTLED_ROUNDS) | (settled <= MAX_UNSETTLED_ROUNDS)
    # Below 1/2 a settled error has underflowed, whatever it is multiplied by.
    horizon = np.minimum(t * known * (alpha > 0.5 or t <= settled), math.ceil(settled))

    kernel = _round_kernel(n, mass, alpha)
    reach = len(kernel) // 2
    variance = kernel @ np.arange(-reach, reach + 1) ** 2
    size = math.ceil(_SIGMAS * math.sqrt(horizon.max() * variance)) + reach + 2
    powers = math.sqrt(min(alpha, 1 - alpha) / max(alpha, 1 - alpha)) ** np.arange(size)

    def one_round(state: np.ndarray) -> tuple[np.ndarray, float]:
        unseen, tied = state[:2]
        leads = state[1:].copy()
        leads[0] = unseen + tie * tied  # The runs that deploy the wrong model at a lead of 0.
        spread = np.convolve(leads, kernel)
        after = np.empty(size + 1)
        after[0], after[1:] = quiet * unseen, spread[reach : reach + size]
        after[1] += quiet * ((1 - tie) * tied - unseen)
        if alpha <= 0.5:
            return after, leads @ powers
        # Here r^lead is unbounded, so follow instead the chance of becoming right in this round.
        overtaken = spread[:reach] @ powers[reach:0:-1]
        return decay * after, decay * (overtaken + (1 - tie) * (after[1] - quiet * tied))

    moments = _chebyshev_moments(one_round, np.eye(1, size + 1)[0], int(horizon.max()))
    if alpha <= 0.5:
        wrong = _power(moments, horizon) * np.exp(log_decay * t)
    else:  # Summing twice turns the moments for x^t into those for 1 + x + ... + x^(t-1).
        summed = np.r_[0, np.cumsum(2 * np.cumsum(moments) - moments[0])]
        wrong = 1 - _power(summed, horizon)
    return np.where(known, wrong, np.nan)


def _round_kernel(n: int, mass: float, alpha: float) -> np.ndarray:
    """The symmetrised change of the lead over ``n`` examples, normalised; by repeated squaring."""
    side = mass * math.sqrt(alpha * (1 - alpha))
    example, kernel = np.array([side, 1 - mass, side]), np.ones(1)
    for bit in f"{n:b}":
        kernel = np.convolve(kernel, kernel)
        kernel = np.convolve(kernel, example) if bit == "1" else kernel
        cut = np.argmax(kernel > 1e-19 * kernel.max())
        kernel = kernel[cut : len(kernel) - cut] / kernel.sum()
    return kernel


def _degree(t: int) -> int:
    return min(t, math.ceil(_SIGMAS * math.sqrt(t))) + 2


def _chebyshev_moments(
    apply: Callable[[np.ndarray], tuple[np.ndarray, float]], state: np.ndarray, t: int
) -> np.ndarray:
    """``f(T_k(A) state)`` for as many k as ``A^t`` needs, where ``apply(v) = (A v, f(v))``."""
    moments, previous = np.empty(_degree(t)), state
    for k in range(len(moments)):
        image, moments[k] = apply(state)
        previous, state = state, 2 * image - previous if k else image
    return moments


def _power(moments: np.ndarray, t: np.ndarray) -> np.ndarray:
    """``f(A^t state)``, from ``x^t = E T_|S|(x)`` for a fair walk S of t steps: sqrt(t) terms."""
    rounds, place = np.unique(t, return_inverse=True)
    values = []
    for part in np.array_split(rounds[:, None], math.ceil(len(rounds) / 64)):
        k = part % 2 + 2 * np.arange(_degree(part[-1, 0]) // 2)
        ratio = np.maximum(part - k + 2, 0) / np.maximum(part + k, 1)
        ratio[:, 0] = 1
        weights = np.cumprod(ratio, 1) * np.where(k > 0, 2, 1)
        values.append((weights * moments[k]).sum(1) / weights.sum(1))
    return np.concatenate(values)[place]
