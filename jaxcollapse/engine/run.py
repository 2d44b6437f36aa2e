"""Running a plan to accumulators, or to one value per seed."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from jaxcollapse.stats.accumulator import PROVENANCE, Accumulator
from jaxcollapse.stats.moments import MOST_GROUPED, Moments, from_summaries

from . import plan as plans
from .grid import Grid
from .progress import progress_bar
from .workers import Reports, Task, Workers

VERSIONS = version("jaxcollapse"), jax.__version__

_BATCH_SECONDS = 2.0
_IDLE_LANES = 1.25  # How much slower a batch may be for leaving wide tiles part empty.
_TIMED_ROUNDS = 16
_LOCATED_SEEDS = 2**20  # How many are searched at a time for a bad run.

Batch = tuple[range, list[dict[str, Any]]]
"""Some seeds, and what each chunk gave for them."""


class Runner(Workers):
    """Plays any seeds of a plan, in batches that every cell finishes together.

    Attributes:
        expected: How many seeds it is likely to play, for the progress bar.
        located: The metrics for which a run that is not finite has been named.
    """

    def __init__(self, grid: Grid, plan: plans.Plan) -> None:
        super().__init__(plan)
        self.grid, self.plan = grid, plan
        self.expected: float = len(plan.request.seeds)
        self.located: set[str] = set()
        estimates = sum(map(plans.chunk_columns, plan.chunks)) * len(plan.request.record)
        self._grouped = estimates <= MOST_GROUPED
        workers = plan.hardware.workers
        self.provenance = dict(
            zip(PROVENANCE, (f"{len(workers)} x {workers[0].device_kind}", *VERSIONS))
        )

    def progress(self, wanted: bool | None) -> AbstractContextManager[None]:
        request, before = self.plan.request, self.done
        each = len(self.plan.chunks) * (int(request.record[-1]) + 1) / request.hosts

        def fraction() -> float:
            return (self.done - before) / (each * max(self.expected, 1))

        return progress_bar(self.grid.title, fraction, wanted)

    def accumulators(
        self, ranges: Iterable[range], seeds: int, brief: bool = False
    ) -> Iterator[Accumulator]:
        """Start on ranges that hold ``seeds`` seeds, and give each batch's accumulator in order.

        ``brief`` batches are also kept to a few seconds.
        """
        if brief:  # To time each chunk.
            self.replay(range(1), np.minimum(self.plan.request.record[-1:], _TIMED_ROUNDS))
        batches = self._start(ranges, seeds, self.plan.request.record, brief)
        return (self._accumulate(*batch) for batch in self._checked(batches))

    def replay(self, seeds: range, record: np.ndarray) -> dict[str, Moments]:
        """Moments at any rounds up to the last, whatever faults the runs have."""
        batches = self._start([seeds], len(seeds), record)
        accumulators = (
            Accumulator((some,), self._moments(len(some), found)) for some, found in batches
        )
        return sum(accumulators, Accumulator()).moments

    def values(self, progress: bool | None) -> dict[str, np.ndarray]:
        """For a plan that does not reduce: each metric over (cells, rounds, ..., seeds)."""
        request = self.plan.request
        self.expected *= request.hosts  # Every host plays them all.
        with self.progress(progress):
            batches = self._start([request.seeds], len(request.seeds), request.record)
            by_chunk = zip(*(found for _, found in self._checked(batches)))
        return self._gather(
            [{k: np.concatenate([p[k] for p in parts], -1) for k in parts[0]} for parts in by_chunk]
        )

    def _start(
        self, ranges: Iterable[range], seeds: int, record: np.ndarray, brief: bool = False
    ) -> Iterator[Batch]:
        size, chunks = self.plan.batch_size(seeds), range(len(self.plan.chunks))

        def tasks() -> Iterator[Task]:
            for rest in ranges:
                while rest:
                    # A kernel varies only the low half of the seeds.
                    count = min(size, 2**32 - rest.start % 2**32, self._brief() if brief else size)
                    yield from (Task(chunk, rest[:count], record) for chunk in chunks)
                    rest = rest[count:]

        results = self.map(tasks(), self._digest)
        batches = zip(*[results] * len(chunks))
        return ((batch[0][0].seeds, [found for _, found in batch]) for batch in batches)

    def _brief(self) -> int:
        """The seeds in a batch of a few seconds, or else in the least that wastes little."""
        chunks, rounds = self.plan.chunks, int(self.plan.request.record[-1]) + 1
        widths = np.array([chunk.kernel.seeds for chunk in chunks])
        seconds = rounds * np.array([self.round_seconds[i] for i in range(len(chunks))])
        each = np.sum(seconds / widths)
        most = _BATCH_SECONDS * min(len(chunks), len(self.plan.hardware.workers)) / each
        sizes = np.unique(widths)
        least = next(n for n in sizes if seconds @ (1 / widths.clip(max=n)) <= _IDLE_LANES * each)
        unit = int(sizes[sizes <= max(most, least)][-1])
        return unit * max(1, math.floor(most / unit))

    def _digest(self, task: Task, reports: Reports) -> dict[str, Any]:
        kernel, count = self.plan.chunks[task.chunk].kernel, len(task.seeds)
        if not kernel.reduce:
            return {name: np.concatenate(x, -1)[..., :count] for name, x in reports.items()}
        runs = np.minimum(kernel.seeds, np.arange(count, 0, -kernel.seeds))
        found = {name: from_summaries(x, runs, task.seeds.start) for name, x in reports.items()}
        return found if self._grouped else {k: x.without_groups() for k, x in found.items()}

    def _checked(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for seeds, by_chunk in batches:
            for chunk, found in zip(self.plan.chunks, by_chunk):
                for message in chunk.kernel.faults:
                    flags = found[message].most if chunk.kernel.reduce else found[message]
                    if np.any(flags):
                        place, seed, _ = self._locate(message, chunk, flags, seeds, np.bool_)
                        raise ValueError(f"{message} Seed {seed} has this fault at {place}.")
            yield seeds, by_chunk

    def _accumulate(self, seeds: range, by_chunk: list[dict[str, Moments]]) -> Accumulator:
        non_finite = {}
        for chunk, found in zip(self.plan.chunks, by_chunk):
            for name in chunk.kernel.metrics.keys() - self.located:
                if np.any(flags := _not_finite(found[name].mean)):
                    non_finite[name] = self._explain_non_finite(name, chunk, flags, seeds)
                    self.located.add(name)
        moments = self._moments(len(seeds), by_chunk)
        return Accumulator((seeds,), moments, dict(sorted(non_finite.items())), self.provenance)

    def _moments(self, runs: int, by_chunk: list[dict[str, Moments]]) -> dict[str, Moments]:
        parts = [
            self._gather([{k: getattr(m, part) for k, m in found.items()} for found in by_chunk])
            for part in Moments._fields[1:]
        ]
        return {name: Moments(runs, *(part[name] for part in parts)) for name in parts[0]}

    def _gather(self, by_chunk: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Arrays over (rounds, a chunk's cells, ...) into arrays over (all cells, rounds, ...).

        Cells can differ in their metrics and those metrics' shapes; what a cell lacks is NaN.
        """
        chunks, gathered = self.plan.chunks, {}
        for name in dict.fromkeys(name for chunk in chunks for name in chunk.kernel.metrics):
            pieces = [(c.cells, found[name]) for c, found in zip(chunks, by_chunk) if name in found]
            if pieces[0][0] == list(range(len(self.plan.sides[0]))):
                gathered[name] = pieces[0][1].swapaxes(0, 1).astype(float, copy=False)
                continue
            rounds, _, *rest = map(max, zip(*(piece.shape for _, piece in pieces)))
            gathered[name] = np.full((len(self.plan.sides[0]), rounds, *rest), np.nan)
            for cells, piece in pieces:
                corner: Any = (cells, slice(None), *map(slice, piece.shape[2:]))
                gathered[name][corner] = piece.swapaxes(0, 1)
        return gathered

    def _explain_non_finite(self, name: str, chunk: plans.Chunk, flags: Any, seeds: range) -> str:
        place, seed, value = self._locate(name, chunk, flags, seeds, _not_finite)
        if seed is None:
            dtype = self.plan.request.dtype
            return f"{name} is too large to add up in {dtype} at {place}. Rescale it."
        return (
            f"{name} is {value} for seed {seed} at {place}, so its estimate is not "
            f"finite either. Replay it with jc.trajectories(..., seeds=range({seed}, {seed + 1}))."
        )

    def _locate(
        self, name: str, chunk: plans.Chunk, flags: Any, seeds: range, is_bad: Callable
    ) -> tuple[str, int | None, Any]:
        """The first round and cell with one of a chunk's ``flags``; and its first bad run's seed
        and value, for which it plays that cell again, unreduced."""
        grid, request = self.grid, self.plan.request
        row, column, *_ = np.argwhere(flags)[0]
        cell, t = chunk.cells[column], request.record[row : row + 1]
        position = np.unravel_index(cell, grid.shape)
        where = [f"{field}={labels[i]}" for (field, labels), i in zip(grid.axes.items(), position)]
        place = ", ".join([*where, f"t={t[0]}"])
        replay = dataclasses.replace(request, seeds=seeds[:_LOCATED_SEEDS], record=t, hosts=1)
        plan = plans.build([[cells[cell]] for cells in grid.sides], replay, reduce=False)
        with Runner(grid, plan) as runner:
            for some, (found,) in runner._start([seeds], len(replay.seeds), t):
                values = found[name].reshape(-1, len(some)).T
                if len(bad := np.argwhere(is_bad(values))):
                    return place, some[bad[0, 0]], values[tuple(bad[0])]
        return place, None, None


def _not_finite(values: np.ndarray) -> np.ndarray:
    return ~np.isfinite(values)
