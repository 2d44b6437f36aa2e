"""Joining results of one experiment that cover different seeds."""

import json
import os
from collections.abc import Iterable
from typing import Any

import xarray as xr

from jaxcollapse import checks
from jaxcollapse.analysis.tables import metrics_of
from jaxcollapse.stats.accumulator import Accumulator, show_ranges

from . import estimates, matching
from .files import OVERWRITE, Destination, FileError, load

Source = xr.Dataset | str | os.PathLike[str]

_PER_RUN = ("rel_se", "abs_se", "target_reached")


def merge(
    results: Iterable[Source], *, out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> xr.Dataset:
    """The result that one sweep over all of the results' seeds gives.

    Args:
        results: Whole results, or the paths of stored ones, finished or not. They must come from
            one experiment, and have no seed in common.
        out: A file to store it in.
        overwrite: Whether ``out`` may replace a file.
    """
    if isinstance(results, xr.Dataset | str | os.PathLike) or not isinstance(results, Iterable):
        raise TypeError(f"results must be a list of results or paths, got {checks.show(results)}.")
    if out is None:
        return _merge(results)
    with Destination(out, overwrite) as file:
        if file.occupied:
            raise FileError(f"{file.name} exists. {OVERWRITE}")
        file.write(merged := _merge(results))
    return merged


def _merge(sources: Iterable[Source]) -> xr.Dataset:
    """One at a time, so that a thousand files take the memory of three."""
    total, owners = Accumulator(), dict[range, str]()
    requested, complete, theory = 0, True, dict[Any, xr.Variable]()
    first, first_name = None, ""
    for index, source in enumerate(sources):
        name, result = _whole(index, source)
        if first is not None:
            _check_same(name, result, first_name, first)
        # The one to compare with is one that has stored runs, if any has.
        if first is None or _evidence(result) > _evidence(first):
            first, first_name = result, name
        accumulator = estimates.tally_of(result)
        _check_disjoint(name, accumulator.ranges, owners)
        total, owners = total + accumulator, owners | dict.fromkeys(accumulator.ranges, name)
        requested += (
            accumulator.runs if result.attrs["complete"] else result.attrs["seeds_requested"]
        )
        complete = complete and result.attrs["complete"]
        theory = {k: v.variable for k, v in result.items()} | theory
    if first is None:
        raise ValueError("results is empty. Give at least one result.")

    merged = first.assign(theory)
    for metric in json.loads(first.attrs["metrics"]):
        limits, like = estimates.limits_of(first, metric), first[metric]
        merged.update(estimates.variables(metric, total, limits, dict(like.sizes), like.attrs))
    merged.attrs = {name: value for name, value in first.attrs.items() if name not in _PER_RUN}
    merged.attrs |= estimates.attributes(total)
    return merged.assign_attrs(seeds_requested=requested, complete=int(complete))


def _whole(index: int, source: Any) -> tuple[str, xr.Dataset]:
    is_path = isinstance(source, str | os.PathLike)
    name, result = (repr(str(source)), load(source)) if is_path else (f"results[{index}]", source)
    metrics_of(result)
    if flaw := matching.flaw(result):
        raise ValueError(f"{name} {flaw}.")
    return name, result


def _evidence(result: xr.Dataset) -> set[str]:
    return set(matching.identity_of(result))


def _check_same(name: str, result: xr.Dataset, other_name: str, other: xr.Dataset) -> None:
    if found := matching.difference(result, other) or matching.code_difference(result, other):
        raise ValueError(f"{name} is from another experiment than {other_name}: {found}.")


def _check_disjoint(name: str, ranges: Iterable[range], owners: dict[range, str]) -> None:
    for mine in ranges:
        for theirs, owner in owners.items():
            if both := range(max(mine.start, theirs.start), min(mine.stop, theirs.stop)):
                raise ValueError(
                    f"{owner} and {name} overlap in the seeds {show_ranges([both])}, which would "
                    "count twice. Leave one out, or give each run its own range of seeds."
                )
