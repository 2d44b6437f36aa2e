"""The rate at which a metric falls."""

import numpy as np
import xarray as xr

from jaxcollapse import checks

from .tables import metrics_of


def fit_slope(
    result: xr.Dataset, between: tuple[float, float] | None = None, metric: str | None = None
) -> xr.DataArray:
    """The least-squares slope of log(metric) against log(t) in each cell: -1 for a rate of 1/t.

    Every stretch of log(t) has the same weight, however densely it was recorded. A cell whose
    estimate ends at zero has fallen faster than the seeds can show, and gets -inf. Any other cell
    with an estimate that is not positive gets NaN.

    Args:
        result: From ``jc.sweep``.
        between: The first and last round to use. By default, the last two decades.
        metric: By default the main one. ``"mse_exact"`` and the like are accepted too.
    """
    names = [*metrics_of(result), *map(str, result.data_vars)]
    values = result[checks.choice("metric", metric or names[0], dict.fromkeys(names))]
    t = np.atleast_1d(result["t"])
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
    weights = np.gradient(x)
    x -= np.average(x, weights=weights)
    values = values.sel(t=t)
    slopes = np.log(values.where(values > 0)).dot(
        xr.DataArray(weights * x / (weights @ x**2), {"t": t})
    )
    vanished = (values.isel(t=0) > 0) & (values.isel(t=-1) == 0)
    return slopes.where(~vanished, -np.inf).rename("slope").drop_attrs()
