"""Figures of results. ``layout`` decides what goes where; ``curves`` and ``heat_maps`` draw."""

import json
import re
from collections.abc import Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxcollapse import checks
from jaxcollapse.analysis.series import HISTOGRAM, seeds_text

from . import curves, heat_maps, style
from .layout import arrange, make_axes


def plot(
    result: xr.Dataset | xr.DataArray,
    ax: Any = None,
    *,
    metric: str | None = None,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    guides: Mapping[str, Any] | None = None,
    errors: str = "band",
) -> Figure:
    r"""Draw estimates (dots) with their 95% intervals, beside the exact values (lines).

    A metric's quantiles are drawn as a fan, and its histogram as a heat map. The style is that
    of ``rcParams``, and the figure saves without Type 3 fonts.

    Args:
        result: From ``jc.sweep``, ``jc.compare``, ``jc.trajectories``, ``jc.derive`` or
            ``jc.fit_slope``, or a selection of one.
        ax: Where to draw: one axes for everything, or one for each panel. By default, a new figure.
        metric: By default one with a histogram, or else the main one.
        x: The dimension on the horizontal axis. By default ``t``, or with one round the first
            numeric field. With another ``x``, the last of more than eight rounds is shown.
        y: A dimension for the vertical axis, which makes the plot a heat map.
        hue: The dimension in colour. By default ``alpha``, or else the first swept field.
        col: The dimension across the panels. Any that is left over makes panels too.
        guides: More lines, by label: numbers, or expressions such as ``1 / result["t"]``.
        errors: How to draw intervals: ``"band"`` or ``"bars"``.

    Returns:
        The Matplotlib figure.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000)
        >>> figure = jc.plot(result, guides={"no synthetic data": 1 / result["t"]})
        >>> print(*figure.axes[0].get_legend_handles_labels()[1], sep="; ")
        $\alpha{}$ = 0; $\alpha{}$ = 0.9; exact; no synthetic data
    """
    bars = checks.choice("errors", errors, ("band", "bars")) == "bars"
    layout = arrange(result, metric, guides, x=x, y=y, hue=hue, col=col)
    axes, panels = make_axes(ax, layout), layout.panels
    figure: Any = axes[0].get_figure(root=True)
    swept, fixed = _single_fields(layout.series)

    if heat_map := bool(layout.y or HISTOGRAM in layout.series):
        heat_maps.draw(axes, layout)
    else:
        groups = [[panel] for panel in panels] if len(axes) == len(panels) else [panels]
        name = style.caption(layout.series, swept) if ax is not None else ""
        for axis, group in zip(axes, groups):
            curves.draw(axis, layout, group, bars, name or "estimate")
        if layout.hue and (scale := curves.colour_scale(layout)):
            bar = axes[0].figure.colorbar(scale, ax=axes, aspect=30, pad=0.02)
            bar.set_label(style.dimension_label(layout.hue))
    if layout.facets and len(axes) == len(panels):
        for axis, panel in zip(axes, panels):
            size = style.preferred("axes.titlesize", "medium")
            title = style.part_caption(layout.series, panel, layout.facets, "\n")
            axis.set_title(title, fontsize=size)
    _legend(axes, outside=ax is None and (len(axes) > 1 or heat_map))
    if ax is None:
        lone = [layout.x] * (
            layout.series.sizes[layout.x] == 1 and layout.x in layout.series.coords
        )
        _title(figure, layout.series.squeeze(lone), [*swept, *fixed, *lone])
        for axis in axes:
            axis.label_outer()
    style.embed_truetype(figure)
    return figure


def _single_fields(series: xr.Dataset) -> tuple[list[str], list[str]]:
    """Coordinates with one value that are worth naming: those selected, and those never swept."""
    fixed = json.loads(series.attrs.get("specification", "{}")).get("fixed")
    single = [str(k) for k, value in series.coords.items() if not value.ndim and k != "seeds"]
    telling = [k for k in single if k in ("alpha", "n", "t") or " vs " in str(series[k].item())]
    selected = [] if fixed is None else [name for name in single if name not in fixed]
    return selected, [name for name in telling if name not in selected]


def _legend(axes: list[Axes], outside: bool) -> None:
    entries = {k: v for ax in axes for v, k in zip(*ax.get_legend_handles_labels())}
    if not entries:
        return
    owner: Any = axes[0].figure if outside else axes[0]
    options: dict[str, Any] = {
        "frameon": style.preferred("legend.frameon", False),
        "fontsize": style.preferred("legend.fontsize", "small"),
    }
    if outside:  # At most as many columns as fit the figure's width.
        inches = 0.6 + 0.065 * max(len(re.sub(r"\\[a-z]+|[${}]", "", label)) for label in entries)
        columns = max(1, int(owner.get_figwidth() / inches))
        options |= {"loc": "outside lower center", "ncols": columns}
    owner.legend(entries.values(), entries.keys(), **options)


def _title(figure: Figure, series: xr.Dataset, fields: list[str]) -> None:
    parts = [style.caption(series, fields), seeds_text(series)]
    parts += [] if series.attrs.get("complete", True) else ["unfinished"]
    halves = style.text(series.attrs.get("process", "")), "; ".join(filter(None, parts))
    size = style.preferred("figure.titlesize", "medium")
    figure.suptitle(": ".join(filter(None, halves)), fontsize=size, wrap=True)
