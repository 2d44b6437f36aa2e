"""The moments of many runs, merged on the host in float64."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

GROUPS = 16
"""Seed ``s`` is in group ``s % GROUPS``, however seeds are batched. Groups are independent, so
their means show the error of any function of the estimates."""

MOST_GROUPED = 2**21
"""A result with more estimates keeps no groups, which would take most of its memory."""


class Moments(NamedTuple):
    """What is kept of ``runs`` values of each entry of an array.

    Attributes:
        squares: The summed squared deviations from the mean.
        least, most: The extreme values; NaN where a file did not store them.
        groups: The sum over each group of seeds, on a further axis; of length 0 if none is kept.
    """

    runs: int
    mean: np.ndarray
    squares: np.ndarray
    least: np.ndarray
    most: np.ndarray
    groups: np.ndarray

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.squares / (self.runs * (self.runs - 1) or math.nan))

    @property
    def peak(self) -> np.ndarray:
        return np.fmax(np.abs(self.least), np.abs(self.most))

    def take(self, index: Any) -> "Moments":
        return Moments(self.runs, *(array[index] for array in self[1:]))

    def without_groups(self) -> "Moments":
        return self._replace(groups=np.empty((*self.mean.shape, 0)))

    @np.errstate(invalid="ignore", over="ignore")
    def merge(self, other: "Moments") -> "Moments":
        """Chan's pairwise update. Equal means give exactly that mean, and no spread."""
        runs, gap = self.runs + other.runs, other.mean - self.mean
        kept = min(self.groups.shape[-1], other.groups.shape[-1])
        return Moments(
            runs,
            self.mean + gap * (other.runs / runs),
            self.squares + other.squares + gap**2 * (self.runs * other.runs / runs),
            np.fmin(self.least, other.least),
            np.fmax(self.most, other.most),
            self.groups[..., :kept] + other.groups[..., :kept],
        )


def group_sizes(ranges: Iterable[range]) -> np.ndarray:
    sizes = np.zeros(GROUPS, np.int64)
    for seeds in ranges:
        sizes += np.roll([len(seeds[i::GROUPS]) for i in range(GROUPS)], seeds.start % GROUPS)
    return sizes


@np.errstate(invalid="ignore", over="ignore")
def from_values(values: np.ndarray, first_seed: int = 0) -> Moments:
    """The moments of consecutive seeds, which lie along the last axis."""
    *shape, runs = values.shape
    centred = np.subtract(values, values[..., :1], dtype=float)
    whole = runs - runs % GROUPS
    totals = np.einsum("...ig->...g", centred[..., :whole].reshape(*shape, -1, GROUPS))
    totals[..., : runs - whole] += centred[..., whole:]
    head = values[..., 0], np.ones(shape), values.min(-1), values.max(-1)
    stacked = np.stack([*head, np.einsum("...i,...i->...", centred, centred)], -1)
    return from_summaries(np.concatenate([stacked, totals], -1)[None], np.array([runs]), first_seed)


@np.errstate(invalid="ignore", over="ignore")
def from_summaries(summaries: np.ndarray, runs: np.ndarray, first_seed: int = 0) -> Moments:
    """Pool what a kernel reports for consecutive tiles (first axis), of ``runs`` seeds each.

    The last axis holds a centre, a scale, the least and the greatest value, and then sums of
    ``z = (value - centre) / scale``: of its square, and of itself for each position mod ``GROUPS``.
    """
    centre, scale, least, most, squares = np.moveaxis(summaries[..., :5], -1, 0).astype(float, "C")
    totals, count = summaries[..., 5:], int(runs.sum())
    weights, total = (
        runs.reshape(-1, *[1] * (centre.ndim - 1)),
        np.einsum("...g->...", totals).astype(float),
    )
    means = centre + total / weights * scale
    mean = means[0] + (weights * (means - means[0])).sum(0) / count
    within = np.maximum(squares - total * total / weights, 0) * scale**2
    sizes = (runs[:, None] + np.arange(GROUPS)[::-1]) // GROUPS * 1.0
    if (starts := (np.cumsum(runs) - runs) % GROUPS).any():
        places = (np.arange(GROUPS) - starts[:, None]) % GROUPS
        sizes = np.take_along_axis(sizes, places, -1)
        totals = np.take_along_axis(totals, places.reshape(*weights.shape, GROUPS), -1)
    scaled = totals if (scale == 1).all() else totals * scale[..., None]
    # Not a matrix product, after which BLAS's idle threads would spin on the kernels' cores.
    from_centres = np.einsum("t...,tg->g...", centre, sizes)
    groups = scaled.sum(0, dtype=float) + np.moveaxis(from_centres, 0, -1)
    return Moments(
        count,
        mean,
        (within + weights * (means - mean) ** 2).sum(0),
        least.min(0),
        most.max(0),
        np.roll(groups, shift, -1) if (shift := first_seed % GROUPS) else groups,
    )
