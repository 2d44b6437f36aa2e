"""The walk's survival probability, in float64."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from jaxcollapse.experiments import arguments


def walk_survival(alpha: ArrayLike, t: ArrayLike) -> np.ndarray:
    """``P(W_1, ..., W_t >= 1)``, for a walk from 0 that steps up with probability ``alpha``.

    By the ballot theorem it is ``E max(W_t, 0) / t``. ``alpha`` and ``t`` broadcast.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.walk_survival(0.5, [1, 2, 4]).round(4).tolist()
        [0.5, 0.25, 0.1875]
    """
    alpha, t = arguments.fractions(alpha), arguments.rounds(t)

    def at_least(ups: np.ndarray) -> np.ndarray:
        """The tail of Binomial(t - 1, alpha)."""
        inner = betainc(np.maximum(ups, 1), np.maximum(t - ups, 1), alpha)
        return np.where(ups <= 0, 1, np.where(ups >= t, 0, inner))

    return np.maximum(alpha * at_least(t // 2) - (1 - alpha) * at_least(t // 2 + 1), 0)


def walk_limit(alpha: ArrayLike) -> np.ndarray:
    """The paper's ``c*``, the chance of staying positive for ever: ``max(0, 2 alpha - 1)``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.walk_limit([0.25, 0.75]).tolist()
        [0.0, 0.5]
    """
    return np.maximum(0, 2 * arguments.fractions(alpha) - 1)
