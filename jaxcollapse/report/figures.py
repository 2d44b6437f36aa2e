"""The report's figures: ``jc.plot`` with error bars, and one colour for each alpha throughout."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from jaxcollapse.analysis.plots import plot, style

ALPHAS = {
    0.0: "#332288",
    0.3: "#0077bb",
    0.45: "#33bbee",
    0.5: "#009988",
    0.6: "#999933",
    0.8: "#ee7733",
    1.0: "#cc3311",
}
_OTHERS = ["#222222", "#aa4499", "#8c510a", "#999999", "#ee88bb", "#55cc22"]  # No alpha's colour.


def draw(ax: Axes, result: Any, *fixed: str, hue: str | None = "alpha", **options: Any) -> None:
    """Plot a result, with the ``fixed`` coordinates in the title."""
    if hue == "alpha":
        ax.set_prop_cycle(color=[ALPHAS[alpha] for alpha in result["alpha"].values.ravel()])
    else:
        ax.set_prop_cycle(color=_OTHERS, marker=list("os^Dv<"))
    plot(result, ax, hue=hue, errors="bars", **options)
    ax.set_title(style.caption(result, fixed), fontsize="medium")
    ax.grid(alpha=0.25, linewidth=0.5)


def divided(result: xr.Dataset, metric: str, divisor: xr.DataArray, label: str) -> xr.DataArray:
    """A metric and its interval over a known, positive divisor."""
    interval = {name: result[f"{metric}_{name}"] / divisor for name in ("se", "low", "high")}
    return (result[metric] / divisor).assign_coords(interval).drop_attrs().rename(label)
