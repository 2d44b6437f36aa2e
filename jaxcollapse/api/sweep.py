"""The public entry points."""

from __future__ import annotations

import inspect
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from jaxcollapse.engine import grid as grids
from jaxcollapse.engine import plan as plans
from jaxcollapse.engine.request import BYTES_PER_ESTIMATE, Request, check_size
from jaxcollapse.engine.run import Runner
from jaxcollapse.process import Process

from .estimate import Estimation
from .options import Distributions, Options

if TYPE_CHECKING:
    import xarray as xr

_REQUESTED = inspect.signature(Request.parse).parameters.keys() - {"first_round"}
_BYTES_PER_VALUE = 16  # A float64 in the result, and the float32 pieces it is made from.


def sweep(
    process: Process | Mapping[Any, Process],
    *,
    rounds: int | float,
    seeds: int | float | range,
    key: int = 0,
    record: Iterable[int] | str | None = None,
    first_passage: Mapping[str, Any] | None = None,
    epsilon: ArrayLike | None = None,
    metrics: Mapping[str, Any] | None = None,
    quantiles: ArrayLike | None = None,
    histogram: Mapping[str, ArrayLike] | None = None,
    target: str | None = None,
    rel_se: float | None = None,
    abs_se: float | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    same_code: bool = False,
    exact: bool = True,
    device: Any = None,
    dtype: Any = None,
    progress: bool | None = None,
    **fields: Any,
) -> xr.Dataset:
    """Estimate the expected metrics of a process, for every combination of its swept fields.

    Args:
        process: What to simulate. A dict of processes runs them side by side, on the dimension
            ``case``, and a field goes to those that have it.
        rounds: The last round.
        seeds: How many independent runs, or a range that says which.
        key: Selects the randomness of the whole experiment (64 bits).
        record: Rounds to report, or ``"all"``. By default, about 50 log-spaced ones.
        first_passage: Events, by name: functions of the documented state. Each adds a metric, the
            chance that it has held in any round up to t, recorded or not.
        epsilon: Levels. Adds the metric ``tail``, P(main metric > epsilon).
        metrics: More metrics, by name: functions of the process's documented state, in
            ``jax.numpy``. A ``(function, jc.Metric(...))`` pair also states limits or a heavy tail.
        quantiles: Levels. Adds ``m_quantile``, with its ``_low`` and ``_high``, for each metric
            ``m`` that is one number a run.
        histogram: Edges of bins, by metric. Adds ``m_histogram``, the share of runs in each.
        target: The metric that ``rel_se`` and ``abs_se`` apply to. By default the main one.
        rel_se, abs_se: Stop early, once every cell's target metric in the last round has either
            standard error, relative or absolute. ``seeds`` is then the cap.
        out: A NetCDF file that holds the finished seeds at all times. The same call resumes it,
            and one with more seeds, cells, rounds or metrics extends it.
        overwrite: Whether to start afresh, and replace whatever ``out`` holds.
        same_code: Vouches that your own code computes what it did when ``out`` was written.
        exact: Whether to compute what theory gives.
        device: ``"cpu"``, ``"gpu"``, ``"tpu"`` or JAX devices. By default, all of the best kind.
        dtype: ``"float32"`` or ``"float64"``, for the simulation. By default float32, unless the
            process needs float64 at these settings. Merging is always in float64.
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
    shared: dict = {"key": key, "record": record, "epsilon": epsilon, "metrics": metrics}
    shared["first_passage"] = first_passage
    shared |= {"rounds": rounds, "seeds": seeds, "device": device, "dtype": dtype}
    shared |= {"quantiles": quantiles, "histogram": histogram, "exact": exact, "progress": progress}
    shared |= {"target": target, "rel_se": rel_se, "abs_se": abs_se}
    shared |= {"out": out, "overwrite": overwrite, "same_code": same_code}
    return _reduce([process], shared | fields)


def compare(
    a: grids.Cases,
    b: grids.Cases,
    *,
    rounds: int | float,
    seeds: int | float | range,
    **arguments: Any,
) -> xr.Dataset:
    """Estimate ``a``'s metrics minus ``b``'s, seed by seed, on the same random numbers.

    It takes ``sweep``'s arguments, and a field goes to whichever of the two has it. Metrics pair
    up by name, and so do the main ones if neither process has the other's.

    Returns:
        For each metric ``m``: the mean difference ``m``, with its paired ``m_se``, ``m_low`` and
        ``m_high``, and ``m_exact`` if theory gives both values.

    Example:
        >>> import jaxcollapse as jc
        >>> last, uniform = jc.MeanEstimation(weighting="last"), jc.MeanEstimation()
        >>> loss = jc.compare(last, uniform, alpha=0.0, rounds=10, seeds=1000)
        >>> float(loss["mse_exact"].sel(t=10).round(6))
        0.9
    """
    arguments |= {"rounds": rounds, "seeds": seeds}
    return _reduce([a, b], arguments)


def trajectories(
    process: grids.Cases,
    *,
    rounds: int | float,
    seeds: int | float | range,
    progress: bool | None = None,
    **arguments: Any,
) -> xr.Dataset:
    """The runs that ``sweep`` averages, with the same arguments, on a ``seed`` dimension.

    It takes none of the arguments that reduce, store or stop a sweep. Values are float64, in which
    every int32 is exact.

    Example:
        >>> import jaxcollapse as jc
        >>> runs = jc.trajectories(jc.MeanEstimation(0.5), rounds=10, seeds=range(5, 8))
        >>> dict(runs["mse"].sizes)
        {'t': 10, 'seed': 3}
    """
    from .describe import describe, single_runs

    for name, value in Options.pop_from(arguments, [process])._asdict().items():
        if name != "exact" and value is not None and value is not False:
            raise TypeError(f"{name} is for jc.sweep. Reduce or store the runs with xarray.")
    grid, plan = _plan([process], arguments | {"rounds": rounds, "seeds": seeds}, reduce=False)
    size = _BYTES_PER_VALUE * len(plan.request.seeds)
    _check_fits(plan, size, "Ask for fewer seeds or recorded rounds, or use jc.sweep.")
    schema = describe(grid, plan, Distributions(None, {}), exact=False)
    with Runner(grid, plan) as runner:
        return single_runs(schema, runner.values(progress), plan.request.seeds, runner.provenance)


def _reduce(processes: list[Any], arguments: dict[str, Any]) -> xr.Dataset:
    result = _estimation(processes, arguments).run()
    if "non_finite" in result.attrs:
        warnings.warn(result.attrs["non_finite"], RuntimeWarning, stacklevel=3)
    return result


def _estimation(processes: list[Any], arguments: dict[str, Any]) -> Estimation:
    options = Options.pop_from(arguments, processes)
    grid, plan = _plan(processes, arguments, reduce=True)
    _check_fits(plan, BYTES_PER_ESTIMATE, "Record fewer rounds, or sweep fewer values at once.")
    return Estimation(grid, plan, options, default_record=arguments.get("record") is None)


def _plan(
    processes: list[Any], arguments: dict[str, Any], reduce: bool
) -> tuple[grids.Grid, plans.Plan]:
    shared = {name: value for name, value in arguments.items() if name in _REQUESTED}
    fields = {name: value for name, value in arguments.items() if name not in _REQUESTED}
    arms = grids.cases(*processes)[1]
    request = Request.parse(max(case.first_round for arm in arms for case in arm), **shared)
    each = BYTES_PER_ESTIMATE if reduce else _BYTES_PER_VALUE * len(request.seeds)
    remedy = "Record fewer rounds, or sweep fewer values at once."
    remedy = remedy if reduce else "Ask for fewer seeds or recorded rounds, or use jc.sweep."
    fits = partial(request.check_cells, each, remedy)
    grid = grids.build(processes[0], fields, *processes[1:], check_size=fits)
    request = request.for_cells(itertools.chain(*grid.sides), shared.get("dtype"))
    return grid, plans.build(grid.sides, request, reduce)


def _check_fits(plan: plans.Plan, bytes_each: int, remedy: str) -> None:
    columns, rounds = sum(map(plans.chunk_columns, plan.chunks)), len(plan.request.record)
    what = f"A result with {columns:,} curves of {rounds:,} recorded rounds"
    check_size(columns * rounds * bytes_each, what, remedy)


def preview(process: Process, **arguments: Any) -> xr.Dataset:
    """The variables and dimensions of ``sweep``'s result, without compiling or running anything."""
    return _estimation([process], arguments | {"exact": False}).result([], complete=False)
