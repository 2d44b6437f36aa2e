"""Running a plan to moments, or to one value per seed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .moments import Moments, from_summaries
from .plan import Plan
from .progress import progress_bar
from .workers import Reports, Task, Workers

Results = Iterator[tuple[Task, dict[str, Any]]]


class Suspect(NamedTuple):
    """Where a metric was first not finite: among ``seeds``, in one cell, at round ``t``."""

    cell: int
    t: int
    seeds: range


@contextmanager
def running(plan: Plan, progress: bool | None) -> Iterator[Results]:
    """Start a plan's workers, and give the results of its tasks as they are read."""
    tasks = (Task(i, seeds) for seeds in plan.batches() for i in range(len(plan.chunks)))
    total = len(plan.chunks) * len(plan.request.seeds) * (int(plan.request.record[-1]) + 1)
    title = type(plan.cells[0]).__name__

    def digest(task: Task, reports: Reports) -> dict[str, Any]:
        kernel, count = plan.chunks[task.chunk].kernel, len(task.seeds)
        found: dict[str, Any]
        if kernel.reduce:
            runs = np.minimum(kernel.seeds, np.arange(count, 0, -kernel.seeds))
            found = {name: from_summaries(summaries, runs) for name, summaries in reports.items()}
        else:
            found = {name: np.concatenate(x, -1)[..., :count] for name, x in reports.items()}
        for message in kernel.probe.faults:
            flags = found.pop(message)
            if np.any(flags.peak if kernel.reduce else flags):
                raise ValueError(message)
        return found

    with Workers(plan) as workers, progress_bar(title, lambda: workers.done / total, progress):
        yield workers.map(tasks, digest)


def _gather(plan: Plan, by_chunk: dict[int, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Arrays over (rounds, a chunk's cells, ...) into arrays over (all cells, rounds, ...).

    Cells can differ in their metrics and those metrics' shapes; what a cell lacks is NaN.
    """
    cells = sum(len(chunk.cells) for chunk in plan.chunks)
    gathered = {}
    for name in dict.fromkeys(name for c in plan.chunks for name in c.kernel.probe.metrics):
        pieces = {i: arrays[name] for i, arrays in by_chunk.items() if name in arrays}
        rounds, _, *rest = np.max([piece.shape for piece in pieces.values()], axis=0)
        gathered[name] = np.full((cells, rounds, *rest), np.nan)
        for i, piece in pieces.items():
            corner: Any = (plan.chunks[i].cells, slice(None), *map(slice, piece.shape[2:]))
            gathered[name][corner] = piece.swapaxes(0, 1)
    return gathered


def moments(plan: Plan, results: Results) -> tuple[dict[str, Moments], dict[str, Suspect]]:
    """Each metric's moments over (cells, rounds, ...), and where to look for non-finite runs."""
    totals: dict[int, dict[str, Moments]] = {i: {} for i in range(len(plan.chunks))}
    suspects: dict[str, Suspect] = {}
    for task, batch in results:
        total = totals[task.chunk]
        for name, part in batch.items():
            total[name] = total[name].merge(part) if name in total else part
            if name not in suspects and not np.isfinite(part.mean).all():
                stop, cell, *_ = np.argwhere(~np.isfinite(part.mean))[0]
                t = int(plan.request.record[stop])
                suspects[name] = Suspect(plan.chunks[task.chunk].cells[cell], t, task.seeds)

    mean, squares, peak = (
        _gather(plan, {i: {k: getattr(m, part) for k, m in x.items()} for i, x in totals.items()})
        for part in Moments._fields[1:]
    )
    runs = len(plan.request.seeds)
    return {k: Moments(runs, mean[k], squares[k], peak[k]) for k in mean}, suspects


def values(plan: Plan, progress: bool | None) -> dict[str, np.ndarray]:
    """Run a plan that does not reduce: each metric over (cells, rounds, ..., seeds)."""
    parts: dict[int, list[Reports]] = {i: [] for i in range(len(plan.chunks))}
    with running(plan, progress) as results:
        for task, batch in results:
            parts[task.chunk].append(batch)
    joined = {
        i: {name: np.concatenate([batch[name] for batch in batches], -1) for name in batches[0]}
        for i, batches in parts.items()
    }
    return _gather(plan, joined)
