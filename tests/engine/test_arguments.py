import itertools
import json

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine import compiling, grid, request
from jaxcollapse.engine.request import Request

pytestmark = pytest.mark.unoptimised


def test_fields_become_dimensions_in_the_order_given():
    result = jc.sweep(
        jc.MeanEstimation(mu=3),
        weighting={"plain": "uniform", "best": jc.weightings.Optimal()},
        alpha=np.array([0.9, 0]),
        assumed_alpha=[0.9, 0.5, 0.0],
        covariance=4,
        rounds=1e2,
        seeds=1e3,
    )
    assert result["mse"].dims == ("weighting", "alpha", "assumed_alpha", "t")
    assert set(result) == {"mse", "mse_se", "mse_low", "mse_high", "mse_exact"}
    assert result["alpha"].values.tolist() == [0.9, 0]
    exact = result["mse_exact"].sel(alpha=0.9, t=100)
    assert exact.sel(weighting="best", assumed_alpha=0.9) == pytest.approx(4 / 1.99)
    np.testing.assert_allclose(exact.sel(weighting="plain"), exact.sel(assumed_alpha=0)[1])
    specification = json.loads(result.attrs["specification"])
    assert specification["fixed"]["mu"] == 3 and specification["key"] == 0
    assert json.loads(result.attrs["seed_ranges"]) == [[0, 1000]]


@given(first=st.sampled_from([0, 1]), rounds=st.integers(1, 10**9))
def test_default_record_has_the_ends_and_powers_of_ten(first, rounds):
    record = Request.parse(first, rounds=rounds, seeds=1).record
    assert (record[0], record[-1]) == (first, rounds)
    assert (np.diff(record) > 0).all() and min(rounds, 30) <= len(record) <= 60
    assert {10**k for k in range(10) if 10**k <= rounds} <= set(record)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"alpha": 30}, "alpha must be between 0 and 1, got 30.*write 0.3"),
        ({"alpha": [0.5, float("nan")]}, "got nan"),
        ({"alpha": "0.5"}, "alpha must be a number, got '0.5'"),
        ({"alpha": True}, "alpha must be a number"),
        ({"alpha": []}, "alpha is empty"),
        ({"alpha": [0.5, 0.5]}, "0.5 twice"),
        ({"alpha": np.zeros((2, 2))}, "alpha must be a number"),
        ({"mu": [1, 2]}, "mu is ambiguous.*in a dict"),
        ({"epsilon": []}, "epsilon must have 1 to"),
        ({"epsilon": range(10**8)}, "epsilon has too many values: the limit is 1,000"),
        ({"epsilon": itertools.count()}, "epsilon has too many"),
        ({"record": itertools.count(1)}, "record must be between 1 and 10, got 11"),
        ({"record": range(1, 10**30)}, "record must be between 1 and 10"),
        ({"with_bias": {"yes": "no"}}, "with_bias must be True or False, got 'no'"),
        ({"epsilon": "big"}, "epsilon must be a number"),
        ({"metrics": {"m": 3}}, "metrics must be a dict"),
        ({"metrics": {"mse": lambda state: state.error}}, "metrics repeats 'mse'"),
        ({"alpha": range(10**12)}, "limit is 1,000,000"),
        ({"alhpa": 0.5}, "Did you mean alpha"),
        ({"assumed_alpha": 0.5}, "assumed_alpha is not a field"),
        ({"weighting": "best"}, "one of uniform, .*got 'best'"),
        ({"weighting": "optimal:x"}, "optimal:ASSUMED_ALPHA"),
        ({"weighting": "optimal:2"}, "assumed_alpha must be between 0 and 1, got 2"),
        ({"weighting": "uniform:2"}, "takes no argument"),
        ({"covariance": -1}, "covariance .*-1"),
        ({"rounds": 0}, "rounds must be between 1 and 1,000,000,000, got 0"),
        ({"rounds": 2.5}, "whole number, got 2.5"),
        ({"seeds": 0}, "seeds must be between"),
        ({"seeds": [1, 2]}, "a count or a range"),
        ({"seeds": range(0, 10, 2)}, "consecutive"),
        ({"key": 2**64}, "key must be between"),
        ({"record": [11]}, "record must be between 1 and 10, got 11"),
        ({"record": "last"}, 'record must be "all"'),
        ({"record": "all", "rounds": 10**9}, "GiB.*Record fewer"),
        ({"record": "all", "rounds": 10**6, "alpha": np.linspace(0, 1, 99)}, "GiB.*Record fewer"),
        ({"rel_se": 0}, "rel_se must be above 0, got 0"),
        ({"abs_se": "small"}, "abs_se must be a number"),
        ({"out": 3}, "out must be a file's path"),
        ({"out": "no/such/folder.nc"}, "folder does not exist"),
        ({"out": "a.nc", "overwrite": "no"}, "overwrite must be True or False"),
        ({"out": "."}, "not a plain file"),
        ({"dtype": "float16"}, "float32, float64"),
        ({"device": "abacus"}, "'abacus' is not available"),
    ],
)
def test_bad_arguments_are_named_before_anything_compiles(arguments, message):
    before = compiling.compile_for.cache_info()
    with pytest.raises((TypeError, ValueError), match=message):
        jc.sweep(jc.MeanEstimation(), **{"alpha": 0.5, "rounds": 10, "seeds": 10} | arguments)
    assert compiling.compile_for.cache_info() == before


def test_slips_with_the_process_itself():
    with pytest.raises(TypeError, match="alpha has no default"):
        jc.sweep(jc.RandomWalk(), rounds=1, seeds=1)
    with pytest.raises(TypeError, match=r"Write RandomWalk\(\)"):
        jc.sweep(jc.RandomWalk, rounds=1, seeds=1)
    with pytest.raises(TypeError, match=r"pass the list to jc\.sweep"):
        jc.RandomWalk(alpha=[0.1, 0.2])
    with pytest.raises(ValueError, match="Ask for fewer seeds"):
        jc.trajectories(jc.RandomWalk(0.5), rounds=100, seeds=10**9)


@pytest.mark.parametrize("values", [map(bool, [0, 1]), iter([False, True]), {0: 0, 1: 1}.keys()])
def test_any_iterable_is_swept(values):
    cells = grid.build(jc.MeanEstimation(0.5), {"with_bias": values}).cells
    assert [cell.with_bias for cell in cells] == [False, True]


def test_an_oversized_result_is_refused_before_any_cell_is_prepared():
    class Costly(Drift):
        def check(self):
            raise AssertionError

    for entry in (jc.sweep, jc.trajectories):
        with pytest.raises(ValueError, match="GiB"):
            entry(Costly(), speed=range(10**5), rounds=10**4, record="all", seeds=10)


def test_float64_is_chosen_where_a_process_needs_it():
    class Fine(Drift):
        def needs_float64(self, rounds):
            return self.speed > 1e6

        def observe(self, position, t):
            return {"noise": abs(position - self.speed * t)}

    arguments = {"speed": [0.0, 2.0**40], "rounds": 1, "seeds": 100}
    result = jc.sweep(Fine(), exact=False, **arguments)
    assert json.loads(result.attrs["specification"])["dtype"] == "float64"
    np.testing.assert_allclose(*result["noise"], 1e-3)
    with pytest.warns(RuntimeWarning, match="float32 is too coarse") as caught:
        assert jc.sweep(Fine(), exact=False, dtype="float32", **arguments)["noise"][1] == 0
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="enable_x64"):
        jc.rollout(Fine(2.0**40), rounds=1)
    with pytest.raises(ValueError, match=r'does not run on a TPU. Pass device="cpu"'):
        request._dtype(None, True, "tpu")


def test_an_integer_metric_keeps_every_digit():
    odd = {"odd": lambda state: jnp.int32(2**24 + 1)}
    assert jc.trajectories(Drift(), rounds=1, seeds=1, metrics=odd)["odd"].item() == 2**24 + 1


@pytest.mark.slow
def test_labels_can_be_selected_as_they_were_written(tmp_path):
    speeds = jnp.array([0.1, 0.3])
    arguments = {"speed": speeds, "epsilon": speeds, "rounds": 1, "out": tmp_path / "a.nc"}
    for seeds in (2, 4):
        result = jc.sweep(Drift(), seeds=seeds, **arguments)
    for label in (0.3, speeds[1], np.float32(0.3)):
        chosen = jc.load(arguments["out"]).sel(speed=label, epsilon=label)
        assert chosen["position_exact"].item() == pytest.approx(0.3)
    assert result.attrs["seeds"] == 4

    class Capped(Drift):
        n: int | None = None

        def prepare(self, rounds):
            return self.replace(speed=self.n or 0, n=None)

        exact = Drift.exact

    arguments = {"n": [None, 10], "rounds": 1, "out": tmp_path / "b.nc"}
    for seeds in (2, 4):
        exact = jc.sweep(Capped(), seeds=seeds, **arguments)["position_exact"]
    assert (exact.sel(n=None).item(), exact.sel(n=10).item()) == (0, 10)
