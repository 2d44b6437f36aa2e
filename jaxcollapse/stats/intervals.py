"""95% confidence intervals for a mean, suited to what is known about the metric."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .moments import Moments

_TAIL = 0.025
_SETTLED_SHARE = 0.02  # The largest run's share of the variance, below which that is trusted.


def within(moments: Moments, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``interval`` for cells on the first axis, from a row of its arguments for each or for all."""
    low, high, heavy, index = limits.T.reshape(4, -1, *[1] * (moments.mean.ndim - 1))
    return interval(moments, low, high, heavy > 0, index)


@np.errstate(all="ignore")
def interval(
    moments: Moments, low: np.ndarray, high: np.ndarray, heavy: np.ndarray, tail_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The limits for each entry. The other arguments are fields of ``Metric``, and broadcast."""
    runs, mean, se = moments.runs, moments.mean, moments.standard_error
    z = stdtrit(runs - 1, 1 - _TAIL)
    unseen = -math.expm1(math.log(_TAIL) / runs)  # What no run shows may be this likely.

    # Distances from the mean, down and up.
    reach = np.broadcast_to(z * se, (2, *mean.shape))
    reach = np.where(np.isfinite(low), _gamma(mean - low, se, z), reach)
    reach = np.where(np.isfinite(high), _gamma(high - mean, se, z)[::-1], reach)
    bounded = np.isfinite(high - low)
    reach = np.where(bounded, _wilson(mean - low, high - mean, se, z), reach)

    # Identical runs say nothing about the size of an exception: take the limits, or the value.
    room = np.stack(np.broadcast_arrays(mean - low, high - mean))
    size = np.where(np.isfinite(room), room, np.where(mean == 0, 1, np.abs(mean)))
    reach = np.where(se == 0, unseen * size, reach)

    tailed = heavy & np.where(bounded, np.isfinite(tail_index), np.isinf(room))
    reach = reach + np.where(tailed, _beyond_peak(moments, tail_index, unseen), 0)
    reach = np.where(runs > 1, reach, np.inf)
    below, above = np.clip(reach, 0, np.maximum(room, 0))
    return mean - below, mean + above


def distance(estimate: Any, low: Any, high: Any, value: Any) -> Any:
    """``estimate - value`` in standard errors, as the interval on that side implies them."""
    reach = np.abs(np.where(value > estimate, high, low) - estimate)
    return 1.96 * (estimate - value) / np.where(reach > 0, reach, np.inf)


def _gamma(mean: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    """For a positive metric, which is skewed: the mean as a gamma variable (Wilson-Hilferty)."""
    c = se / (3 * mean)
    lower, upper = (mean / np.maximum(1 - c * c + sign * z * c, 0) ** 3 for sign in (1, -1))
    return np.stack([mean - np.minimum(lower, mean / (1 + z * c) ** 3), upper - mean])


def _wilson(below: np.ndarray, above: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    """Wilson's score interval with continuity correction, for the coin with this mean and error."""
    step = se**2 / (below * above)  # One over that coin's number of tosses.
    k = z * z * step

    def reach(behind: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        shift = np.minimum(step / 2 * (behind + ahead), ahead)
        behind, ahead = behind + shift, ahead - shift
        root = np.sqrt(k * behind * ahead + (k * (behind + ahead) / 2) ** 2)
        return shift + (k * (ahead - behind) / 2 + root) / (1 + k)

    # Runs at a limit may lie just outside it in float32, and then leave no coin to match.
    return np.where(step > 0, np.stack([reach(above, below), reach(below, above)]), z * se)


def _beyond_peak(moments: Moments, tail_index: np.ndarray, unseen: float) -> np.ndarray:
    """What runs larger than any seen can add: their chance, times their mean size in a power law.

    With no index given, the interval is open-ended until the variance has settled.
    """
    settled = (moments.peak - np.abs(moments.mean)) ** 2 < _SETTLED_SHARE * moments.squares
    index = np.where(np.isnan(tail_index), np.where(settled, 2, 1), tail_index)
    return np.where(index > 1, unseen * moments.peak / (index - 1), np.inf)
