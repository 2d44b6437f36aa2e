"""Arrays over cells, as labelled datasets that describe themselves."""

import json
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import xarray as xr

from ..engine.grid import Grid
from ..engine.intervals import interval
from ..engine.moments import Moments
from ..engine.plan import Plan
from ..process import Metric

FORMAT_VERSION = 1
SUFFIXES = ("", "_se", "_low", "_high", "_exact")

_VERSIONS = {"jaxcollapse_version": version("jaxcollapse"), "jax_version": jax.__version__}


class Layout:
    """The names, dimensions and descriptions of one sweep's variables."""

    def __init__(self, grid: Grid, plan: Plan) -> None:
        self._grid, self._plan = grid, plan
        self._t = plan.request.record
        self._observed = {k: m for c in plan.chunks for k, m in c.kernel.probe.metrics.items()}
        self._readings = plan.request.readings
        described = [
            self._readings.describe(cell, next(iter(self._observed))) for cell in plan.cells
        ]
        self._metrics: dict[str, list[Metric]] = {}
        for name, like in self._observed.items():
            default = Metric(low=0, high=1) if like.dtype == bool else Metric()
            self._metrics[name] = [metrics.get(name, default) for metrics in described]
        taken = {"t", "seed", *grid.axes, *grid.fixed}
        for name in self._observed:
            if taken & (variables := {name + suffix for suffix in SUFFIXES}):
                raise ValueError(
                    f"The metric {name!r} clashes with the field, dimension or variable "
                    f"{min(taken & variables)!r}. Rename one."
                )
            taken |= variables

    def theory(self) -> dict[str, xr.Variable]:
        """Exact values and guides, NaN in the cells that have none."""
        arrays: dict[str, np.ndarray] = {}
        labels: dict[str, tuple[str, dict[str, str]]] = {}

        def put(cell: int, name: str, metric: str, values: Any, **attrs: str) -> None:
            if metric not in self._observed:
                raise ValueError(
                    f"{type(self._plan.cells[cell]).__name__} gives theory for {metric!r}, which "
                    f"it does not observe. Its metrics are: {', '.join(self._observed)}."
                )
            if name not in arrays:
                shape = len(self._plan.cells), len(self._t), *self._shape(metric)
                arrays[name], labels[name] = np.full(shape, np.nan), (metric, attrs)
            corner: Any = cell, slice(None), *map(slice, np.shape(values)[1:])
            arrays[name][corner] = values

        for i, cell in enumerate(self._plan.cells):
            for metric, values in self._readings.exact(cell, self._t).items():
                put(i, f"{metric}_exact", metric, values)
            for name, guide in cell.guides(self._t).items():
                attrs = {"guide_for": guide.metric, "long_name": guide.label}
                put(i, name, guide.metric, guide.values, **attrs)
        return {k: self._variable(labels[k][0], array, labels[k][1]) for k, array in arrays.items()}

    def estimates(self, moments: dict[str, Moments], theory: dict[str, xr.Variable]) -> xr.Dataset:
        variables = {}
        for name, found in moments.items():
            fields = [(m.low, m.high, m.heavy, m.tail_index) for m in self._metrics[name]]
            low, high, heavy, index = np.reshape(
                np.transpose(fields), (4, -1, *[1] * (found.mean.ndim - 1))
            )
            errors = found.standard_error, *interval(found, low, high, heavy > 0, index)
            variables[name] = self._variable(name, found.mean, self._description(name))
            for suffix, values in zip(SUFFIXES[1:], errors):
                variables[name + suffix] = self._variable(name, values, {})
        return self._dataset(variables | theory, {})

    def runs(self, values: dict[str, np.ndarray]) -> xr.Dataset:
        seeds = self._plan.request.seeds
        kind = np.int64 if seeds.stop <= 2**63 else np.uint64
        return self._dataset(
            {k: self._variable(k, x, self._description(k), "seed") for k, x in values.items()},
            {"seed": kind(seeds.start) + np.arange(len(seeds), dtype=kind)},
        )

    def _shape(self, metric: str) -> tuple[int, ...]:
        observed = (chunk.kernel.probe.metrics for chunk in self._plan.chunks)
        return tuple(np.max([m[metric].shape for m in observed if metric in m], axis=0))

    def _first(self, metric: str) -> Metric:
        """The metric as the first cell that has it describes it."""
        chunk = next(c for c in self._plan.chunks if metric in c.kernel.probe.metrics)
        return self._metrics[metric][chunk.cells[0]]

    def _description(self, metric: str) -> dict[str, str]:
        first = self._first(metric)
        scale = {True: "log", False: "linear", None: "auto"}[first.log]
        return {"long_name": first.label or metric, "scale": scale}

    def _variable(self, metric: str, values: np.ndarray, attrs: dict, *last: str) -> xr.Variable:
        axes = range(len(self._observed[metric].shape))
        dims = self._first(metric).dims or [f"{metric}_{i}" for i in axes]
        values = values.reshape(*self._grid.shape, *values.shape[1:])
        return xr.Variable([*self._grid.axes, "t", *dims, *last], values, attrs)

    def _dataset(self, variables: dict[str, xr.Variable], coords: dict[str, Any]) -> xr.Dataset:
        grid, request = self._grid, self._plan.request
        specification = {
            "process": type(grid.cells[0]).__name__,
            "swept": grid.axes,
            "fixed": grid.fixed,
            "rounds": request.rounds,
            "key": request.key,
            "dtype": request.dtype,
        }
        attrs = {
            "format_version": FORMAT_VERSION,
            "process": specification["process"],
            "metrics": json.dumps(list(self._observed)),
            "specification": json.dumps(specification),
            "seeds": len(request.seeds),
            "seed_ranges": json.dumps([[request.seeds.start, request.seeds.stop]]),
            "device": f"{len(self._plan.workers)} x {request.devices[0].device_kind}",
            **_VERSIONS,
        }
        sizes = {dim: size for v in variables.values() for dim, size in v.sizes.items()}
        indices = {dim: np.arange(size) for dim, size in sizes.items()}  # For metrics' own axes.
        if self._readings.levels is not None:
            coords = coords | {"epsilon": self._readings.levels}
        return xr.Dataset(
            variables, indices | grid.axes | {"t": self._t} | coords | grid.fixed, attrs
        )
