"""A stored result takes more cells, rounds and measurements, and loses nothing."""

import numpy as np
import pytest
import xarray as xr
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine import run
from jaxcollapse.engine.run import Runner

pytestmark = pytest.mark.unoptimised


class Scaled(Drift):
    """``width`` is compiled in, and sets the shape of a metric."""

    width: int = 1

    def observe(self, position, t):
        return super().observe(position, t) | {"copies": position * np.ones(self.width)}


def sweep(out=None, process=None, **changes):
    arguments = {"speed": [0.0, 0.5], "rounds": 100, "seeds": 10_007, "out": out} | changes
    return jc.sweep(process or Drift(), **arguments)


def assert_same(a, b):
    xr.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "result.nc"


@pytest.fixture
def work(monkeypatch):
    """The number of seeds that sweeps have played in each cell."""
    counts, accumulate = {}, Runner._accumulate

    def spy(runner, seeds, found):
        for cell in (cell for chunk in runner.plan.chunks for cell in chunk.cells):
            counts[cell] = counts.get(cell, 0) + len(seeds)
        return accumulate(runner, seeds, found)

    monkeypatch.setattr(Runner, "_accumulate", spy)
    return counts


def test_more_values_compute_only_the_new_cells(out, work):
    sweep(out)
    work.clear()
    more = {"speed": [0.5, 0.25, 0.0, 1.0], "seeds": 20_000}
    grown = sweep(out, **more)
    assert work == {0: 9993, 1: 20_000, 2: 9993, 3: 20_000}
    assert_same(grown, whole := sweep(**more))
    assert_same(jc.fit_slope(jc.load(out), metric="square"), jc.fit_slope(whole, metric="square"))


@pytest.mark.slow
def test_a_fixed_field_becomes_a_dimension_and_shapes_differ_between_cells(out, work):
    sweep(out, Scaled(width=2), seeds=100)
    work.clear()
    grown = sweep(out, Scaled(), width=[1, 2], seeds=100)
    assert work == {0: 100, 2: 100}
    assert_same(grown, sweep(None, Scaled(), width=[1, 2], seeds=100))


@pytest.mark.slow
def test_more_measurements_play_the_seeds_again_and_the_old_file_stays_meanwhile(out, monkeypatch):
    def interrupt(runner, seeds, found):
        if seeds.stop == 10_007:
            raise KeyboardInterrupt
        return accumulate(runner, seeds, found)

    first, accumulate = sweep(out, epsilon=[2.0]), Runner._accumulate
    before = out.read_bytes()
    more = {"rounds": 1000, "epsilon": [1.0, 2.0], "metrics": {"cube": lambda x: x**3}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "_accumulate", interrupt)
        patch.setattr(Runner, "_brief", lambda self: 1024)
        sweep(out, **more)
    assert out.read_bytes() == before

    grown = sweep(out, **more)  # Its default record lacks some of the stored rounds.
    assert_same(grown.sel(t=first["t"], epsilon=[2.0])[list(first)], first)
    assert_same(grown, sweep(record=grown["t"].values, **more))
    xr.testing.assert_identical(sweep(out, **more), grown)
    for fewer, message in [
        ({"epsilon": [1.0]}, r"its epsilon is \[1.0, 2.0\], not \[1.0\]"),
        ({"metrics": None}, "its list of metrics is"),
        ({"rounds": 999}, "its rounds is 1000, not 999"),
    ]:
        with pytest.raises(ValueError, match=message):
            sweep(out, **more | fewer)


def test_disjoint_cells_merge_and_keep_their_own_seed_counts(out, work):
    few, many = sweep(speed=[1.0, 0.25], seeds=range(5, 10_012)), sweep(seeds=20_000)
    merged = jc.merge([few, many], out=out)
    assert merged["speed"].values.tolist() == [0, 0.25, 0.5, 1] and merged.attrs["seeds"] == 10_007
    assert merged["seeds"].values.tolist() == [20_000, 10_007, 20_000, 10_007]
    for part in few, many:
        own = jc.load(out).sel(speed=part["speed"])
        assert_same(own.drop_vars("seeds"), part)
        errors = (jc.fit_slope(x, metric="square")["se"].values for x in (own, part))
        np.testing.assert_allclose(*errors, rtol=1e-5)
    with pytest.raises(ValueError, match="overlap in the seeds 5:10012"):
        jc.merge([many, few, sweep(speed=[0.25, 2.0], seeds=20_000)])

    work.clear()
    levelled = sweep(out, speed=[0, 0.25, 0.5, 1], seeds=20_000)
    assert work == {1: 9993, 3: 9993} and "seeds" not in levelled.coords


def test_cells_that_no_part_has_are_blank_until_a_sweep_fills_them(out, work):
    def mean(**fields):
        return jc.sweep(jc.MeanEstimation(), rounds=10, seeds=100, **fields)

    a, b = mean(alpha=[0.1], mu={"a": 0.0}), mean(mu={"b": 1.0}, alpha=[0.2])
    merged = jc.merge([a, b], out=out)
    np.testing.assert_array_equal(merged["seeds"], [[100, 0], [0, 100]])
    np.testing.assert_array_equal(merged["mse"].isel(t=0).isnull(), merged["seeds"] == 0)
    work.clear()
    assert mean(alpha=[0.1, 0.2], mu={"a": 0.0, "b": 1.0}, out=out)["mse"].notnull().all()
    assert work == {1: 100, 2: 100}
    with pytest.raises(ValueError, match=r"its covariance is 2\.0, not 1\.0"):
        jc.merge([a, mean(alpha=[0.2], mu={"b": 1.0}, covariance=2.0)])


def test_a_very_large_result_keeps_no_groups_and_still_resumes(out, monkeypatch):
    sweep(out)
    monkeypatch.setattr(run, "MOST_GROUPED", 10)
    sweep(out, seeds=15_000)
    resumed = sweep(out, seeds=20_000)
    with pytest.raises(ValueError, match="keeps no groups"):
        jc.derive(resumed, lambda r: r["square"])
    monkeypatch.undo()
    assert_same(resumed[["square", "square_se"]], sweep(seeds=20_000)[["square", "square_se"]])
