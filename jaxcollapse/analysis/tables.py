"""A result as text: a summary for a terminal or a paper, and CSV or JSON for programs."""

from __future__ import annotations

import csv
import itertools
import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from jaxcollapse.stats.intervals import distance

from . import labels
from .series import ESTIMATE, EXACT, HIGH, LOW, SE, of_metric, quantities, seeds_text

if TYPE_CHECKING:
    import xarray as xr

_VALUES = {"estimate": ESTIMATE, "se": SE, "low": LOW, "high": HIGH, "exact": EXACT}
_COLUMNS = ("t", "metric", *_VALUES, "seeds")
_MOST_ROWS = 60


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


def rows(result: xr.Dataset) -> Iterator[dict[str, Any]]:
    """One record for each metric, cell and round. What does not apply is ``None``."""
    fields = _field_columns(result)
    blank = dict.fromkeys([*fields.values(), *_COLUMNS]) | {"seeds": int(result.attrs["seeds"])}
    for metric in quantities(result):
        for place, values in _entries(of_metric(result, metric)):
            place = {fields.get(name, name): value for name, value in place.items()}
            yield blank | place | values | {"metric": metric}


def write_csv(result: xr.Dataset, file: TextIO) -> None:
    def text(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return "'" + value  # Or a spreadsheet would run it as a formula.
        return "" if isinstance(value, float) and math.isnan(value) else value

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(text, [*_field_columns(result).values(), *_COLUMNS]))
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

    console = Console(file=file, markup=False, emoji=False, highlight=False, width=10_000)

    def text(value: Any) -> str:
        encoded = labels.plain(value).encode(console.encoding, "backslashreplace")
        return encoded.decode(console.encoding)

    for line in _preamble(result):
        console.print(text(line))
    for title, series, swept in _summaries(result):
        table = Table(*map(text, swept), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        headings = ["estimate", "95% interval", "exact", "z"][: 4 if LOW in series else 1]
        for heading in headings:
            table.add_column(heading, justify="right")
        for place, values in itertools.islice(_entries(series), _MOST_ROWS):
            estimate, _, low, high, exact = (values.get(name, math.nan) for name in _VALUES)
            z = distance(estimate, low, high, exact) if "low" in values else math.nan
            numbers = (
                f"{estimate:.5g}",
                "-" if math.isnan(low) else f"[{low:.5g}, {high:.5g}]",
                "-" if math.isnan(exact) else f"{exact:.5g}",
                "-" if math.isnan(z) else f"{z:+.1f}",
            )
            table.add_row(*(text(place[name]) for name in swept), *numbers[: len(headings)])
        console.print("", text(title), table, sep="\n")
        if (hidden := series[ESTIMATE].size - _MOST_ROWS) > 0:
            console.print(f"... and {hidden:,} more. --format csv lists them all.")


def write_latex(result: xr.Dataset, file: TextIO) -> None:
    """A ``tabular`` for each metric at the last round, with the estimate ± its standard error."""

    def comment(text: str) -> None:
        print("%", *text.split(), file=file)

    def row(*cells: str) -> None:
        print(" & ".join(cells) + r" \\", file=file)

    for line in _preamble(result):
        comment(line)
    for title, series, swept in _summaries(result):
        extras = {r"95\% interval": LOW, "exact": EXACT}
        extras = {heading: name for heading, name in extras.items() if name in series}
        comment(title)
        print(rf"\begin{{tabular}}{{{'l' * len(swept)}r{'r' * len(extras)}}}\hline", file=file)
        quantity = labels.typeset(series[ESTIMATE].attrs["long_name"], latex=True)
        row(*(labels.symbol(name, latex=True) for name in swept), quantity, *extras)
        print(r"\hline", file=file)
        for place, values in _entries(series):
            cells = (labels.typeset(labels.plain(place[name]), latex=True) for name in swept)
            numbers = _latex_numbers(*(values.get(name, math.nan) for name in _VALUES))
            row(*cells, *(numbers[name] for name in (ESTIMATE, *extras.values())))
        print(r"\hline", r"\end{tabular}", "", sep="\n", file=file)


WRITERS = {"table": write_table, "csv": write_csv, "json": write_json, "latex": write_latex}


def _field_columns(result: xr.Dataset) -> dict[str, str]:
    """A heading for each swept and then each fixed field: ``field_low`` for one called ``low``."""
    names = [str(k) for k in dict.fromkeys([*result.dims, *result.coords])]
    headings = {name: name for name in names if name not in ("t", "seeds")}
    for name in headings.keys() & _COLUMNS:
        while headings[name] in (*names, *_COLUMNS):
            headings[name] = "field_" + headings[name]
    return headings


def _entries(series: xr.Dataset) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each estimate, its coordinates and its numbers."""
    estimate = series[ESTIMATE]

    def flat(array: xr.DataArray) -> Iterator[Any]:
        return iter(array.variable.set_dims(estimate.sizes).values.ravel().tolist())

    names = [str(name) for name in dict.fromkeys([*estimate.dims, *estimate.coords])]
    places = {name: flat(estimate[name]) for name in names}
    values = {column: flat(series[name]) for column, name in _VALUES.items() if name in series}
    for _ in range(estimate.size):
        yield {k: next(v) for k, v in places.items()}, {k: next(v) for k, v in values.items()}


def _preamble(result: xr.Dataset) -> list[str]:
    """The process with its fixed fields, and any warnings."""
    fixed = [
        f"{name}={labels.plain(value.item())}"
        for name, value in result.coords.items()
        if value.ndim == 0 and name not in ("t", "seeds") and value.item() is not False
    ]
    call = f"{result.attrs['process']}({', '.join(fixed)})"
    return list(filter(None, [call, status(result), result.attrs.get("non_finite")]))


def _summaries(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset, list[str]]]:
    """For each metric: a title, its last round, and the coordinates that tell its rows apart."""
    for metric in quantities(result):
        series = of_metric(result, metric)
        if series.sizes.get("t") and "t" in series.coords:
            series = series.isel(t=np.argmax(series["t"].values))
        estimate = series[ESTIMATE]
        varying = [name for name, coordinate in estimate.coords.items() if coordinate.ndim]
        swept = [str(name) for name in dict.fromkeys([*estimate.dims, *varying])]
        one_round = "t" in series.coords and "t" not in swept
        when = f" at round {series['t'].item():,}" if one_round else ""
        yield f"{metric}{when}, from {seeds_text(series)}", series, swept


def _latex_numbers(estimate: float, se: float, low: float, high: float, exact: float) -> dict:
    """A row's numbers, rounded to the second digit of the error and with a common power of ten."""

    def exponent(*candidates: float) -> int:
        return math.floor(math.log10(next((x for x in candidates if 0 < x < math.inf), 1)))

    power = exponent(abs(estimate), high, abs(exact))
    last = exponent(se, high - low, 10.0 ** (power - 3)) - 1
    power = 0 if -3 <= power <= 4 else power
    factor = rf" \times 10^{{{power}}}" if power else ""

    def number(x: float) -> str:
        return f"{x / 10.0**power:z.{min(max(power - last, 0), 12)}f}".replace("inf", r"\infty")

    # When all runs agree the error is 0, and only the interval says what is known.
    mean = rf"{number(estimate)} \pm {number(se)}" if se > 0 else number(estimate)
    cells = {
        ESTIMATE: f"({mean})" if power and se > 0 else mean,
        LOW: f"[{number(low)}, {number(high)}]",
        EXACT: number(exact),
    }
    return {name: "--" if "nan" in cell else f"${cell}{factor}$" for name, cell in cells.items()}
