"""A store of examples: any pytree of arrays, with a row for each along the first axis."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.lanes import take

MAX_STORED = 4_000_000
"""The most numbers that one run's store may hold."""

_ONE_PASS = 4096  # Up to this many terms, 30 bits for their total leave 18 for each.


def rows(examples: Any) -> int:
    return len(jax.tree.leaves(examples)[0])


def check_fits(numbers: int, what: str, remedy: str, limit: int = MAX_STORED) -> None:
    """Refuse a store of that many numbers a run, before it is allocated."""
    if numbers > limit:
        raise ValueError(
            f"{what} would store {numbers:,} numbers a run; the limit is {limit:,}. {remedy}"
        )


def zeros(batch: Any, length: int) -> Any:
    """An empty store for ``length`` examples like those of a batch."""
    return jax.tree.map(lambda x: jnp.zeros((length, *x.shape[1:]), x.dtype), batch)


def padded(batch: Any, length: int) -> Any:
    """A batch, then copies of its first row, on which a model's functions are finite too."""

    def pad(x: Array) -> Array:
        return jnp.concatenate([x, jnp.broadcast_to(x[0], (length - len(x), *x.shape[1:]))])

    return batch if length == rows(batch) else jax.tree.map(pad, batch)


def repeated(row: Any, length: int) -> Any:
    """A store with one value in every row."""
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (length, *jnp.shape(x))), row)


def write(store: Any, batch: Any, row: Any) -> Any:
    """The store with a batch written from ``row`` on. A store of integers may become floats."""

    def one(old: Array, new: Array) -> Array:
        dtype = jnp.result_type(old, new)
        return lax.dynamic_update_slice_in_dim(old.astype(dtype), new.astype(dtype), row, 0)

    return jax.tree.map(one, store, batch)


def read(store: Any, places: Any) -> Any:
    """The examples in some rows, which must exist."""
    return jax.tree.map(lambda x: take(jnp.asarray(x), places), store)


def where(flags: Array, a: Any, b: Any) -> Any:
    """Each example from ``a`` where its flag is set, and else from ``b``."""
    return jax.tree.map(
        lambda x, y: jnp.where(jnp.expand_dims(flags, range(1, jnp.ndim(x))), x, y), a, b
    )


def tally(places: Array, values: Array, size: int) -> Array:
    """``jnp.bincount(places, values, length=size)``, with the same result in every GPU run.

    A GPU adds floats in no fixed order, so the values are added as fixed-point integers. A total
    is exactly 0 if its values are, and positive if they are.
    """
    totals = jnp.zeros(size)
    signs = jnp.sign(values)
    for last in [False] * (len(values) > _ONE_PASS) + [True]:
        unit = jnp.maximum(jnp.abs(values).sum(), 1e-25) * 2.0**-30
        whole = jnp.rint(values / unit)
        if last:
            whole = jnp.where(whole == 0, signs, whole)
        sums = jnp.zeros(size, np.int32).at[places].add(whole.astype(np.int32))
        totals, values, signs = totals + sums * unit, values - whole * unit, signs * (whole == 0)
    return totals
