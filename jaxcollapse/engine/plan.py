"""Which cells run together, in tiles of what shape, and in batches of how many seeds."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from ..process import Process
from .kernel import Kernel
from .probe import Probe, probe
from .request import Request
from .structure import Split, split

CELL_COUNTS = (1, 2, 4, 8, 12, 16, 24, 32, 64, 128, 256)
SEED_COUNTS = tuple(32 * 4**k for k in range(9))

_CPU_TILE_BYTES = 2**19  # Half of a core's second-level cache.
_ACCELERATOR_SCALE = 256  # How much larger an accelerator's tile is.
MAX_TILE_BYTES = 2**30
_TASK_UPDATES = 2**29
_TASK_REPORTS = 2**18


class Chunk(NamedTuple):
    """Cells that share a kernel and its arrays. ``floats`` has a column for each, then padding."""

    kernel: Kernel
    cells: list[int]
    floats: np.ndarray
    arrays: list[np.ndarray]


@dataclass(frozen=True)
class Plan:
    """How a request will run.

    Attributes:
        cells: The processes, prepared.
        workers: A device for each thread, of which there is one for each core or accelerator.
    """

    request: Request
    cells: list[Process]
    chunks: list[Chunk]
    workers: list[Any]

    def batches(self) -> Iterator[range]:
        """Consecutive ranges of seeds, each worth sending to a worker as one task."""
        seeds, record = self.request.seeds, self.request.record
        kernel = max((chunk.kernel for chunk in self.chunks), key=lambda k: (k.seeds, k.cells))
        by_work = _TASK_UPDATES // (kernel.seeds * (kernel.cells + 16) * (int(record[-1]) + 32))
        by_memory = _TASK_REPORTS // max(chunk_columns(c) * len(record) for c in self.chunks)
        by_balance = len(seeds) // (kernel.seeds * len(self.workers) * 8)
        size = kernel.seeds * max(1, min(by_work, by_memory, by_balance))
        return (seeds[start : start + size] for start in range(0, len(seeds), size))


def chunk_columns(chunk: Chunk) -> int:
    """How many numbers one run of each cell gives at a stop."""
    return len(chunk.cells) * sum(math.prod(m.shape) for m in chunk.kernel.probe.metrics.values())


def build(cells: list[Process], request: Request, reduce: bool) -> Plan:
    devices = request.devices
    on_cpu = devices[0].platform == "cpu"
    count = max(_cores(), len(devices)) if on_cpu else len(devices)
    scale = 1 if on_cpu else _ACCELERATOR_SCALE

    chunks = []
    with request.precision():
        cells = [cell.prepare(request.rounds) for cell in cells]
        shortcuts = [cell.shortcut(request.rounds) for cell in cells]
        splits = [split(pair) for pair in zip(cells, shortcuts)]
        groups = _groups(splits)
        for group in groups:
            first = splits[group[0]]
            found = probe(first, request.dtype)
            most_cells, most_seeds = shortcuts[group[0]].tile_shape
            pieces = np.array_split(group, math.ceil(len(group) / _most_cells(found, most_cells)))
            width = next(n for n in CELL_COUNTS if n >= len(pieces[0]))
            # With few seeds, there must still be a task for every worker.
            wanted = math.ceil(len(request.seeds) / math.ceil(count / (len(pieces) * len(groups))))
            seeds = _seeds(found, width, wanted, most_seeds * scale, _CPU_TILE_BYTES * scale)
            kernel = Kernel(first.structure, found.fingerprint, width, seeds, reduce, found)
            arrays = [_on_device(array, request.dtype) for array in first.arrays]
            for piece in pieces:
                floats = [splits[i].floats for i in np.pad(piece, (0, width - len(piece)), "edge")]
                chunks.append(Chunk(kernel, piece.tolist(), np.array(floats, request.dtype).T, arrays))
    return Plan(request, cells, chunks, [devices[i % len(devices)] for i in range(count)])


def _groups(splits: list[Split]) -> list[list[int]]:
    """The indices of cells that differ only in their floats."""
    groups = defaultdict(list)
    arrays = {id(array): array for cell in splits for array in cell.arrays}
    digests = {key: hashlib.sha256(array.tobytes()).digest() for key, array in arrays.items()}
    for index, cell in enumerate(splits):
        groups[cell.structure, *(digests[id(array)] for array in cell.arrays)].append(index)
    return list(groups.values())


def _cores() -> int:
    """The cores that this process may use, which a cluster's scheduler restricts."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_device(array: np.ndarray, dtype: str) -> np.ndarray:
    return array.astype(dtype if array.dtype.kind == "f" else jax.dtypes.result_type(array))


def _bytes_per_seed(found: Probe, cells: int) -> int:
    state = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(found.outline.state))
    return cells * state + 4 * found.outline.block * found.outline.words_per_round


def _most_cells(found: Probe, limit: int) -> int:
    """Large states run fewer cells at a time."""
    size = SEED_COUNTS[0] * _bytes_per_seed(found, 1)
    if size > MAX_TILE_BYTES:
        raise ValueError(
            f"One run keeps and draws {size / SEED_COUNTS[0] / 2**20:,.0f} MiB; the limit is "
            f"{MAX_TILE_BYTES / SEED_COUNTS[0] / 2**20:g} MiB. Keep a smaller state."
        )
    fitting = (n for n in CELL_COUNTS if SEED_COUNTS[0] * _bytes_per_seed(found, n) <= 2**24)
    return max((n for n in fitting if n <= limit), default=1)


def _seeds(found: Probe, cells: int, wanted: int, limit: int, budget: int) -> int:
    """The largest tile that fits the budget, or a smaller one if that holds all ``wanted``."""
    limit = min(limit, budget // max(1, _bytes_per_seed(found, cells)))
    largest = max(SEED_COUNTS[0], 1 << max(0, limit.bit_length() - 1))
    return min(largest, next((n for n in SEED_COUNTS if n >= wanted), largest))
