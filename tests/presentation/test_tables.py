import csv
import io
import json
import re

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from jaxcollapse.analysis import tables
from jaxcollapse.cli import main

pytestmark = pytest.mark.any_jax


def written(result, format):
    tables.WRITERS[format](result, file := io.StringIO())
    return file.getvalue()


def test_labels_stay_text(awkward):
    text = written(awkward, "csv")
    assert "\n'=1+1," in text and '\n"[red]a,b",' in text
    assert all(label in written(awkward, "table") for label in awkward["weighting"].values)
    firsts = [line.split(" & $")[0] for line in written(awkward, "latex").splitlines()[5:10]]
    assert firsts == [
        "=1+1",
        r"\$\textbackslash{}bad\{\$",
        r"\_hidden",
        "{[}red{]}a,b",
        r"50\% \& \#1",
    ]


@pytest.mark.parametrize("name", ["metric", "estimate", "se", "low", "high"])
def test_a_field_named_like_a_column_keeps_its_own(mean, name):
    result = mean.isel(t=[0]).rename(alpha=name, weighting=f"field_{name}")
    header, first, *_ = csv.reader(io.StringIO(written(result, "csv")))
    assert len(set(header)) == len(header) == len(first)
    row = json.loads(written(result, "json"))[3]
    assert (row[f"field_field_{name}"], row[f"field_{name}"], row["metric"]) == (
        0.3,
        "uniform",
        "mse",
    )
    assert row["estimate"] == mean["mse"][0, 3, 0]


SELECTIONS = {
    "a round": lambda r: r.sel(t=10),
    "a cell": lambda r: r.sel(t=10, alpha=0.5, weighting="uniform", epsilon=1),
    "no labels": lambda r: r.sel(t=10, alpha=0.5, weighting="uniform", drop=True),
    "reversed": lambda r: r.sel(t=[10, 1], alpha=[0.5]).transpose(),
    "no interval": lambda r: r[["mse"]].sel(t=slice(10)),
    "pointwise": lambda r: r.sel(t=xr.DataArray([1, 10]), alpha=xr.DataArray([0, 0.5])),
}


@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
@pytest.mark.slow
def test_any_saved_selection_can_be_shown(mean, select, tmp_path, capsys):
    select(mean).to_netcdf(file := str(tmp_path / "part.nc"), engine="h5netcdf")
    value = mean["mse"].sel(t=10, alpha=0.5, weighting="uniform").item()
    for format, expected in {"table": f"{value:.5g}", "csv": repr(value), "latex": "0.3"}.items():
        plot = ["--plot", str(tmp_path / "part.svg")] * (format == "table")
        assert main(["show", file, "--format", format, *plot]) == 0
        assert expected in capsys.readouterr().out


def test_greek_survives_a_cp1252_standard_output(mean, tmp_path, monkeypatch):
    result = mean.assign_coords(weighting=["α-mix", "é"])
    result.to_netcdf(file := str(tmp_path / "greek.nc"), engine="h5netcdf")
    for format, expected in {"table": rb"\u03b1-mix", "csv": "α-mix".encode()}.items():
        monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert main(["show", file, "--format", format]) == 0
        out.flush()
        assert expected in out.buffer.getvalue()


@given(st.floats(1e-30, 1e30), st.floats(1e-8, 10), st.sampled_from([-1, 1]))
def test_latex_gives_the_estimate_to_two_digits_of_its_error(size, relative, sign):
    estimate, se = sign * size, size * relative
    cell = tables._latex_numbers(estimate, se, estimate - 2 * se, np.inf, np.nan)["(estimate)"]
    mean, error, power = re.fullmatch(
        r"\$\(?(\S+) \\pm ([\d.]+)\)?(?:.*\{(.+)\})?\$", cell
    ).groups()
    unit = 10.0 ** int(power or 0)
    assert (
        abs(float(mean) * unit - estimate) <= se / 19 and abs(float(error) * unit - se) <= se / 19
    )
