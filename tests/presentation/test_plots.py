import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

import jaxcollapse as jc
from jaxcollapse.analysis.labels import typeset
from jaxcollapse.analysis.tables import rows

pytestmark = pytest.mark.any_jax

ALPHA = r"$\alpha{}$"


def drawn(result, **arguments):
    figure = jc.plot(result, **arguments)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def entries(ax):
    return [text.get_text() for text in ax.legend().get_texts()]


def test_many_alphas_get_a_colour_bar_and_a_second_field_gets_panels(mean):
    left, right, bar = drawn(mean).axes
    assert (left.get_xscale(), left.get_yscale(), bar.get_ylabel()) == ("log", "log", ALPHA)
    assert right.get_title() == "weighting = optimal"
    exact = mean["mse_exact"].sel(weighting="optimal", alpha=1)
    np.testing.assert_array_equal(right.lines[-2].get_ydata(), exact)
    assert len(right.collections) == 11


def test_roles_can_be_chosen(mean):
    axes = drawn(mean.sel(t=[10, 100]), x="alpha", hue="weighting", col="t").axes
    assert [ax.get_title() for ax in axes] == ["$t$ = 10", "$t$ = 100"]
    assert entries(axes[1]) == ["weighting = uniform", "weighting = optimal", "exact"]
    expected = mean["mse"].sel(t=100, weighting="uniform")
    np.testing.assert_array_equal(axes[1].lines[0].get_ydata(), expected)
    figure = drawn(mean.sel(alpha=1), x="weighting")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == [
        "uniform",
        "optimal",
    ]
    assert "$t$ = 100" in figure.get_suptitle()


def test_a_heat_map_holds_each_value_at_its_place(mean):
    _, right, bar = drawn(mean.isel(alpha=slice(None, None, -1)), y="alpha").axes
    (mesh,) = right.collections
    np.testing.assert_array_equal(mesh.get_array(), mean["mse"].sel(weighting="optimal"))
    x, y = mesh.get_coordinates()[0, :, 0], mesh.get_coordinates()[:, 0, 1]
    assert (x[:-1] < mean["t"]).all() and (mean["t"] < x[1:]).all()
    np.testing.assert_allclose(y, np.linspace(-0.05, 1.05, 12))
    assert bar.get_yscale() == "log" and "variance" in bar.get_ylabel()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"x": "beta"}, "x must be one of weighting, alpha, t"),
        ({"x": "alpha", "hue": "alpha"}, "a dimension of its own"),
        ({"y": "alpha", "hue": "weighting"}, "hue cannot go with y"),
        ({"x": "alpha", "hue": "epsilon", "col": "t", "metric": "tail"}, "over weighting and t"),
        ({"metric": "tale"}, "metric must be one of mse, tail"),
        ({"guides": {"rate": [1, 2]}}, "must be a number, or an expression"),
        ({"ax": "left"}, "ax must be Matplotlib axes"),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_is_made(mean, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jc.plot(mean, **arguments)
    assert not plt.get_fignums()


def test_selections_and_given_axes(mean):
    assert drawn(mean.sel(t=100)).axes[0].get_xlabel() == ALPHA
    assert len(drawn(mean.sel(alpha=0, weighting="uniform", t=1)).axes) == 1
    assert len(drawn(mean.isel(alpha=0, weighting=0, t=1, drop=True)).axes) == 1
    figure, ax = plt.subplots()
    assert drawn(mean.sel(alpha=[0, 1]), ax=ax) is figure
    assert len(ax.collections) == 4


def test_a_second_call_on_one_axes_gets_its_own_colour_label_and_room(mean):
    ax = plt.subplots()[1]
    for alpha in 0, 1:
        jc.plot(mean.sel(alpha=alpha, weighting="uniform"), ax)
    first, second = (line for line in ax.lines if ALPHA in line.get_label())
    assert first.get_color() != second.get_color() and f"{ALPHA} = 1" in second.get_label()
    assert ax.get_ylim()[0] < 0.01 and ax.get_ylim()[1] > 1.5


def test_the_users_style_is_obeyed_and_no_glyph_is_missing(mean):
    """Matplotlib warns of a missing glyph, and warnings are errors here."""
    style = {"figure.figsize": (3.4, 2.6), "font.family": "STIXGeneral", "mathtext.fontset": "cm"}
    style |= {"axes.prop_cycle": plt.cycler(color=["red", "blue"], marker=["x", "+"])}
    for grid in False, True:
        with plt.rc_context(style | {"axes.grid": grid, "lines.markersize": 2}):
            figure = drawn(mean.sel(alpha=[0, 1], weighting="uniform"))
        (ax,) = figure.axes
        assert tuple(figure.get_size_inches()) == (3.4, 2.6)
        assert ax.xaxis.get_gridlines()[0].get_visible() == grid
        dots = ax.get_legend_handles_labels()[0][:2]
        looks = [(line.get_color(), line.get_marker(), line.get_markersize()) for line in dots]
        assert looks == [("red", "x", 2), ("blue", "+", 2)]


def test_no_type_3_fonts_and_no_global_change(mean):
    before, cell = plt.rcParams.copy(), mean.sel(alpha=0.5, weighting="uniform")
    for ax in None, plt.subplots()[1]:
        pickle.loads(pickle.dumps(jc.plot(cell, ax))).savefig(file := io.BytesIO(), format="pdf")
        assert b"/Type3" not in file.getvalue() and b"/CIDFontType2" in file.getvalue()
    assert plt.rcParams == before


def test_a_cell_with_no_events_shows_its_upper_limit(mean):
    cell = mean.sel(alpha=0, weighting="uniform", epsilon=1, t=slice(50, None))
    low, high = drawn(cell, metric="tail").axes[0].get_ylim()
    assert not cell["tail"].any() and low < cell["tail_high"][0] < high


def test_the_axes_of_an_array_metric_make_panels(mean):
    titles = [ax.get_title() for ax in drawn(mean.sel(alpha=[0, 1]), metric="tail").axes]
    assert titles[1] == "weighting = uniform\n$\\varepsilon{}$ = 1" and len(titles) == 4


def test_trajectories_are_drawn_as_runs():
    runs = jc.trajectories(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000)
    runs = runs.isel(alpha=0, seed=slice(7))
    assert len(drawn(runs).axes[0].lines) == 7


def test_labels_stay_text(awkward):
    expected = [label.replace("$", r"\$") for label in awkward["weighting"].values]
    assert entries(drawn(awkward).axes[0])[:-1] == [f"weighting = {text}" for text in expected]


@pytest.mark.parametrize(
    "label, expected",
    [
        ("error, E L(fₜ)", r"error, $E\,L(f_{t})$"),
        ("limit max(0, 2α − 1)", r"limit $\mathrm{max}(0,2\alpha{}-1)$"),
        ("a Yₜ₋₁² rate t^(−1/4)", "a $Y_{t-1}^{2}$ rate $t^{-1/4}$"),
        ("bound 1/√(nt)", r"bound $1/\sqrt{\mathrm{nt}}$"),
        ("Größe in km/h, λόγος", "Größe in km/h, λόγος"),
        ("my_Yₜ", "my_Y$_{t}$"),
    ],
)
def test_formulas_in_labels_are_typeset(label, expected):
    assert typeset(label) == expected


@given(st.lists(st.sampled_from([*"$\\{}^_*()/ |<&%#xαΣₜ²−‖√ŵ1", "log", "^(2)"])).map("".join))
def test_any_label_can_be_drawn(label):
    if plt.matplotlib.cbook.is_math_text(text := typeset(label)):
        MathTextParser("path").parse(text)


@pytest.fixture(scope="module")
def spread():
    options = {"quantiles": [0.9, 0.5, 0.1], "histogram": {"mse": [0, 0.01, 0.1, 1, np.inf]}}
    return jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000, **options)


def test_quantiles_make_a_fan(spread):
    cell = spread.sel(alpha=0.9)
    (ax,) = drawn(cell, hue="alpha").axes
    assert entries(ax)[1:] == ["10% to 90% of runs", "median", "exact"]
    outline = ax.collections[-1].get_paths()[0].vertices
    assert set(outline[:, 1]) == set(cell["mse_quantile"].sel(level=[0.1, 0.9]).values.ravel())
    assert ax.get_ylim()[0] < cell["mse_quantile"].min()


def test_a_histogram_is_a_heat_map_over_rounds(spread):
    left, right, bar = drawn(spread).axes
    cell = spread["mse_histogram"].sel(alpha=0.9)
    np.testing.assert_array_equal(right.collections[0].get_array(), cell.T)
    np.testing.assert_allclose(right.collections[0].get_coordinates()[:4, 0, 1], [0, 0.01, 0.1, 1])
    assert (left.get_ylabel(), bar.get_ylabel()) == ("mse of one run", "share of runs")
    figure = drawn(spread.sel(alpha=0.9, t=100))
    np.testing.assert_array_equal(figure.axes[0].patches[0].get_data().values, cell[-1])
    assert "$t$ = 100" in figure.get_suptitle()


def test_the_phase_diagram_has_its_band_and_guide(mean):
    slope, paper = (
        jc.fit_slope(mean.sel(weighting="uniform")),
        np.maximum(-1, 2 * mean["alpha"] - 2),
    )
    (ax,) = drawn(slope, guides={"paper": paper}).axes
    assert ax.get_xlabel() == ALPHA and entries(ax) == ["estimate", "paper"]
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == {*slope["low"].values, *slope["high"].values}
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), paper)


def test_each_cell_reports_its_own_seeds():
    parts = [([0.0, 0.9], 1000), ([0.1, 0.5], 999)]
    merged = jc.merge(jc.sweep(jc.MeanEstimation(), alpha=a, rounds=100, seeds=n) for a, n in parts)
    figure = drawn(merged)
    assert figure.get_suptitle().endswith("999 to 1,000 seeds")
    assert f"{ALPHA} = 0.5 (999 seeds)" in entries(figure.axes[0])
    assert drawn(merged.sel(alpha=0)).get_suptitle().endswith("; 1,000 seeds")
    assert {(row["alpha"], row["seeds"]) for row in rows(merged)} >= {(0, 1000), (0.5, 999)}
