"""Sharing the work among cores, and among hosts, which here are two processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from support import LIMIT, Drift, worst_z

import jaxcollapse as jc
from jaxcollapse.engine import compiling, plan
from jaxcollapse.engine.request import Request
from jaxcollapse.engine.run import Runner
from jaxcollapse.results import dataset
from jaxcollapse.stats.moments import from_values
from jaxcollapse.xla import compiler, hardware


def test_batches_that_are_saved_take_seconds_unless_that_would_waste_a_wide_tile():
    request = Request.parse(1, rounds=999, seeds=10**9, device="cpu")
    cells = [jc.RandomWalk(0.5), jc.MeanEstimation(0.5)]
    planned = plan.build([cells], request, reduce=True)
    wide, narrow = (chunk.kernel.seeds for chunk in planned.chunks)
    with Runner(None, planned._replace(hardware=hardware.Hardware(jax.devices("cpu")))) as runner:

        def size(*tile_seconds):
            runner.round_seconds = {i: seconds / 1000 for i, seconds in enumerate(tile_seconds)}
            return runner._brief()

        assert size(0.1, 0.1 * narrow / wide) in (9 * wide, 10 * wide)
        assert size(0.1, 60) == narrow < wide == size(60, 0.1)


class Heavy(Drift):
    def step(self, position, t, rng):
        return position + self.speed + rng.normal(4096).mean()


def test_a_few_heavy_runs_still_reach_every_core(monkeypatch):
    arguments = {"speed": [0.0, 1.0], "rounds": 3, "device": "cpu"}
    many = jc.trajectories(Heavy(), seeds=40, **arguments)["position"]
    monkeypatch.setattr(hardware, "_cores", lambda: 2)
    request = Request.parse(1, rounds=3, seeds=12, device="cpu")
    chunks = plan.build([[Heavy(0), Heavy(1)]], request, reduce=True).chunks
    assert [(chunk.cells, chunk.kernel.seeds) for chunk in chunks] == [([0], 16), ([1], 16)]
    few = jc.sweep(Heavy(), seeds=12, **arguments)["position"]
    xr.testing.assert_allclose(few, many.isel(seed=slice(12)).mean("seed"), atol=1e-6)


class Products(Drift):
    def step(self, position, t, rng):
        noise = rng.normal((128, 128))
        return position + self.speed + (noise @ noise)[0, 1] / 128


def test_tiles_of_fewer_seeds_than_there_are_groups_keep_each_seed_in_its_group():
    arguments = {"speed": [0.0, 1.0], "rounds": 3, "seeds": range(5, 42), "device": "cpu"}
    request = Request.parse(1, rounds=3, seeds=37, device="cpu")
    assert plan.build([[Products(0), Products(1)]], request, reduce=True).chunks[0].kernel.seeds < 8
    runs = jc.trajectories(Products(), **arguments)
    _, (block,) = dataset.read(jc.sweep(Products(), **arguments))
    for name in "position", "ahead":
        found, expected = block.accumulator.moments[name], from_values(runs[name].values, 5)
        for part in "mean", "squares", "least", "most", "groups":
            np.testing.assert_allclose(getattr(found, part), getattr(expected, part), 1e-4, 1e-4)


def test_a_compiler_option_that_xla_has_dropped_costs_only_speed(monkeypatch):
    monkeypatch.setitem(compiler.OPTIONS["cpu"], "xla_cpu_renamed_upstream", True)
    compiling.compile_for.cache_clear()
    result = jc.sweep(Drift(1.0), rounds=3, seeds=500, device="cpu")
    assert worst_z(result, "position") < LIMIT


class Counter(jc.Process):
    """Counts on from ``first``, where float32 has run out of digits."""

    first: int = 2**24

    def start(self, rng):
        return jnp.int32(self.first + 1)

    def step(self, count, t, rng):
        return count + 1

    def observe(self, count, t):
        return {"count": count}


def test_integer_metrics_keep_every_digit():
    sizes, expected = {"rounds": 3, "seeds": 20}, [2**24 + 1, 2**24 + 2, 2**24 + 3]
    assert jc.sweep(Counter(), **sizes)["count"].values.tolist() == expected
    assert jc.compare(Counter(2**24 + 1), Counter(), **sizes)["count"].values.tolist() == [1] * 3


HOST = """
import os, sys, jax, pytest
from support import Drift
import jaxcollapse as jc
rank, address, out = int(sys.argv[1]), *sys.argv[2:]
jax.config.update("jax_cpu_collectives_implementation", None)  # Gloo would leave loopback.
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
def sweep(**arguments):
    return jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, **arguments)
sweep(seeds=100_003, out=out + "ignored" * rank)
with pytest.raises(ValueError, match="its key is 0, not 1"):
    sweep(seeds=100_003, key=1, out=out)
with pytest.raises(ValueError, match="different sweeps"):
    sweep(seeds=100_003, key=rank)
if rank:
    assert sweep(seeds=100_003, device=jax.local_devices()).attrs["seeds"] == 100_003
more = {"quantiles": 0.5, "seeds": 20_000}
jc.sweep(Drift(), speed=[0.5, 0.0], rounds=60, seeds=10_000, out=out + ".grown")
grown = sweep(out=out + ".grown", **more)
whole = sweep(record=grown["t"].values, **more)
assert 60 in grown["t"] and (grown["square_quantile"] == whole["square_quantile"]).all()
if not rank:
    os.remove(out + ".grown")
sweep(seeds=10**9, abs_se=0.02, out=out).to_netcdf(f"{out}.{rank}")
"""


@pytest.mark.slow
def test_two_hosts_give_what_one_does_and_only_the_first_writes(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    hosts = [
        subprocess.Popen(
            [sys.executable, "-c", HOST, rank, address, tmp_path / "all.nc"],
            env=environment | {"PYTHONPATH": paths, "JAX_PLATFORMS": "cpu"},
        )
        for rank in "01"
    ]
    try:
        assert [host.wait(timeout=120) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    alone = jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=10**9, abs_se=0.02, device="cpu")
    assert sorted(os.listdir(tmp_path)) == ["all.nc", "all.nc.0", "all.nc.1"]
    for path in tmp_path.iterdir():
        xr.testing.assert_allclose(jc.load(path), alone, rtol=1e-5, atol=1e-6)
        assert jc.load(path).attrs["seeds"] == alone.attrs["seeds"] == 262_144
