"""Errors for any function of a result's estimates, by balanced half-sampling.

Seeds fall into 16 groups. The mean over any 8 of them differs from the whole mean by as much as
that differs from the truth, jointly in all rounds and cells. So the function is applied to 30 such
halves, which the rows of a Hadamard matrix pick. For a linear function that gives the jackknife's
variance; unlike the jackknife it also serves for one that jumps, such as the place of a minimum.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import hadamard
from scipy.special import stdtrit

from jaxcollapse.results import dataset, metrics_of
from jaxcollapse.results.schema import Schema, positions
from jaxcollapse.stats.moments import GROUPS, MOST_GROUPED

_HALVES = np.concatenate([hadamard(GROUPS)[1:] > 0, hadamard(GROUPS)[1:] < 0]).T * 1.0
_T = float(stdtrit(GROUPS - 1, 0.975))
_NO_GROUPS = (
    "result lacks the groups of seeds that errors are made from. Give derive a result of jc.sweep "
    "or a selection of one, with its labels as they were, and at least 16 seeds in each cell. For "
    "a file of format 2, run its sweep with out= and more seeds. A result of over "
    f"{MOST_GROUPED:,} estimates keeps no groups: record fewer rounds."
)


class NoGroups(ValueError):
    """The result does not say how its estimates vary."""


def derive(result: xr.Dataset, function: Callable[[xr.Dataset], xr.DataArray]) -> xr.DataArray:
    """Apply a function to the estimates, and give its values a standard error and a 95% interval.

    They allow for the correlation between rounds, cells and metrics, which share their seeds. The
    interval is open where the function is not finite for some half of the seeds, as when events
    run out under a logarithm, and it carries over what the metrics' own allow for unseen runs.

    Args:
        result: From ``jc.sweep``, ``jc.compare``, ``jc.load`` or ``jc.merge``; or a selection.
        function: From a dataset of the metrics, with their exact values and guides, to a
            ``DataArray`` of numbers. It is called 33 times, and must give the same shape in each.

    Returns:
        ``function(estimates)``, with the coordinates ``se``, ``low`` and ``high``.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000)
        >>> ratio = jc.derive(result, lambda r: r["mse"].sel(t=100) / r["mse"].sel(t=1))
        >>> bool(ratio.low.sel(alpha=0) < 0.01 < ratio.high.sel(alpha=0))
        True
    """
    metrics = metrics_of(result)
    if not callable(function):
        raise TypeError(f"function must be one of the estimates, got a {type(function).__name__}.")
    halves = {name: _halves(result, name) for name in metrics}
    ends = ("_se", "_low", "_high", "_quantile", "_quantile_low", "_quantile_high", "_histogram")
    estimates = result.drop_vars([m + end for m in metrics for end in ends], errors="ignore")
    value = function(estimates.copy(deep=True))
    if not isinstance(value, xr.DataArray) or value.dtype.kind not in "biuf":
        kind = value.dtype if isinstance(value, xr.DataArray) else type(value).__name__
        raise TypeError(f"function must return a DataArray of numbers, got {kind}.")

    def at(values: dict[str, np.ndarray]) -> np.ndarray:
        data = {k: values[k] if k in values else v.values.copy() for k, v in estimates.items()}
        with np.errstate(all="ignore"):
            found = function(estimates.copy(data=data))
        if found.shape != value.shape:
            raise ValueError(
                f"function gives the shape {value.shape} for all seeds and {found.shape} for half "
                "of them. Mask entries with .where, and do not drop them."
            )
        return found.values.astype(float)

    replicates = np.stack(
        [at({k: x[..., i] for k, x in halves.items()}) for i in range(2 * GROUPS - 2)]
    )
    shifted = np.stack(
        [at({k: _unseen(result, k, end) for k in metrics}) for end in ("_low", "_high")]
    )
    centre = value.values.astype(float)
    with np.errstate(all="ignore"):
        se = np.sqrt(np.mean((replicates - centre) ** 2, 0))
        se = np.where(np.isnan(se) & np.isfinite(centre), np.inf, se)
        low = np.minimum(np.minimum(centre, shifted.min(0)) - _T * se, replicates.min(0))
        high = np.maximum(np.maximum(centre, shifted.max(0)) + _T * se, replicates.max(0))
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    low, high = np.where(np.isnan(centre), np.nan, [low, high])
    return with_errors(value, result, se, low, high)


def with_errors(value: xr.DataArray, result: xr.Dataset, *errors: Any) -> xr.DataArray:
    """``value`` with the coordinates ``se``, ``low`` and ``high``, and word of where it is from."""
    coords = {
        name: (value.dims, np.broadcast_to(x, value.shape).copy())
        for name, x in zip(("se", "low", "high"), errors)
    }
    source = {name: result.attrs[name] for name in ("process", "seeds") if name in result.attrs}
    return value.assign_coords(coords).drop_attrs(deep=False).assign_attrs(source)


def _unseen(result: xr.Dataset, name: str, end: str) -> np.ndarray:
    """The estimates, moved by as much as their intervals reach past the usual errors."""
    mean, se, limit = (
        result[name + x].transpose(*result[name].dims).values for x in ("", "_se", end)
    )
    with np.errstate(invalid="ignore"):
        return mean + np.sign(limit - mean) * np.maximum(np.abs(limit - mean) - _T * se, 0)


@np.errstate(all="ignore")
def _halves(result: xr.Dataset, name: str) -> np.ndarray:
    """A metric's estimates from each half of the groups, on a last axis."""
    scores, sizes, runs = _groups(result, name)
    mean, se = (result[name + x].transpose(*result[name].dims).values for x in ("", "_se"))
    if not ((sizes > 0).all(-1) | (runs == 0)).all():
        raise NoGroups(_NO_GROUPS)
    sums, grouped = dataset.group_means(mean, se, scores) * sizes, sizes.sum(-1, keepdims=True)
    counts = sizes @ _HALVES
    halves, whole = sums @ _HALVES / counts, sums.sum(-1, keepdims=True) / grouped
    # This is 1 unless the halves are unequal, or a file of format 2 brought seeds with no group.
    scale = (runs[..., None] * (1 / counts - 1 / grouped)) ** -0.5
    moved = mean[..., None] + (halves - whole) * scale
    return np.where((halves == 0) & (grouped == runs[..., None]), 0, moved)


def _groups(result: xr.Dataset, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each selected entry of a metric: its groups' scores and sizes, and its seed count."""
    state = result[f"{name}_se"].attrs if f"{name}_se" in result else {}
    if "groups" not in state or not all(name + end in result for end in ("_low", "_high")):
        raise NoGroups(_NO_GROUPS)
    schema, estimate = Schema.from_attrs(result), result[name]
    labels, whole = schema.labels(), schema.sizes(name)
    if not set(estimate.dims) <= {
        dim for k in whole if k in result.coords for dim in result[k].dims
    }:
        raise NoGroups(_NO_GROUPS)
    index = []
    for dim, size in whole.items():
        if dim not in result.coords and size > 1:
            raise NoGroups(_NO_GROUPS)
        chosen = result[dim].variable if dim in result.coords else xr.Variable((), labels[dim][0])
        places = positions(chosen.values.ravel(), labels[dim]).reshape(chosen.shape)
        if (places < 0).any() or (dim not in estimate.coords and size > 1):
            raise NoGroups(_NO_GROUPS)
        index.append(xr.Variable(chosen.dims, places).set_dims(estimate.sizes).values)
    entries = np.ravel_multi_index(index, tuple(whole.values()))
    scores = state["groups"].reshape(-1, GROUPS)
    sizes, runs = np.zeros((schema.cells, GROUPS)), np.zeros(schema.cells)
    for cells, seeds in dataset.seed_blocks(result, schema):
        sizes[cells], runs[cells] = seeds.group_sizes, seeds.runs
    cells = entries // (len(scores) // schema.cells)
    return scores[entries], sizes[cells], np.asarray(runs[cells])
