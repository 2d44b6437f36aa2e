"""95% confidence intervals for a mean, suited to what is known about the metric."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .moments import Moments

_TAIL = 0.025
_SETTLED_SHARE = 0.02  # The largest run's share of the variance, below which that is trusted.
_FEWEST_RUNS = 30  # Fewer are judged as this many, or light tails would often pass for heavy.
_ROUNDING = 1e-5


@np.errstate(all="ignore")
def interval(
    moments: Moments, sizes: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper limit for each entry.

    Args:
        moments: With cells on the first axis.
        sizes: The number of seeds in each of the moments' groups.
        limits: ``Metric``'s low, high, heavy and tail_index, in a row for each cell or one for all.
    """
    runs, mean, se = moments.runs, moments.mean, moments.standard_error
    low, high, heavy, index = limits.T.reshape(4, -1, *[1] * (mean.ndim - 1))
    z = stdtrit(runs - 1, 1 - _TAIL)
    unseen = -math.expm1(math.log(_TAIL) / runs)  # What no run shows may be this likely.

    # Each of these holds two distances from the mean: down, then up.
    room = np.stack(np.broadcast_arrays(mean - low, high - mean))
    seen = np.fmax(np.stack([mean - moments.least, moments.most - mean]), 0)
    bounded = np.isfinite(high - low)
    reach = np.broadcast_to(z * se, room.shape)
    reach = np.where(np.isfinite(low), _gamma(room[0], se, z), reach)
    reach = np.where(np.isfinite(high), _gamma(room[1], se, z)[::-1], reach)
    reach = np.where(bounded, _wilson(room, se, z), reach)

    # Identical runs say nothing about the size of an exception: take the limits, or the value.
    size = np.where(np.isfinite(room), room, np.where(mean == 0, 1, np.abs(mean)))
    reach = np.where(se == 0, unseen * size, reach)

    declared = (heavy > 0) & np.where(bounded, np.isfinite(index), np.isinf(room))
    observed = np.where(declared & np.isfinite(index), 0, _observed_tail(moments, sizes, seen))
    extra = np.fmax(_skewed(z * se, room, seen) - reach, 0) + unseen * observed
    extra = np.fmin(extra, unseen * np.fmax(room - seen, 0))  # Nothing lies past a limit.
    extra = np.fmax(extra, np.where(declared, unseen * _declared_tail(moments, index), 0))

    # Runs that took two values, each more than once, are a coin's and have no tail.
    coin = (moments.squares >= runs * seen.prod(0) * (1 - _ROUNDING)) & ~declared.any(0)
    coin &= runs * seen.min(0) > 1.5 * seen.max(0)
    reach = np.where(coin, np.fmax(reach, _wilson(seen, se, z)), reach + extra)
    below, above = np.clip(np.where(runs > 1, reach, np.inf), 0, np.maximum(room, 0))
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


def _wilson(room: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    """Wilson's score interval with continuity correction, for the coin with this mean and error."""
    below, above = room
    step = se**2 / (below * above)  # One over that coin's number of tosses.
    k = z * z * step

    def reach(behind: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        shift = np.minimum(step / 2 * (behind + ahead), ahead)
        behind, ahead = behind + shift, ahead - shift
        root = np.sqrt(k * behind * ahead + (k * (behind + ahead) / 2) ** 2)
        return shift + (k * (ahead - behind) / 2 + root) / (1 + k)

    # Runs at a limit may lie just outside it in float32, and then leave no coin to match.
    return np.where(step > 0, np.stack([reach(above, below), reach(below, above)]), z * se)


def _skewed(reach: np.ndarray, room: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Student's ``reach``, stretched on the side away from where the runs pile up.

    A sample that lacks its large runs has a small mean and a small error together, and more so the
    nearer the mean is to the other end. That end is the metric's limit, or else the extreme run in
    so far as the sample is lopsided.
    """
    lopsided = np.fmax(1 - seen[::-1] / seen, 0)
    by_limit: np.ndarray = reach / room[::-1]
    by_extreme: np.ndarray = lopsided * reach / seen[::-1]
    c = np.fmax(by_limit, by_extreme)
    return reach * (1 + np.where(np.isfinite(c), c + 2 * c * c, 0))


def _declared_tail(moments: Moments, tail_index: np.ndarray) -> np.ndarray:
    """The mean excess over the largest run in a power law.

    With no index given, it is infinite until the variance has settled.
    """
    settled = (moments.peak - np.abs(moments.mean)) ** 2 < _SETTLED_SHARE * moments.squares
    index = np.where(np.isnan(tail_index), np.where(settled, 2, 1), tail_index)
    return np.where(index > 1, np.nan_to_num(moments.peak / (index - 1), nan=np.inf), np.inf)


def _observed_tail(moments: Moments, sizes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The mean excess over the extreme run on each side, as far as the runs suggest a heavy tail.

    The evidence is the runs' range over the distance from its other end to the median of the
    groups' means. An exponential tail keeps that ratio near ``log(runs)``, while a power law or a
    wide lognormal raises it to a power of ``runs``. The constants were fitted so that lognormal
    and Pareto means are covered from 30 runs on, and a squared Gaussian's interval stays finite.
    """
    runs, width = max(moments.runs, _FEWEST_RUNS), seen.sum(0)
    behind = seen[::-1]
    if 2 * sizes.sum() >= moments.runs:
        filled: np.ndarray = sizes > 0
        means: np.ndarray = moments.groups[..., filled] / sizes[filled]
        means.sort()
        middle = means[..., [(means.shape[-1] - 1) // 2, means.shape[-1] // 2]].mean(-1)
        behind = np.fmax(np.stack([moments.most - middle, middle - moments.least]), 0)
    ratio = width / behind / math.log(runs)
    excess = np.where(ratio > 2 * runs**0.5, np.inf, 14 * np.fmax(ratio / 1.4 - 1, 0) / runs**0.5)
    known = np.isfinite(moments.most - moments.least) & (width > _ROUNDING * np.abs(moments.mean))
    return np.where(known & (seen > 0), seen * excess, 0)
