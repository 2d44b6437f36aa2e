"""The rate at which a metric falls."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from jaxcollapse import checks
from jaxcollapse.results import metrics_of

from .derived import NoGroups, derive, with_errors

Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A slope from logarithms over rounds (last axis): from the first array where the slope rises with
them, and from the second where it falls."""


def fit_slope(
    result: xr.Dataset, between: tuple[float, float] | None = None, metric: str | None = None
) -> xr.DataArray:
    """The least-squares slope of log(metric) against log(t) in each cell: -1 for a rate of 1/t.

    Every stretch of log(t) has the same weight, however densely it was recorded. Where events run
    out, the slope is that of the rounds that have some (NaN if fewer than two do), and its
    interval is open below.

    Args:
        result: From ``jc.sweep``.
        between: The first and last round to use. By default, the last two decades.
        metric: By default the main one. ``"mse_exact"`` and the like are accepted too.

    Returns:
        The slopes, with the coordinates ``se``, ``low`` and ``high`` as from ``jc.derive``. Those
        are NaN for a result that ``derive`` refuses, and for a variable that is not a metric.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000)
        >>> slope = jc.fit_slope(result).sel(alpha=0)
        >>> bool(slope.low < -1 < slope.high)
        True
    """
    metric, t = _metric(result, metric), np.atleast_1d(result["t"])
    if between is not None and np.shape(between) != (2,):
        raise ValueError(f"between must be a first and a last round, got {checks.show(between)}.")
    first, last = (t.max() / 100, t.max()) if between is None else between
    t = np.sort(t[(t >= max(checks.number("between", first), 1)) & (t <= last)])
    if len(t) < 2:
        raise ValueError(
            f"between rounds {first:g} and {last:g} the result has {len(t)} of the two or more "
            "recorded rounds that a slope needs. Record more, or widen the range."
        )
    x = np.log(t)

    def fit(rising: np.ndarray, falling: np.ndarray, used: np.ndarray | bool = True) -> np.ndarray:
        weights = np.gradient(x) * used
        centred = x - (weights * x).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
        terms = np.where(used, weights * centred * np.where(centred > 0, rising, falling), 0)
        return terms.sum(-1) / (weights * centred**2).sum(-1)

    def fit_events(logs: np.ndarray) -> np.ndarray:
        used = ~np.isneginf(logs)
        return np.where(used.sum(-1) > 1, fit(logs, logs, used), np.nan)

    slopes = _slopes(result.sel(t=t), metric, fit, fit_events, [])
    return slopes.assign_attrs(long_name=f"slope of log {metric} against log t")


def local_slope(result: xr.Dataset, span: float = 4, metric: str | None = None) -> xr.DataArray:
    """The slope of log(metric) against log(t) around each recorded round.

    A power law gives a constant, and a factor of log(t) adds ``1 / log(t)`` to that.

    Args:
        result: From ``jc.sweep``.
        span: The slope at t joins the nearest recorded rounds at or beyond ``t / sqrt(span)`` and
            ``t * sqrt(span)``, or the ends of the record. A wider span has a smaller error.
        metric: As in ``jc.fit_slope``.

    Returns:
        The slopes over cells and ``t``, with ``se``, ``low`` and ``high`` as from ``jc.fit_slope``.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000)
        >>> float(jc.local_slope(result, metric="mse_exact").sel(alpha=0, t=10).round(3))
        -1.0
    """
    metric, t = _metric(result, metric), np.sort(np.atleast_1d(result["t"]))
    if checks.number("span", span) <= 1:
        raise ValueError(f"span must be above 1, got {checks.show(span)}. Try 4.")
    if len(t := t[t >= 1]) < 2:
        raise ValueError("A slope needs two or more recorded rounds from 1 on. Record more.")
    before = (np.searchsorted(t, t / span**0.5, "right") - 1).clip(0)
    after = np.searchsorted(t, t * span**0.5).clip(max=len(t) - 1)

    def secant(rising: np.ndarray, falling: np.ndarray) -> np.ndarray:
        return (rising[..., after] - falling[..., before]) / np.log(t[after] / t[before])

    slopes = _slopes(result.sel(t=t), metric, secant, lambda logs: secant(logs, logs), ["t"])
    return slopes.assign_attrs(long_name=f"local slope of log {metric} against log t")


def _metric(result: xr.Dataset, metric: str | None) -> str:
    names = [*metrics_of(result), *map(str, result.data_vars)]
    return checks.choice("metric", metric or names[0], dict.fromkeys(names))


@np.errstate(all="ignore")
def _slopes(
    result: xr.Dataset, metric: str, slope: Slope, estimate: Callable, dims: list[str]
) -> xr.DataArray:
    def of(function: Callable, *names: str, source: xr.Dataset = result) -> xr.DataArray:
        arrays = [source[name] for name in names]
        found = xr.apply_ufunc(
            lambda *values: function(*map(np.log, values)),
            *arrays,
            input_core_dims=[["t"]] * len(arrays),
            output_core_dims=[dims],
        )
        return found.transpose(*(dim for dim in arrays[0].dims if dim in found.dims))

    value = of(estimate, metric)
    value = value.where(np.isfinite(value)).rename("slope")
    if metric not in metrics_of(result):
        return with_errors(value, result, *[np.nan] * 3)
    own = result[[name for end in ("", "_se", "_low", "_high") if (name := metric + end) in result]]
    try:
        found = derive(own, lambda r: of(lambda logs: slope(logs, logs), metric, source=r))
    except NoGroups:
        return with_errors(value, result, *[np.nan] * 3)

    # Where half of the seeds have no event, the rounds' own intervals still bound the slope.
    ends = f"{metric}_low", f"{metric}_high"
    least, most = (of(slope, *names).values for names in (ends, ends[::-1]))
    open_ended = ~np.isfinite(found["se"].values)
    low = np.where(open_ended, np.fmax(least, -np.inf), found["low"].values)
    high = np.where(open_ended, np.fmin(most, np.inf), found["high"].values)
    se = np.where(value.isnull(), np.nan, np.where(open_ended, np.inf, found["se"].values))
    return with_errors(value, result, se, np.fmin(low, value.values), np.fmax(high, value.values))
