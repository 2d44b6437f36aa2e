"""Arrays over cells, as labelled datasets that describe themselves."""

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse.engine.grid import Grid, without_addresses
from jaxcollapse.engine.plan import Plan
from jaxcollapse.engine.run import VERSIONS
from jaxcollapse.process import Metric
from jaxcollapse.stats.accumulator import Accumulator
from jaxcollapse.stats.moments import Moments
from jaxcollapse.stats.stopping import Target

from . import FORMAT_VERSION, estimates, identity


class Layout:
    """The names, dimensions and descriptions of one sweep's variables.

    Attributes:
        identity: What tells the experiment from others; see ``results.matching``.
    """

    def __init__(self, grid: Grid, plan: Plan, target: Target | None, exact: bool) -> None:
        self._grid, self._plan, self.target = grid, plan, target
        self._t, self._metric_set = plan.request.record, plan.request.metric_set
        self._pairs = {k: v for chunk in plan.chunks for k, v in chunk.kernel.pairs.items()}
        self._descriptions, self._sizes, self._limits = {}, {}, {}
        for name, kinds in self._kinds():
            chunks = [chunk for chunk in plan.chunks if name in chunk.kernel.metrics]
            first = kinds[chunks[0].cells[0]]
            scale = {True: "log", False: "linear", None: "auto"}[first.log]
            self._descriptions[name] = {"long_name": first.label or name, "scale": scale}
            if any(kind.plot for kind in kinds):
                self._descriptions[name]["plot"] = "default"
            shape = list(map(max, zip(*(chunk.kernel.metrics[name].shape for chunk in chunks))))
            own = zip(first.dims or [f"{name}_{i}" for i in range(len(shape))], shape)
            self._sizes[name] = dict([*zip(grid.axes, grid.shape), ("t", len(self._t)), *own])
            if len(self._sizes[name]) != len(grid.axes) + 1 + len(shape):
                raise ValueError(
                    f"The metric {name!r} has shape {tuple(shape)} and dims {first.dims}. Give "
                    "each of its axes a name that no swept field has."
                )
            limits = np.array([(m.low, m.high, m.heavy, m.tail_index) for m in kinds], float)
            uniform = limits.tobytes() == limits[0].tobytes() * len(limits)
            self._limits[name] = limits[:1] if uniform else limits
        self._check_names()
        self._theory = self._compute_theory() if exact else {}
        self.identity: dict[str, Any] = {
            "sizes": {name: list(sizes.items()) for name, sizes in self._sizes.items()},
            "fields": identity.of_fields(grid),
            "code": identity.of_code(plan),
            "versions": list(VERSIONS),
        }

    def result(self, accumulator: Accumulator, complete: bool) -> xr.Dataset:
        variables: dict[str, xr.Variable] = {}
        for name, sizes in self._sizes.items():
            description = self._descriptions[name]
            variables |= estimates.variables(
                name, accumulator, self._limits[name], sizes, description
            )
        attrs = estimates.attributes(accumulator)
        attrs |= {"seeds_requested": len(self._plan.request.seeds), "complete": int(complete)}
        if self.target:
            main = next(iter(self._sizes))
            reached = complete and self.shortfall(accumulator) <= 1
            if (
                main in accumulator.non_finite
                and not np.isfinite(accumulator.moments[main].mean[:, -1]).all()
            ):
                reached = False
            attrs |= {name: value for name, value in self.target._asdict().items() if value}
            attrs["target_reached"] = int(reached)
        attrs["identity"] = json.dumps(self.identity)
        return self._dataset(variables | self._theory, {}, attrs)

    def blank(self) -> xr.Dataset:
        """A result of the full size, before any seed has run."""
        cells, moments = len(self._grid.cells), {}
        for name, sizes in self._sizes.items():
            shape = cells, *list(sizes.values())[len(self._grid.axes) :]
            moments[name] = Moments(1, *np.zeros((4, *shape)), np.zeros((*shape, 16)))
        return self.result(Accumulator(moments=moments), complete=False)

    def runs(self, values: dict[str, np.ndarray], origin: dict[str, str]) -> xr.Dataset:
        seeds = self._plan.request.seeds
        kind = np.int64 if seeds.stop <= 2**63 else np.uint64
        return self._dataset(
            {k: self._variable(k, x, self._descriptions[k], "seed") for k, x in values.items()},
            {"seed": kind(seeds.start) + np.arange(len(seeds), dtype=kind)},
            estimates.attributes(Accumulator((seeds,), provenance=origin)),
        )

    def shortfall(self, accumulator: Accumulator) -> float:
        """At most 1 once the target is met."""
        if not (self.target and accumulator.runs):
            return math.inf
        main = next(iter(self._sizes))
        return self.target.shortfall(accumulator.moments[main], self._limits[main])

    def digest(self) -> str:
        """Equal for calls that ask for the same thing."""
        request, levels = self._plan.request, self._metric_set.levels
        parts = [self._specification(), *(self.identity[k] for k in ("sizes", "fields", "code"))]
        text = without_addresses(repr([*parts, request.seeds, self.target]))
        arrays = self._t.tobytes() + (b"" if levels is None else levels.tobytes())
        return hashlib.sha256(ascii(text).encode() + arrays).hexdigest()

    def _kinds(self) -> Iterator[tuple[str, list[Metric]]]:
        """What is known about each metric, in each cell."""

        def side(index: int) -> dict[str, list[Metric]]:
            traces = [chunk.kernel.traces[index] for chunk in self._plan.chunks]
            observed = {name: like for found in traces for name, like in found.metrics.items()}
            main = next(iter(observed))
            described = [self._metric_set.describe(cell, main) for cell in self._plan.sides[index]]
            plain, boolean = Metric(), Metric(low=0, high=1)
            return {
                name: [own.get(name, boolean if like.dtype == bool else plain) for own in described]
                for name, like in observed.items()
            }

        a, *rivals = map(side, range(len(self._plan.sides)))
        for name, other in self._pairs.items():
            if rivals:
                yield name, [_difference(name, *pair) for pair in zip(a[name], rivals[0][other])]
            else:
                yield name, a[name]

    def _check_names(self) -> None:
        taken = {"t", "seed", *self._grid.axes, *self._grid.fixed}
        for name in self._sizes:
            if taken & (variables := {name + end for end in (*estimates.SUFFIXES, "_exact")}):
                raise ValueError(
                    f"The metric {name!r} clashes with the field, dimension or variable "
                    f"{min(taken & variables)!r}. Rename one."
                )
            taken |= variables

    def _compute_theory(self) -> dict[str, xr.Variable]:
        """Exact values and guides, NaN in the cells that have none."""
        arrays: dict[str, np.ndarray] = {}
        labels: dict[str, tuple[str, dict[str, str]]] = {}

        def put(cell: int, name: str, metric: str, values: Any, **attrs: str) -> None:
            if metric not in self._sizes:
                raise ValueError(
                    f"{self._grid.title} gives theory for {metric!r}, which it does not observe. "
                    f"Its metrics are: {', '.join(self._sizes)}."
                )
            if name not in arrays:
                shape = list(self._sizes[metric].values())[len(self._grid.axes) :]
                arrays[name] = np.full((len(self._grid.cells), *shape), np.nan)
                labels[name] = metric, attrs
            corner: Any = cell, slice(None), *map(slice, np.shape(values)[1:])
            arrays[name][corner] = values

        pairs = {i: chunk.kernel.pairs for chunk in self._plan.chunks for i in chunk.cells}
        for i, cells in enumerate(zip(*self._plan.sides)):
            exact, *rivals = (self._metric_set.exact(cell, self._t) for cell in cells)
            for b in rivals:
                known = ((k, v) for k, v in pairs[i].items() if k in exact and v in b)
                exact = {k: np.subtract(exact[k], b[v]) for k, v in known}
            for metric, values in exact.items():
                put(i, f"{metric}_exact", metric, values)
            for name, guide in {} if rivals else self._metric_set.guides(cells[0], self._t).items():
                attrs = {"guide_for": guide.metric, "long_name": guide.label}
                put(i, name, guide.metric, guide.values, **attrs)
        return {k: self._variable(labels[k][0], array, labels[k][1]) for k, array in arrays.items()}

    def _variable(self, metric: str, values: np.ndarray, attrs: dict, *last: str) -> xr.Variable:
        values = values.reshape(*self._grid.shape, *values.shape[1:])
        return xr.Variable([*self._sizes[metric], *last], values, attrs)

    def _specification(self) -> dict[str, Any]:
        grid, request = self._grid, self._plan.request
        fields = {"process": grid.title, "swept": grid.axes, "fixed": grid.fixed}
        return fields | {"rounds": request.rounds, "key": request.key, "dtype": request.dtype}

    def _dataset(self, variables: dict[str, xr.Variable], coords: dict, attrs: dict) -> xr.Dataset:
        grid = self._grid
        attrs = {
            "format_version": FORMAT_VERSION,
            "process": grid.title,
            "metrics": json.dumps(list(self._sizes)),
            "specification": json.dumps(self._specification()),
            **attrs,
        }
        sizes = {dim: size for v in variables.values() for dim, size in v.sizes.items()}
        indices = {dim: np.arange(size) for dim, size in sizes.items()}  # For metrics' own axes.
        if self._metric_set.levels is not None:
            coords = coords | {"epsilon": self._metric_set.levels}
        return xr.Dataset(
            variables, indices | grid.axes | {"t": self._t} | coords | grid.fixed, attrs
        )


def _difference(name: str, a: Metric, b: Metric) -> Metric:
    """What is known about ``a`` minus ``b``."""
    indices = [metric.tail_index for metric in (a, b) if metric.heavy]
    if math.isfinite(a.high - a.low + b.high - b.low):
        indices = [2]  # The two may differ in only a few runs, and then the interval needs a tail.
    return Metric(
        f"difference in {a.label or name}",
        low=a.low - b.high,
        high=a.high - b.low,
        heavy=bool(indices),
        tail_index=float(np.min(indices)) if indices else math.nan,
        log=False,
        dims=a.dims,
    )
