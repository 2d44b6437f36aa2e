"""Work on only those seeds of a tile that need it, packed densely."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from .tile import Tile

Lanes = TypeVar("Lanes")


def serve(
    pending: Callable[[Lanes], Array],
    work: Callable[[Lanes, Tile], Lanes],
    lanes: Lanes,
    tile: Tile,
    width: int,
) -> Lanes:
    """Apply ``work`` to pending seeds, ``width`` at a time on a CPU, until none is left.

    ``lanes`` is a pytree with seeds on the last axis. Spare places in a batch hold copies of a
    pending seed. A seed that finishes before its batch does keeps receiving ``work``, which must
    then leave its run as it is, or carry it further.
    """
    width = min(tile.seeds, width * tile.platform.scale)

    def serve_batch(loop: tuple[Lanes, Array, Array]) -> tuple[Lanes, Array, Array]:
        lanes, waiting, count = loop
        bit, word = _first_set(waiting, width)
        places = 32 * word + bit.astype(np.int32)
        part = tile.select(places)
        # While other seeds wait, stragglers give way and rejoin a later batch.
        stragglers = jnp.where(count > width, 3 * width // 8, 0)
        batch = lax.while_loop(
            lambda batch: pending(batch).sum() > stragglers,
            lambda batch: work(batch, part),
            jax.tree.map(lambda x: take(x.ravel(), _flat(x, places)), lanes),
        )
        lanes = jax.tree.map(
            lambda x, new: put(x.ravel(), _flat(x, places), new).reshape(x.shape), lanes, batch
        )
        finished = ~pending(batch) & (jnp.arange(width) < count)
        waiting = waiting.at[word].subtract(finished.astype(np.uint32) << bit)
        return lanes, waiting, count - finished.sum(dtype=np.int32)

    waiting = _pack(pending(lanes))
    count = lax.population_count(waiting).sum(dtype=np.int32)
    return lax.while_loop(lambda loop: loop[2] > 0, serve_batch, (lanes, waiting, count))[0]


def _flat(x: Array, places: Array) -> Array:
    """Where some seeds lie in ``x.ravel()``. XLA would go down columns, and miss the cache."""
    starts = jnp.arange(0, x.size, x.shape[-1], dtype=np.int32)
    return lax.optimization_barrier(starts.reshape(*x.shape[:-1], 1) + places)


def _pack(mask: Array) -> Array:
    """32 seeds a word: seed ``32 w + b`` is bit ``b`` of word ``w``, so a batch's are close."""
    mask = jnp.pad(mask, (0, -len(mask) % 32))
    bits = mask.reshape(-1, 32).astype(np.uint32) << jnp.arange(32, dtype=np.uint32)
    return bits.sum(1, dtype=np.uint32)


def _first_set(words: Array, width: int) -> tuple[Array, Array]:
    """The bit and the word of the first ``width`` set bits, with the last repeated if short."""
    counts = lax.population_count(words).astype(np.int32)
    ends = jnp.cumsum(counts, dtype=np.int32)
    rank = jnp.minimum(jnp.arange(width, dtype=np.int32), ends[-1] - 1)
    index = jnp.searchsorted(ends, rank, side="right", method="scan_unrolled")
    rank, word = rank - (ends - counts)[index], words[index]
    bit = jnp.zeros_like(word)
    for half in (16, 8, 4, 2, 1):
        below = lax.population_count(word & ((np.uint32(1) << (bit + half)) - 1))
        bit += jnp.where(below.astype(np.int32) <= rank, np.uint32(half), np.uint32(0))
    return bit, index


@custom_vmap
def anywhere(flag: Array) -> Array:
    """``flag``; under ``vmap``, whether it holds in any lane.

    As the condition of a loop, it saves ``vmap`` from copying the whole state in each iteration to
    protect the lanes that have finished. The body must leave those as they are.
    """
    return flag


@anywhere.def_vmap
def _(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return anywhere(flag.any(0)), False


def take(array: Any, index: Any) -> Array:
    """``array[index]``, without the tests of the index that would cost as much as the read."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def put(array: Array, index: Any, value: Any) -> Array:
    """The same for a write."""
    return array.at[index].set(value, mode="promise_in_bounds", wrap_negative_indices=False)
