"""Compile every kernel for an H100, with no GPU or driver, and hold each to its budget.

Launches and bytes are counted in the optimised HLO, and multiplied by how often each loop runs
under the default record. A loop costs a host sync in each iteration and one more, unless the driver
puts it in a CUDA graph. Loops whose length depends on the data count as one iteration.
"""

import argparse
import os
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"  # Tracing uses the CPU, so the plugin never asks for a driver.

import gpu_hlo
import numpy as np
from jax.experimental import topologies
from kernels import Case, cases

from jaxcollapse.engine import compiling, grid, plan
from jaxcollapse.engine.request import Request
from jaxcollapse.xla import compiler, hardware
from jaxcollapse.xla.unrolled import GROUP

# The card's published limits, as XLA's GpuTargetConfigProto.
TARGET = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 85000000000  memory_bandwidth: 3350000000000
  driver_version: "13.0.0"  runtime_version: "13.0.0"
}
"""
H100 = hardware.accelerator("gpu", cores=132, memory=0.75 * 85e9)

# Upper limits, but for threads. Launches and syncs are for each round, and bytes for each update.
EVERY_KERNEL = {"GiB": H100.memory / 2**30, "threads": 4096}
BUDGETS = {
    "Own process, 32 cells": {"bytes": 1.2, "launches": 0.75, "syncs": 0.15},
    "Own process, 1 cell": {"bytes": 16},
    "Gaussian, d = 1": {"bytes": 24, "launches": 1.1},
    "Gaussian, d = 10": {"bytes": 2400, "launches": 50},
    "Mean, early rounds": {"launches a block": 15},
    "Threshold ERM": {"threads": 10_000},
}
COLUMNS = "launches", "syncs", "bytes", "launches a block", "threads", "GiB"


def iterations(record: np.ndarray, spec: Any) -> Counter:
    """How often each of the engine's named loops runs, for one tile."""
    counts, t = Counter(rounds=int(record[-1]) - 1), 1
    for end in record.tolist():
        counts["blocks"] += len({(k - 1) // spec.block for k in range(t + 1, end + 1)})
        for length, spare in [(spec.unroll, GROUP)] * (spec.unroll > GROUP) + [(GROUP, 0)]:
            while t + spare < end:
                t = min(t - t % length + length, end)
                counts[f"blocks_of_{length}"] += 1
    return counts


def measure(case: Case, device: Any) -> dict[str, float]:
    first = case.process.first_round
    request = Request.parse(first, rounds=case.rounds, seeds=10**9, device="cpu")
    chunk = plan.build(grid.build(case.process, {"alpha": case.values}).sides, request, True)
    chunk = max(chunk.chunks, key=lambda chunk: len(chunk.cells))
    lowered = compiling.trace(chunk.kernel, device, compiling.shapes_of(chunk.arguments)).lower()
    compiled = compiler.build(lowered, "gpu")
    bodies, memory = gpu_hlo.bodies(compiled.as_text()), compiled.memory_analysis()
    known = iterations(request.record, spec := chunk.kernel.traces[0].spec)

    def runs(scopes: tuple[str, ...]) -> int:
        """The outermost loop is over tiles. Inside are the start, and the recorded rounds."""
        if len(scopes) < 2:
            return 1
        if (name := scopes[-1].strip("/").rpartition("/")[2]) in known:
            return known[name]
        if len(scopes) == 2:
            inside = [x.scopes[2] for x in bodies if x.scopes[:2] == scopes and x.scopes[2:]]
            return len(request.record) if any("report" in x for x in inside) else 1
        return known["rounds"] if name == "advance" and spec.unroll == 1 else runs(scopes[:-1])

    def total(of: Any) -> float:
        return sum(of(body) * runs(body.scopes) for body in bodies) / case.rounds

    deepest = max(bodies, key=lambda body: (len(body.scopes), body.traffic))
    block = [x.launches for x in bodies if x.scopes and f"_of_{spec.unroll}/" in x.scopes[-1]]
    syncs = sum(runs(x.scopes) + runs(x.scopes[:-1]) for x in bodies if x.scopes)
    return {
        "launches": total(lambda body: body.launches),
        "syncs": syncs / case.rounds,
        "bytes": total(lambda body: body.traffic) / (chunk.kernel.cells * chunk.kernel.seeds),
        "launches a block": max(block, default=np.nan),
        "threads": statistics.median_high([n for n in deepest.threads if n > 4096] or [0]),
        "GiB": (memory.temp_size_in_bytes + memory.argument_size_in_bytes) / 2**30,
    }


def excesses(name: str, found: dict[str, float]) -> list[str]:
    return [
        f"{name}: {column} is {found[column]:,.4g}, and its budget is {limit:,.4g}."
        for column, limit in (EVERY_KERNEL | BUDGETS.get(name, {})).items()
        if not (found[column] >= limit if column == "threads" else found[column] <= limit)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="Only kernels whose names hold this.")
    match = parser.parse_args().match.lower()
    chosen = {name: case for name, case in cases().items() if match in name.lower()}
    topology = topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology="1x1x1")
    compiler.OPTIONS["gpu"]["xla_backend_optimization_level"] = 0  # Quicker, with the same HLO.

    print(f"| Kernel | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    failures = []
    with (
        mock.patch.object(hardware, "describe", lambda devices: hardware.Hardware(devices, H100)),
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        rows = pool.map(lambda case: measure(case, topology.devices[0]), chosen.values())
        for name, found in zip(chosen, rows):
            cells = (
                "" if np.isnan(found[c]) else f"{float(f'{found[c]:.3g}'):,g}" for c in COLUMNS
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            failures += excesses(name, found)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
