import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxcollapse as jc
from jaxcollapse.analysis import tables as table

AWKWARD = ["=1+1", r"$\bad{$", "_hidden", "[red]a,b"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(result, **arguments):
    figure = jc.plot(result, **arguments)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def mean(**fields):
    return jc.sweep(jc.MeanEstimation(alpha=0.5), rounds=100, seeds=500, **fields)


def test_many_alphas_get_a_colour_bar_and_a_second_field_gets_panels():
    result = mean(weighting=["uniform", "optimal"], alpha=np.linspace(0, 1, 11))
    left, right, bar = drawn(result).axes
    assert (left.get_xscale(), left.get_yscale(), bar.get_ylabel()) == ("log", "log", "α")
    assert right.get_title() == "weighting = optimal"
    exact = result["mse_exact"].sel(weighting="optimal", alpha=1)
    np.testing.assert_array_equal(right.lines[-1].get_ydata(), exact)
    assert len(right.collections) == 11


def test_selections_and_given_axes():
    result = mean(weighting=["uniform", "optimal"], alpha=np.linspace(0, 1, 11))
    assert drawn(result.sel(t=100)).axes[0].get_xlabel() == "α"
    assert len(drawn(result.sel(alpha=0, weighting="uniform", t=1)).axes) == 1
    figure, ax = plt.subplots()
    assert drawn(result.sel(alpha=[0, 1]), ax=ax) is figure
    assert len(ax.collections) == 4
    with pytest.raises(TypeError, match="DataArray"):
        jc.plot(result["mse"])


def test_a_cell_with_no_events_shows_its_upper_limit():
    result = jc.sweep(jc.RandomWalk(0.0), rounds=100, seeds=100)
    low, high = drawn(result).axes[0].get_ylim()
    assert low < result["survival_high"][0] < high


def test_the_axes_of_an_array_metric_make_panels():
    result = mean(alpha=[0, 1], d=2, with_covariance=True)
    titles = [ax.get_title() for ax in drawn(result, metric="error_covariance").axes]
    assert titles[1] == "row = 0\ncolumn = 1" and len(titles) == 4


def test_trajectories_are_drawn_as_runs():
    assert len(drawn(jc.trajectories(jc.MeanEstimation(0.5), rounds=9, seeds=7)).axes[0].lines) == 7


def test_labels_stay_text():
    result = mean(weighting=dict.fromkeys(AWKWARD, "uniform"))
    legend = [text.get_text() for text in drawn(result).legends[0].get_texts()]
    assert legend[:4] == [f"weighting = {label}" for label in AWKWARD]
    table.write_csv(result, text := io.StringIO())
    assert "\n'=1+1," in text.getvalue() and '\n"[red]a,b",' in text.getvalue()
    table.write_table(result, text := io.StringIO())
    assert all(label in text.getvalue() for label in AWKWARD)
