"""Reducing a tile's metrics over its seeds, inside a kernel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla.fusion import materialise


class Used(NamedTuple):
    """A tile's first ``runs`` seeds. Reading the ``flags`` is quicker than comparing positions."""

    runs: Array
    flags: Array

    @classmethod
    def first(cls, runs: Array, seeds: int) -> "Used":
        (flags,) = materialise((jnp.arange(seeds, dtype=np.int32) < runs).astype(np.int32))
        return cls(jnp.minimum(runs, seeds), flags)


def summarise(values: Callable[[], dict[str, Array]], used: Used) -> dict[str, Array]:
    """Reduce the used entries along each array's last axis to five numbers.

    ``values`` is a function so that XLA can compute them during a pass, and need not store them.
    """

    def numbers() -> dict[str, Array]:
        return {name: x.astype(float) for name, x in values().items() if x.dtype != bool}

    counts = {
        name: _count(x & (used.flags != 0)) for name, x in values().items() if x.dtype == bool
    }
    return counts | (_centred_sums(numbers, used) if numbers() else {})


def summarise_two(values: Array, seconds: Array, runs: Array) -> Array:
    """The same for runs with two values (last axis); ``seconds`` in each cell have the second."""
    a, b = jnp.moveaxis(values.astype(float), -1, 0)
    seconds = seconds.reshape(-1, *[1] * (a.ndim - 1))
    fewer, flipped = jnp.minimum(seconds, runs - seconds), 2 * seconds > runs
    usual = jnp.where(flipped, b, a)
    rare = jnp.where(fewer > 0, jnp.where(flipped, a, b), usual)
    peak, total = jnp.maximum(abs(usual), abs(rare)), jnp.broadcast_to(fewer, a.shape).astype(float)
    return jnp.stack([usual, rare - usual, peak, total, total], -1)


def _count(events: Array) -> Array:
    # XLA would store the numbers before a reduction of one array, and not before one of two.
    found = _reduce([events.astype(np.int32)] * 2, [lax.add, lax.max])
    count, peak = (x.astype(float) for x in found)
    return jnp.stack([0 * count, 0 * count + 1, peak, count, count], -1)


def _centred_sums(values: Callable[[], dict[str, Array]], used: Used) -> dict[str, Array]:
    """Sums about a centre, in units of a scale: a large mean costs no precision, and squares fit.

    The first seed and 1 nearly always serve, in a single pass. Otherwise the pass is repeated with
    what it found.
    """

    def guess(x: Array) -> tuple[Array, ...]:
        return x[..., 0], *[jnp.ones_like(x[..., 0])] * 4

    def improve(x: Array, summary: tuple[Array, ...], first: Array) -> tuple[Array, ...]:
        centre, scale, peak, total, _ = summary
        in_range = _in_range(summary)
        centre = jnp.where(first | ~in_range, centre, centre + total / used.runs * scale)
        scale = jnp.where(in_range, scale, jnp.minimum(peak, jnp.finfo(x.dtype).max / 4))
        x = jnp.where(used.flags != 0, x, centre[..., None])
        z = (x - centre[..., None]) * (1 / scale)[..., None]
        # Magnitudes are ordered as their bits are, with NaN on top, and integers compare faster.
        size = jnp.abs(x).view(f"i{x.dtype.itemsize}")
        peak, total, squares = _reduce((size, z, z * z), (lax.max, lax.add, lax.add))
        return centre, scale, peak.view(x.dtype), total, squares

    def another_pass(loop: tuple[Array, dict]) -> tuple[Array, dict]:
        passes, summaries = loop
        return passes + 1, {k: improve(x, summaries[k], passes == 0) for k, x in values().items()}

    def needs_pass(loop: tuple[Array, dict]) -> Array:
        passes, summaries = loop
        poor = [jnp.any(~_in_range(s) | _off_centre(s, used.runs)) for s in summaries.values()]
        return (passes == 0) | (passes < 3) & jnp.any(jnp.stack(poor))

    guesses = {name: guess(x) for name, x in values().items()}
    _, summaries = lax.while_loop(needs_pass, another_pass, (jnp.int32(0), guesses))
    return {name: jnp.stack(summary, -1) for name, summary in summaries.items()}


def _in_range(summary: tuple[Array, ...]) -> Array:
    _, scale, peak, _, _ = summary
    return (peak == 0) | (peak > scale * 2.0**-30) & (peak * 2.0**-30 < scale)


def _off_centre(summary: tuple[Array, ...], runs: Array) -> Array:
    """Whether the centre is more than about eight standard deviations from the mean."""
    *_, total, squares = summary
    return total * total > squares * runs * (1 - 1 / 64)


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
