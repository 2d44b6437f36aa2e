"""Batches for accelerators, planned on the CPU; and two hosts, as two processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
import xarray as xr
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine import plan
from jaxcollapse.engine.request import Request
from jaxcollapse.engine.run import Runner
from jaxcollapse.xla import hardware


class Hoarder(Drift):
    """Its shortcut keeps 4 MiB for each run, which the process's own state does not show."""

    def shortcut(self, rounds):
        return Hoard()


class Hoard(jc.Shortcut):
    def start(self, tile):
        return jnp.zeros((tile.cells, 2**20, tile.seeds))


def test_tiles_fill_an_accelerator_and_fit_its_memory(monkeypatch):
    def seeds(process, cores, gib):
        stats = {"bytes_limit": gib * 2**30}
        card = SimpleNamespace(platform="gpu", core_count=cores, memory_stats=lambda: stats)
        monkeypatch.setattr(hardware, "choose", lambda _: ((card,), False))
        request = Request.parse(1, rounds=1000, seeds=10**10)
        return plan.build([[process]], request, reduce=True).chunks[0].kernel.seeds

    assert seeds(Drift(), 132, 60) == 4 * seeds(Drift(), 40, 60) >= 132 * 2048
    assert seeds(Hoarder(), 132, 60) == 4 * seeds(Hoarder(), 132, 15) == 512
    with pytest.raises(ValueError, match=r"needs 0\.2 GiB, and the device has 0\.1"):
        seeds(Hoarder(), 132, 0.1)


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


HOST = """
import sys, jax, pytest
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
sweep(seeds=10**9, abs_se=0.02, out=out).to_netcdf(f"{out}.{rank}")
"""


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
    alone = jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=10**9, abs_se=0.02)
    assert sorted(os.listdir(tmp_path)) == ["all.nc", "all.nc.0", "all.nc.1"]
    for path in tmp_path.iterdir():
        xr.testing.assert_allclose(jc.load(path), alone, rtol=1e-5, atol=1e-6)
        assert jc.load(path).attrs["seeds"] == alone.attrs["seeds"] == 262_144
