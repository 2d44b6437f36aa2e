"""Every example so far, as one weighted batch, from which any model's empirical error follows.

On a finite domain of ``points`` points it is a tally, and otherwise a store with room for all
rounds.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.loop import store

from .protocol import Batch, Space


def check(examples: int, points: int | None) -> None:
    store.check_fits(
        examples, "with_empirical", "Run fewer rounds.", 2 * 10**9 if points else 10**6
    )


def empty(batch: Batch, points: int | None, rounds: int) -> Batch:
    if not points:
        return store.zeros(_counted(batch), len(batch.y) * (rounds + 1))
    entries = jnp.arange(2 * points, dtype=np.int32)
    return Batch(entries // 2, entries % 2 == 1, jnp.zeros_like(entries), None)


def add(examples: Batch, batch: Batch, points: int | None, t: Array | int) -> Batch:
    if not points:
        return store.write(examples, _counted(batch), t * len(batch.y))
    return examples._replace(count=examples.count.at[2 * batch.x + batch.y].add(batch.count))


def error(examples: Batch, model: Array, space: Space) -> Array:
    wrong = jnp.where(space.predict(model, examples.x) != examples.y, examples.count, 0)
    return wrong.sum() / examples.count.sum()


def _counted(batch: Batch) -> Batch:
    return batch._replace(count=jnp.full(batch.y.shape, batch.count, np.int32), index=None)
