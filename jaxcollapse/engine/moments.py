"""Summaries of many runs: made on the device, merged on the host in float64."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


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
    centre, scale, peak, total, squares = np.moveaxis(summaries.astype(float), -1, 0)
    offset = total / runs.reshape(-1, *[1] * (total.ndim - 1))
    squares = np.maximum(squares - total * offset, 0) * scale**2
    return _pool(runs, centre + offset * scale, squares, peak)


def summarise(values: Array, runs: Array) -> Array:
    """Reduce the first ``runs`` entries of the last axis to five numbers.

    The second pass is centred, and scaled by a power of two. So a large mean costs no precision,
    and squares of very small or very large values stay within range.
    """
    wanted = jnp.arange(values.shape[-1], dtype=np.int32) < runs
    values = jnp.where(wanted, values.astype(float), 0)
    total, peak = _reduce((values, jnp.abs(values)), (lax.add, lax.max))
    centre = total / runs.astype(float)
    info = jnp.finfo(values.dtype)
    bits = lax.bitcast_convert_type(jnp.clip(peak, info.tiny, info.max / 4), f"int{info.bits}")
    scale = lax.bitcast_convert_type(bits >> info.nmant << info.nmant, values.dtype)
    z = jnp.where(wanted, (values - centre[..., None]) * (1 / scale)[..., None], 0)
    return jnp.stack([centre, scale, peak, *_reduce((z, z * z), (lax.add, lax.add))], -1)


def _reduce(arrays: Sequence[Array], operations: Sequence[Callable]) -> list[Array]:
    """Fold the last axis by eighths, which XLA vectorises on a CPU; a plain sum it does not."""
    zeros = tuple(np.zeros((), x.dtype) for x in arrays)
    *leading, width = arrays[0].shape
    while width > 1:
        width //= (factor := min(8, width))
        arrays = lax.reduce(
            tuple(x.reshape(*leading, factor, width) for x in arrays),
            zeros,
            lambda a, b: tuple(operation(x, y) for operation, x, y in zip(operations, a, b)),
            [len(leading)],
        )
    return [x[..., 0] for x in arrays]
