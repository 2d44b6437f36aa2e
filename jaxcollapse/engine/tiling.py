"""How many cells and seeds a tile holds, so that it fits a core's cache or fills an accelerator."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax

from jaxcollapse.stats.moments import GROUPS
from jaxcollapse.tile import BLOCK
from jaxcollapse.xla.hardware import Platform
from jaxcollapse.xla.unrolled import GROUP

from .compiling import carry_bytes, shapes_of
from .kernel import Kernel, Sides
from .needs import Needs, round_cost
from .trace import TraceInfo

# Counts are padded to these, so that a new count seldom needs a new kernel.
CELL_COUNTS = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 80, 104, 128)
SEED_COUNTS = tuple(32 * 4**k for k in range(10))
MAX_RUN_BYTES = 2**25

# These fit a core's second-level cache, and keep products too small for XLA to spread over threads.
_TILE_STATE_BYTES = 2**19
_TILE_DRAW_BYTES = 2**19
_TILE_WORK_BYTES = 2**18

_HEAVY_SEEDS = 64
_MANY_CELLS = 32  # Only a state of one number runs with more.

_FULL_SEEDS = 2**17  # Enough to keep an accelerator busy.
_COPIES = 4  # Of each large array that an accelerator must have room for.
_REGISTERS = 16  # The most numbers that an unrolled step may keep, or draw in a round.
_UNROLLED_OPERATIONS = 1500  # More take XLA many seconds to compile.
_OPERATIONS_PER_DRAW = 50


class Shape(NamedTuple):
    """Into how many chunks a group of cells is split, and the cells and seeds in a tile."""

    chunks: int
    cells: int
    seeds: int


def choose(
    sides: Sequence[Needs], cells: int, seeds: int, workers: int, platform: Platform
) -> Shape:
    """The largest tiles that fit, and that still leave some work for each of the workers."""
    chunks = math.ceil(cells / min(map(_most_cells, sides)))
    # Runs that fill the cache are slow enough to be worth spreading, and too slow to pad.
    heavy = min(_most_seeds(needs, 1) for needs in sides) <= _HEAVY_SEEDS
    counts = SEED_COUNTS
    if any(map(_unvectorised, sides)):
        counts = (1, 2, 4, 8, *counts)
    elif heavy and seeds <= GROUPS * workers:
        counts = (GROUPS, *counts)
    if heavy:
        chunks = min(cells, max(chunks, workers // math.ceil(seeds / counts[0])))
    width = math.ceil(cells / chunks)
    width = width if heavy else next(n for n in CELL_COUNTS if n >= width)
    if counts[0] == GROUPS:
        return Shape(chunks, width, GROUPS)
    shares = math.ceil(workers / chunks)
    enough = next((n for n in counts if n >= seeds / shares), 2**30)
    if seeds <= enough * (shares - 1) and enough > SEED_COUNTS[not heavy]:
        enough //= 4
    elif not platform.is_cpu and enough > max(2 * seeds / shares, _FULL_SEEDS):
        enough //= 4  # Several narrower tiles waste less than one that is half empty.
    most = min(platform.scale * _most_seeds(needs, width) for needs in sides)
    if platform.is_cpu and width > _MANY_CELLS and seeds < 4 * most:
        most //= 2  # With so few tiles, the unused seeds of the last are a large share.
    return Shape(chunks, width, min(enough, most))


def _unvectorised(needs: Needs) -> bool:
    """Whether a run takes as long however many seeds are beside it."""
    return needs.found.spec.batching in ("few", "turns") and not needs.shortcut.tile_shape


def _most_cells(needs: Needs) -> int:
    """Large states run fewer cells at a time."""
    if shape := needs.shortcut.tile_shape:
        return min(shape[0], CELL_COUNTS[-1])
    if (size := needs.state_bytes + needs.draw_bytes) > MAX_RUN_BYTES:
        raise ValueError(
            f"One run keeps and draws {size / 2**20:,.0f} MiB; the limit is "
            f"{MAX_RUN_BYTES / 2**20:g} MiB. Keep a smaller state."
        )
    # More cells share the cost of their draws, and four are worth a fuller cache.
    most = CELL_COUNTS[-1] if needs.state_bytes == 4 else _MANY_CELLS
    most = min(most, max(4, 2**15 // max(needs.work_bytes, 1)))
    each = max(needs.state_bytes, needs.work_bytes)
    return max((n for n in CELL_COUNTS if n <= most and n * each <= 2**19), default=1)


def _most_seeds(needs: Needs, cells: int) -> int:
    """For a CPU core."""
    if shape := needs.shortcut.tile_shape:  # It cannot know how many metrics a sweep adds.
        fitting = min(shape[1], MAX_RUN_BYTES / (4 * cells * needs.found.columns))
    else:
        by_state = _TILE_STATE_BYTES / (min(cells, _MANY_CELLS) * needs.state_bytes)
        # Narrow tiles spend their time on overhead, which is worse than a fuller cache.
        by_state = max(by_state, min(256, 8 * by_state))
        by_work = _TILE_WORK_BYTES / max(cells * needs.work_bytes, 1)
        fitting = min(4096, by_state, by_work, _TILE_DRAW_BYTES / max(needs.draw_bytes, 1))
    return 2 ** int(math.log2(max(fitting, 1 if _unvectorised(needs) else SEED_COUNTS[0])))


def unrolled_rounds(needs: Needs, cells: int) -> int:
    """How many rounds an accelerator plays in one launch; 1 for a step that cannot be fused."""
    step, words = round_cost(needs).step, needs.found.spec.words_per_round
    real = all(
        getattr(x.dtype, "kind", "key") in "biuf" for x in jax.tree.leaves(needs.found.spec.state)
    )
    if (
        not (real and step.straight)
        or max(needs.state_bytes // 4, words, step.largest) > _REGISTERS
    ):
        return 1
    # A single cell's draws are made in the same launch.
    operations = step.operations + _OPERATIONS_PER_DRAW * words * (cells == 1)
    return next((n for n in (BLOCK, 16, 8, GROUP) if n * operations <= _UNROLLED_OPERATIONS), 1)


def unrolls(needs: Needs) -> bool:
    """Whether an accelerator plays several rounds in a launch, at least for several cells."""
    return unrolled_rounds(needs, cells=2) > 1


def for_accelerator(kernel: Kernel, sides: Sequence[Needs], arguments: Sides) -> Kernel:
    """The kernel with its steps unrolled, and few enough seeds for the device's memory."""

    def unrolled(needs: Needs) -> TraceInfo:
        spec = needs.found.spec._replace(unroll=unrolled_rounds(needs, kernel.cells))
        return needs.found._replace(spec=spec)

    kernel = dataclasses.replace(kernel, traces=tuple(map(unrolled, sides)))
    plain = [round_cost(needs) for needs in sides if not needs.shortcut.tile_shape]
    each = 4 * kernel.cells * max([kernel.columns, *(x.largest for costs in plain for x in costs)])
    memory = kernel.platform.memory
    while True:
        size = _COPIES * (carry_bytes(kernel, shapes_of(arguments)) + each * kernel.seeds)
        if size <= memory and each * kernel.seeds < 2**33:  # Positions must fit an int32.
            return kernel
        if kernel.seeds <= SEED_COUNTS[0]:
            raise ValueError(
                f"The smallest batch needs {size / 2**30:,.1f} GiB, and the device has "
                f'{memory / 2**30:,.1f} GiB. Keep a smaller state, or pass device="cpu".'
            )
        halvings = max(1, int(math.log2(max(size / memory, 1))))
        kernel = dataclasses.replace(kernel, seeds=max(kernel.seeds >> halvings, SEED_COUNTS[0]))
