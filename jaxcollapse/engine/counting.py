"""Sweeps that keep quantile sketches or histograms.

Their kernels report every run's value. Each worker sorts a batch of those, counts them into bins
and takes their moments, so memory does not grow with seeds.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from jax import Array
from scipy.sparse import vstack

from jaxcollapse.parts import settings
from jaxcollapse.process import Process
from jaxcollapse.stats import distributions
from jaxcollapse.stats.accumulator import Accumulator
from jaxcollapse.stats.moments import Moments, from_values

from .grid import Grid
from .metric_set import MetricSet
from .plan import Plan, chunk_columns
from .request import Request
from .run import Runner
from .tiling import SEED_COUNTS
from .workers import Reports, Task

_TASK_VALUES = 2**23
_CACHED_VALUES = 2**19
_OWN = " (of the run)"
_COUNTS = " (counts)"


class _BothWays(MetricSet):
    """For a process with ``for_mean``: its values, and under other names those of ``observe``.

    Attributes:
        counted: Each counted metric, with its name in the second process of a comparison.
    """

    counted: tuple[tuple[str, str], ...] = ()

    def observe(self, process: Process, state: Any, t: Array) -> dict[str, Array]:
        means, own = (
            MetricSet.observe(self.replace(averaged=x), process, state, t) for x in (True, False)
        )
        found = {name + _OWN: own.get(name, own.get(other)) for name, other in self.counted}
        return means | {name: value for name, value in found.items() if value is not None}


def unreduced(plan: Plan, counted: Iterable[str]) -> Request:
    """The request from which to plan a ``CountingRunner``: of tiles whose values fit in a task."""
    request = replace(plan.request, seeds=plan.request.seeds[: _task_seeds(plan)], hosts=1)
    if all(type(cell).for_mean is Process.for_mean for side in plan.sides for cell in side):
        return request
    pairs = {k: v for chunk in plan.chunks for k, v in chunk.kernel.pairs.items() if k in counted}
    both = _BothWays(**settings(request.metric_set), counted=tuple(pairs.items()))
    return replace(request, metric_set=both)


class CountingRunner(Runner):
    """A runner whose accumulators have ``counts``, from a plan that does not reduce."""

    def __init__(
        self, grid: Grid, plan: Plan, sketched: list[str], edges: dict[str, np.ndarray]
    ) -> None:
        super().__init__(grid, plan)
        self._sketched, self._edges = sketched, edges

    def accumulators(
        self, ranges: Iterable[range], seeds: int, brief: bool = False
    ) -> Iterator[Accumulator]:
        most = _task_seeds(self.plan)
        pieces = (some[i : i + most] for some in ranges for i in range(0, len(some), most))
        return super().accumulators(pieces, seeds, brief)

    def _digest(self, task: Task, reports: Reports) -> dict[str, Any]:
        """A few cells at a time, so that their values stay in the cache."""
        chunk = self.plan.chunks[task.chunk]
        step = max(1, _CACHED_VALUES // (len(task.seeds) * len(task.record)))
        pieces = [
            self._count(task, {name: x[:, :, i : i + step] for name, x in reports.items()})
            for i in range(0, len(chunk.cells), step)
        ]
        found: dict[str, Any] = {}
        for name in chunk.kernel.metrics:
            arrays = zip(*(piece[name][1:] for piece in pieces))
            found[name] = Moments(len(task.seeds), *(np.concatenate(x, 1) for x in arrays))
        found |= {k: np.concatenate([piece[k] for piece in pieces], 1) for k in chunk.kernel.faults}
        counts = {k: vstack([piece[_COUNTS][k] for piece in pieces]) for k in pieces[0][_COUNTS]}
        return found | {_COUNTS: counts}

    def _count(self, task: Task, reports: Reports) -> dict[str, Any]:
        values, counts = super()._digest(task, reports), {}
        metrics = self.plan.chunks[task.chunk].kernel.metrics
        moments = {name: from_values(values[name], task.seeds.start) for name in metrics}
        for name in values.keys() & {*self._sketched, *self._edges}:
            own = values.get(name + _OWN, values[name]).swapaxes(0, 1)
            ordered = np.ascontiguousarray(own, own.dtype if own.dtype.kind == "f" else float)
            ordered.sort()
            if name in self._sketched:
                counts[f"{name}_quantile"] = distributions.sketch(ordered)
            if name in self._edges:
                counts[f"{name}_histogram"] = distributions.histogram(ordered, self._edges[name])
        return values | moments | {_COUNTS: counts}

    def _moments(self, runs: int, by_chunk: list[dict[str, Any]]) -> dict[str, Moments]:
        own = [{k: x for k, x in found.items() if isinstance(x, Moments)} for found in by_chunk]
        return {k: x for k, x in super()._moments(runs, own).items() if not k.endswith(_OWN)}

    def _accumulate(self, seeds: range, by_chunk: list[dict[str, Any]]) -> Accumulator:
        rounds = len(self.plan.request.record)
        bins = {f"{name}_quantile": distributions.SKETCH_BINS for name in self._sketched}
        bins |= {f"{name}_histogram": len(edges) for name, edges in self._edges.items()}
        chunks = [(chunk.cells, found[_COUNTS]) for chunk, found in zip(self.plan.chunks, by_chunk)]
        counts = {
            name: distributions.place(
                [(cells, own[name]) for cells, own in chunks if name in own],
                (len(self.grid.cells), rounds * size),
            )
            for name, size in bins.items()
        }
        self.located |= {name + _OWN for name in (*self._sketched, *self._edges)}
        return replace(super()._accumulate(seeds, by_chunk), counts=counts)


def _task_seeds(plan: Plan) -> int:
    fitting = _TASK_VALUES // (max(map(chunk_columns, plan.chunks)) * len(plan.request.record))
    return max((count for count in SEED_COUNTS if count <= fitting), default=SEED_COUNTS[0])
