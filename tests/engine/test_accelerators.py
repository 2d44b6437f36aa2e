"""The plan for an accelerator: run on the CPU, lowered for CUDA and TPU, and run on any at hand."""

import json
from types import SimpleNamespace

import gpu_report
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from kernels import Blend, agreeing_share, cases
from support import LIMIT, Drift, worst_z

import jaxcollapse as jc
from jaxcollapse.engine import grid, placement, plan, workers
from jaxcollapse.engine.request import Request
from jaxcollapse.xla import hardware

pytestmark = pytest.mark.unoptimised

CASES = cases()
H100 = hardware.accelerator("gpu", cores=132, memory=60 * 2**30)
SMALL = hardware.Platform("gpu", scale=2, memory=2**30)
each_kernel = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


def pretend(monkeypatch, platform):
    """Plan for that platform, on whatever the default device is. The host has two cores."""
    cores = hardware.Hardware(jax.devices("cpu")[:1] * 2)
    monkeypatch.setattr(hardware, "describe", lambda found: hardware.Hardware(found, platform))
    monkeypatch.setattr(hardware, "host_cpu", lambda: cores)


def planned(process, rounds, seeds, device=None, **fields):
    request = Request.parse(process.first_round, rounds=rounds, seeds=seeds, device=device)
    return plan.build(grid.build(process, fields).sides, request, reduce=True)


@pytest.mark.slow
@each_kernel
def test_an_accelerators_plan_gives_the_cpus_runs(case, monkeypatch):
    """The record has rounds that are adjacent, inside blocks, at their ends, and far apart."""
    rounds = min(case.rounds, 400)
    record = [t for t in (1, 2, 3, 7, 8, 45, 64, 323, 352, 384, 400) if t <= rounds]
    arguments = {"alpha": case.values[-4:], "rounds": rounds, "seeds": 64, "record": record}
    expected = jc.trajectories(case.process, device="cpu", **arguments)
    pretend(monkeypatch, SMALL)
    assert agreeing_share(jc.trajectories(case.process, **arguments), expected) > 0.9
    assert agreeing_share(expected.roll(seed=1), expected) < 0.8


@each_kernel
@pytest.mark.slow
def test_kernels_lower_for_accelerators_in_float32(case, monkeypatch):
    pretend(monkeypatch, H100)
    chunk = planned(case.process, case.rounds, 10**9, alpha=case.values).chunks[0]
    run, carry = chunk.kernel.program(chunk.arguments)
    call = np.zeros(7 + chunk.kernel.capacity, np.uint32)
    layouts = jax.export.DisabledSafetyCheck.custom_call("LayoutConstraint")  # Nothing is stored.
    export = jax.export.export(jax.jit(run), platforms=["cuda", "tpu"], disabled_checks=[layouts])
    text = export(chunk.arguments, call, carry, chunk.kernel.reports).mlir_module()
    assert "f64" not in text and "callback" not in text
    assert text.count("stablehlo.dot_general") == text.count("precision = [HIGHEST, HIGHEST]")


def test_an_accelerators_reduction_gives_the_cpus_estimates(monkeypatch):
    arguments = {"speed": [0.0, 0.5, 1e4], "rounds": 70, "seeds": 20_011}
    expected = jc.sweep(Drift(), device="cpu", **arguments)
    pretend(monkeypatch, SMALL)
    xr.testing.assert_allclose(jc.sweep(Drift(), **arguments), expected, rtol=1e-3, atol=1e-4)


class Hoarder(Drift):
    """Its shortcut keeps 4 MiB for each run, which the process's own state does not show."""

    def shortcut(self, rounds):
        return Hoard()


class Hoard(jc.Shortcut):
    def start(self, tile):
        return jnp.zeros((tile.cells, 2**20, tile.seeds))


class Pairwise(Drift):
    """Its step makes 4 MiB on the way."""

    def step(self, position, t, rng):
        x = position + jnp.arange(1024)
        return jnp.abs(x[:, None] - x).mean()


def test_tiles_fill_an_accelerator_and_fit_its_memory(monkeypatch):
    def seeds(process, cores, gib):
        stats = {"bytes_limit": gib * 2**30}
        card = SimpleNamespace(platform="gpu", core_count=cores, memory_stats=lambda: stats)
        monkeypatch.setattr(hardware, "choose", lambda _: ((card,), False))
        return planned(process, 1000, 10**10, "gpu").chunks[0].kernel.seeds

    assert seeds(Drift(), 132, 60) == 4 * seeds(Drift(), 40, 60) >= 132 * 2048
    assert seeds(Hoarder(), 132, 60) == 4 * seeds(Hoarder(), 132, 15) == 2048
    assert seeds(Pairwise(), 132, 15) == 512
    with pytest.raises(ValueError, match=r"needs 0\.5 GiB, and the device has 0\.1"):
        seeds(Hoarder(), 132, 0.1)


def test_the_default_device_is_the_cpu_for_small_sweeps_and_unsuited_kernels(monkeypatch):
    def platform(*arguments, **fields):
        return planned(*arguments, **fields).hardware.platform.name

    pretend(monkeypatch, H100)
    threshold = jc.RecursiveLearning(0.8, 100, "threshold")
    assert platform(Blend(0.5), 1000, 10**9) == platform(Blend(0.5), 10, 10, "cpu") == "gpu"
    assert platform(Blend(0.5), 1000, 10**4) == platform(Blend(0.5), 10**8, 100) == "cpu"
    assert platform(threshold, 1000, 10**9) == "cpu"
    for ties, expected in ("lowest", "gpu"), ("random", "cpu"):
        for learner in "erm", "certified":
            process = jc.RecursiveLearning(0.8, 4, learner=learner, ties=ties)
            assert platform(process, 1000, 10**9) == expected


def test_a_target_starts_off_the_default_device_and_then_uses_whole_tiles(monkeypatch):
    played = []

    def note(self, task, run=workers.Workers._run):
        kernel = self._plan.chunks[0].kernel
        played.append((kernel.platform.name, len(task.seeds) / kernel.seeds))
        return run(self, task)

    pretend(monkeypatch, SMALL)
    monkeypatch.setattr(workers.Workers, "_run", note)
    monkeypatch.setattr(placement, "break_even", lambda *_: 3000)
    assert jc.sweep(Drift(1.0), rounds=4, seeds=10**9, abs_se=1).attrs["seeds"] == 1024
    assert {name for name, _ in played} == {"cpu"}
    result = jc.sweep(Drift(1.0), rounds=4, seeds=10**9, abs_se=0.01)
    assert result["position_se"][-1] <= 0.01 and worst_z(result, "position") < LIMIT
    tiles = [tiles for name, tiles in played if name == "gpu"]
    assert sum(tiles) > 0.6 * np.ceil(tiles).sum()


@pytest.mark.slow
def test_the_gpu_report_runs_at_a_small_size(tmp_path):
    gpu_report.main(["--match=32 cells", "--shrink=100000", f"--out={tmp_path / 'report'}"])
    found = json.loads((tmp_path / "report.json").read_text())
    assert found["speed"][0]["largest_z"] < LIMIT and found["agreement"][0]["share_of_seeds"] == 1
    assert [row["graphs"] for row in found["graphs"]] == [True, False] and found["crossover"]
    assert (tmp_path / "report.png").stat().st_size > 10_000


@pytest.mark.any_jax
def test_a_file_with_a_users_metric_resumes_on_another_kind_of_device(tmp_path, monkeypatch):
    """A light step could take ``n`` in another way there, which must not pass for other code."""
    process, metrics = jc.GaussianRefit(n=20), {"mean": lambda state: state.mean}
    arguments = {"rounds": 3, "metrics": metrics, "out": tmp_path / "result.nc"}
    jc.sweep(process, seeds=32, device="cpu", **arguments)
    pretend(monkeypatch, SMALL)
    assert jc.sweep(process, seeds=64, **arguments).attrs["seeds"] == 64
