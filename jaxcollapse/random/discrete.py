"""Uniform integers and categorical draws, in integer arithmetic so that rare outcomes count."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla.compiler import for_cpu

from .transforms import exponential

_UNITS = 2.0**31
_COMPARE_ALL = 32  # With more outcomes, bisection is faster.


def below(word: Array, low_word: Any, count: Any) -> Array:
    """``floor(count * u)`` for the 64-bit fraction ``u`` of two words, so without visible bias."""
    word, low_word, count = jnp.broadcast_arrays(word, low_word, jnp.uint32(count))
    rest = word * count
    return lax.mulhi(word, count) + (rest + lax.mulhi(low_word, count) < rest)


def categorical(words: Array, weights: Array) -> Array:
    """An outcome for each word, by inversion. Weights with no positive total give -1.

    ``weights`` has the outcomes on its last axis, and the rest broadcast to the words' shape.
    Each chance is rounded to a multiple of 2^-31, and one of 0 is never drawn.
    """
    ends, valid = _ends(weights)
    place = lax.mulhi(words, jnp.broadcast_to(ends[..., -1], words.shape))
    if ends.shape[-1] <= _COMPARE_ALL:
        passed = ((place >= ends[..., k]).astype(np.int32) for k in range(ends.shape[-1] - 1))
        return jnp.where(valid, sum(passed, jnp.zeros(words.shape, np.int32)), -1)
    rows = np.arange(math.prod(ends.shape[:-1]), dtype=np.int32).reshape(ends.shape[:-1])
    return jnp.where(valid, _bisect(ends, rows, place), -1)


def _ends(weights: Array) -> tuple[Array, Array]:
    """The cumulative chances in units of 2^-31, and whether the weights are usable."""
    total = weights.sum(-1)
    valid = (weights >= 0).all(-1) & (total > 0) & jnp.isfinite(total)
    return jnp.cumsum(jnp.rint(weights / total[..., None] * _UNITS).astype(np.uint32), -1), valid


def _bisect(ends: Array, rows: np.ndarray, place: Array) -> Array:
    """How many of its row's ends each place has reached."""
    bits = (ends.shape[-1] - 1).bit_length()
    padding = [(0, 0)] * (ends.ndim - 1) + [(0, 2**bits - ends.shape[-1])]
    flat = jnp.pad(ends, padding, constant_values=np.uint32(2**32 - 1)).ravel()

    def halve(i: Array, index: Array) -> Array:
        step = np.int32(2 ** (bits - 1)) >> i
        end = flat.at[index + (step - 1)].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return index + jnp.where(place >= end, step, 0)

    # In a loop a CPU overlaps the reads of many places. Fused, each would wait for the one before.
    first = jnp.broadcast_to(rows << bits, place.shape)
    return lax.fori_loop(np.int32(0), np.int32(bits), halve, first, unroll=not for_cpu()) - first


def tally(words: Array, weights: Array) -> Array:
    """How often each outcome comes up, in one trial fewer than there are words."""
    if len(words) > len(weights) > _COMPARE_ALL:
        return _tally_in_order(words, weights)
    outcomes = categorical(words[1:], weights)
    if len(weights) <= _COMPARE_ALL:
        counts = (outcomes == jnp.arange(len(weights))[:, None]).sum(1, np.int32)
    else:
        places = jnp.zeros(len(weights), np.int32).at[jnp.maximum(outcomes, 0)]
        counts = places.add(1, mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(outcomes[0] < 0, -1, counts)


def _tally_in_order(words: Array, weights: Array) -> Array:
    """One search for each outcome among the trials, which cells share, and none for each trial.

    The running sums of n + 1 exponentials, as shares of the last, are n uniforms in rising order.
    """
    n, (ends, valid) = len(words) - 1, _ends(weights)
    unit = _UNITS / (n + 10 * math.sqrt(n) + 50)  # The total passes 2^31 with a chance of 1e-21.
    sums = jnp.cumsum(((exponential(words) * unit).astype(np.int32) + 1).astype(np.uint32))
    # Rounding leaves the last end a little off 2^31. That is shared out in proportion.
    short = (np.uint32(_UNITS) - ends[-1]).astype(np.int32)
    ends += jnp.rint(ends * (short / ends[-1].astype(float))).astype(np.int32).astype(np.uint32)
    places = lax.mulhi(ends, jnp.broadcast_to(2 * sums[-1], ends.shape))
    reached = jnp.minimum(_bisect(sums, np.zeros((), np.int32), places), n)
    return jnp.where(valid, jnp.diff(reached, prepend=np.int32(0)), -1)
