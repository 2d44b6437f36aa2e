"""The mean logarithm of a Gaussian's fitted variance, over the true one."""

from typing import Any

import numpy as np
from scipy.special import digamma

from jaxcollapse.loop import recurrence
from jaxcollapse.loop.retraining import Retraining

from .moments import natural_sample, overlap_at, overlaps_of, rounds_of

_SMALL_GAIN = 1e-3  # Below it, three terms of a series give a logarithm's mean.


def log_variance(
    loop: Retraining, t: np.ndarray, unbiased: bool, variances: np.ndarray, scale: float | None
) -> np.ndarray:
    """On natural examples with equal variances; and on synthetic ones in one dimension.

    There each round multiplies the variance by an independent factor, and their logarithms add.
    ``scale`` is as for ``moments``.
    """
    d = np.count_nonzero(variances)
    if np.ptp(variances[variances > 0]):
        return np.full(len(t), np.nan)
    size = natural_sample(loop, t)
    plain = loop.only("n", *["distort"] * (scale is not None)) and not loop.mixed
    if d > 1 or not plain or scale == 0 or loop.kind in ("subsample", "window"):
        return _log_chisquare(d * (size - 1)) + (0 if unbiased else np.log1p(-1 / size))
    if loop.kind == "replace" and not loop.sizes.vary:
        each = _log_chisquare(loop.n - 1) + (0 if unbiased else np.log1p(-1 / loop.n))
        return t * each + (t - 1) * np.log(scale or 1)
    rounds, overlaps, first = rounds_of(loop), overlaps_of(loop), loop.sizes.first

    def terms(t: np.ndarray) -> tuple[Any, Any]:
        now, n = rounds(t), loop.sizes.at(t) + 0 * t
        w = (scale or 1) * now.g / n / (1 - overlaps(t, now)[:-1] if unbiased else 1)
        return [[1]], [_log_factor(now.g, w, n)]

    logs = recurrence.solve(t, [_log_chisquare(first - 1) + np.log1p(-1 / first)], terms)[0]
    return logs - np.log1p(-overlap_at(loop, t)) if unbiased else logs


def _log_chisquare(df: Any) -> Any:
    """``E log(chi2(df) / df)``. For many degrees, a series avoids the cancellation."""
    return np.where(df < 1e4, digamma(df / 2) - np.log(df / 2), -(1 + 1 / (3 * df)) / df)


def _log_factor(g: np.ndarray, w: np.ndarray, n: np.ndarray) -> np.ndarray:
    """``E log(1 - g + w (chi2(n - 1) + (1 - g) chi2(1)))``: a round's effect on the variance."""
    keep = 1 - g
    mean = w * (n - g) - g
    second, third = 2 * w**2 * (n - 1 + keep**2), 8 * w**3 * (n - 1 + keep**3)
    logs = np.log1p(mean) - second / (2 * (1 + mean) ** 2) + third / (3 * (1 + mean) ** 3)
    if (large := (g > _SMALL_GAIN) & (n < 1e5)).any():
        # log x is the integral of exp(-s) - exp(-s x) over log s.
        cases, place = np.unique(np.stack([keep, w, n], 1)[large], axis=0, return_inverse=True)
        (keep, w, n), s = cases.T[..., None], np.exp(np.arange(-30, 60, 0.3))
        power = s * keep + ((n - 1) * np.log1p(2 * s * w) + np.log1p(2 * s * w * keep)) / 2
        logs[large] = 0.3 * (np.expm1(-s) - np.expm1(-power)).sum(1)[place]
    return logs
