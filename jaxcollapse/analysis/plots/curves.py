"""A quantity against one dimension: estimates, intervals, quantile fans, theory and single runs."""

import itertools
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize

from jaxcollapse.analysis.series import ESTIMATE, EXACT, GUIDE, HIGH, LOW, QUANTILE

from . import style
from .layout import Layout

_MOST_MARKERS = 80
_MOST_RUNS = 30
_MARKERS = "os^Dv<>p"
_GUIDE_STYLES = ("--", ":", "-.")


def colour_scale(layout: Layout) -> ScalarMappable | None:
    """A scale for ``hue``, if it is numeric and has too many values for a legend."""
    if layout.hue is None or not style.is_numeric(values := layout.series[layout.hue].values):
        return None
    if len(values) <= min(style.MOST_IN_LEGEND, len(mpl.rcParams["axes.prop_cycle"])):
        return None
    norm = LogNorm if values.min() > 0 and style.is_geometric(values) else Normalize
    return ScalarMappable(norm(values.min(), values.max()))


def draw(ax: Axes, layout: Layout, panels: list[xr.Dataset], bars: bool, name: str) -> None:
    """Draw panels on one axes, where markers tell them apart. ``name`` labels a lone curve."""
    at = style.set_axis(ax, "x", layout.x, layout.series[layout.x].values)
    frame, log = _frame(layout.series)
    ax.set_ylabel(style.text(layout.series[ESTIMATE].attrs["long_name"]), wrap=True)
    if log:
        ax.set_yscale("log")
    limits = ax.dataLim.frozen()
    categorical = not style.is_numeric(layout.series[layout.x])
    bars = bars or len(at) == 1 or QUANTILE in layout.series or categorical

    keys: dict[str, dict[str, Any]] = {}
    looks = _looks(ax, layout, name)
    for panel, marker in zip(panels, itertools.cycle(_MARKERS)):
        shared = {"marker": marker} if len(panels) > 1 else {}
        if shared:
            keys[style.part_caption(layout.series, panel, layout.facets)] = _dots() | shared
        for i, look in enumerate(looks):
            curve = panel.isel({layout.hue: i} if layout.hue else {}).transpose(layout.x, ...)
            look = look | shared | ({} if panel is panels[0] else {"label": None})
            if "seed" in curve.dims and layout.x != "seed":
                _runs(ax, at, curve, look)
            else:
                _estimates(ax, at, curve, log, bars, look)
            keys |= quantiles(ax, at, curve, look["color"], fan=True)
            keys |= _theory(ax, at, curve, log, look["color"], panel, layout.hue, first=i == 0)
    for label, look in keys.items():  # Empty lines, so that ax.legend() finds these too.
        label = " " * label.startswith("_") + label  # A legend leaves out what starts with _.
        ax.plot([], [], **{"color": style.neutral(), "marker": ""} | look, label=label)

    # Frame the estimates only: exact values and open intervals can lie far outside.
    ax.dataLim = limits
    ax.update_datalim([(x, y) for x in (at.min(), at.max()) for y in frame])
    ax.autoscale_view()


def quantiles(ax: Axes, at: np.ndarray, curve: xr.Dataset, colour: Any, fan: bool) -> dict:
    """Draw the levels in pairs from the outside in, and return the legend's entries."""
    if QUANTILE not in curve:
        return {}
    values = curve[QUANTILE]
    values = values.sortby("level") if "level" in values.dims else values.expand_dims("level", -1)
    names = [f"{100 * level:g}%" for level in values["level"].values]
    keys: dict[str, dict[str, Any]] = {}
    key: dict[str, Any]
    for i in range(len(names) // 2):
        pair = values.values[:, [i, -1 - i]]
        if fan:
            ax.fill_between(at, *pair.T, color=colour, alpha=0.16, linewidth=0)
            key = {"linewidth": 7, "linestyle": "-", "alpha": 1 - 0.84 ** (i + 1)}
        else:
            key = _line(_GUIDE_STYLES[i % len(_GUIDE_STYLES)]) | {"color": colour}
            ax.plot(at, pair, **key)
        keys[style.text(f"{names[i]} to {names[-1 - i]} of runs")] = key
    if len(names) % 2:
        middle, key = (
            len(names) // 2,
            _line("-." if fan else "-") | ({} if fan else {"color": colour}),
        )
        ax.plot(at, values.values[:, middle], **{"color": colour} | key)
        keys[style.text("median" if names[middle] == "50%" else f"{names[middle]} quantile")] = key
    return keys


def _dots() -> dict[str, Any]:
    size = 0.3 * mpl.rcParams["font.size"]
    return {"linestyle": "", "markersize": style.preferred("lines.markersize", size)}


def _line(linestyle: str) -> dict[str, Any]:
    width = style.preferred("lines.linewidth", 1)
    return {"linestyle": linestyle, "linewidth": width, "marker": ""}


def _looks(ax: Axes, layout: Layout, name: str) -> list[dict[str, Any]]:
    """The colour, marker and label of each curve. They continue the axes' property cycle."""
    hue, series = layout.hue, layout.series
    marker = style.preferred("lines.marker", "o")
    if hue and (scale := colour_scale(layout)):
        return [{"color": rgba, "marker": marker} for rgba in scale.to_rgba(series[hue].values)]
    count = series.sizes[hue] if hue else 1
    looks: list[dict[str, Any]] = []
    for i in range(count):
        (probe,) = ax.plot([], [])  # The only public way to advance the cycle.
        probe.remove()
        look = {"color": probe.get_color(), "marker": probe.get_marker()}
        if look["marker"] == "None":  # When colours repeat, the marker changes.
            repeats = sum(other["color"] == look["color"] for other in looks)
            look["marker"] = _MARKERS[repeats % len(_MARKERS)]
        label = style.part_caption(series, series.isel({hue: i}), [hue]) if hue else name
        looks.append(look | {"label": label})
    return looks


def _runs(ax: Axes, at: np.ndarray, curve: xr.Dataset, look: dict) -> None:
    runs = curve[ESTIMATE].values[:, :_MOST_RUNS]
    thin = {"linewidth": style.preferred("lines.linewidth", 0.6), "alpha": 0.6, "linestyle": "-"}
    lines = ax.plot(at, runs, color=look["color"], marker="" if len(at) > 1 else "_", **thin)
    lines[0].set_label(look.get("label"))


def _estimates(
    ax: Axes, at: np.ndarray, curve: xr.Dataset, log: bool, bars: bool, look: dict
) -> None:
    estimate, colour = curve[ESTIMATE].values, look["color"]
    shown = estimate > 0 if log else np.isfinite(estimate)
    dots = np.flatnonzero(shown)
    if len(dots) > _MOST_MARKERS:  # Thin them out evenly, on a linear and on a log axis.
        picks = np.geomspace(1, len(dots), _MOST_MARKERS // 2), np.linspace(1, len(dots), 20)
        dots = dots[np.unique(np.concatenate(picks).astype(int)) - 1]
    ax.plot(at[dots], estimate[dots], **_dots() | look)
    if LOW not in curve or HIGH not in curve:
        return
    far = 1e3 * np.abs(estimate[shown]).max(initial=0) or 1  # Open ends go past the axes' edge.
    low, high = (
        np.nan_to_num(curve[k].values, nan=np.nan, posinf=far, neginf=-far) for k in (LOW, HIGH)
    )
    if bars:
        reach = np.abs([estimate[dots] - low[dots], high[dots] - estimate[dots]])
        thin = {
            "elinewidth": 0.7,
            "capthick": 0.7,
            "capsize": style.preferred("errorbar.capsize", 2),
        }
        ax.errorbar(at[dots], estimate[dots], reach, fmt="none", ecolor=colour, **thin)
    else:
        ax.fill_between(at, low, high, where=shown, color=colour, alpha=0.22, linewidth=0)
    if log and not shown.any():  # No events: all that is known is an upper limit.
        ax.plot(at, high, color=colour, marker="v", markerfacecolor="none", linestyle="")


def _theory(
    ax: Axes,
    at: np.ndarray,
    curve: xr.Dataset,
    log: bool,
    colour: Any,
    panel: xr.Dataset,
    hue: str | None,
    first: bool,
) -> dict:
    """Draw the exact values and the guides, and return the legend's entries.

    A guide that all curves share is drawn once, in the neutral colour.
    """
    guides = [str(name) for name in curve.data_vars if str(name).startswith(GUIDE)]
    keys = {}
    for name, linestyle in {
        EXACT: "-",
        **dict(zip(guides, itertools.cycle(_GUIDE_STYLES))),
    }.items():
        common = name != EXACT and hue not in panel[name].dims
        if name not in curve or (common and not first):
            continue
        values = np.broadcast_to(curve[name].values, at.shape)
        values = np.where(values > 0, values, np.nan) if log else values
        if np.isfinite(values).any():
            look = _line(linestyle)
            if len(at) == 1 or not style.is_numeric(curve[curve[ESTIMATE].dims[0]]):
                look = {"linestyle": "", "marker": "_" if name == EXACT else "x", "markersize": 12}
            ax.plot(at, values, color=style.neutral() if common else colour, **look)
            keys["exact" if name == EXACT else style.text(name.removeprefix(GUIDE))] = look
    return keys


def _frame(series: xr.Dataset) -> tuple[list[float], bool]:
    """The least and greatest value to show, and whether on a log scale."""

    def gather(*names: Any) -> np.ndarray:
        values = np.concatenate([[], *(series[k].values.ravel() for k in names if k in series)])
        return values[np.isfinite(values)]

    guides = gather(*(name for name in series if str(name).startswith(GUIDE)))
    values, scale = gather(ESTIMATE, QUANTILE), series[ESTIMATE].attrs.get("scale", "auto")
    if scale == "log" and not (values > 0).any():
        values = gather(HIGH)
    if log := style.wants_log(values, scale):
        values = values[values > 0]
        values = np.append(values, guides[guides > values.min() / 30])
    else:
        values = np.concatenate([values, guides, gather(LOW, HIGH)])
    return ([values.min(), values.max()] if values.size else []), log
