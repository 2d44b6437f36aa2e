"""Figures of estimates against exact values."""

import itertools
import json
import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxcollapse import checks

from .tables import cell_text, metrics_of

MAX_PANELS = 36
_MOST_IN_LEGEND = 8
_MOST_MARKERS = 80
_MOST_RUNS = 30
_MARKERS = "os^Dv<>p"
_GUIDE_STYLES = ("--", ":", "-.")
_COLOURS = ListedColormap(plt.get_cmap("viridis")(np.linspace(0, 0.8, 256)))
_SYMBOLS = {"alpha": "α", "epsilon": "ε", "t": "round t"}


def plot(result: xr.Dataset, ax: Any = None, *, metric: str | None = None) -> Figure:
    """Draw a metric's estimates (dots) with their 95% bands against its exact values (lines).

    Colour shows ``alpha``, or else the first swept field, and each further field makes panels.
    A result with one round is drawn against its first numeric field.

    Args:
        result: From ``jc.sweep`` or ``jc.trajectories``, or a selection of one.
        ax: Where to draw: one axes for everything, or one for each panel.
        metric: By default the main one.
    """
    metrics = metrics_of(result)
    preferred = [name for name in metrics if "plot" in result[name].attrs]
    metric = checks.choice("metric", metric or [*preferred, *metrics][0], metrics)
    x, colour, panel_dims = _roles(result, metric)
    result = (result if x in result.dims else result.expand_dims(x)).sortby(x)
    panels = [dict(zip(panel_dims, i)) for i in np.ndindex(*(result.sizes[d] for d in panel_dims))]
    axes = _axes(ax, [result.sizes[dim] for dim in panel_dims])
    labels = result[colour].values if colour else np.array([None])
    colours, scale = _colours(labels)
    log = _wants_log(result[metric])

    shared = len(axes) < len(panels)
    legend: dict[str, Any] = {}
    for panel, axis, marker in zip(panels, itertools.cycle(axes), itertools.cycle(_MARKERS)):
        marker = marker if shared else "o"
        for i, shade in enumerate(colours):
            curve = result.isel(panel | ({colour: i} if colour else {}))
            legend |= _draw(axis, curve, metric, x, log, shade, marker)
        title = _caption(result.isel(panel), panel_dims)
        if shared:
            legend[title] = Line2D([], [], color="0.3", marker=marker, linestyle="", markersize=4)
        else:
            axis.set_title(
                title.replace(", ", "\n", len(panel_dims) - 1), parse_math=False, fontsize=10
            )
    for axis in axes:
        _scale(axis, result, metric, x, log)
        if ax is None:
            axis.label_outer()

    figure: Any = axes[0].get_figure(root=True)
    if colour and scale:
        bar = figure.colorbar(scale, ax=axes, aspect=30, pad=0.02)
        bar.set_label(_SYMBOLS.get(colour, colour), parse_math=False)
    elif colour:
        names = (_caption(result.isel({colour: i}), [colour]) for i in range(len(labels)))
        legend = {name: Patch(color=shade) for name, shade in zip(names, colours)} | legend
    _finish(figure, axes, legend, result, own_figure=ax is None)
    return figure


def _roles(result: xr.Dataset, metric: str) -> tuple[str, str | None, list[str]]:
    """The dimensions for the horizontal axis, for colour, and for panels."""
    dims = [str(dim) for dim in result[metric].dims if dim not in ("t", "seed")]
    dims.sort(key=lambda dim: (dim != "alpha", result.sizes[dim] == 1))
    numeric = [dim for dim in dims if result[dim].dtype.kind in "if" and result.sizes[dim] > 1]
    x = numeric[0] if result["t"].size == 1 and numeric else "t"
    if x != "t":
        dims = [dim for dim in dims if dim != x] + ["t"] * ("t" in result.dims)
    return x, dims[0] if dims else None, dims[1:]


def _axes(given: Any, shape: list[int]) -> list[Axes]:
    count = math.prod(shape)
    if count > MAX_PANELS:
        raise ValueError(
            f"The plot would have {count} panels; the limit is {MAX_PANELS}. "
            "Pick some with result.sel(...)."
        )
    if given is not None:
        axes = list(np.ravel(given))
        if len(axes) not in (1, count):
            raise ValueError(f"ax must be one axes or {count}, one per panel; got {len(axes)}.")
        return axes
    columns = shape[-1] if len(shape) > 1 and 1 < shape[-1] <= 5 else count
    columns = columns if columns <= 5 else next((n for n in (4, 3, 5) if count % n == 0), 4)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(3.3 * columns + 2.7, 2.9 * rows + 1.2), layout="constrained")
    first = figure.add_subplot(rows, columns, 1)
    rest = (
        figure.add_subplot(rows, columns, i + 1, sharex=first, sharey=first)
        for i in range(1, count)
    )
    return [first, *rest]


def _colours(labels: np.ndarray) -> tuple[list[Any], ScalarMappable | None]:
    """A colour for each label, and a scale for them if a legend would be too long."""
    if labels.dtype.kind not in "if":
        return [f"C{i}" for i in range(len(labels))], None
    if len(labels) <= _MOST_IN_LEGEND:
        return list(_COLOURS(np.argsort(np.argsort(labels)) / max(len(labels) - 1, 1))), None
    wide = labels.min() > 0 and np.median(labels) < labels.max() / 10
    scale = ScalarMappable((LogNorm if wide else Normalize)(labels.min(), labels.max()), _COLOURS)
    return list(scale.to_rgba(labels)), scale


def _draw(
    ax: Axes, curve: xr.Dataset, metric: str, x: str, log: bool, colour: Any, marker: str
) -> dict:
    """Draw one cell, and return the legend's entries for what it showed."""
    at = curve[x].values
    if "seed" in curve[metric].dims or f"{metric}_low" not in curve:
        runs = curve[metric].transpose(x, ...).values.reshape(len(at), -1)[:, :_MOST_RUNS]
        ax.plot(at, runs, color=colour, linewidth=0.6, alpha=0.6)
        return {"one run": Line2D([], [], color="0.3", linewidth=0.6)}

    estimate, low, high = (curve[metric + suffix].values for suffix in ("", "_low", "_high"))
    shown = estimate > 0 if log else np.isfinite(estimate)
    # An open-ended interval is drawn far past the edge of the axes.
    low, high = np.clip([low, high], -1e6 * np.abs(estimate) - 1e6, 1e6 * np.abs(estimate) + 1e6)
    ax.fill_between(at, low, high, where=shown, color=colour, alpha=0.22, linewidth=0)
    dots = np.flatnonzero(shown)
    if len(dots) > _MOST_MARKERS:  # Thin them out evenly, on a linear and on a log axis.
        picks = np.geomspace(1, len(dots), _MOST_MARKERS // 2), np.linspace(1, len(dots), 20)
        dots = dots[np.unique(np.concatenate(picks).astype(int)) - 1]
    ax.plot(at[dots], estimate[dots], color=colour, marker=marker, markersize=3, linestyle="")
    if len(at) == 1:
        ax.vlines(at, low, high, color=colour)
    if log and not shown.any():  # No events: all that is known is a limit.
        ax.plot(at, high, color=colour, marker="v", markerfacecolor="none", linestyle="")
    legend = {
        "estimate, 95% band": Line2D([], [], color="0.3", marker="o", markersize=3, linestyle="")
    }

    lines: dict[str, Any] = {f"{metric}_exact": ("exact", "-")}
    guides = (name for name in curve if curve[name].attrs.get("guide_for") == metric)
    for name, linestyle in zip(guides, itertools.cycle(_GUIDE_STYLES)):
        lines[str(name)] = curve[name].attrs["long_name"], linestyle
    for name, (label, linestyle) in lines.items():
        values = curve[name].values if name in curve else np.array(np.nan)
        values = np.where(values > 0, values, np.nan) if log else values
        if np.isfinite(values).any():
            tick = "_" if len(at) == 1 else ""
            ax.plot(at, values, color=colour, linestyle=linestyle, linewidth=1, marker=tick)
            legend[label] = Line2D([], [], color="0.3", linestyle=linestyle, linewidth=1)
    return legend


def _wants_log(estimates: xr.DataArray) -> bool:
    if (scale := estimates.attrs.get("scale", "auto")) != "auto":
        return scale == "log"
    return bool(0 < 30 * estimates.min() < estimates.max())


def _scale(ax: Axes, result: xr.Dataset, metric: str, x: str, log: bool) -> None:
    """Frame the estimates and guides. Exact values can fall far below what a sample can show."""
    at = result[x].values
    if (
        at.size > 1
        and at.min() >= 0
        and (x == "t" or at.min() > 0)
        and at.max() > 30 * max(at.min(), 1)
    ):
        if at.min() == 0:
            ax.set_xscale("symlog", linthresh=1, linscale=0.4)
            ax.set_xlim(-0.15, at.max() * 1.3)
        else:
            ax.set_xscale("log")

    guides = [str(name) for name in result if result[name].attrs.get("guide_for") == metric]
    values, floors = (
        np.concatenate([[], *(result[name].values.ravel() for name in names if name in result)])
        for names in ([metric], guides)
    )
    if log:
        if not (values > 0).any() and f"{metric}_high" in result:
            values = result[f"{metric}_high"].values.ravel()
        if (values := values[(values > 0) & np.isfinite(values)]).size:
            values = np.append(values, floors[floors > values.min() / 30])
            margin = max((values.max() / values.min()) ** 0.05, 1.2)
            ax.set_yscale("log")
            ax.set_ylim(values.min() / margin, values.max() * margin)
    else:
        limits = [
            result[k].values.ravel() for k in (f"{metric}_low", f"{metric}_high") if k in result
        ]
        values = np.concatenate([values, floors, *limits])
        if (values := values[np.isfinite(values)]).size:
            margin = np.ptp(values) / 20 or 0.5
            ax.set_ylim(values.min() - margin, values.max() + margin)
    ax.set_xlabel(_SYMBOLS.get(x, x), parse_math=False)
    name = result[metric].attrs.get("long_name", metric)
    ax.set_ylabel(name if len(name) <= 40 else textwrap.fill(name, 36), parse_math=False)
    ax.grid(alpha=0.25, linewidth=0.5)


def _caption(result: xr.Dataset, names: list[str]) -> str:
    return ", ".join(f"{_SYMBOLS.get(k, k)} = {cell_text(result[k].item())}" for k in names)


def _finish(
    figure: Figure, axes: list[Axes], entries: dict, result: xr.Dataset, own_figure: bool
) -> None:
    owner: Any = figure if own_figure else axes[0]
    options: dict[str, Any] = {"loc": "outside right center"} if own_figure else {}
    if own_figure and len(figure.axes) > len(axes):  # A colour bar has that place.
        options = {"loc": "outside lower center", "ncols": 4}
    legend = owner.legend(
        entries.values(), [""] * len(entries), frameon=False, fontsize=8, **options
    )
    for text, label in zip(legend.get_texts(), entries):
        text.set(text=label, parse_math=False)
    if own_figure:
        fixed = json.loads(result.attrs.get("specification", "{}")).get("fixed", {})
        single = [str(name) for name in result.coords if result[name].ndim == 0]
        telling = ["alpha", "n", *(name for name in fixed if " vs " in str(fixed[name]))]
        shown = [name for name in single if name not in fixed or name in telling]
        parts = [_caption(result, shown), f"{result.attrs.get('seeds', 0):,} seeds"]
        parts += [] if result.attrs.get("complete", True) else ["unfinished"]
        title = f"{result.attrs.get('process', '')}: {', '.join(filter(None, parts))}"
        figure.suptitle(title, parse_math=False, fontsize=11)
