"""Which cells run together under one kernel, and in batches of how many seeds."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import jax
import numpy as np

from jaxcollapse.process import Process, Shortcut, applicable, for_kernel
from jaxcollapse.xla.hardware import Hardware

from . import placement, tiling
from .kernel import Kernel, Sides
from .metric_set import MetricSet
from .needs import Needs
from .request import Request
from .structure import Arguments, Split, is_builtin, split
from .trace import trace

_TASK_UPDATES = 2**31
_TASK_REPORTS = 2**18
_TASK_SEEDS = 2**30  # A kernel counts them in 32 bits.


class Chunk(NamedTuple):
    """Cells that run together. Their own arguments are stacked, and padded to fit the kernel."""

    kernel: Kernel
    cells: list[int]
    arguments: Sides


class Plan(NamedTuple):
    """How a request will run.

    Attributes:
        sides: The grid's processes, prepared.
        cpu_seeds: With this many seeds or fewer, a plan for an accelerator would be for the CPU.
    """

    request: Request
    sides: tuple[list[Process], ...]
    chunks: list[Chunk]
    hardware: Hardware
    cpu_seeds: int = 0

    @property
    def shortest_batch(self) -> int:
        """Fewer seeds than this take an accelerator just as long."""
        return 1 if self.hardware.platform.is_cpu else max(c.kernel.seeds for c in self.chunks)

    def batch_size(self, seeds: int) -> int:
        """How many of ``seeds`` seeds are worth sending to a worker as one task."""
        record, workers = self.request.record, len(self.hardware.workers)
        kernel = max((chunk.kernel for chunk in self.chunks), key=lambda k: (k.seeds, k.cells))
        updates = kernel.seeds * (kernel.cells + 16) * (int(record[-1]) + 32)
        by_work = _TASK_UPDATES * kernel.platform.scale // updates
        by_memory = _TASK_REPORTS // max(chunk_columns(c) * len(record) for c in self.chunks)
        alike = min(Counter(chunk.kernel for chunk in self.chunks).values())
        batches = workers * math.ceil(4 / alike)  # Each worker gets four tasks of each kernel.
        by_balance = min(seeds // batches, _TASK_SEEDS) // kernel.seeds
        return kernel.seeds * max(1, min(by_work, by_memory, by_balance))


def chunk_columns(chunk: Chunk) -> int:
    """How many numbers one run of each cell gives in a recorded round."""
    return len(chunk.cells) * chunk.kernel.columns


def build(sides: Sequence[list[Process]], request: Request, reduce: bool) -> Plan:
    chunks = []
    with request.precision():
        sides = tuple(
            [request.metric_set.prepare(p, request.rounds) for p in side] for side in sides
        )
        shortcuts = [
            [applicable(p, "shortcut")(request.rounds).recording(request.record) for p in cell]
            for cell in zip(*sides)
        ]
        metric_set = request.metric_set.replace(averaged=reduce)
        grouped = partial(_grouped, request, metric_set, shortcuts)
        cells = list(zip(*sides))
        splits, groups, needs = grouped([list(map(for_kernel, *x)) for x in zip(cells, shortcuts)])
        hardware, cpu_seeds = placement.choose(request, list(zip(map(len, groups), needs)))
        if not hardware.platform.is_cpu and _best_with_n_compiled_in(list(chain(*needs))):
            splits, groups, needs = grouped(cells)
        for group, own in zip(groups, needs):
            own = [side.on_cpu() for side in own] if hardware.platform.is_cpu else own
            workers = math.ceil(len(hardware.workers) / len(groups))
            seeds = math.ceil(len(request.seeds) / request.hosts)
            shape = tiling.choose(own, len(group), seeds, workers, hardware.platform)
            pieces = np.array_split(group, shape.chunks)
            kernel = Kernel(
                tuple(side.cell.structure for side in own),
                b"".join(side.found.fingerprint for side in own),
                shape.cells,
                shape.seeds,
                hardware.platform,
                reduce,
                tuple(side.found for side in own),
            )
            _check_comparable(kernel)
            shared = [list(map(_working_precision, side.cell.arguments.broadcast)) for side in own]
            stacks = [_stack([splits[i] for i in piece], shape.cells, shared) for piece in pieces]
            if not hardware.platform.is_cpu:
                kernel = tiling.for_accelerator(kernel, own, stacks[0])
            chunks += [Chunk(kernel, piece.tolist(), stack) for piece, stack in zip(pieces, stacks)]
    return Plan(request, sides, chunks, hardware, cpu_seeds)


def _grouped(
    request: Request,
    metric_set: MetricSet,
    shortcuts: list[list[Shortcut]],
    cells: Sequence[Sequence[Process]],
) -> tuple[list[list[Split]], list[list[int]], list[list[Needs]]]:
    """Each cell's sides, split; the cells that can run together; and what each such group needs."""
    splits = [
        [split([*pair, metric_set]) for pair in zip(cell, own)]
        for cell, own in zip(cells, shortcuts)
    ]
    groups = _groups(splits)
    needs = [list(map(partial(_needs, request), splits[g[0]], shortcuts[g[0]])) for g in groups]
    return splits, groups, needs


def _best_with_n_compiled_in(needs: list[Needs]) -> bool:
    """On an accelerator, arithmetic on ``n`` would take more launches than an unrolled step does.

    A user's code must trace alike on every device, since that is how a stored result knows it.
    """
    built_in = all(is_builtin(side.cell.structure) for side in needs)
    return built_in and any(map(tiling.unrolls, needs))


def _needs(request: Request, cell: Split, shortcut: Shortcut) -> Needs:
    found = trace(cell, request.dtype)
    return Needs(cell, found, shortcut, (cell.structure, found.fingerprint))


def _groups(splits: list[list[Split]]) -> list[list[int]]:
    """The indices of cells that differ only in their own arguments."""
    groups = defaultdict(list)
    arrays = {id(x): x for cell in splits for side in cell for x in side.arguments.broadcast}
    digests = {key: hashlib.sha256(array.tobytes()).digest() for key, array in arrays.items()}
    for index, cell in enumerate(splits):
        key = (
            (side.structure, *(digests[id(x)] for x in side.arguments.broadcast)) for side in cell
        )
        groups[tuple(key)].append(index)
    return list(groups.values())


def _stack(cells: list[list[Split]], width: int, shared: list[list[np.ndarray]]) -> Sides:
    """A chunk's arguments, with its last cell repeated to make up the width."""

    def own(side: tuple[Split, ...]) -> list[np.ndarray]:
        columns = zip(*(cell.arguments.batched for cell in side))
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


def _working_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(jax.dtypes.result_type(float if array.dtype.kind == "f" else array))
