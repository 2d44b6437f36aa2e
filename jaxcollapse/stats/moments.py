"""The moments of many runs, merged on the host in float64."""

import math
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """For each entry: the mean, the summed squared deviations, and the largest magnitude."""

    runs: int
    mean: np.ndarray
    squares: np.ndarray
    peak: np.ndarray

    @property
    def standard_error(self) -> np.ndarray:
        return np.sqrt(self.squares / (self.runs * (self.runs - 1) or math.nan))

    def merge(self, other: "Moments") -> "Moments":
        stacked = (np.stack(pair) for pair in zip(self[1:], other[1:]))
        return _pool(np.array([self.runs, other.runs]), *stacked)


@np.errstate(invalid="ignore")
def _pool(runs: np.ndarray, mean: np.ndarray, squares: np.ndarray, peak: np.ndarray) -> Moments:
    """Merge along the first axis. Equal means give exactly that mean, and no spread."""
    weights = runs.reshape(-1, *[1] * (mean.ndim - 1))
    pooled = mean[0] + (weights * (mean - mean[0])).sum(0) / runs.sum()
    between = weights * (mean - pooled) ** 2
    return Moments(int(runs.sum()), pooled, (squares + between).sum(0), peak.max(0))


@np.errstate(invalid="ignore")
def from_summaries(summaries: np.ndarray, runs: np.ndarray) -> Moments:
    """Pool the outputs of ``summarise`` for the tiles along the first axis."""
    centre, scale, peak, total, squares = np.moveaxis(summaries, -1, 0).astype(float, "C")
    offset = total / runs.reshape(-1, *[1] * (total.ndim - 1))
    squares = np.maximum(squares - total * offset, 0) * scale**2
    return _pool(runs, centre + offset * scale, squares, peak)
