"""What a planned sweep will give: its result's schema, exact values and identity."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse.engine.grid import Grid, without_addresses
from jaxcollapse.engine.plan import Plan
from jaxcollapse.engine.structure import is_builtin
from jaxcollapse.process import Metric
from jaxcollapse.results import identity
from jaxcollapse.results.schema import MetricSchema, Schema
from jaxcollapse.stats.accumulator import to_pairs

from .options import Distributions


def describe(grid: Grid, plan: Plan, wanted: Distributions, exact: bool) -> Schema:
    request = plan.request
    schema = Schema(
        *(grid.title, request.key, request.rounds, request.dtype, grid.axes, grid.fixed),
        t=request.record,
        epsilon=request.metric_set.levels,
        metrics={name: _metric(grid, plan, name, kinds) for name, kinds in _kinds(plan)},
        identity=_identity(grid, plan),
        levels=wanted.levels,
        edges=wanted.edges,
    )
    _check_names(schema)
    return replace(schema, extras=_theory(schema, plan)) if exact else schema


def single_runs(
    schema: Schema, values: dict[str, np.ndarray], seeds: range, provenance: dict[str, str]
) -> xr.Dataset:
    """What ``jc.trajectories`` returns, from each metric over (cells, rounds, ..., seeds)."""
    kind = np.int64 if seeds.stop <= 2**63 else np.uint64
    attrs = schema.attrs() | {"seeds": len(seeds), "seed_ranges": str(to_pairs([seeds]))}
    del attrs["identity"]
    return xr.Dataset(
        {k: _variable(schema, k, x, schema.metrics[k].attrs, "seed") for k, x in values.items()},
        schema.coords() | {"seed": kind(seeds.start) + np.arange(len(seeds), dtype=kind)},
        attrs | provenance,
    )


def _metric(grid: Grid, plan: Plan, name: str, kinds: list[Metric]) -> MetricSchema:
    chunks = [chunk for chunk in plan.chunks if name in chunk.kernel.metrics]
    first = kinds[chunks[0].cells[0]]
    scale = {True: "log", False: "linear", None: "auto"}[first.log]
    attrs = {"long_name": first.label or name, "scale": scale}
    if any(kind.plot for kind in kinds):
        attrs["plot"] = "default"
    shape = list(map(max, zip(*(chunk.kernel.metrics[name].shape for chunk in chunks))))
    sizes = dict(zip(first.dims or [f"{name}_{i}" for i in range(len(shape))], shape))
    if len(sizes.keys() - {*grid.axes, "t"}) != len(shape):
        raise ValueError(
            f"The metric {name!r} has shape {tuple(shape)} and dims {first.dims}. Give "
            "each of its axes a name that no swept field has."
        )
    limits = np.array([(m.low, m.high, m.heavy, m.tail_index) for m in kinds], float)
    uniform = limits.tobytes() == limits[0].tobytes() * len(limits)
    return MetricSchema(sizes, attrs, limits[:1] if uniform else limits)


def _kinds(plan: Plan) -> Iterator[tuple[str, list[Metric]]]:
    """What is known about each metric, in each cell."""

    def side(index: int) -> dict[str, list[Metric]]:
        traces = [chunk.kernel.traces[index] for chunk in plan.chunks]
        observed = {name: like for found in traces for name, like in found.metrics.items()}
        main, metric_set = next(iter(observed)), plan.request.metric_set
        described = [metric_set.describe(cell, main) for cell in plan.sides[index]]
        plain, boolean = Metric(), Metric(low=0, high=1)
        return {
            name: [own.get(name, boolean if like.dtype == bool else plain) for own in described]
            for name, like in observed.items()
        }

    a, *others = map(side, range(len(plan.sides)))
    for name, other in {k: v for c in plan.chunks for k, v in c.kernel.pairs.items()}.items():
        if others:
            yield name, [_difference(name, *pair) for pair in zip(a[name], others[0][other])]
        else:
            yield name, a[name]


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


def _check_names(schema: Schema) -> None:
    taken = {"t", "seed", "seeds", *schema.axes, *schema.fixed}
    if schema.levels is not None and "level" in taken | {*schema.metrics, *schema.labels()}:
        raise ValueError("quantiles adds the dimension 'level'. Rename the field or metric.")
    for name in schema.metrics:
        names = {
            *schema.variables(name),
            f"{name}_exact",
            *[f"{name}_bin"] * (name in schema.edges),
        }
        if taken & names:
            raise ValueError(
                f"The metric {name!r} clashes with the field, dimension or variable "
                f"{min(taken & names)!r}. Rename one."
            )
        taken |= names


def _theory(schema: Schema, plan: Plan) -> xr.Dataset:
    """Exact values and guides, NaN in the cells that have none."""
    arrays: dict[str, np.ndarray] = {}
    labels: dict[str, tuple[str, dict[str, str]]] = {}
    t, metric_set = schema.t, plan.request.metric_set

    def put(cell: int, name: str, metric: str, values: Any, **attrs: str) -> None:
        if metric not in schema.metrics:
            raise ValueError(
                f"{schema.process} gives theory for {metric!r}, which it does not observe. "
                f"Its metrics are: {', '.join(schema.metrics)}."
            )
        if name not in arrays:
            shape = schema.cells, len(t), *schema.metrics[metric].sizes.values()
            arrays[name], labels[name] = np.full(shape, np.nan), (metric, attrs)
        corner: Any = cell, slice(None), *map(slice, np.shape(values)[1:])
        arrays[name][corner] = values

    pairs = {i: chunk.kernel.pairs for chunk in plan.chunks for i in chunk.cells}
    for i, cells in enumerate(zip(*plan.sides)):
        exact, *others = (metric_set.exact(cell, t) for cell in cells)
        for b in others:
            known = ((k, v) for k, v in pairs[i].items() if k in exact and v in b)
            exact = {k: np.subtract(exact[k], b[v]) for k, v in known}
        for metric, values in exact.items():
            put(i, f"{metric}_exact", metric, values)
        for name, guide in {} if others else metric_set.guides(cells[0], t).items():
            put(i, name, guide.metric, guide.values, guide_for=guide.metric, long_name=guide.label)
    variables = {k: _variable(schema, labels[k][0], x, labels[k][1]) for k, x in arrays.items()}
    return xr.Dataset(variables, schema.labels())


def _variable(
    schema: Schema, metric: str, values: np.ndarray, attrs: dict, *last: str
) -> xr.Variable:
    values = values.reshape(*schema.shape, *values.shape[1:])
    return xr.Variable([*schema.sizes(metric), *last], values, attrs)


def _identity(grid: Grid, plan: Plan) -> identity.Identity:
    """A user's code is known by its trace and by the arguments that it prepares for each cell."""
    known = identity.of_fields(grid.sides)
    if "case" in grid.axes:
        known.cells["case"] = np.array([type(cell).__name__ for cell in grid.cells], object)
    code, shared = np.full(len(grid.cells), "", object), dict[int, bytes]()
    for chunk in plan.chunks:  # Cell by cell, because chunks differ from one device to another.
        if all(map(is_builtin, chunk.kernel.structures)):
            continue
        structure = ascii(without_addresses(repr(chunk.kernel.structures))).encode()
        known.traces[identity.digest(structure)] = identity.digest(chunk.kernel.fingerprint)
        arrays = [array for side in chunk.arguments for array in side.broadcast]
        shared |= {id(x): identity.text(x).encode() for x in arrays if id(x) not in shared}
        common = chunk.kernel.fingerprint + b"".join(shared[id(array)] for array in arrays)
        for row, cell in enumerate(chunk.cells):
            own = (column[row].tobytes() for side in chunk.arguments for column in side.batched)
            code[cell] = identity.digest(common + b"".join(own))
        known.cells[identity.CODE] = code
    return known
