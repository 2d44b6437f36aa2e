"""Walker's alias method: a draw from a fixed law on integers, with one word and one look-up."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import gammaln, xlog1py, xlogy

MAX_SIZE = 1024

_UNITS = 2**30


def binomial_size(n: int) -> int:
    """A table size that holds all of any Binomial(n, p) but a chance far below 2^-32."""
    return 1 << (min(n + 1, math.ceil(7 * math.sqrt(n)) + 32) - 1).bit_length()


def binomial_table(n: int, p: float) -> tuple[np.ndarray, int]:
    """A table for Binomial(n, p), and the count that its outcome 0 stands for."""
    size = binomial_size(n)
    first = max(0, min(round(n * p) - size // 2, n + 1 - size))
    k = np.arange(first, min(first + size, n + 1))
    logs = xlogy(k, p) + xlog1py(n - k, -p) - gammaln(k + 1) - gammaln(n - k + 1)
    return table(np.pad(np.exp(logs - logs.max()), (0, size - len(k)))), first


def padded(masses: np.ndarray) -> np.ndarray:
    """With zeros up to a power of two, along the last axis."""
    missing = (1 << max(masses.shape[-1] - 1, 1).bit_length()) - masses.shape[-1]
    return np.pad(masses, [*[(0, 0)] * (masses.ndim - 1), (0, missing)])


def table(weights: np.ndarray) -> np.ndarray:
    """For a power-of-two number of weights: words with a threshold above, and an alias below."""
    size = len(weights)
    share = (weights * (size / weights.sum())).tolist()
    alias = list(range(size))
    small, large = ([i for i in range(size) if (share[i] < 1) == below] for below in (True, False))
    while small and large:
        i = small.pop()
        alias[i] = j = large[-1]
        share[j] -= 1 - share[i]
        if share[j] < 1:
            small.append(large.pop())
    steps = 2**32 // size
    thresholds = np.clip(np.rint(np.array(share) * steps), 0, steps - 1).astype(np.int64)
    return (thresholds * size + alias).astype(np.uint32)


def column(word: Array, size: Any) -> Array:
    """Which entry of the table a word looks up."""
    return (word & _mask(size)).astype(np.int32)


def outcome(word: Array, entry: Array, size: Any) -> Array:
    """The draw, from a word and the entry that it looked up."""
    return column(jnp.where(word | _mask(size) < entry, word, entry), size)


def _mask(size: Any) -> Any:
    return (size - 1).astype(np.uint32) if isinstance(size, Array) else np.uint32(size - 1)


def below(word: Array, count: Any) -> Array:
    """A uniform integer below ``count``, which needs no table."""
    return lax.mulhi(word, jnp.broadcast_to(jnp.uint32(count), word.shape)).astype(np.int32)


def traced_table(weights: Array, size: int) -> Array:
    """``table`` inside a kernel, padded to ``size``, with each chance right to 2^-29.

    Light columns take from heavy ones in order. Laid end to end, the deficits and the surpluses
    then show who gives to whom, so no step waits for another.
    """
    full = _UNITS // size
    ends = jnp.cumsum(jnp.rint(weights * (_UNITS / weights.sum())).astype(np.int32))
    ends += jnp.rint(ends * ((_UNITS - ends[-1]) / ends[-1])).astype(np.int32)
    share = jnp.pad(jnp.diff(ends, prepend=0), (0, size - len(ends)))
    light = share <= full
    lack, spare = jnp.maximum(full - share, 0), jnp.maximum(share - full, 0)
    lacked, spared = jnp.cumsum(lack), jnp.cumsum(spare)
    donor = jnp.searchsorted(spared, jnp.where(light, lacked - lack, spared), side="right")
    # A heavy column gives until it has filled the light one in which its surplus ends.
    kept = jnp.where(light, share, full - (lacked[jnp.searchsorted(lacked, spared)] - spared))
    alias = jnp.where(kept == full, jnp.arange(size), donor).astype(np.uint32)
    return jnp.where(kept == full, 0, kept).astype(np.uint32) * np.uint32(4 * size) + alias
