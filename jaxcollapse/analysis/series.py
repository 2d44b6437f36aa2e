"""One quantity of a result in a standard form, which plots and tables read.

The quantity is a metric, its quantiles or histogram, or what ``jc.derive`` returned. A series is a
dataset, so that one selection applies to all of its variables. Their names are in brackets, which
no field's can be.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import numpy as np

from jaxcollapse import checks

if TYPE_CHECKING:
    import xarray as xr

ESTIMATE, SE, LOW, HIGH, EXACT = "(estimate)", "(se)", "(low)", "(high)", "(exact)"
QUANTILE, HISTOGRAM, GUIDE = "(quantile)", "(histogram)", "(guide) "
_SUFFIXES = {ESTIMATE: "", SE: "_se", LOW: "_low", HIGH: "_high", EXACT: "_exact"}
_DISTRIBUTIONS = {QUANTILE: "_quantile", HISTOGRAM: "_histogram"}


def quantities(result: xr.Dataset) -> list[str]:
    """The metrics in a result, the main one first, and then their quantiles and histograms."""
    if "metrics" not in getattr(result, "attrs", ()):
        raise TypeError(
            "result must come from jc.sweep or jc.derive, or be a selection of one; got a "
            f"{type(result).__name__} without its attributes."
        )
    metrics = json.loads(result.attrs["metrics"])
    names = metrics + [name + suffix for name in metrics for suffix in _DISTRIBUTIONS.values()]
    if not (found := [name for name in dict.fromkeys(names) if name in result]):
        raise ValueError(f"The result has none of its metrics left: {', '.join(metrics)}.")
    return found


def of_metric(result: xr.Dataset, metric: str) -> xr.Dataset:
    """A metric with its interval, exact values, guides, quantiles and histogram, if it has them."""
    checks.choice("metric", metric, quantities(result))
    names = {key: metric + suffix for key, suffix in (_SUFFIXES | _DISTRIBUTIONS).items()}
    for name, variable in result.data_vars.items():
        if variable.attrs.get("guide_for") == metric:
            names[GUIDE + variable.attrs.get("long_name", name)] = str(name)
    names = {name: key for key, name in names.items() if name in result.data_vars}
    series = result[list(names)].rename_vars(names)
    return series.assign({ESTIMATE: _named(series[ESTIMATE], metric)})


def of_array(array: xr.DataArray) -> xr.Dataset:
    """An array, with its coordinates ``se``, ``low``, ``high`` and ``exact`` if it has them."""
    series = _named(array, str(array.name or "")).to_dataset(name=ESTIMATE)
    names = {"se": SE, "low": LOW, "high": HIGH}
    names = names if names.keys() <= array.coords.keys() - array.dims else {}
    names |= {"exact": EXACT} if "exact" in array.coords else {}
    return series.reset_coords(names).rename_vars(names).assign_attrs(array.attrs)


def seeds_text(series: xr.Dataset) -> str:
    """Such as "1,000 seeds", or "1,000 to 4,000 seeds" if cells differ."""
    if (counts := series.coords.get("seeds", series.attrs.get("seeds"))) is None or not np.size(
        counts
    ):
        return ""
    ends = dict.fromkeys(f"{int(end(counts)):,}" for end in (np.min, np.max))
    return f"{' to '.join(ends)} seeds"


def _named(array: xr.DataArray, name: str) -> xr.DataArray:
    return array.assign_attrs(long_name=array.attrs.get("long_name", name))
