"""Check and time an accelerator, in under eight minutes. Writes JSON and a plot as it goes.

It compares every kernel's runs with the CPU's, times large sweeps beside hand-written CUDA and the
host's cores, finds the size at which the accelerator overtakes them, and turns CUDA graphs off.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import baselines_cuda as cuda
import jax
import numpy as np
from kernels import Case, agreeing_share, cases
from matplotlib.figure import Figure

import jaxcollapse as jc
from jaxcollapse.engine.compiling import compile_for
from jaxcollapse.stats.intervals import distance
from jaxcollapse.xla import compiler

# Seeds that keep an H100 busy for about half a second, and the hand-written kernel.
SPEED = {
    "Mean": (2**23, cuda.mean_cuda),
    "Own process, 32 cells": (2**23, cuda.blend_cuda),
    "Own process, 1 cell": (2**24, cuda.blend_cuda),
    "Walk": (2**23, cuda.walk_cuda),
    "Three-point ERM": (2**22, None),
    "Threshold ERM": (2**12, None),
    "Gaussian, d = 1": (2**22, None),
    "Gaussian, d = 10": (2**17, None),
    "GaussianMixture": (2**20, None),
    "Logistic": (2**19, None),
}
CROSSOVER = {"Own process, 32 cells": (2**7, 2**11, 2**15), "Gaussian, d = 10": (2**7, 2**11)}
GRAPHS = {"Own process, 32 cells": 2**11, "Walk": 2**23, "Threshold ERM": 2**9}
_CPU_SHARE = 16  # The cores play this much fewer seeds.


class Report:
    """``shrink`` divides every count of seeds."""

    def __init__(self, device: str, match: str, shrink: int, out: Path) -> None:
        self.device, self.shrink, self.out = device, shrink, out
        self.cases = {name: case for name, case in cases().items() if match in name.lower()}
        kind = jax.local_devices(backend=device)[0].device_kind
        self.cores = len(os.sched_getaffinity(0))
        self.found: dict[str, Any] = {"device": kind, "cores": self.cores, "jax": jax.__version__}

    def run(self, seconds: float) -> None:
        """A section that would start after ``seconds`` is left out."""
        started = time.perf_counter()
        for section in (self.speed, self.agreement, self.crossover, self.graphs):
            if time.perf_counter() - started > seconds:
                self.found.setdefault("skipped", []).append(section.__name__)
            else:
                for row in section():
                    print(section.__name__, json.dumps(row), flush=True)
                    self.found.setdefault(section.__name__, []).append(row)
                    self._write()
            self.found["seconds"] = round(time.perf_counter() - started)
            self._write()
            plot(self.found).savefig(self.out.with_suffix(".png"), dpi=110)

    def speed(self) -> Iterator[dict]:
        chosen = {name: self._seeds(SPEED[name][0]) for name in self._among(SPEED)}
        jobs = [(name, seeds, self.device) for name, seeds in chosen.items()]
        self._compile(jobs + [(name, max(n // _CPU_SHARE, 32), "cpu") for name, n, _ in jobs])
        for name, seeds in chosen.items():
            case, fewer = self.cases[name], max(seeds // _CPU_SHARE, 32)
            each = len(case.values) * case.rounds
            seconds, result = _timed(partial(self._sweep, name, seeds, self.device))
            row = {"name": name, "shape": [len(case.values), seeds, case.rounds]}
            row |= {"seconds": seconds, "updates_per_s": each * seeds / seconds}
            row["cpu_per_s"] = each * fewer / _timed(partial(self._sweep, name, fewer, "cpu"))[0]
            metric = next(iter(result))
            ours = [result[metric + end].values for end in ("", "_low", "_high")]
            if f"{metric}_exact" in result and result[f"{metric}_exact"].count():
                row["largest_z"] = np.nanmax(abs(distance(*ours, result[f"{metric}_exact"].values)))
            if (baseline := SPEED[name][1]) and self.device == "gpu":
                seconds, (mean, _) = _timed(partial(baseline, case.values, result.t.values, seeds))
                row["cuda_per_s"] = each * seeds / seconds
                row["cuda_largest_z"] = np.abs(distance(*ours, mean)).max() / 2**0.5
            yield row

    def agreement(self) -> Iterator[dict]:
        def runs(case: Case, device: str) -> Any:
            rounds = min(case.rounds, 400)
            return jc.trajectories(
                case.process, alpha=case.values, rounds=rounds, seeds=128, device=device
            )

        def row(name: str) -> dict:
            both = (runs(self.cases[name], device) for device in (self.device, "cpu"))
            return {"name": name, "share_of_seeds": agreeing_share(*both)}

        with ThreadPoolExecutor(min(self.cores, 8)) as pool:
            yield from pool.map(row, self.cases)

    def crossover(self) -> Iterator[dict]:
        sizes = [(name, self._seeds(n)) for name in self._among(CROSSOVER) for n in CROSSOVER[name]]
        self._compile([(*size, device) for size in sizes for device in (self.device, "cpu")])
        for name, seeds in sizes:
            row: dict[str, Any] = {"name": name, "seeds": seeds}
            for key, device in ("seconds", self.device), ("cpu_seconds", "cpu"):
                row[key], _ = _timed(partial(self._sweep, name, seeds, device))
            yield row | {"default": self._sweep(name, seeds, None).attrs["device"]}

    def graphs(self) -> Iterator[dict]:
        jobs = [(name, self._seeds(GRAPHS[name]), self.device) for name in self._among(GRAPHS)]
        for graphs in (True, False):
            options = dict(compiler.OPTIONS["gpu"])
            if not graphs:
                del options["xla_gpu_enable_command_buffer"]
                compile_for.cache_clear()
            with mock.patch.dict(compiler.OPTIONS, gpu=options):
                self._compile(jobs)
                for job in jobs:
                    seconds, _ = _timed(partial(self._sweep, *job))
                    yield {"name": job[0], "seeds": job[1], "graphs": graphs, "seconds": seconds}
        compile_for.cache_clear()

    def _among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.cases]

    def _seeds(self, seeds: int) -> int:
        return max(seeds // self.shrink, 128)

    def _sweep(self, name: str, seeds: int, device: str | None) -> Any:
        case = self.cases[name]
        sizes = {"alpha": case.values, "rounds": case.rounds, "seeds": seeds}
        return jc.sweep(case.process, **sizes, device=device, progress=False)

    def _compile(self, jobs: list[tuple[str, int, str]]) -> None:
        """Run each once, side by side, since nearly all of that time is the compiler's."""
        with ThreadPoolExecutor(min(self.cores, 8)) as pool:
            list(pool.map(lambda job: self._sweep(*job), jobs))

    def _write(self) -> None:
        self.out.parent.mkdir(parents=True, exist_ok=True)
        self.out.with_suffix(".json").write_text(json.dumps(self.found, indent=1))


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    """The best of up to three calls, and the result."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3:
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return min(times), result


def plot(found: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    rates, sizes = figure.subplots(1, 2, width_ratios=[3, 2])
    rows, cores = found.get("speed", []), f"{found['cores']} CPU cores"
    marks = {"updates_per_s": ("o", "jaxcollapse"), "cuda_per_s": ("x", "hand-written CUDA")}
    for key, (marker, label) in (marks | {"cpu_per_s": ("|", cores)}).items():
        rates.semilogx(
            [row.get(key, np.nan) for row in rows], range(len(rows)), marker, label=label
        )
    rates.set_yticks(range(len(rows)), [row["name"] for row in rows])
    rates.set(title=found["device"], xlabel="updates a second", ylim=(len(rows), -1))
    rates.grid(alpha=0.3)
    rates.legend(loc="lower right")
    for i, name in enumerate(CROSSOVER):
        if own := [row for row in found.get("crossover", []) if row["name"] == name]:
            seeds = [row["seeds"] for row in own]
            sizes.loglog(seeds, [row["seconds"] for row in own], f"C{i}o-", label=name)
            sizes.loglog(seeds, [row["cpu_seconds"] for row in own], f"C{i}o--", mfc="none")
            sizes.legend()
    sizes.set(title=f"Small sweeps (dashed: {cores})", xlabel="seeds", ylabel="seconds, warm")
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="gpu or tpu; cpu tries it out. By default, JAX's best.")
    parser.add_argument("--match", default="", help="Only kernels whose names hold this.")
    parser.add_argument("--shrink", type=int, default=1, help="Divide counts of seeds by this.")
    parser.add_argument("--minutes", type=float, default=6, help="Start no section after this.")
    parser.add_argument("--out", type=Path, default=Path("results/gpu-report"))
    given = parser.parse_args(arguments)
    device = given.device or jax.default_backend()
    Report(device, given.match.lower(), given.shrink, given.out).run(60 * given.minutes)


if __name__ == "__main__":
    os.environ["JAXCOLLAPSE_CACHE_MB"] = "0"  # Compiling is timed too.
    main()
