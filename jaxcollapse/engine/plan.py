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
from .structure import Arguments, Split, split

CELL_COUNTS = (1, 2, 4, 8, 12, 16, 24, 32, 64)
SEED_COUNTS = tuple(32 * 4**k for k in range(9))

# These fit a core's second-level cache, and keep products too small for XLA to spread over threads.
_TILE_STATE_BYTES = 2**17
_TILE_DRAW_BYTES = 2**19
_ACCELERATOR_SCALE = 256  # How much larger an accelerator's tile is.
MAX_RUN_BYTES = 2**25
_TASK_UPDATES = 2**31
_TASK_REPORTS = 2**18


class Chunk(NamedTuple):
    """Cells that run together. Their own arguments are stacked, and padded to fit the kernel."""

    kernel: Kernel
    cells: list[int]
    arguments: Arguments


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
        by_balance = len(seeds) // (kernel.seeds * len(self.workers) * 4)
        size = kernel.seeds * max(1, min(by_work, by_memory, by_balance))
        while seeds:
            count = min(size, 2**32 - seeds.start % 2**32)  # A kernel varies only the low half.
            yield seeds[:count]
            seeds = seeds[count:]


def chunk_columns(chunk: Chunk) -> int:
    """How many numbers one run of each cell gives at a stop."""
    return len(chunk.cells) * chunk.kernel.probe.columns


def build(cells: list[Process], request: Request, reduce: bool) -> Plan:
    devices = request.devices
    on_cpu = devices[0].platform == "cpu"
    count = max(_cores(), len(devices)) if on_cpu else len(devices)
    scale = 1 if on_cpu else _ACCELERATOR_SCALE

    chunks = []
    with request.precision():
        cells = [cell.prepare(request.rounds) for cell in cells]
        shortcuts = [cell.shortcut(request.rounds) for cell in cells]
        splits = [split([*pair, request.readings]) for pair in zip(cells, shortcuts)]
        groups = _groups(splits)
        for group in groups:
            first = splits[group[0]]
            found = probe(first, request.dtype)
            shape = shortcuts[group[0]].tile_shape
            most_cells = min(shape[0], CELL_COUNTS[-1]) if shape else _most_cells(found)
            pieces = np.array_split(group, math.ceil(len(group) / most_cells))
            width = next(n for n in CELL_COUNTS if n >= len(pieces[0]))
            # With few seeds, there must still be a task for every worker.
            wanted = math.ceil(len(request.seeds) / math.ceil(count / (len(pieces) * len(groups))))
            most_seeds = _most_seeds(found, width, shape)
            seeds = min(most_seeds * scale, next((n for n in SEED_COUNTS if n >= wanted), 2**30))
            kernel = Kernel(first.structure, found.fingerprint, width, seeds, scale, reduce, found)
            shared = list(map(_working_precision, first.arguments.shared))
            for piece in pieces:
                rows = (
                    splits[i].arguments.own for i in np.pad(piece, (0, width - len(piece)), "edge")
                )
                own = [_working_precision(np.array(column)) for column in zip(*rows)]
                chunks.append(Chunk(kernel, piece.tolist(), Arguments(own, shared)))
    return Plan(request, cells, chunks, [devices[i % len(devices)] for i in range(count)])


def _groups(splits: list[Split]) -> list[list[int]]:
    """The indices of cells that differ only in their own arguments."""
    groups = defaultdict(list)
    arrays = {id(array): array for cell in splits for array in cell.arguments.shared}
    digests = {key: hashlib.sha256(array.tobytes()).digest() for key, array in arrays.items()}
    for index, cell in enumerate(splits):
        groups[cell.structure, *(digests[id(array)] for array in cell.arguments.shared)].append(
            index
        )
    return list(groups.values())


def _cores() -> int:
    """The cores that this process may use, which a cluster's scheduler restricts."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _working_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(jax.dtypes.result_type(float if array.dtype.kind == "f" else array))


def _bytes_per_seed(found: Probe) -> tuple[int, int]:
    """What one run keeps and reports, and what a seed draws for a block of rounds."""
    largest = max(sum(x.size for x in jax.tree.leaves(found.outline.state)), found.columns)
    return 4 * largest, 4 * found.outline.block * found.outline.words_per_round


def _most_cells(found: Probe) -> int:
    """Large states run fewer cells at a time."""
    state, draws = _bytes_per_seed(found)
    if state + draws > MAX_RUN_BYTES:
        raise ValueError(
            f"One run keeps and draws {(state + draws) / 2**20:,.0f} MiB; the limit is "
            f"{MAX_RUN_BYTES / 2**20:g} MiB. Keep a smaller state."
        )
    return max((n for n in CELL_COUNTS if n <= 32 and n * state <= 2**19), default=1)


def _most_seeds(found: Probe, cells: int, shape: tuple[int, int] | None) -> int:
    state, draws = _bytes_per_seed(found)
    if shape:  # The shortcut knows its own needs, but not how many metrics a sweep adds.
        fitting = min(shape[1], MAX_RUN_BYTES / (4 * cells * found.columns))
    else:
        by_state = _TILE_STATE_BYTES / (cells * state)
        # Narrow tiles spend their time on overhead, which is worse than a fuller cache.
        by_state = max(by_state, min(256, 8 * by_state))
        fitting = min(4096, by_state, _TILE_DRAW_BYTES / max(draws, 1))
    return 2 ** int(math.log2(max(fitting, SEED_COUNTS[0])))
