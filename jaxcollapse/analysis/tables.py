"""A result as text: a summary for people, and CSV or JSON for programs."""

from __future__ import annotations

import csv
import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from jaxcollapse.stats.intervals import distance

if TYPE_CHECKING:
    import xarray as xr

COLUMNS = {"estimate": "", "se": "_se", "low": "_low", "high": "_high", "exact": "_exact"}
_MOST_ROWS = 60


def metrics_of(result: xr.Dataset) -> list[str]:
    """The metrics in a result, the main one first."""
    if "metrics" not in getattr(result, "attrs", ()):
        raise TypeError(
            f"result must be a dataset from jc.sweep, or a selection of one; got a "
            f"{type(result).__name__} without its attributes."
        )
    return [name for name in json.loads(result.attrs["metrics"]) if name in result]


def cell_text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def status(result: xr.Dataset) -> str:
    """A sentence for a sweep that is unfinished or had a target; else empty."""
    attrs = result.attrs
    if not attrs.get("complete", True):
        return f"Unfinished: {attrs['seeds']:,} of {attrs['seeds_requested']:,} seeds."
    if "target_reached" not in attrs:
        return ""
    target = " or ".join(
        f"{name}={attrs[name]:g}" for name in ("rel_se", "abs_se") if name in attrs
    )
    return f"Reached {target}." if attrs["target_reached"] else f"Did not reach {target}."


def _fields(result: xr.Dataset) -> list[str]:
    """Swept fields and the axes of array metrics, then the fixed fields."""
    swept = [str(dim) for dim in result.dims if dim != "t"]
    return swept + [str(name) for name in result.coords if name not in (*swept, "t")]


def rows(result: xr.Dataset) -> Iterator[dict[str, Any]]:
    """One record for each metric, cell and round. What does not apply is ``None``."""
    blank = dict.fromkeys([*_fields(result), "t", "metric", *COLUMNS, "seeds"])
    fixed = {str(k): v.item() for k, v in result.coords.items() if v.ndim == 0}
    for metric in metrics_of(result):
        dims = result[metric].dims
        labels = [result[dim].values.tolist() for dim in dims]
        arrays = {k: result[metric + s].values for k, s in COLUMNS.items() if metric + s in result}
        common = blank | fixed | {"metric": metric, "seeds": int(result.attrs["seeds"])}
        for index in np.ndindex(result[metric].shape):
            place = {str(dim): values[i] for dim, values, i in zip(dims, labels, index)}
            yield common | place | {name: float(array[index]) for name, array in arrays.items()}


def write_csv(result: xr.Dataset, file: TextIO) -> None:
    def text(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return "'" + value  # Or a spreadsheet would run it as a formula.
        return "" if isinstance(value, float) and math.isnan(value) else value

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(text, [*_fields(result), "t", "metric", *COLUMNS, "seeds"]))
    writer.writerows(map(text, row.values()) for row in rows(result))


def write_json(result: xr.Dataset, file: TextIO) -> None:
    """A list of the CSV's rows. JSON has no NaN or infinity, so those are ``null``."""
    file.write("[")
    for i, row in enumerate(rows(result)):
        row = {
            k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()
        }
        file.write(("," if i else "") + "\n" + json.dumps(row))
    file.write("\n]\n")


def write_table(result: xr.Dataset, file: TextIO) -> None:
    """Each cell at the last round, and how far the estimate is from the exact value."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    last = result.isel(t=[-1])
    fixed = [
        f"{k}={cell_text(v.item())}"
        for k, v in last.coords.items()
        if v.ndim == 0 and v.item() is not False
    ]
    console = Console(file=file, markup=False, emoji=False, highlight=False, width=10_000)
    console.print(f"{last.attrs['process']}({', '.join(fixed)})")
    for note in filter(None, [status(last), last.attrs.get("non_finite")]):
        console.print(note)
    for metric in metrics_of(last):
        swept = [str(dim) for dim in last[metric].dims if dim != "t"]
        title = f"{metric} at round {last['t'].item():,}, from {last.attrs['seeds']:,} seeds"
        table = Table(*swept, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in ("estimate", "95% interval", "exact", "z"):
            table.add_column(heading, justify="right")
        own = [name for suffix in COLUMNS.values() if (name := metric + suffix) in last]
        for row, _ in zip(rows(last[own]), range(_MOST_ROWS)):
            exact = math.nan if row["exact"] is None else row["exact"]
            z = distance(row["estimate"], row["low"], row["high"], exact)
            table.add_row(
                *(cell_text(row[dim]) for dim in swept),
                f"{row['estimate']:.5g}",
                f"[{row['low']:.5g}, {row['high']:.5g}]",
                "-" if math.isnan(exact) else f"{exact:.5g}",
                "-" if math.isnan(z) else f"{z:+.1f}",
            )
        console.print("", title, table, sep="\n")
        if (hidden := last[metric].size - _MOST_ROWS) > 0:
            console.print(f"... and {hidden:,} more. --format csv lists them all.")


WRITERS = {"table": write_table, "csv": write_csv, "json": write_json}
