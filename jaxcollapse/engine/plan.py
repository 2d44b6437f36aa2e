"""Which cells run together, in tiles of what shape, and in batches of how many seeds."""

import dataclasses
import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxcollapse.process import Process, applicable
from jaxcollapse.xla import hardware as hardwares
from jaxcollapse.xla.hardware import Hardware

from .kernel import Kernel, Sides, carry_bytes, shapes_of
from .request import Request
from .structure import Arguments, Split, split
from .trace import TraceInfo, trace

CELL_COUNTS = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 80, 104, 128)
SEED_COUNTS = tuple(32 * 4**k for k in range(9))

# These fit a core's second-level cache, and keep products too small for XLA to spread over threads.
_TILE_STATE_BYTES = 2**18
_TILE_DRAW_BYTES = 2**19
MAX_RUN_BYTES = 2**25
_TASK_UPDATES = 2**31
_TASK_REPORTS = 2**18
_TASK_SEEDS = 2**30  # A kernel counts them in 32 bits.
_COPIES = 16  # Of a tile's carry that an accelerator must have room for, to leave XLA its own.


class Chunk(NamedTuple):
    """Cells that run together. Their own arguments are stacked, and padded to fit the kernel."""

    kernel: Kernel
    cells: list[int]
    arguments: Sides


class Plan(NamedTuple):
    """How a request will run. ``sides`` holds the grid's processes, prepared."""

    request: Request
    sides: tuple[list[Process], ...]
    chunks: list[Chunk]
    hardware: Hardware

    def batch_size(self, seeds: int) -> int:
        """How many of ``seeds`` seeds are worth sending to a worker as one task."""
        record, workers = self.request.record, len(self.hardware.workers)
        kernel = max((chunk.kernel for chunk in self.chunks), key=lambda k: (k.seeds, k.cells))
        updates = kernel.seeds * (kernel.cells + 16) * (int(record[-1]) + 32)
        by_work = _TASK_UPDATES * kernel.platform.scale // updates
        by_memory = _TASK_REPORTS // max(chunk_columns(c) * len(record) for c in self.chunks)
        by_balance = min(seeds // (workers * 4), _TASK_SEEDS) // kernel.seeds
        return kernel.seeds * max(1, min(by_work, by_memory, by_balance))


def chunk_columns(chunk: Chunk) -> int:
    """How many numbers one run of each cell gives at a stop."""
    return len(chunk.cells) * chunk.kernel.columns


def build(sides: Sequence[list[Process]], request: Request, reduce: bool) -> Plan:
    hardware, chunks = hardwares.describe(request.devices), []
    with request.precision():
        sides = tuple([cell.prepare(request.rounds) for cell in cells] for cells in sides)
        shortcuts = [
            [applicable(p, "shortcut")(request.rounds).recording(request.record) for p in cell]
            for cell in zip(*sides)
        ]
        metric_set = request.metric_set.replace(averaged=reduce)
        splits = [
            [split([*pair, metric_set]) for pair in zip(cell, own)]
            for cell, own in zip(zip(*sides), shortcuts)
        ]
        groups = _groups(splits)
        for group in groups:
            first = splits[group[0]]
            traces = tuple(trace(side, request.dtype) for side in first)
            needs = [(found, s.tile_shape) for found, s in zip(traces, shortcuts[group[0]])]
            most_cells = min(_most_cells(*need) for need in needs)
            pieces = np.array_split(group, math.ceil(len(group) / most_cells))
            width = next(n for n in CELL_COUNTS if n >= len(pieces[0]))
            # With few seeds, there must still be a task for every worker.
            shares = math.ceil(len(hardware.workers) / (len(pieces) * len(groups))) * request.hosts
            enough = next((n for n in SEED_COUNTS if n >= len(request.seeds) / shares), 2**30)
            if len(request.seeds) <= enough * (shares - 1) and enough > SEED_COUNTS[1]:
                enough //= 4
            most_seeds = min(_most_seeds(found, width, shape) for found, shape in needs)

            shared = [list(map(_working_precision, side.arguments.shared)) for side in first]
            stacks = [_stack([splits[i] for i in piece], width, shared) for piece in pieces]
            structures = tuple(side.structure for side in first)
            fingerprint = b"".join(found.fingerprint for found in traces)
            seeds = min(most_seeds * hardware.platform.scale, enough)
            kernel = Kernel(
                structures, fingerprint, width, seeds, hardware.platform, reduce, traces
            )
            _check_comparable(kernel)
            kernel = _fit_memory(kernel, stacks[0], hardware.platform.memory)
            chunks += [Chunk(kernel, piece.tolist(), stack) for piece, stack in zip(pieces, stacks)]
    return Plan(request, sides, chunks, hardware)


def _groups(splits: list[list[Split]]) -> list[list[int]]:
    """The indices of cells that differ only in their own arguments."""
    groups = defaultdict(list)
    arrays = {id(x): x for cell in splits for side in cell for x in side.arguments.shared}
    digests = {key: hashlib.sha256(array.tobytes()).digest() for key, array in arrays.items()}
    for index, cell in enumerate(splits):
        key = ((side.structure, *(digests[id(x)] for x in side.arguments.shared)) for side in cell)
        groups[tuple(key)].append(index)
    return list(groups.values())


def _stack(cells: list[list[Split]], width: int, shared: list[list[np.ndarray]]) -> Sides:
    """A chunk's arguments, with its last cell repeated to make up the width."""

    def own(side: tuple[Split, ...]) -> list[np.ndarray]:
        columns = zip(*(cell.arguments.own for cell in side))
        return [_working_precision(np.array(column)) for column in columns]

    padded = cells + cells[-1:] * (width - len(cells))
    return tuple(map(Arguments, map(own, zip(*padded)), shared))


def _check_comparable(kernel: Kernel) -> None:
    if not kernel.metrics:
        a, b = ({name: x.shape for name, x in side.metrics.items()} for side in kernel.traces)
        raise ValueError(
            f"The two processes have no metric in common: the shapes are {a} and {b}. "
            "Give them one with metrics={...}."
        )


def _fit_memory(kernel: Kernel, arguments: Sides, memory: float) -> Kernel:
    """The kernel with few enough seeds for an accelerator. A shortcut's carry can be any size."""
    if math.isinf(memory):
        return kernel
    narrowest = dataclasses.replace(kernel, seeds=SEED_COUNTS[0])
    carried = carry_bytes(narrowest, shapes_of(arguments)) / narrowest.seeds
    each = max(carried, 4 * kernel.cells * kernel.columns)
    if 2 * each * narrowest.seeds > memory:
        raise ValueError(
            f"The smallest batch needs {2 * each * narrowest.seeds / 2**30:,.1f} GiB, and the "
            f'device has {memory / 2**30:,.1f} GiB. Keep a smaller state, or pass device="cpu".'
        )
    fitting = _power_of_two(memory / (_COPIES * each))
    return dataclasses.replace(kernel, seeds=min(kernel.seeds, fitting))


def _working_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(jax.dtypes.result_type(float if array.dtype.kind == "f" else array))


def _bytes_per_seed(found: TraceInfo) -> tuple[int, int]:
    """What one run keeps and reports, and what a seed draws for a block of rounds."""
    largest = max(sum(x.size for x in jax.tree.leaves(found.spec.state)), found.columns)
    return 4 * largest, 4 * found.spec.block * found.spec.words_per_round


def _most_cells(found: TraceInfo, shape: tuple[int, int] | None) -> int:
    """Large states run fewer cells at a time."""
    if shape:
        return min(shape[0], CELL_COUNTS[-1])
    state, draws = _bytes_per_seed(found)
    if state + draws > MAX_RUN_BYTES:
        raise ValueError(
            f"One run keeps and draws {(state + draws) / 2**20:,.0f} MiB; the limit is "
            f"{MAX_RUN_BYTES / 2**20:g} MiB. Keep a smaller state."
        )
    most = CELL_COUNTS[-1] if state == 4 else 32  # More cells share the cost of their draws.
    return max((n for n in CELL_COUNTS if n <= most and n * state <= 2**19), default=1)


def _most_seeds(found: TraceInfo, cells: int, shape: tuple[int, int] | None) -> int:
    state, draws = _bytes_per_seed(found)
    if shape:  # The shortcut knows its own needs, but not how many metrics a sweep adds.
        fitting = min(shape[1], MAX_RUN_BYTES / (4 * cells * found.columns))
    else:
        by_state = _TILE_STATE_BYTES / (min(cells, 32) * state)
        # Narrow tiles spend their time on overhead, which is worse than a fuller cache.
        by_state = max(by_state, min(256, 8 * by_state))
        fitting = min(4096, by_state, _TILE_DRAW_BYTES / max(draws, 1))
    return _power_of_two(fitting)


def _power_of_two(seeds: float) -> int:
    return 2 ** int(math.log2(max(seeds, SEED_COUNTS[0])))
