import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import Drift

import jaxcollapse as jc
from jaxcollapse.stats import distributions
from jaxcollapse.stats.accumulator import Accumulator

LEVELS = np.array([0, 0.05, 0.5, 0.9, 1])
EDGES = [-np.inf, -3, 0, 0.7, 5]
KEPT = {"quantiles": [0.05, 0.5, 0.9], "histogram": {"position": EDGES}}


def sketch(x):
    return distributions.sketch(np.sort(x))


@given(
    seed=st.integers(0, 99),
    runs=st.integers(2, 300),
    decades=st.sampled_from([1e-3, 1, 30]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_quantiles_are_right_to_a_percent_at_any_scale_and_sign(seed, runs, decades, dtype):
    g, shape = np.random.default_rng(seed), (2, 3, runs)
    decades *= 10 if dtype == "f8" else 1
    x = (g.choice([-1, -0.0, 0, 1, 1], shape) * 10 ** g.uniform(-decades, decades, shape)).astype(
        dtype
    )
    cut = g.integers(1, runs)
    counts = distributions.unpack(distributions.pack(sketch(x[..., :cut]))) + sketch(x[..., cut:])
    found, low, high = distributions.quantiles(counts, runs, LEVELS)
    expected = np.moveaxis(np.quantile(x, LEVELS, -1, method="inverted_cdf"), 0, -1)
    np.testing.assert_allclose(found, expected, rtol=2**-7)
    assert (low <= expected).all() and (expected <= high).all()


def test_whole_numbers_are_exact_and_a_nan_spoils_only_its_own_round():
    x = np.array([[[3, 127, np.inf], [0, 1, np.nan], [-np.inf, -5, 0]]], "f4")
    found = distributions.quantiles(sketch(x), 3, np.array([0, 0.5, 1]))[0]
    np.testing.assert_array_equal(found[0], [x[0, 0], [np.nan] * 3, x[0, 2]])


@pytest.mark.parametrize("runs", [30, 1000])
def test_intervals_of_quantiles_cover_and_are_not_much_wider(runs):
    levels = np.array([0.05, 0.5, 0.99])
    x = np.random.default_rng(0).standard_cauchy((1000, 1, runs))
    _, low, high = distributions.quantiles(sketch(x), runs, levels)

    def coverage(levels):
        truth = stats.cauchy.ppf(levels)
        return ((low <= truth) & (truth <= high)).mean(0)[0]

    assert (coverage(levels) > 0.93).all() and coverage(levels + runs**-0.5)[1] < 0.7


def test_counts_reach_another_host_whole():
    counts = sketch(np.random.default_rng(0).normal(size=(2, 3, 50)))
    sent = Accumulator((range(50),), counts={"m": counts}, ungrouped=(range(7),))
    received = Accumulator.from_bytes(sent.to_bytes())
    assert (received.counts["m"] != counts).nnz == 0 and received.ungrouped == sent.ungrouped


def sweep(**changes):
    return jc.sweep(Drift(), **{"speed": [0.0, 0.5], "rounds": 100, "seeds": 5000} | KEPT | changes)


def test_a_sweep_gives_the_quantiles_and_histograms_of_its_runs():
    result = sweep()
    runs = jc.trajectories(Drift(), speed=[0.0, 0.5], rounds=100, seeds=5000)
    for name in "position", "ahead", "square":
        expected = np.quantile(runs[name], KEPT["quantiles"], -1, method="inverted_cdf")
        found = result[f"{name}_quantile"].transpose("level", "speed", "t")
        np.testing.assert_allclose(found, expected, rtol=0.01)
    shares = np.apply_along_axis(lambda x: np.histogram(x, EDGES)[0] / 5000, -1, runs["position"])
    np.testing.assert_allclose(result["position_histogram"], shares)
    assert result["position_bin_right"].values.tolist() == EDGES[1:]
    plain = sweep(quantiles=None, histogram=None)
    xr.testing.assert_allclose(result[list(plain)], plain, rtol=1e-5, atol=1e-6)


def test_they_are_stored_resumed_grown_and_merged(tmp_path):
    out, more = tmp_path / "result.nc", {"speed": [0.0, 0.25, 0.5, 1.0], "seeds": 10_000}
    sweep(out=out, quantiles=[0.3], histogram=None)
    sweep(out=out, seeds=6000)
    jc.merge([sweep(speed=[0.25, 1.0]), jc.load(out)], out=out, overwrite=True)
    xr.testing.assert_allclose(sweep(out=out, **more), sweep(**more), rtol=1e-5, atol=1e-6)
    for fewer in {"quantiles": None}, {"histogram": {"position": [0, 1]}}:
        with pytest.raises(ValueError, match=f"its {next(iter(fewer))}"):
            sweep(out=out, **more | fewer)


def test_quantiles_are_of_the_runs_where_the_mean_is_of_something_steadier():
    class Steadied(Drift):
        def for_mean(self, position, t):
            return {"position": self.speed * t + 0 * position}

    result = jc.sweep(Steadied(0.5), rounds=4, seeds=2000, quantiles=0.84).sel(t=4)
    assert result["position_se"] == 0 and result["position"] == 2
    assert result["position_quantile"].item() == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"quantiles": [5, 95]}, "write 0.3 for 30%"),
        ({"quantiles": range(10**9)}, "1 to 1,000 levels"),
        ({"quantiles": [0.5, 0.5]}, "repeats"),
        ({"histogram": [0, 1]}, "must be a dict"),
        ({"histogram": {"error": [0, 1]}}, "one of position, ahead, square"),
        ({"histogram": {"position": 20}}, "two or more edges"),
        ({"histogram": {"position": [0, 2, 1]}}, "rising order"),
        ({"histogram": {"position": range(10**9)}}, "the limit is 10,000"),
        ({"rounds": 10**5, "record": "all"}, "Record fewer rounds"),
    ],
)
def test_bad_requests_name_their_fix(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sweep(**changes)
