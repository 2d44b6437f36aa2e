"""Timing one workload on one kind of device."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from workloads import PROCESSES, Baseline, Workload

import jaxcollapse as jc
from jaxcollapse.engine.compiling import compile_for

_BASELINE_SECONDS = 0.4  # A slower baseline runs fewer seeds; its time is linear in them.
_ACCELERATED = ("CUDA", "textbook JAX")

# A process's peak memory starts from its parent's, so the parent must be small.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _seconds(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def _check(name: str, estimate: tuple[np.ndarray, np.ndarray], result: xr.Dataset) -> None:
    metric, (mean, se) = next(iter(result)), estimate
    ours, our_se = result[metric].values, result[f"{metric}_se"].values
    usable = (se < mean / 5) & (our_se < ours / 5)
    z = (np.abs(mean - ours) / np.hypot(np.hypot(se, our_se), 1e-5 * mean + 1e-30))[usable]
    if not z.size or z.max() > 6:
        sys.exit(
            f"The {name} baseline differs by {z.max(initial=0):.1f} errors, in {z.size} places."
        )


def _scaled(name: str, baseline: Baseline, work: Workload, result: xr.Dataset) -> Callable:
    """A function that times a checked baseline, and scales that to all the seeds."""
    result = result.sel(t=slice(1, None))
    record = result["t"].values.astype(np.int64)
    trial = partial(baseline, work.values, record)
    if name == "scikit-learn":  # It is too slow to run enough seeds for a check.
        baseline(work.values, record[:1], 2)
        return lambda: _seconds(partial(trial, 2)) * work.seeds / 2
    count = {"textbook JAX": 2048, "NumPy": 16_384, "published": 32}.get(name, 512)
    count = 64 if work.command == "refit categorical" else count
    if work.trial:
        count = work.trial
    else:
        trial(count)
    while name != "textbook JAX" and not work.trial and count < work.seeds:
        if (factor := _BASELINE_SECONDS / _seconds(partial(trial, count))) < 2:
            break
        count *= 2 ** int(np.log2(min(factor, 16, 2 * work.seeds / count)))
    _check(name, trial(count), result)
    cores = len(os.sched_getaffinity(0)) if name.endswith("per core") else 1
    return lambda: _seconds(partial(trial, count)) * work.seeds / count / cores


def _command(arguments: list[str]) -> dict[str, float]:
    """A whole command in a new process."""
    started = time.perf_counter()
    command = [sys.executable, "-Sc", _LAUNCHER, sys.executable, "-m", "jaxcollapse", *arguments]
    kilobytes = int(subprocess.check_output(command))
    return {"command_s": time.perf_counter() - started, "peak_mb": kilobytes / 1024}


def measure(
    work: Workload, platform: str, ceilings: dict[str, float], repeats: int, commands: bool
) -> dict:
    on_cpu, process = platform == "cpu", PROCESSES[work.command](**work.fields)
    ours = partial(jc.sweep, process, device=platform, progress=False, **work.arguments())
    compile_for.cache_clear()
    started = time.perf_counter()
    result = ours()
    first = time.perf_counter() - started

    # NumPy's blocks are long, which on a long horizon takes minutes to show that it is slower.
    usable = {
        name: baseline
        for name, baseline in work.baselines.items()
        if (name != "CUDA" if on_cpu else name in _ACCELERATED and platform == "gpu")
        and (name != "NumPy" or len(work.values) * work.rounds <= 2**17)
    }
    with jax.default_device(platform):
        timers = {name: _scaled(name, baseline, work, result) for name, baseline in usable.items()}
        timers["ours"] = partial(_seconds, ours)
        # In turn, so that a slow spell of the machine hits all.
        times = np.min([[timer() for timer in timers.values()] for _ in range(repeats)], 0)
    *rivals, warm = times.tolist()

    seed_rounds = work.seeds * work.rounds / warm
    row = {
        "name": work.name,
        "shape": [len(work.values), work.seeds, work.rounds],
        "record": work.record,
        "warm_s": warm,
        "compile_s": max(first - warm, 0),
        "updates_per_s": len(work.values) * seed_rounds,
    }
    if rivals:
        best = min(rivals)
        row |= {"baseline": [*usable][rivals.index(best)], "baseline_s": best, "ratio": best / warm}
    if "scikit-learn" in usable:
        row["scikit_learn_ratio"] = rivals[[*usable].index("scikit-learn")] / warm
    if work.words and work.flops:
        row["share_of_words"] = work.words * seed_rounds / ceilings["words"]
        row["share_of_flops"] = work.flops * len(work.values) * seed_rounds / ceilings["flops"]
    if commands and (arguments := work.command_line()):
        row |= _command([*arguments, f"--device={platform}"])
    if stats := jax.local_devices(backend=platform)[0].memory_stats():
        row["device_peak_mb_so_far"] = stats["peak_bytes_in_use"] / 2**20
    return row
