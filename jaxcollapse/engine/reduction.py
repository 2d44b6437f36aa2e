"""Reducing a tile's metrics over its seeds, inside a kernel.

Each entry of a metric becomes a *summary*: a centre, a scale, the least and the greatest value, and
then sums of ``z = (value - centre) / scale``: of its square, and of itself in each group of seeds.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.stats.moments import GROUPS
from jaxcollapse.xla.fusion import concatenate, materialise, reduce_rows, reduce_together

SUMMARY_SIZE = 5 + GROUPS


class Used(NamedTuple):
    """A tile's first ``runs`` seeds. Reading the ``flags`` is quicker than comparing positions."""

    runs: Array
    flags: Array

    @classmethod
    def first(cls, runs: Array, seeds: int) -> "Used":
        runs, places = jnp.minimum(runs, seeds), jnp.arange(max(seeds, GROUPS), dtype=np.int32)
        return cls(runs, *materialise((places < runs).astype(np.int32)))


class _Summary(NamedTuple):
    centre: Array
    scale: Array
    least: Array
    most: Array
    squares: Array
    totals: Array  # Over groups, on a further axis.

    def packed(self) -> Array:
        return jnp.concatenate([jnp.stack(self[:-1], -1), self.totals], -1)

    @property
    def peak(self) -> Array:
        return jnp.maximum(-self.least, self.most)

    def in_range(self) -> Array:
        """Whether the scale keeps squares from overflow and underflow."""
        peak = self.peak
        return (peak == 0) | (peak > self.scale * 2.0**-30) & (peak * 2.0**-30 < self.scale)

    def off_centre(self, runs: Array) -> Array:
        """Whether the centre is more than about eight standard deviations from the mean."""
        return self.totals.sum(-1) ** 2 > self.squares * runs * (1 - 1 / 64)


def summarise(values: Callable[[], dict[str, Array]], used: Used) -> dict[str, Array]:
    """The summaries of the used entries along each array's last axis.

    ``values`` is a function so that XLA can compute them during a pass, and need not store them.
    """
    like = jax.eval_shape(values)
    names = {x.dtype.name: [k for k in like if like[k].dtype == x.dtype] for x in like.values()}
    sizes = {name: math.prod(x.shape[1:-1]) for name, x in like.items()}

    def joined(dtype: str) -> Array:
        """Metrics of one type are reduced as one array, which takes fewer operations."""
        found = values()
        x, *others = (found[name] for name in names[dtype])
        if others:
            flat = [found[k].reshape(len(x), sizes[k], x.shape[-1]) for k in names[dtype]]
            x = concatenate(flat, 1)
        repeats = len(used.flags) // x.shape[-1]  # A tile may be narrower than the groups.
        return jnp.tile(x, repeats)

    def numbers() -> dict[str, Array]:
        return {dtype: joined(dtype) for dtype in names if dtype != "bool"}

    by_type = _centred_sums(numbers, used) if names.keys() - {"bool"} else {}
    by_type |= {"bool": _count(joined("bool"), used)} if "bool" in names else {}
    summaries: dict[str, Array] = {}
    for dtype, summary in by_type.items():
        ends = np.cumsum([sizes[name] for name in names[dtype]])
        pieces = jnp.split(summary.reshape(-1, ends[-1], SUMMARY_SIZE), ends[:-1], 1)
        for name, piece in zip(names[dtype], pieces):
            summaries[name] = piece.reshape(*like[name].shape[:-1], SUMMARY_SIZE)
    return summaries


def summarise_two(values: Array, seconds: Array, runs: Array) -> Array:
    """The same for runs that each have one of two values, which lie along the last axis.

    ``seconds`` counts the runs that have the second, over cells and groups.
    """
    a, b = jnp.moveaxis(values.astype(float), -1, 0)
    seconds = seconds.reshape(len(seconds), *[1] * (a.ndim - 1), GROUPS)
    flipped = 2 * seconds.sum(-1) > runs
    sizes = (runs + np.arange(GROUPS, dtype=np.int32)[::-1]) // GROUPS
    totals = jnp.where(flipped[..., None], sizes - seconds, seconds).astype(float)
    totals = jnp.broadcast_to(totals, (*a.shape, GROUPS))
    usual, fewer = jnp.where(flipped, b, a), totals.sum(-1)
    rare = jnp.where(fewer > 0, jnp.where(flipped, a, b), usual)
    extremes = jnp.minimum(usual, rare), jnp.maximum(usual, rare)
    return _Summary(usual, rare - usual, *extremes, fewer, totals).packed()


def difference(x: Array, y: Array) -> Array:
    """``x - y`` as floats, also for integers with more digits than a float has."""

    def split(x: Array) -> tuple[Array, Any]:
        if not jnp.issubdtype(x.dtype, np.integer) or x.dtype.itemsize < 4:
            return x.astype(float), None
        return (x - (x & 255)).astype(float), (x & 255).astype(float)

    (x, x_low), (y, y_low) = split(x), split(y)
    gap = x - y if x_low is None else x - y + x_low
    return gap if y_low is None else gap - y_low


def _count(events: Array, used: Used) -> Array:
    # XLA would store the numbers before a reduction of one array, and not before one of two.
    events = (events & (used.flags != 0)).astype(np.int32)
    totals, most = _by_group([events] * 2, [lax.add, lax.max], [0, 0])
    count = totals.sum(-1)
    head = 0 * count, 0 * count + 1, count == used.runs, most.max(-1), count
    return _Summary(*(x.astype(float) for x in (*head, totals))).packed()


def _centred_sums(values: Callable[[], dict[str, Array]], used: Used) -> dict[str, Array]:
    """Sums about a centre, in units of a scale: a large mean costs no precision, and squares fit.

    The first seed and 1 nearly always serve, in a single pass. Otherwise the pass is repeated with
    what it found.
    """

    def guess(x: Array) -> _Summary:
        first = x[..., 0].astype(float)
        one = jnp.ones_like(first)
        return _Summary(first, one, one, one, one, jnp.zeros((*first.shape, GROUPS)))

    def improve(x: Array, old: _Summary) -> _Summary:
        in_range, wanted = old.in_range(), used.flags != 0
        centre = old.centre + jnp.where(in_range, old.totals.sum(-1) / used.runs * old.scale, 0)
        limits = jnp.finfo(centre.dtype)  # A GPU keeps subnormal numbers, whose inverses overflow.
        scale = jnp.where(in_range, old.scale, old.peak.clip(limits.tiny, limits.max / 4))
        z = jnp.where(wanted, difference(x, centre[..., None]), 0) * (1 / scale)[..., None]
        x = jnp.where(wanted, x.astype(float), centre[..., None])
        least, most, squares, totals = _by_group(
            (x, x, z * z, z), (_smaller, _larger, lax.add, lax.add), (np.inf, -np.inf, 0, 0)
        )
        least, most, squares = reduce_together(
            (least, most, squares), (_smaller, _larger, lax.add), (np.inf, -np.inf, 0), z.ndim - 1
        )
        return _Summary(centre, scale, least, most, squares, totals)

    def another_pass(loop: tuple[Array, dict]) -> tuple[Array, dict]:
        passes, summaries = loop
        return passes + 1, {name: improve(x, summaries[name]) for name, x in values().items()}

    def needs_pass(loop: tuple[Array, dict]) -> Array:
        passes, summaries = loop
        poor = [jnp.any(~s.in_range() | s.off_centre(used.runs)) for s in summaries.values()]
        return (passes == 0) | (passes < 3) & jnp.any(jnp.stack(poor))

    guesses = {name: guess(x) for name, x in values().items()}
    _, summaries = lax.while_loop(needs_pass, another_pass, (jnp.int32(0), guesses))
    return {name: summary.packed() for name, summary in summaries.items()}


def _by_group(arrays: Sequence[Array], operations: Sequence[Callable], units: Sequence) -> Any:
    """Fold the seeds, which are the last axis, until one entry is left for each group."""
    grouped = [x.reshape(*x.shape[:-1], -1, GROUPS) for x in arrays]
    return reduce_rows(grouped, operations, units)


# One instruction each, unlike lax.min and lax.max. The sums already carry any NaN.
def _smaller(a: Array, b: Array) -> Array:
    return lax.select(a < b, a, b)


def _larger(a: Array, b: Array) -> Array:
    return lax.select(a > b, a, b)
