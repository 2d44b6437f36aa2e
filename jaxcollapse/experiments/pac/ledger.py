"""Every example so far, as one weighted batch, from which any model's empirical error follows."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .protocol import Batch, Setting, Space

MAX_LISTED = 10**6
MAX_TALLIED = 2 * 10**9


def check(setting: Setting, points: int | None) -> None:
    limit = MAX_TALLIED if points else MAX_LISTED
    if (examples := setting.n * (setting.rounds + 1)) > limit:
        raise ValueError(
            f"with_empirical would keep {examples:,} examples; the limit for this problem is "
            f"{limit:,}. Run fewer rounds."
        )


def first(batch: Batch, points: int | None, rounds: int) -> Batch:
    """A tally if the domain has that many ``points``, and else a list with room for all rounds."""
    if points:
        entries = jnp.arange(2 * points, dtype=np.int32)
        blank = Batch(entries // 2, entries % 2 == 1, jnp.zeros_like(entries), None)
    else:
        size = len(batch.x) * (rounds + 1)
        blank = Batch(jnp.zeros(size), jnp.zeros(size, bool), jnp.zeros(size, np.int32), None)
    return extend(blank, batch, 0)


def extend(ledger: Batch, batch: Batch, t: Array | int) -> Batch:
    counts = jnp.broadcast_to(jnp.int32(batch.count), batch.x.shape)
    if jnp.issubdtype(batch.x.dtype, np.integer):
        return ledger._replace(count=ledger.count.at[2 * batch.x + batch.y].add(counts))
    parts = zip(ledger, (batch.x, batch.y, counts))
    x, y, count = (lax.dynamic_update_slice(old, new, [t * len(new)]) for old, new in parts)
    return Batch(x, y, count, None)


def empirical_error(ledger: Batch, model: Array, space: Space) -> Array:
    wrong = jnp.where(space.predict(model, ledger.x) != ledger.y, ledger.count, 0)
    return wrong.sum() / ledger.count.sum()
