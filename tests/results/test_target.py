import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine.run import Runner
from jaxcollapse.stats import stopping as target
from jaxcollapse.stats.accumulator import Accumulator
from jaxcollapse.stats.moments import Moments

pytestmark = pytest.mark.any_jax


def sweep(**changes):
    return jc.sweep(Drift(), **{"speed": [0.1, 0.5], "rounds": 100, "seeds": 10**9} | changes)


@given(st.integers(0, 10**13))
def test_tests_fall_at_fixed_counts_that_overshoot_little(runs):
    due = target.next_test(runs)
    assert max(runs, 1023) < due <= max(1024, min(2 * runs, runs + max(4096, runs / 4)))
    assert target.next_test(due - 1) == due


@pytest.mark.parametrize(
    "arguments, seeds",
    [
        ({"abs_se": 0.05}, 40_000),  # The deviation is 10, and the means are 10 and 50.
        ({"rel_se": 0.005}, 40_000),
        ({"rel_se": 0.002, "abs_se": 0.05}, 40_000),
        ({"rel_se": 0.005, "abs_se": 1e-9}, 40_000),
        ({"rel_se": 100}, 1024),
    ],
)
def test_a_sweep_stops_at_its_target(arguments, seeds):
    result = sweep(**arguments)
    assert seeds <= result.attrs["seeds"] <= 1.25 * seeds and result.attrs["target_reached"]
    last = result.isel(t=-1)
    allowed = np.maximum(arguments.get("rel_se", 0) * last["position"], arguments.get("abs_se", 0))
    assert (last["position_se"] <= allowed).all()


def test_the_target_can_be_another_metric():
    result = sweep(target="ahead", abs_se=0.002)  # Its deviation is 0.37 in the first cell.
    assert 33_000 < result.attrs["seeds"] < 45_000 and result.attrs["target"] == "ahead"
    assert result.attrs["target_reached"] and result["position_se"].isel(t=-1).min() > 0.002
    with pytest.raises(ValueError, match="target must be one of position, ahead, square"):
        sweep(target="tail", rel_se=0.1)
    with pytest.raises(ValueError, match="Give rel_se or abs_se"):
        sweep(target="ahead")


def test_the_cap_comes_first():
    result = sweep(rel_se=1e-4, seeds=10_007)
    assert (result.attrs["seeds"], result.attrs["target_reached"]) == (10_007, 0)


def test_a_cell_with_no_events_is_judged_by_its_interval():
    def shortfall(runs, **arguments):
        nothing = Moments(runs, *np.zeros((4, 1, 1)), np.zeros((1, 1, 16)))
        held = Accumulator((range(runs),), {"m": nothing})
        return target.Target("m", **arguments).shortfall(held, np.array([[0, 1, 0, np.nan]]))

    assert shortfall(10_000, abs_se=1e-4) > 1 > shortfall(20_000, abs_se=1e-4)
    assert shortfall(10**12, rel_se=0.5) == np.inf


def test_a_resumed_run_stops_where_a_whole_one_does(tmp_path, monkeypatch, played):
    def interrupt(self, seeds, found):
        if seeds.start > 36_000:
            raise KeyboardInterrupt
        return accumulator(self, seeds, found)

    # The target is met from 35,600 seeds on, and next tested at 40,960.
    whole, accumulator, out = sweep(abs_se=0.053), Runner._accumulate, tmp_path / "result.nc"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "_accumulate", interrupt)
        patch.setattr(Runner, "_brief", lambda self: 1024)
        sweep(abs_se=0.053, out=out)
    stored = jc.load(out)
    assert stored["position_se"].max() < 0.053 and not stored.attrs["target_reached"]
    assert stored.attrs["seeds"] < whole.attrs["seeds"] == 40_960
    xr.testing.assert_allclose(sweep(abs_se=0.053, out=out), whole, rtol=1e-5, atol=1e-6)

    played.clear()
    for looser in 0.053, 0.5:
        assert sweep(abs_se=looser, out=out).attrs["target_reached"] and not played
    xr.testing.assert_allclose(sweep(abs_se=0.03, out=out), sweep(abs_se=0.03), 1e-5, 1e-6)


@pytest.mark.parametrize("abs_se, seeds", [(0.11, 12_288), (0.5, 10_007)])
def test_a_target_for_a_file_that_was_made_without_one(abs_se, seeds, tmp_path):
    sweep(seeds=10_007, out=tmp_path / "result.nc")
    assert sweep(abs_se=abs_se, out=tmp_path / "result.nc").attrs["seeds"] == seeds
