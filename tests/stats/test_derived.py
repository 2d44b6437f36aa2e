import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support import Drift

import jaxcollapse as jc
from jaxcollapse.results import dataset
from jaxcollapse.results.identity import Identity
from jaxcollapse.results.schema import MetricSchema, Schema
from jaxcollapse.stats.accumulator import Accumulator
from jaxcollapse.stats.blocks import Block
from jaxcollapse.stats.moments import from_values

pytestmark = pytest.mark.any_jax

KEYS = 400
T = np.unique(np.geomspace(1, 100, 11).round().astype(int))


def result(t, values):
    return xr.Dataset({"m": ("t", values)}, {"t": t}, {"metrics": '["m"]'})


@given(power=st.floats(-3, 3), scale=st.floats(1e-9, 1e9))
def test_a_power_law_gives_its_exponent(power, scale):
    t = np.array([0, 1, 3, 20, 50, 1000])
    assert jc.fit_slope(result(t, scale * t.clip(0.5) ** power)) == pytest.approx(power, abs=1e-9)


def test_the_density_of_the_record_does_not_matter():
    dense, sparse = np.arange(1.0, 1001), np.geomspace(1, 1000, 301)
    first, second = (jc.fit_slope(result(t, 1 / (100 + t))).item() for t in (dense, sparse))
    assert first == pytest.approx(second, abs=0.01)


def test_zeros_and_short_ranges():
    assert jc.fit_slope(result([1, 10, 100], [1, 0.1, 0])) == pytest.approx(-1)
    for values in [1, 0, 0], [1, -1, 0.1], [1, np.nan, 0.1]:
        assert np.isnan(jc.fit_slope(result([1, 10, 100], values)))
    with pytest.raises(ValueError, match="Record more"):
        jc.fit_slope(result([1, 10, 100], [1, 1, 1]), (2, 50))


def experiments(runs, low=-np.inf, high=np.inf):
    """A result from runs over (keys, rounds, seeds), whose cells are independent repeats."""
    keys, _, seeds = runs.shape
    metric = MetricSchema({}, {}, np.array([[low, high, 0, np.nan]]))
    axes, known = {"repeat": list(range(keys))}, Identity({}, [], {})
    schema = Schema("Test", 0, 100, "float64", axes, {}, T, None, {"m": metric}, known)
    held = Accumulator((range(seeds),), {"m": from_values(runs.astype(float))})
    return dataset.write(schema, [Block(np.arange(keys), held)], {})


def squared_means(seeds):
    """Of t normals: 1/t on average, and strongly correlated between rounds."""
    steps = np.random.default_rng(0).normal(size=(KEYS, len(T), seeds))
    sums = np.cumsum(steps * np.sqrt(np.diff(T, prepend=0))[:, None], 1)
    return (sums / T[:, None]) ** 2


def coverage(found, truth):
    return float(((found["low"] <= truth) & (truth <= found["high"])).mean())


@pytest.mark.parametrize("seeds", [30, 1000])
def test_derived_figures_are_covered_and_their_errors_are_their_spread(seeds):
    found = experiments(squared_means(seeds), low=0)
    late = T[T > 10]
    for figure, truth in [
        (jc.fit_slope(found), -1),
        (jc.local_slope(found).sel(t=10), -1),
        (jc.derive(found, lambda r: r["m"].sel(t=3) / r["m"].sel(t=2)), 2 / 3),
        (jc.derive(found, lambda r: r["m"].sel(t=late).mean("t")), np.mean(1 / late)),
    ]:
        assert 0.92 < coverage(figure, truth) < (0.99 if seeds > 30 else 1.01)
        assert np.sqrt((figure["se"] ** 2).mean()) / figure.std() == pytest.approx(1, abs=0.2)
    as_if_independent = np.sqrt((found["m_se"].sel(t=late) ** 2).sum("t")) / len(late)
    assert as_if_independent.mean() < 0.8 * figure.std()


def test_the_place_of_a_minimum_is_covered():
    a, b = np.random.default_rng(0).normal(size=(2, KEYS, 1, 200))
    found = experiments((T[:, None] - 10 - 40 * a) ** 2 + b)
    best = jc.derive(found, lambda r: r["m"].idxmin("t"))
    assert (best == 10).mean() < 0.8 and coverage(best, 10) > 0.92


def test_where_events_run_out_a_slope_is_finite_and_its_interval_open():
    chances = 0.02 / np.sqrt(T)[:, None]
    found = experiments(np.random.default_rng(0).random((KEYS, len(T), 300)) < chances, 0, 1)
    slope, ran_out = jc.fit_slope(found), found["m"].sel(t=100) == 0
    assert ran_out.mean() > 0.4 and np.isfinite(slope).all() and coverage(slope, -0.5) > 0.95
    assert (slope["low"][ran_out] == -np.inf).all() and np.isfinite(slope["high"]).mean() > 0.5


def test_a_heavy_tail_opens_what_is_derived_from_it():
    runs = np.random.default_rng(0).lognormal(0, 1, (KEYS, 1, 1000)) ** np.sqrt(T / 4)[:, None]
    found = experiments(runs / np.exp(T / 8)[:, None])
    for t in 16, 100:
        assert coverage(jc.derive(found, lambda r, t=t: r["m"].sel(t=t) / r["m"].sel(t=1)), 1) > 0.9


def test_files_selections_and_merged_results_give_the_same_errors(tmp_path):
    def sweep(seeds, **more):
        return jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=seeds, **more)

    def gain(r):
        return r["square"].sel(t=100) / r["square_exact"].sel(t=100)

    whole = sweep(20_014)
    expected = jc.derive(whole, gain)
    sweep(10_007, out=tmp_path / "first.nc")
    merged = jc.merge(
        [sweep(range(10_007, 20_014)), tmp_path / "first.nc"], out=tmp_path / "all.nc"
    )
    for same in merged, jc.load(tmp_path / "all.nc"), whole.transpose().isel(t=[-1, 3]):
        xr.testing.assert_allclose(jc.derive(same, gain), expected, rtol=1e-3)
    xr.testing.assert_allclose(jc.derive(whole.sel(speed=0.5), gain), expected.sel(speed=0.5))

    # Cells share their random numbers, so this difference has no error at all.
    gap = jc.derive(whole, lambda r: r["position"].diff("speed").sel(t=100))
    assert gap["se"] < 1e-4 < whole["position_se"].min()
    for spoilt in whole.mean("speed", keep_attrs=True), whole.assign_coords(speed=[1, 2]):
        with pytest.raises(ValueError, match="lacks the groups"):
            jc.derive(spoilt, gain)
    with pytest.raises(TypeError, match="must return a DataArray of numbers, got float"):
        jc.derive(whole, lambda r: 1.0)
