"""Many recorded rounds from one pass over a tile, for runs that each switch state once.

A histogram of the rounds in which runs switch, summed cumulatively, says how many have switched by
each recorded round. That count and the two states give every metric's summary.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.lanes import take
from jaxcollapse.stats.moments import GROUPS

from .reduction import Used

_WINDOW = 4096  # Recorded rounds up to this far ahead are counted together.
_FEWEST_BINS = 8  # Fewer are quicker to reduce one by one.


class EventHistogram(NamedTuple):
    """The bins for one kernel call.

    Attributes:
        after: The round before the call.
        covered: How many of the call's first recorded rounds have a bin. The last never has.
        bins: For each round from ``after`` on, the first recorded round that sees a switch in it.
    """

    after: Array
    covered: Array
    bins: Array

    @classmethod
    def build(cls, after: Array, record: Array, count: Array) -> Self:
        ahead = jnp.where(jnp.arange(len(record)) < count - 1, record - after, _WINDOW + 1)
        marks = jnp.zeros(_WINDOW + 2, np.int32).at[ahead + 1].set(1, mode="drop")
        bins = jnp.cumsum(marks, dtype=np.int32)
        return cls(after, jnp.where(bins[-1] >= _FEWEST_BINS, bins[-1], 0), bins)

    def fold(
        self,
        rounds: Array,
        used: Used,
        capacity: int,
        function: Callable[[Array, Array, Any], Any],
        value: Any,
    ) -> Any:
        """``value = function(j, switched, value)`` for each covered recorded round ``j`` in turn.

        ``rounds`` is over cells and seeds, and ``switched`` counts over cells and groups of seeds.
        """
        cells, seeds = rounds.shape
        ahead = jnp.where(used.flags != 0, rounds - self.after, _WINDOW + 1)
        places = take(self.bins, ahead.clip(0, _WINDOW + 1)) * cells
        places += jnp.arange(cells, dtype=np.int32)[:, None]
        places = places * GROUPS + (jnp.arange(seeds, dtype=np.int32) & (GROUPS - 1))
        counts = jnp.zeros(capacity * cells * GROUPS, np.int32)
        counts = counts.at[places].add(1, mode="promise_in_bounds", wrap_negative_indices=False)

        def one_bin(j: Array, loop: tuple[Array, Any]) -> tuple[Array, Any]:
            switched = loop[0] + counts.reshape(capacity, cells, GROUPS)[j]
            return switched, function(j, switched, loop[1])

        none = jnp.zeros((cells, GROUPS), np.int32)
        return lax.fori_loop(0, self.covered, one_bin, (none, value))[1]
