"""The walk's survival probability, in float64."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from jaxcollapse.experiments import arguments


def walk_survival(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``P(W_1, ..., W_t >= 1)``, which by the ballot theorem is ``E max(W_t, 0) / t``."""
    alpha, t = arguments.fractions(alpha), arguments.rounds(t)

    def at_least(ups: np.ndarray) -> np.ndarray:
        """The tail of Binomial(t - 1, alpha)."""
        inner = betainc(np.maximum(ups, 1), np.maximum(t - ups, 1), alpha)
        return np.where(ups <= 0, 1, np.where(ups >= t, 0, inner))

    return np.maximum(alpha * at_least(t // 2) - (1 - alpha) * at_least(t // 2 + 1), 0)


def walk_limit(alpha: ArrayLike) -> np.ndarray:
    """The paper's ``c*``, the chance of staying positive for ever: ``max(0, 2 alpha - 1)``."""
    return np.maximum(0, 2 * arguments.fractions(alpha) - 1)
