"""Labels, scales and colours, within what the user's ``rcParams`` ask for."""

import functools
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from jaxcollapse.analysis import labels
from jaxcollapse.analysis.series import seeds_text

MOST_IN_LEGEND = 8
_DECADES = 30  # Values that span more than this factor get a logarithmic scale.


def preferred(key: Any, ours: Any) -> Any:
    """The user's setting if they changed it from Matplotlib's default, and else ours."""
    return ours if mpl.rcParams[key] == mpl.rcParamsDefault[key] else mpl.rcParams[key]


def neutral() -> Any:
    """The colour of what belongs to no single curve."""
    return mpl.rcParams["text.color"]


def text(label: Any) -> str:
    return labels.typeset(labels.plain(label), latex=mpl.rcParams["text.usetex"])


def dimension_label(dim: str) -> str:
    return "round " * (dim == "t") + labels.symbol(dim, latex=mpl.rcParams["text.usetex"])


def caption(series: xr.Dataset, names: Iterable[str], separator: str = ", ") -> str:
    """Such as "α = 0.5, n = 20", for coordinates that have one value."""
    pairs = ((dimension_label(k).removeprefix("round "), text(series[k].item())) for k in names)
    return separator.join(f"{name} = {value}" for name, value in pairs)


def part_caption(
    whole: xr.Dataset, part: xr.Dataset, dims: list[str], separator: str = ", "
) -> str:
    """The caption of a curve or a panel, with its seeds if they are not those of the whole."""
    own = seeds_text(part)
    return caption(part, dims, separator) + (f" ({own})" if own != seeds_text(whole) else "")


def wants_log(values: np.ndarray, scale: str = "auto") -> bool:
    """Whether a quantity gets a logarithmic scale: as its ``Metric`` says, or by its spread."""
    values = values[np.isfinite(values)]
    if scale != "auto" or not values.size:
        return scale == "log" and bool((values > 0).any())
    return bool(0 < _DECADES * values.min() < values.max())


def is_numeric(coordinate: Any) -> bool:
    """Whether a coordinate has a place on a scale. One with an infinite value is shown as names."""
    return coordinate.dtype.kind in "iuf" and bool(np.isfinite(coordinate).all())


def is_geometric(values: np.ndarray, dim: str = "") -> bool:
    """Whether a coordinate spans decades, and is the round or is spaced unevenly."""
    positive = values[values > 0]
    if values.min() < 0 or not positive.size or not values.max() > _DECADES * positive.min():
        return False
    return dim == "t" or bool(np.median(values) < values.max() / 4)


def set_axis(ax: Axes, which: str, dim: str, values: np.ndarray) -> np.ndarray:
    """Label and scale the ``"x"`` or ``"y"`` axis for a coordinate, and return its positions."""
    ax.set(**{f"{which}label": dimension_label(dim)})
    if not is_numeric(values):
        getattr(ax, f"set_{which}ticks")(range(len(values)), list(map(text, values.tolist())))
        return np.arange(len(values))
    if is_geometric(values, dim):
        set_scale = getattr(ax, f"set_{which}scale")
        if values.min() > 0:
            set_scale("log")
        else:
            set_scale("symlog", linthresh=values[values > 0].min(), linscale=0.4)
    return values


def embed_truetype(figure: Figure) -> None:
    """Make this figure save PDF and PostScript without Type 3 fonts, which publishers refuse.

    Matplotlib reads the font type from the global settings while it saves, and has no setting
    for one figure.
    """
    figure.savefig = functools.partial(_save, figure)  # type: ignore[method-assign]


def _save(figure: Figure, fname: Any, **options: Any) -> None:
    # PdfPages embeds fonts later, when it closes, and text must match the type that it uses then.
    truetype: Any = {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
    with mpl.rc_context(truetype):
        type(figure).savefig(figure, fname, **options)
