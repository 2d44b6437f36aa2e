"""Joining results of one experiment that cover different seeds or cells."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse import checks
from jaxcollapse.stats.accumulator import show_ranges
from jaxcollapse.stats.blocks import Block, add, moved

from . import dataset, matching, metrics_of
from .files import OVERWRITE, Destination, FileError, load
from .schema import Schema

Source = xr.Dataset | str | os.PathLike[str]
Seeds = tuple[str, np.ndarray, tuple[range, ...]]
"""The name of a result, some of its cells, and their seeds."""


def merge(
    results: Iterable[Source],
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    same_code: bool = False,
) -> xr.Dataset:
    """The result that one sweep over all of the results' seeds and cells gives.

    Args:
        results: Whole results, or the paths of stored ones, finished or not. They must come from
            one experiment, and no cell may have the same seed in two of them. A cell of the joint
            grid that none of them has is NaN.
        out: A file to store it in.
        overwrite: Whether ``out`` may replace a file.
        same_code: Vouches that your own code computed the same in all, though its traces differ.

    Example:
        >>> import jaxcollapse as jc
        >>> first, second = (
        ...     jc.sweep(jc.MeanEstimation(), alpha=[0.0, 0.9], rounds=100, seeds=seeds)
        ...     for seeds in (range(1000), range(1000, 2000))
        ... )
        >>> jc.merge([first, second]).attrs["seeds"]
        2000
    """
    if isinstance(results, xr.Dataset | str | os.PathLike) or not isinstance(results, Iterable):
        raise TypeError(f"results must be a list of results or paths, got {checks.show(results)}.")
    if out is None:
        return _merge(results, same_code)
    with Destination(out, overwrite) as file:
        if file.occupied:
            raise FileError(f"{file.name} exists. {OVERWRITE}")
        file.write(merged := _merge(results, same_code))
    return merged


def _merge(sources: Iterable[Source], same_code: bool) -> xr.Dataset:
    """One at a time, so that a thousand files take the memory of three."""
    total: Schema | None = None
    blocks, held = list[Block](), list[Seeds]()
    unplayed, complete = 0, True
    for index, source in enumerate(sources):
        name, result = _whole(index, source)
        schema, new = dataset.read(result)
        if total is not None:
            both = matching.with_cells_of(total, schema)
            if found := _difference(schema, total, both, same_code):
                raise ValueError(f"{name} is from another experiment than {held[0][0]}: {found}.")
            places = total.places_in(both)
            blocks, new = moved(blocks, places), moved(new, schema.places_in(both))
            held = [(owner, places[cells], ranges) for owner, cells, ranges in held]
            schema = matching.union(total, schema, both)
        total = schema
        for block in new:
            seeds = name, block.cells, block.accumulator.ranges
            for other in held:
                _check_disjoint(other, seeds)
            blocks, held = add(blocks, block), [*held, seeds]
        if not result.attrs["complete"]:
            unplayed += result.attrs["seeds_requested"] - result.attrs["seeds"]
            complete = False
    if total is None:
        raise ValueError("results is empty. Give at least one result.")
    merged = dataset.write(total, blocks, {"complete": int(complete)})
    return merged.assign_attrs(seeds_requested=merged.attrs["seeds"] + unplayed)


def _whole(index: int, source: Any) -> tuple[str, xr.Dataset]:
    is_path = isinstance(source, str | os.PathLike)
    name, result = (repr(str(source)), load(source)) if is_path else (f"results[{index}]", source)
    metrics_of(result)
    if reason := dataset.why_not_resumable(result):
        raise ValueError(f"{name} {reason}.")
    return name, result


def _difference(a: Schema, b: Schema, both: Schema, same_code: bool) -> str | None:
    if found := matching.other_settings(a, b):
        return found
    if unset := [name for name in both.axes if None in a.along(name) + b.along(name)]:
        return f"only one of them sets {unset[0]}"
    if found := matching.other_fields(a, b, both) or matching.missing_measurement(a, b):
        return found
    if not matching.same_measurements(a, b):
        other = matching.missing_measurement(b, a) or "its epsilon is in another order"
        return f"it measures less than the other ({other})"
    if matching.replays_differ(a, b):
        return matching.OTHER_RUNS
    return matching.OTHER_CODE if not same_code and matching.code_differs(a, b, both) else None


def _check_disjoint(a: Seeds, b: Seeds) -> None:
    shared = (range(max(x.start, y.start), min(x.stop, y.stop)) for x in a[2] for y in b[2])
    if (seeds := next(filter(None, shared), None)) and np.isin(a[1], b[1]).any():
        raise ValueError(
            f"{a[0]} and {b[0]} overlap in the seeds {show_ranges([seeds])}, which would count "
            "twice. Leave one out, or give each run its own range of seeds."
        )
