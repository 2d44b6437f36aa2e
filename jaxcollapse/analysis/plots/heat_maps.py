"""A quantity over two dimensions, or a histogram over one, in colour."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize

from jaxcollapse.analysis.series import ESTIMATE, HISTOGRAM

from . import curves, style
from .layout import Layout


def draw(axes: list[Axes], layout: Layout) -> None:
    """Draw each panel on its axes, with one colour bar for all."""
    series = layout.series
    name = ESTIMATE if layout.y else HISTOGRAM
    label = style.text(series[name].attrs["long_name"])
    if not layout.y and series.sizes[layout.x] == 1:  # One histogram a panel needs no colour.
        for ax, panel in zip(axes, layout.panels):
            edges = style.set_axis(ax, "x", "", _bin_edges(panel))
            ax.stairs(panel[name].values.ravel(), edges, fill=True)
            ax.set(xlabel=label, ylabel="share of runs")
        return
    values = series[name].values
    log = style.wants_log(values, series[name].attrs.get("scale", "auto") if layout.y else "log")
    shown = values[np.isfinite(values) & (values > 0 if log else True)]
    norm = (LogNorm if log else Normalize)(*((shown.min(), shown.max()) if shown.size else (0, 1)))

    for ax, panel in zip(axes, layout.panels):
        at = style.set_axis(ax, "x", layout.x, series[layout.x].values)
        if layout.y:
            rows = _edges(ax.yaxis, style.set_axis(ax, "y", layout.y, series[layout.y].values))
        else:
            rows = _bin_edges(panel)
            style.set_axis(ax, "y", "", rows)
            ax.set_ylabel(label, wrap=True)
        cells = panel[name].transpose(..., layout.x).values
        mesh = ax.pcolormesh(_edges(ax.xaxis, at), rows, cells, norm=norm, rasterized=True)
        if not layout.y:
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
            keys = curves.quantiles(ax, at, panel.transpose(layout.x, ...), "red", fan=False)
            for text, look in keys.items():
                ax.plot([], [], label=text, **look)
    bar = axes[0].figure.colorbar(mesh, ax=axes, aspect=30, pad=0.02)
    bar.set_label(label if layout.y else "share of runs", wrap=True)


def _edges(axis: Axis, centres: np.ndarray) -> np.ndarray:
    """Cell boundaries that lie halfway between the centres, on the axis's own scale."""
    scale = axis.get_transform()
    x = scale.transform(centres.astype(float)[:, None]).ravel()
    x = np.r_[2 * x[0] - x[1], x, 2 * x[-1] - x[-2]] if len(x) > 1 else x[0] + np.arange(-1, 2)
    return scale.inverted().transform((x[1:] + x[:-1])[:, None] / 2).ravel()


def _bin_edges(panel: xr.Dataset) -> np.ndarray:
    """A histogram's edges. An open-ended bin is drawn as wide as its neighbour."""
    (dim,) = set(panel[HISTOGRAM].dims) - set(panel[ESTIMATE].dims)
    edges = np.append(panel[f"{dim}_left"].values, panel[f"{dim}_right"].values[-1])
    inner = edges[np.isfinite(edges)]
    widths = np.diff(inner) if len(inner) > 1 else [1]
    return edges.clip(inner[0] - widths[0], inner[-1] + widths[-1])
