"""From a schema and its accumulators to a labelled dataset, and back.

A mean and its standard error give back the first two moments. What else merging needs rides in
the attributes of ``m_se``, ``m_quantile`` and ``m_histogram``, out of the way of code that goes
through the variables.
"""

import json
import math
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse.stats.accumulator import (
    PROVENANCE,
    Accumulator,
    from_pairs,
    join_provenance,
    join_ranges,
    to_pairs,
)
from jaxcollapse.stats.blocks import Block
from jaxcollapse.stats.intervals import interval
from jaxcollapse.stats.moments import GROUPS, MOST_GROUPED, Moments

from . import FORMAT_VERSION
from .schema import MOMENT_SUFFIXES, QUANTILE_SUFFIXES, Schema, positions

_OWN_ATTRS = {
    *("format_version", "process", "metrics", "specification", "identity", "non_finite"),
    *("seeds", "seed_ranges", "seed_blocks", "seeds_requested", "complete", *PROVENANCE),
    *("rel_se", "abs_se", "target", "target_reached"),
}
_STATE = ("limits", "peak", "least", "most", "groups", "counts", "non_finite", "checksum")


def write(schema: Schema, blocks: list[Block], attrs: dict[str, Any]) -> xr.Dataset:
    """The result of the blocks' seeds, with further attributes. Other cells are NaN."""
    blocks = [block for block in blocks if block.accumulator.runs]
    non_finite = {k: v for block in blocks[::-1] for k, v in block.accumulator.non_finite.items()}
    variables: dict[str, xr.Variable] = {}
    for name in schema.metrics:
        variables |= _moment_variables(schema, blocks, name)
        if name in non_finite:
            variables[f"{name}_se"].attrs["non_finite"] = non_finite[name]
        if name in schema.sketched or name in schema.edges:
            variables |= _distribution_variables(schema, blocks, name)

    coords, seeds = schema.coords(), np.zeros(schema.cells, np.int64)
    for cells, accumulator in blocks:
        seeds[cells] = accumulator.runs
    if seeds.min() < seeds.max():
        coords["seeds"] = list(schema.axes), seeds.reshape(schema.shape)
    attrs = schema.attrs() | {"seeds": int(seeds.min())} | seed_attrs(schema, blocks) | attrs
    if non_finite:
        attrs["non_finite"] = " ".join(non_finite.values())

    extras = schema.extras
    variables |= {str(k): v.variable for k, v in extras.items() if k not in variables}
    coords |= {str(k): v.variable for k, v in extras.coords.items() if k not in coords}
    result = xr.Dataset(variables, coords, extras.attrs | attrs)
    for key, variable in result.variables.items():
        variable.attrs = schema.notes.get(key, {}) | variable.attrs
    return sealed(result)


def read(result: xr.Dataset) -> tuple[Schema, list[Block]]:
    """Undo ``write``, for a result against which ``why_not_resumable`` has nothing."""
    schema = Schema.from_attrs(result)
    notes = {
        k: {a: x for a, x in v.attrs.items() if a not in _STATE}
        for k, v in result.variables.items()
    }
    moments, non_finite, counts, metrics = {}, dict[str, str](), {}, {}
    for name, metric in schema.metrics.items():
        state = result[f"{name}_se"].attrs
        metrics[name] = metric._replace(
            attrs=notes[name], limits=np.reshape(state["limits"], (-1, 4))
        )
        moments[name] = _stored_moments(result[name].values, result[f"{name}_se"], schema, name)
        non_finite |= {name: state["non_finite"]} if "non_finite" in state else {}
        for variable in {f"{name}_quantile", f"{name}_histogram"} & {*schema.variables(name)}:
            from jaxcollapse.stats.distributions import unpack

            counts[variable] = unpack(result[variable].attrs["counts"])

    blocks, provenance = [], {name: result.attrs[name] for name in PROVENANCE}
    for cells, seeds in seed_blocks(result, schema):
        runs, sizes, own = seeds.runs, seeds.group_sizes, {}
        for name, (mean, se, least, most, scores) in moments.items():
            mean, se = mean[cells], se[cells] if runs > 1 else np.zeros(mean[cells].shape)
            groups = group_means(mean, se, scores[cells]) * sizes[: scores.shape[-1]]
            squares = se**2 * float(runs * (runs - 1))
            own[name] = Moments(runs, mean, squares, least[cells], most[cells], groups)
        rows = {name: x[cells] for name, x in counts.items()}
        accumulator = Accumulator(seeds.ranges, own, non_finite, provenance, rows, seeds.ungrouped)
        blocks.append(Block(cells, accumulator))

    ours = [variable for name in schema.metrics for variable in schema.variables(name)]
    extras = result.drop_vars([*ours, *schema.fixed, "seeds"], errors="ignore")
    bins = [k for k in schema.coords() if k not in schema.labels() and k in extras.coords]
    extras = extras.drop_vars(bins)
    extras.attrs = {k: v for k, v in result.attrs.items() if k not in _OWN_ATTRS}
    return replace(schema, metrics=metrics, extras=extras, notes=notes), blocks


def why_not_resumable(result: xr.Dataset) -> str | None:
    """Why no seeds can be added to a result, as the rest of a sentence about it."""
    if "seed" in result.dims:
        return "holds single runs, which xarray.concat joins"
    if "identity" not in result.attrs or result.attrs["format_version"] > FORMAT_VERSION:
        version = result.attrs["format_version"]
        return f"has format version {version}, to which this jaxcollapse cannot add seeds"
    selection = "is a selection or a rearrangement of a result, and not a whole one"
    if "t" not in result.dims:
        return selection
    schema = Schema.from_attrs(result)
    sizes = json.loads(result.attrs["identity"])["sizes"]
    for name in schema.metrics:
        if any(variable not in result for variable in schema.variables(name)) or any(
            list(map(list, result[name + end].sizes.items())) != sizes[name] for end in ("", "_se")
        ):
            return selection
    for dim, labels in schema.labels().items():
        if not np.array_equal(positions(result[dim].values, labels), np.arange(len(labels))):
            return selection
    if (np.diff(schema.t) <= 0).any():
        return selection
    for name in schema.metrics:
        state = result[f"{name}_se"].attrs
        unsealed = "checksum" not in state and result.attrs["format_version"] == 2
        if "limits" not in state or not (
            unsealed or state.get("checksum") == _checksum(result, name)
        ):
            return f"was changed after its sweep: its {name} is no longer that of its seeds"
    return None


def sealed(result: xr.Dataset) -> xr.Dataset:
    """Give each metric a checksum, by which an edited result is told from a sweep's."""
    for name in json.loads(result.attrs["metrics"]):
        if name in result and f"{name}_se" in result:
            result[f"{name}_se"].attrs.setdefault("checksum", _checksum(result, name))
    return result


def seed_attrs(schema: Schema, blocks: list[Block]) -> dict[str, Any]:
    """Which seeds have run, on what; and in ``seed_blocks``, in which cells if not in all."""
    accumulators = [block.accumulator for block in blocks]
    ranges = join_ranges(seeds for accumulator in accumulators for seeds in accumulator.ranges)
    attrs = {"seed_ranges": json.dumps(to_pairs(ranges)), **join_provenance(accumulators)}
    alike: dict[Any, list[np.ndarray]] = {}
    for cells, accumulator in blocks:
        alike.setdefault((accumulator.ranges, accumulator.ungrouped), []).append(cells)
    if list(alike) != [(ranges, ())] or sum(len(cells) for cells, _ in blocks) < schema.cells:
        entries = [
            [np.sort(np.concatenate(v)).tolist(), *map(to_pairs, k)] for k, v in alike.items()
        ]
        attrs["seed_blocks"] = json.dumps(sorted(entries))
    return attrs


def seed_blocks(result: xr.Dataset, schema: Schema) -> list[Block]:
    """The blocks of the whole result, with their seeds and nothing else."""
    ranges = json.loads(result.attrs["seed_ranges"])
    entries: list = [
        [range(schema.cells), ranges, ranges if result.attrs["format_version"] < 3 else []]
    ]
    if "seed_blocks" in result.attrs:
        entries = json.loads(result.attrs["seed_blocks"])
    return [
        Block(np.array(cells), Accumulator(from_pairs(seeds), ungrouped=from_pairs(ungrouped)))
        for cells, seeds, ungrouped in entries
    ]


@np.errstate(invalid="ignore")
def group_means(mean: np.ndarray, se: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """From ``scores``, their distances from the mean in standard errors, which float32 can hold."""
    means = mean[..., None] + scores * se[..., None]
    return np.where(np.abs(means) < 1e-6 * np.abs(mean[..., None]), 0, means)  # No events.


def _moment_variables(schema: Schema, blocks: list[Block], name: str) -> dict[str, xr.Variable]:
    sizes, metric = schema.sizes(name), schema.metrics[name]
    shape = schema.cells, len(schema.t), *metric.sizes.values()
    kept = min(
        (block.accumulator.moments[name].groups.shape[-1] for block in blocks),
        default=GROUPS * (math.prod(shape) <= MOST_GROUPED),
    )
    arrays, scores = np.full((6, *shape), np.nan), np.zeros((*shape, kept), np.float32)
    for cells, accumulator in blocks:
        moments, groups = accumulator.moments[name], accumulator.group_sizes
        mean, se = moments.mean, moments.standard_error
        low, high = interval(moments, groups, metric.limits_in(cells))
        arrays[:, cells] = mean, se, low, high, moments.least, moments.most
        if kept and groups.any():
            with np.errstate(all="ignore"):
                own = ((moments.groups / groups - mean[..., None]) / se[..., None]).astype("f4")
            scores[cells] = np.where(np.isfinite(own), own, 0)
    state = {"limits": metric.limits, "least": arrays[4], "most": arrays[5], "groups": scores}
    attrs: tuple = (
        metric.attrs,
        {key: array.ravel() for key, array in state.items() if array.size},
        {},
        {},
    )
    return {
        name + suffix: xr.Variable(sizes, array.reshape(*sizes.values()), own)
        for suffix, array, own in zip(MOMENT_SUFFIXES, arrays, attrs)
    }


def _stored_moments(mean: np.ndarray, se: xr.DataArray, schema: Schema, name: str) -> tuple:
    shape = schema.cells, len(schema.t), *schema.metrics[name].sizes.values()
    mean, state = mean.reshape(shape), se.attrs
    if "least" in state:
        least, most = (np.reshape(state[key], shape) for key in ("least", "most"))
        scores = state["groups"].reshape(*shape, -1) if "groups" in state else np.empty((*shape, 0))
        return mean, se.values.reshape(shape), least, most, scores
    # Format 2 has only the largest magnitude, and that only for a tail that is declared heavy.
    peak = np.reshape(state.get("peak", np.full(shape, np.nan)), shape)
    least, most = np.where(mean < 0, -peak, np.nan), np.where(mean < 0, np.nan, peak)
    return mean, se.values.reshape(shape), least, most, np.zeros((*shape, GROUPS), np.float32)


def _distribution_variables(
    schema: Schema, blocks: list[Block], name: str
) -> dict[str, xr.Variable]:
    from jaxcollapse.stats import distributions  # Which imports more of SciPy than others need.

    metric, rounds, variables = schema.metrics[name], len(schema.t), dict[str, xr.Variable]()

    def variable(values: np.ndarray, dim: str, **attrs: Any) -> xr.Variable:
        return xr.Variable(
            [*schema.axes, "t", dim], values.reshape(*schema.shape, rounds, -1), attrs
        )

    def keep_counts(key: str) -> None:
        if pieces := [(cells, accumulator.counts[key]) for cells, accumulator in blocks]:
            counts = distributions.place(pieces, (schema.cells, pieces[0][1].shape[1]))
            variables[key].attrs["counts"] = distributions.pack(counts)

    if schema.levels is not None:
        found = np.full((3, schema.cells, rounds, len(schema.levels)), np.nan)
        for cells, accumulator in blocks:
            counts = accumulator.counts[f"{name}_quantile"]
            low, high = metric.limits_in(cells).T[:2, :, None, None]
            own = distributions.quantiles(counts, accumulator.runs, schema.levels)
            found[:, cells] = own.clip(low, high)
        for suffix, values in zip(QUANTILE_SUFFIXES, found):
            variables[name + suffix] = variable(values, "level")
        variables[f"{name}_quantile"].attrs["long_name"] = f"quantile of {name}"
        keep_counts(f"{name}_quantile")
    if name in schema.edges:
        found = np.full((schema.cells, rounds, len(schema.edges[name]) - 1), np.nan)
        for cells, accumulator in blocks:
            found[cells] = distributions.shares(accumulator.counts[f"{name}_histogram"], rounds)
        variables[f"{name}_histogram"] = variable(found, f"{name}_bin", long_name="share of runs")
        keep_counts(f"{name}_histogram")
    return variables


def _checksum(result: xr.Dataset, name: str) -> str:
    texts = (result.attrs.get(k, "") for k in ("specification", "seed_ranges", "seed_blocks"))
    total, se = zlib.crc32("".join(texts).encode()), result[f"{name}_se"]
    state = (se.attrs[key] for key in ("least", "most", "groups") if key in se.attrs)
    for array in result[name].values, se.values, *state:
        total = zlib.crc32(np.ascontiguousarray(array).tobytes(), total)
    return f"{total:08x}"
