"""Many stops from one pass over a tile, for runs that each switch state once."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.lanes import take

from .reduction import Used

_WINDOW = 4096  # Rounds ahead in which stops are counted together.
_FEWEST_STOPS = 16  # Fewer are quicker one by one.


class EventHistogram(NamedTuple):
    """Which of a piece's stops are counted together.

    Attributes:
        after: The round before the piece.
        stops: How many of the first stops it covers. The last is always played to.
        bins: For each round from ``after`` on, the first stop that sees a switch in it.
    """

    after: Array
    stops: Array
    bins: Array

    @classmethod
    def build(cls, after: Array, stops: Array, count: Array) -> Self:
        ahead = jnp.where(jnp.arange(len(stops)) < count - 1, stops - after, _WINDOW + 1)
        marks = jnp.zeros(_WINDOW + 2, np.int32).at[ahead + 1].set(1, mode="drop")
        bins = jnp.cumsum(marks, dtype=np.int32)
        return cls(after, jnp.where(bins[-1] >= _FEWEST_STOPS, bins[-1], 0), bins)

    def fold(
        self,
        rounds: Array,
        used: Used,
        slots: int,
        function: Callable[[Array, Array, Any], Any],
        value: Any,
    ) -> Any:
        """``value = function(stop, switched, value)`` in turn, with a count for each cell.

        ``rounds`` is over cells and seeds.
        """
        cells = len(rounds)
        ahead = jnp.where(used.flags != 0, rounds - self.after, _WINDOW + 1)
        places = take(self.bins, ahead.clip(0, _WINDOW + 1)) * cells
        places += jnp.arange(cells, dtype=np.int32)[:, None]
        counts = jnp.zeros(slots * cells, np.int32)
        counts = counts.at[places].add(1, mode="promise_in_bounds", wrap_negative_indices=False)

        def one_stop(j: Array, loop: tuple[Array, Any]) -> tuple[Array, Any]:
            switched = loop[0] + counts.reshape(slots, cells)[j]
            return switched, function(j, switched, loop[1])

        return lax.fori_loop(0, self.stops, one_stop, (jnp.zeros(cells, np.int32), value))[1]
