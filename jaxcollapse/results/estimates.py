"""From an accumulator to a result's variables and attributes, and back.

A mean and its standard error give back the moments. What else an interval is made from rides in
the attributes of ``m_se``, out of the way of code that goes through the variables.
"""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse.stats.accumulator import PROVENANCE, Accumulator
from jaxcollapse.stats.intervals import within
from jaxcollapse.stats.moments import Moments

SUFFIXES = ("", "_se", "_low", "_high")


def variables(
    name: str, accumulator: Accumulator, limits: np.ndarray, sizes: dict[Any, int], attrs: dict
) -> dict[str, xr.Variable]:
    """A metric's estimate, error and interval. ``limits`` is as ``intervals.within`` takes it."""
    moments = accumulator.moments[name]
    notes: dict[str, Any] = {"limits": limits.ravel()}
    if limits[:, 2].any():  # Only a heavy tail's interval reads the largest run.
        notes["peak"] = moments.peak.ravel()
    if name in accumulator.non_finite:
        notes["non_finite"] = accumulator.non_finite[name]
    arrays = moments.mean, moments.standard_error, *within(moments, limits)
    return {
        name + suffix: xr.Variable(sizes, array.reshape(*sizes.values()), own)
        for suffix, array, own in zip(SUFFIXES, arrays, (attrs, notes, {}, {}))
    }


def attributes(accumulator: Accumulator) -> dict[str, Any]:
    ranges = json.dumps([[seeds.start, seeds.stop] for seeds in accumulator.ranges])
    non_finite = (
        {"non_finite": " ".join(accumulator.non_finite.values())} if accumulator.non_finite else {}
    )
    return {
        "seeds": accumulator.runs,
        "seed_ranges": ranges,
        **accumulator.provenance,
        **non_finite,
    }


def limits_of(result: xr.Dataset, name: str) -> np.ndarray:
    return np.reshape(result[f"{name}_se"].attrs["limits"], (-1, 4))


def tally_of(result: xr.Dataset) -> Accumulator:
    ranges = tuple(range(*ends) for ends in json.loads(result.attrs["seed_ranges"]))
    runs, moments, non_finite = sum(map(len, ranges)), {}, {}
    for name in json.loads(result.attrs["metrics"]):
        estimate, error = result[name], result[f"{name}_se"]
        shape = -1, *estimate.shape[estimate.get_axis_num("t") :]
        mean = estimate.values.reshape(shape)
        squares = error.values**2 * float(runs * (runs - 1)) if runs > 1 else np.zeros(mean.shape)
        peak = error.attrs.get("peak", np.zeros(mean.shape))
        moments[name] = Moments(
            runs,
            mean,
            squares.reshape(shape),
            mean * np.nan,
            np.reshape(peak, shape),
            np.zeros((*mean.shape, 16)),
        )
        if "non_finite" in error.attrs:
            non_finite[name] = error.attrs["non_finite"]
    return Accumulator(
        ranges, moments, non_finite, {name: result.attrs[name] for name in PROVENANCE}
    )
