"""Time jaxcollapse against its baselines in one run, and print the tables of docs/performance.md.

Usage: python benchmarks/run.py [WORD ...], to run only the workloads whose names hold a word.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import baselines as b
import baselines_mean as m
import jax
import numpy as np

import jaxcollapse as jc

REPEATS = 7
BASELINE_SECONDS = 1.0  # A slower baseline runs fewer seeds; its time is linear in them.


class Workload(NamedTuple):
    name: str
    process: jc.Process
    alphas: int
    log_seeds: int
    rounds: int
    baselines: dict[str, Callable[..., b.Estimate]]
    extra: tuple[Any, ...] = ()


def workloads() -> list[Workload]:
    mean, erm = jc.MeanEstimation, jc.RecursiveLearning(n=20)
    gaussian = {"Numba": b.mean_numba, "NumPy": b.mean_numpy}
    walks = {"Numba": b.walk_numba, "NumPy": b.walk_numpy}
    erms = {"Numba": b.three_point_numba, "NumPy": b.three_point_numpy}
    diagonal, root = np.arange(1.0, 101), np.random.default_rng(0).normal(size=(100, 100))
    variants = [
        ("student:5", mean(noise="student:5"), 18, {"Numba": b.mean_numba}, 5.0),
        ("window:16", mean(weighting="window:16"), 18, {"Numba": m.window_numba}, 16),
        ("pool of 100", mean(n=100), 18, {"Numba": m.pool_numba}, 100),
        ("d = 100, diagonal", mean(covariance=diagonal), 12, {"Numba": m.diagonal_numba}, diagonal),
        (
            "d = 100, full",
            mean(covariance=root @ root.T),
            12,
            {"NumPy": m.full_numpy},
            root @ root.T,
        ),
    ]
    return [
        Workload("Mean", mean(), 32, 19, 1024, gaussian),
        Workload("Mean", mean(), 1, 20, 1024, gaussian),
        Workload("Mean, against textbook JAX", mean(), 32, 19, 1024, {"JAX": b.mean_textbook}),
        Workload("Walk", jc.RandomWalk(), 32, 17, 4096, walks),
        Workload("Three-point ERM, n = 20", erm, 32, 18, 1024, erms, (20,)),
        *(
            Workload(f"Mean, {name}", process, alphas, log_seeds, 1024, rivals, (extra,))
            for name, process, log_seeds, rivals, extra in variants
            for alphas in ((1, 8, 32) if "window" in name else (1, 32))
        ),
    ]


def seconds(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def compare(work: Workload) -> str:
    alphas = np.linspace(0, 1, work.alphas) if work.alphas > 1 else np.array([0.7])
    record, seeds = np.arange(1, 33) * (work.rounds // 32), 2**work.log_seeds
    ours = partial(
        jc.sweep,
        work.process,
        alpha=alphas,
        rounds=work.rounds,
        seeds=seeds,
        record=record,
        progress=False,
    )
    first, result = seconds(ours), ours()
    exact = result[f"{next(iter(result))}_exact"].values

    rivals = {}
    for name, baseline in work.baselines.items():
        count = 2**11 if name == "JAX" else 2 ** (work.log_seeds - 4)
        trial = partial(baseline, alphas, record, count, *work.extra)
        mean, se = trial()
        z = np.abs(mean - exact)[se < mean / 5] / np.maximum(se, 1e-6 * mean)[se < mean / 5]
        if z.max() > 5:
            sys.exit(f"The {name} baseline for {work.name} is wrong by {z.max():.1f} errors.")
        while name != "JAX" and count < seeds and 2 * seconds(trial) < BASELINE_SECONDS:
            trial = partial(baseline, alphas, record, count := 2 * count, *work.extra)
        rivals[name] = trial, seeds / count

    times: dict[str, list[float]] = {name: [] for name in ["ours", *rivals]}
    for _ in range(REPEATS):  # In turn, so that a slow spell of the machine hits all.
        times["ours"].append(seconds(ours))
        for name, (trial, factor) in rivals.items():
            times[name].append(seconds(trial) * factor)
    warm, best = min(times.pop("ours")), min(times, key=lambda name: min(times[name]))
    rate, rival_rate = (
        work.alphas * seeds * work.rounds / t / 1e9 for t in (warm, min(times[best]))
    )
    return (
        f"| {work.name} | {work.alphas} x 2^{work.log_seeds} x {work.rounds:,} | {first:.1f} | "
        f"{warm:.2f} | {rate:.3g} | {best} {rival_rate:.3g} | {rate / rival_rate:.1f}x |"
    )


def command_line() -> None:
    """Whole commands in new processes: the defaults, then the headline workloads."""
    print("| Command | Seconds |\n| --- | --- |")
    for arguments in (
        *("--help", "mean", "walk", "pac"),
        "mean --alpha 0:1:32 --weighting uniform --seeds 524288 --rounds 1024",
        "walk --alpha 0:1:32 --seeds 131072 --rounds 4096",
        "pac --alpha 0:1:32 --seeds 262144 --rounds 1024",
    ):
        command = [sys.executable, "-m", "jaxcollapse", *arguments.split()]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        print(
            f"| `jaxcollapse {arguments}` | {min(seconds(run) for _ in range(3)):.2f} |", flush=True
        )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"\nThe largest peak memory among them is {peak:.0f} MB.")


def cost_of_theory() -> None:
    print("\n| Exact values, 32 alphas | Rounds | Seconds |\n| --- | --- | --- |")
    for name, fields in {
        "uniform": {},
        "own gain": {"weighting": lambda t, alpha: 2 / (t + 1)},
    }.items():
        for rounds in (10**3, 10**5, 10**7):
            t = np.unique(np.geomspace(1, rounds, 50).astype(int))
            cells = [jc.MeanEstimation(a, **fields).prepare(rounds) for a in np.linspace(0, 1, 32)]
            spent = sum(seconds(partial(cell.exact, t)) for cell in cells)
            print(f"| {name} | {rounds:,} | {spent:.3f} |", flush=True)


if __name__ == "__main__":
    words = sys.argv[1:]
    if not words:
        command_line()
        cost_of_theory()
    print(f"\nJAX {jax.__version__} on {jax.default_backend()}\n")
    print(
        "| Workload | Alphas x seeds x rounds | First (s) | Warm (s) | G/s | Baseline G/s | Ratio |"
    )
    print("| --- " * 7 + "|")
    for work in workloads():
        if not words or any(word.lower() in work.name.lower() for word in words):
            print(compare(work), flush=True)
