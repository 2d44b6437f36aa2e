"""The public entry points."""

from __future__ import annotations

import dataclasses
import inspect
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..process import Process
from . import grid as grids
from . import plan as plans
from . import run
from .request import BYTES_PER_ESTIMATE, Request, check_size

if TYPE_CHECKING:
    import xarray as xr

    from ..results.dataset import Layout

_BYTES_PER_VALUE = 16  # A float64 in the result, and the float32 pieces it is made from.


def sweep(
    process: Process,
    *,
    rounds: int | float,
    seeds: int | float | range,
    key: int = 0,
    record: Iterable[int] | str | None = None,
    epsilon: ArrayLike | None = None,
    metrics: Mapping[str, Any] | None = None,
    exact: bool = True,
    device: Any = None,
    dtype: Any = "float32",
    progress: bool | None = None,
    **fields: Any,
) -> xr.Dataset:
    """Estimate the expected metrics of a process, for every combination of its swept fields.

    Args:
        process: What to simulate.
        rounds: The last round.
        seeds: How many independent runs, or a range that says which.
        key: Selects the randomness of the whole experiment (64 bits).
        record: Rounds to report, or ``"all"``. By default, about 50 log-spaced ones.
        epsilon: Levels. Adds the metric ``tail``, P(main metric > epsilon).
        metrics: More metrics, by name: functions of the process's documented state, in
            ``jax.numpy``. A ``(function, jc.Metric(...))`` pair also states limits or a heavy tail.
        exact: Whether to compute what theory gives.
        device: ``"cpu"``, ``"gpu"``, ``"tpu"`` or JAX devices. By default, all of the best kind.
        dtype: ``"float32"`` or ``"float64"``, for the simulation. Merging is always in float64.
        progress: Whether to show a bar. By default, in a terminal or notebook after a second.
        **fields: Fields of the process or its parts. A single value sets one; a list, a 1-d
            array or a dict of named values makes it a dimension.

    Returns:
        For each metric ``m``: ``m``, ``m_se``, the 95% limits ``m_low`` and ``m_high``, and
        ``m_exact`` if theory gives it. Dimensions are the swept fields, then ``t``.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=1000)
        >>> float(result["mse_exact"].sel(alpha=0.0, t=100).round(6))
        0.01
    """
    grid = grids.build(process, fields)
    request = Request.parse(
        process.first_round,
        rounds=rounds,
        seeds=seeds,
        key=key,
        record=record,
        epsilon=epsilon,
        metrics=metrics,
        device=device,
        dtype=dtype,
    )
    plan = plans.build(grid.cells, request, reduce=True)
    _check_fits(plan, BYTES_PER_ESTIMATE, "Record fewer rounds, or sweep fewer values at once.")
    with run.running(plan, progress) as results:
        layout = _layout(grid, plan)
        theory = layout.theory() if exact else {}
        moments, suspects = run.moments(plan, results)
    result = layout.estimates(moments, theory)
    if suspects:
        found = (_locate(name, suspect, grid, request) for name, suspect in suspects.items())
        result.attrs["non_finite"] = message = " ".join(found)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def trajectories(
    process: Process,
    *,
    rounds: int | float,
    seeds: int | float | range,
    progress: bool | None = None,
    **arguments: Any,
) -> xr.Dataset:
    """The runs that ``sweep`` averages, with the same arguments, on a ``seed`` dimension."""
    arguments.pop("exact", None)
    names = inspect.signature(Request.parse).parameters.keys() & arguments.keys()
    shared = {"rounds": rounds, "seeds": seeds} | {name: arguments.pop(name) for name in names}
    grid = grids.build(process, arguments)
    plan = plans.build(grid.cells, Request.parse(process.first_round, **shared), reduce=False)
    size = _BYTES_PER_VALUE * len(plan.request.seeds)
    _check_fits(plan, size, "Ask for fewer seeds or recorded rounds, or use jc.sweep.")
    return _layout(grid, plan).runs(run.values(plan, progress))


def _layout(grid: grids.Grid, plan: plans.Plan) -> Layout:
    from ..results.dataset import Layout  # Late, so that xarray loads while the kernel compiles.

    return Layout(grid, plan)


def _check_fits(plan: plans.Plan, bytes_each: int, remedy: str) -> None:
    columns, rounds = sum(map(plans.chunk_columns, plan.chunks)), len(plan.request.record)
    what = f"A result with {columns:,} curves of {rounds:,} recorded rounds"
    check_size(columns * rounds * bytes_each, what, remedy)


def _locate(name: str, suspect: run.Suspect, grid: grids.Grid, request: Request) -> str:
    """Replay the suspect's seeds to name the first that is not finite."""
    replay = dataclasses.replace(request, seeds=suspect.seeds, record=np.array([suspect.t]))
    plan = plans.build([grid.cells[suspect.cell]], replay, reduce=False)
    values = run.values(plan, progress=False)[name].reshape(-1, len(suspect.seeds))
    position = np.unravel_index(suspect.cell, grid.shape)
    where = [f"{field}={labels[i]}" for (field, labels), i in zip(grid.axes.items(), position)]
    place = ", ".join([*where, f"t={suspect.t}"])
    if np.isfinite(values).all():
        return f"{name} is too large to add up in {request.dtype} at {place}. Rescale it."
    column, row = np.argwhere(~np.isfinite(values.T))[0]
    seed = suspect.seeds[column]
    return (
        f"{name} is {values[row, column]} for seed {seed} at {place}, so its estimate is not "
        f"finite either. Replay it with jc.trajectories(..., seeds=range({seed}, {seed + 1}))."
    )
