"""One quantity of a result in a standard form, which plots and tables read.

The quantity is a metric, its quantiles or histogram, or what ``jc.derive`` returned. A series is a
dataset, so that one selection applies to all of its variables. Their names are in brackets, which
no field's can be.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from jaxcollapse import checks
from jaxcollapse.results import metrics_of

if TYPE_CHECKING:
    import xarray as xr

ESTIMATE, SE, LOW, HIGH, EXACT = "(estimate)", "(se)", "(low)", "(high)", "(exact)"
QUANTILE, HISTOGRAM, GUIDE = "(quantile)", "(histogram)", "(guide) "
_SUFFIXES = {ESTIMATE: "", SE: "_se", LOW: "_low", HIGH: "_high", EXACT: "_exact"}
_DISTRIBUTIONS = {QUANTILE: "_quantile", HISTOGRAM: "_histogram"}


def quantities(result: xr.Dataset) -> list[str]:
    """The metrics in a result, the main one first, and then their quantiles and histograms."""
    if not (metrics := metrics_of(result)):
        raise ValueError(f"The selection has none of the metrics {result.attrs['metrics']}.")
    extras = (name + suffix for name in metrics for suffix in _DISTRIBUTIONS.values())
    return list(dict.fromkeys([*metrics, *(name for name in extras if name in result)]))


def of_metric(result: xr.Dataset, metric: str) -> xr.Dataset:
    """A metric with its interval, exact values, guides, quantiles and histogram, if it has them."""
    checks.choice("metric", metric, quantities(result))
    names = {key: metric + suffix for key, suffix in (_SUFFIXES | _DISTRIBUTIONS).items()}
    for name, variable in result.data_vars.items():
        if variable.attrs.get("guide_for") == metric:
            names[GUIDE + variable.attrs.get("long_name", name)] = str(name)
    names = {name: key for key, name in names.items() if name in result.data_vars}
    series = result[list(names)].rename_vars(names)
    label = series[ESTIMATE].attrs.get("long_name", metric)
    # A label such as "error, E L(fₜ)" names a mean, and would be wrong for single runs.
    of_runs = f"{metric} of one run" if re.search(r"\bE[ ‖]|^mean of", label) else label
    if HISTOGRAM in series:
        series[HISTOGRAM] = series[HISTOGRAM].assign_attrs(long_name=of_runs)
    label = of_runs if "seed" in series.coords else label
    return series.assign({ESTIMATE: series[ESTIMATE].assign_attrs(long_name=label)})


def of_array(array: xr.DataArray) -> xr.Dataset:
    """An array, with its coordinates ``se``, ``low``, ``high`` and ``exact`` if it has them."""
    label = array.attrs.get("long_name", str(array.name or ""))
    series = array.assign_attrs(long_name=label).to_dataset(name=ESTIMATE)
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
