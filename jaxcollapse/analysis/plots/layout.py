"""What goes where: the role of each dimension, and the grid of panels."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxcollapse import checks
from jaxcollapse.analysis.series import (
    ESTIMATE,
    GUIDE,
    HISTOGRAM,
    of_array,
    of_metric,
    quantities,
)

from .style import MOST_IN_LEGEND, preferred

MAX_PANELS = 36


class Layout(NamedTuple):
    """A series, and the dimensions on each axis, in colour, and across the panels."""

    series: xr.Dataset
    x: str
    y: str | None
    hue: str | None
    facets: list[str]

    @property
    def panels(self) -> list[xr.Dataset]:
        indices = np.ndindex(*(self.series.sizes[dim] for dim in self.facets))
        return [self.series.isel(dict(zip(self.facets, index))) for index in indices]


def arrange(
    result: Any,
    metric: str | None = None,
    guides: Mapping[str, Any] | None = None,
    **roles: str | None,
) -> Layout:
    """Check ``plot``'s arguments, and give a role to each dimension that has none."""
    series = _series(result, metric)
    for label, values in (guides or {}).items():
        series[GUIDE + label] = _guide(label, values, series[ESTIMATE])
    given = {role: dim for role, dim in roles.items() if dim is not None}
    estimate = series[ESTIMATE]
    if not estimate.size:
        raise ValueError(f"The selection is empty: its sizes are {dict(estimate.sizes)}.")
    single = [str(name) for name, value in estimate.coords.items() if not value.ndim]
    for role, dim in given.items():
        checks.choice(role, dim, [*map(str, estimate.dims), *single])
    if len(set(given.values())) < len(given):
        raise ValueError(f"Each of x, y, hue and col needs a dimension of its own, got {given}.")
    if {"y", "hue"} <= given.keys():
        raise ValueError("hue cannot go with y: a heat map's colour is the value. Use col.")

    free = [str(dim) for dim in estimate.dims if dim not in (*given.values(), "seed")]
    series = series.squeeze([dim for dim in free if series.sizes[dim] == 1])
    free = sorted((d for d in free if d in series.dims), key=lambda d: (d != "t", d != "alpha"))
    if "x" not in given:
        numeric = [dim for dim in free if series[dim].dtype.kind in "iuf"]
        spare = [name for name in ("t", "alpha", *single) if name in series.coords]
        spare = [name for name in spare if name not in given.values() and not series[name].ndim]
        given["x"] = [*numeric, *free, *spare, "cell"][0]
    free = [dim for dim in free if dim != given["x"]]
    if "t" in free and series.sizes["t"] > MOST_IN_LEGEND:
        series = series.isel(t=np.argmax(series["t"].values))
        free.remove("t")
    series = series.expand_dims([dim for dim in given.values() if dim not in series.dims])
    if given.keys() & {"y", "hue"}:
        series = series.drop_vars(HISTOGRAM, errors="ignore")
    elif free and HISTOGRAM not in series:
        given["hue"] = free.pop(0)
    if "y" in given and "seed" in series.dims and "seed" not in given.values():
        raise ValueError(f"y={given['y']!r} needs one value a cell. Pick a seed, or use jc.sweep.")

    facets = [*free, given["col"]] if "col" in given else free
    if (count := math.prod(series.sizes[dim] for dim in facets)) > MAX_PANELS:
        raise ValueError(
            f"The plot would have {count:,} panels, over {' and '.join(facets)}; the limit is "
            f"{MAX_PANELS}. Put one on x, y or hue, or pick some with result.sel(...)."
        )
    axes = [given[role] for role in ("x", "y") if role in given]
    series = series.sortby(
        [d for d in axes if d in series.coords and series[d].dtype.kind in "iuf"]
    )
    return Layout(series, given["x"], given.get("y"), given.get("hue"), facets)


def make_axes(given: Any, layout: Layout) -> list[Axes]:
    """The user's axes, or a new figure's. The last facet runs across, if it fits."""
    shape = [layout.series.sizes[dim] for dim in layout.facets]
    count = math.prod(shape)
    if given is not None:
        axes = list(np.ravel(given))
        if not all(isinstance(ax, Axes) for ax in axes):
            raise TypeError(f"ax must be Matplotlib axes, got {checks.show(given)}.")
        if len(axes) != count and (len(axes) > 1 or layout.y or HISTOGRAM in layout.series):
            raise ValueError(f"ax must be {count} axes, one for each panel; got {len(axes)}.")
        return axes
    columns = shape[-1] if len(shape) > 1 and 1 < shape[-1] <= 5 else count
    columns = columns if columns <= 5 else next((n for n in (4, 3, 5) if count % n == 0), 4)
    rows = math.ceil(count / columns)
    roomy = (3.2 * columns + 2.2, 2.7 * rows + 1.1) if count > 1 else None
    figure = plt.figure(figsize=preferred("figure.figsize", roomy), layout="constrained")
    first = figure.add_subplot(rows, columns, 1)
    shared = {"sharex": first, "sharey": first}
    return [first, *(figure.add_subplot(rows, columns, i + 1, **shared) for i in range(1, count))]


def _series(result: Any, metric: str | None) -> xr.Dataset:
    if isinstance(result, xr.DataArray):
        if metric not in (None, result.name):
            raise ValueError(f"metric {metric!r} needs a whole result, and this is one array.")
        return of_array(result)
    names = quantities(result)
    binned = [name for name in names if f"{name}_histogram" in names]
    marked = [name for name in names if "plot" in result[name].attrs]
    metric = metric or [*binned, *marked, *names][0]
    whole = str(metric).removesuffix("_histogram")
    return of_metric(result, whole if whole in binned else metric)


def _guide(label: str, values: Any, estimate: xr.DataArray) -> xr.DataArray:
    if not (isinstance(values, xr.DataArray) or checks.is_number(values)):
        raise TypeError(
            f"guides[{label!r}] must be a number, or an expression of the result's coordinates "
            f"such as 1 / result['t']; got {checks.show(values)}."
        )
    guide = xr.DataArray(values).reset_coords(drop=True)
    if extra := set(guide.dims) - set(estimate.dims):
        raise ValueError(f"guides[{label!r}] varies with {extra.pop()}, which the plot lacks.")
    return guide
