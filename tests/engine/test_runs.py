"""A run is a function of the key, its seed and the fields, and of nothing else."""

import jax
import numpy as np
import pytest
import xarray as xr
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine import compiling, workers

ALPHAS = [0.3, 0.5, 0.55, 0.9]
PROCESSES = {
    "mean": jc.MeanEstimation(),
    "window": jc.MeanEstimation(weighting="window:5", noise="student:5"),
    "pool": jc.MeanEstimation(weighting="optimal", n=10),
    "walk": jc.RandomWalk(),
    "erm": jc.RecursiveLearning(n=6, ties="random"),
}
each_process = pytest.mark.parametrize("process", PROCESSES.values(), ids=list(PROCESSES))


def runs(process, **arguments):
    arguments = {"alpha": ALPHAS, "rounds": 1500, "seeds": 1009, "record": "all"} | arguments
    return next(iter(jc.trajectories(process, **arguments).values()))


def assert_same(part, whole):
    whole = whole.sel({dim: part[dim] for dim in part.dims})
    np.testing.assert_allclose(np.sqrt(part), np.sqrt(whole), atol=2e-5)


@each_process
@pytest.mark.slow
def test_a_run_ignores_the_rest_of_the_request(process, monkeypatch):
    whole = runs(process)
    assert_same(runs(process, record=None), whole)
    assert_same(runs(process, record=[1500]), whole)
    assert_same(runs(process, rounds=77, record=[5, 64, 77]), whole)
    assert_same(runs(process, alpha=[0.5, 0.1, 0.2, 0.0]).sel(alpha=[0.5]), whole)
    assert_same(runs(process, alpha=[0.55], seeds=range(990, 1003)), whole)
    monkeypatch.setattr(workers, "_GROWTH", 0)
    monkeypatch.setattr(workers, "_CALL_SECONDS", 1e-9)
    assert_same(runs(process, rounds=100, record=[1, 2, 40, 100]), whole)


def test_sweep_reduces_the_runs_that_trajectories_gives():
    arguments = {"speed": [0.0, 1e4], "rounds": 100, "seeds": 10_007}
    result, values = jc.sweep(Drift(), **arguments), jc.trajectories(Drift(), **arguments)
    for metric in values:
        error = values[metric].std("seed", ddof=1) / np.sqrt(10_007)
        np.testing.assert_allclose(result[metric], values[metric].mean("seed"), 1e-6, 1e-5)
        np.testing.assert_allclose(result[f"{metric}_se"], error, 1e-5)
    xr.testing.assert_identical(result, jc.sweep(Drift(), **arguments))


@pytest.mark.parametrize(
    "process", [jc.RandomWalk(), jc.RecursiveLearning(n=13)], ids=["walk", "erm"]
)
@pytest.mark.slow
def test_an_event_histogram_counts_the_same_runs(process):
    """At n = 13, about half of the tiles hold a seed that does not just switch once."""
    record = [*range(process.first_round, 40), 127, 128, 129, 4094, 4095, 4096, 4097, 5000]
    arguments = {"alpha": [0, 0.5, 0.55, 1], "rounds": 5000, "seeds": 16_001, "record": record}
    arguments["epsilon"] = [0.01, 0.5]
    result, values = jc.sweep(process, **arguments), jc.trajectories(process, **arguments)
    for metric in values:
        error = values[metric].std("seed", ddof=1) / np.sqrt(16_001)
        np.testing.assert_allclose(result[metric], values[metric].mean("seed"), 2e-5, 1e-9)
        np.testing.assert_allclose(result[f"{metric}_se"], error, 2e-5, 1e-9)


def test_keys_and_seeds_use_all_64_bits():
    def first(key=0, seeds=range(32)):
        return jc.trajectories(Drift(), rounds=1, seeds=seeds, key=key)["position"].values[0]

    samples = [first(key=key) for key in (0, 1, 2**32, 2**63, 2**64 - 1)]
    samples += [first(seeds=range(start, start + 32)) for start in (2**32, 2**63, 2**64 - 32)]
    assert len(np.unique(samples)) == 8 * 32
    across = first(seeds=range(2**32 - 16, 2**32 + 16))
    np.testing.assert_array_equal(across[16:], samples[5][:16])


@each_process
@pytest.mark.slow
def test_new_values_and_counts_do_not_recompile(process):
    jc.sweep(process, alpha=ALPHAS, rounds=400, seeds=1000)
    compilations = compiling.compile_for.cache_info().misses
    jc.sweep(process, alpha=[0, 1, 0.25], rounds=999, seeds=997, key=2**40, record="all")
    assert compiling.compile_for.cache_info().misses == compilations


def test_float64_gives_the_same_runs_and_leaves_jax_alone():
    single, double = (runs(PROCESSES["mean"], dtype=dtype) for dtype in ("float32", "float64"))
    assert_same(single, double)
    assert (double.values != double.values.astype(np.float32)).any()
    assert not jax.config.jax_enable_x64
