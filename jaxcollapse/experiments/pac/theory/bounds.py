"""Bounds and closed forms for learning on finite classes and thresholds, in float64."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import comb, roots_legendre

from jaxcollapse import checks
from jaxcollapse.experiments import arguments

CONSTANTS = ("practical", "proof")

_EPOCHS = 32  # The last needs more examples than any run has.


def _positive(name: str, values: ArrayLike, high: float = math.inf) -> np.ndarray:
    array = checks.array(name, values).astype(float)
    if (bad := (array <= 0) | (array > high)).any():
        limit = f" and at most {high:g}" if high < math.inf else ""
        raise ValueError(f"{name} must be above 0{limit}, got {array[bad][0]:g}.")
    return array


def sample_size(hypotheses: ArrayLike, epsilon: ArrayLike, delta: ArrayLike) -> np.ndarray:
    """``ceil(log(|H| / delta) / epsilon)``, for a class of ``|H| = hypotheses``.

    With that many natural examples, ERM's error exceeds ``epsilon`` with chance at most ``delta``.

    Example:
        >>> import jaxcollapse as jc
        >>> int(jc.exact.sample_size(hypotheses=8, epsilon=0.1, delta=0.05))
        51
    """
    odds = _positive("hypotheses", hypotheses) / _positive("delta", delta, 1)
    return np.ceil(np.log(odds) / _positive("epsilon", epsilon, 1)).astype(np.int64)[()]


def finite_class_bound(hypotheses: ArrayLike, epsilon: ArrayLike, m: ArrayLike) -> np.ndarray:
    """``|H| exp(-epsilon m)``, which bounds P(L > epsilon) for ERM on ``m`` natural examples.

    Example:
        >>> import jaxcollapse as jc
        >>> round(float(jc.exact.finite_class_bound(hypotheses=8, epsilon=0.1, m=51)), 4)
        0.0488
    """
    rate = checks.array("epsilon", epsilon) * _positive("m", m)
    return (_positive("hypotheses", hypotheses) * np.exp(-np.maximum(rate, 0)))[()]


def singleton_failure(points: int, mass: float, m: ArrayLike) -> np.ndarray:
    """The chance that ``m`` examples miss one of ``points`` points, each of that ``mass``.

    It is ``sum_{j >= 1} (-1)^(j + 1) C(points, j) (1 - j mass)^m``.

    Example:
        >>> import jaxcollapse as jc
        >>> round(float(jc.exact.singleton_failure(points=7, mass=0.11, m=51)), 4)
        0.0183
    """
    j = np.arange(1, checks.integer("points", points, 1, 40) + 1)
    missed = 1 - j * checks.number("mass", mass, 0, 1 / points)
    terms = (-1.0) ** (j + 1) * comb(points, j) * missed ** _positive("m", m)[..., None]
    return terms.sum(-1)[()]


def certified_examples(alpha: ArrayLike, n: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``N_t = n (1 + (1 - sqrt alpha) t)``: the finite-class bound's ``m`` for ``certified``.

    Example:
        >>> import jaxcollapse as jc
        >>> float(jc.exact.certified_examples(alpha=0.25, n=10, t=100))
        510.0
    """
    return _positive("n", n) * (
        1 + (1 - np.sqrt(arguments.fractions(alpha))) * arguments.rounds(t, 0)
    )


def certified_bound(
    hypotheses: ArrayLike, alpha: ArrayLike, n: ArrayLike, t: ArrayLike
) -> np.ndarray:
    """``(1 + log|H|) / N_t``, which bounds the expected error of ``certified`` in every round.

    ``|H|`` is the number of ``hypotheses``, and ``N_t`` is ``certified_examples(alpha, n, t)``.

    Example:
        >>> import jaxcollapse as jc
        >>> round(float(jc.exact.certified_bound(hypotheses=8, alpha=0.25, n=10, t=100)), 4)
        0.006
    """
    return (1 + np.log(_positive("hypotheses", hypotheses))) / certified_examples(alpha, n, t)


def midpoint_error(m: ArrayLike, theta: float = 0.5) -> np.ndarray:
    """The expected error of ERM on thresholds, from ``m`` natural examples and the truth ``theta``.

    With ``k = m + 1`` it is ``(1 - theta^k - (1 - theta)^k + |1 - 2 theta|^k) / (2 k)``.

    Example:
        >>> import jaxcollapse as jc
        >>> round(float(jc.exact.midpoint_error(49)), 4)
        0.01
    """
    k, theta = _positive("m", m) + 1, checks.number("theta", theta, 0, 1)
    # Half the difference of the distances to the nearest points: their sum, less twice the least.
    return ((1 - theta**k - (1 - theta) ** k + abs(1 - 2 * theta) ** k) / (2 * k))[()]


def smallest_positive_error(
    alpha: ArrayLike, n: int, t: ArrayLike, theta: float = 0.5
) -> np.ndarray:
    """The expected error on thresholds of deploying the smallest point known to be positive.

    It integrates ``P(L > u) = (1 - u)^n (1 - (1 - alpha) u)^(n t)`` over ``u`` up to ``1 - theta``.

    Example:
        >>> import jaxcollapse as jc
        >>> round(float(jc.exact.smallest_positive_error(alpha=0.8, n=10, t=100)), 4)
        0.0048
    """
    n, theta = checks.integer("n", n, 1, 10**12), checks.number("theta", theta, 0, 1)
    natural, later = (
        1 - arguments.fractions(alpha)[..., None],
        n * arguments.rounds(t, 0)[..., None],
    )
    nodes, weights = roots_legendre(96)
    end = np.minimum(1 - theta, 45 / (n + natural * later))
    u = end * (nodes + 1) / 2
    survival = np.exp(n * np.log1p(-u) + later * np.log1p(-natural * u))
    return (survival * end @ weights / 2)[()]


def epoch_sizes(alpha: float, d: int, constants: str) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 2's ``p_k = u_k`` and ``m_k``, for ``epsilon = delta = 2^-k``."""
    epsilon = 0.5 ** np.arange(1, _EPOCHS + 1)
    scale, margin = (1, 8 * np.log(2 / epsilon)) if constants == "proof" else (0.05, 4)
    positives = np.ceil(scale * (d * np.log(1 / epsilon) + np.log(2 / epsilon)) / epsilon)
    with np.errstate(divide="ignore"):
        return positives, np.ceil(margin * positives / ((1 - alpha) * epsilon))


class Epochs(NamedTuple):
    """For each epoch of Algorithm 2: ``p_k`` (also ``u_k``), ``m_k``, and its last round.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.disagreement_epochs(0.8, n=10).positives[:4].tolist()
        [1.0, 1.0, 2.0, 5.0]
    """

    positives: np.ndarray
    searched: np.ndarray
    ends: np.ndarray


def disagreement_epochs(alpha: float, n: int, d: int = 1, constants: str = "practical") -> Epochs:
    """Algorithm 2's schedule for a class of VC dimension ``d``, and ``n`` examples a round.

    Epoch k has ``e = 2^-k``, ``p = c_1 (d log(1/e) + log(2/e)) / e`` and
    ``m = c_2 p / ((1 - alpha) e)``, rounded up. ``constants`` names the ``c``: ``practical`` or
    ``proof``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.disagreement_epochs(0.8, n=10).ends[:3].tolist()
        [5.0, 14.0, 47.0]
    """
    positives, searched = epoch_sizes(
        checks.fraction("alpha", alpha),
        checks.integer("d", d, 1, 10**9),
        checks.choice("constants", constants, CONSTANTS),
    )
    rounds = np.ceil((positives + searched) / checks.integer("n", n, 1, 10**12))
    return Epochs(positives, searched, np.cumsum(rounds))
