"""A way through the rounds for steps that draw many numbers and keep many scalars."""

import itertools
import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxcollapse.process import Shortcut
from jaxcollapse.random.streams import Draw
from jaxcollapse.tile import Tile


class OneByOne(Shortcut):
    """The plain step, with each round's numbers drawn as it comes and all at once.

    A block of them would not fit the cache beside enough seeds to keep the loops long.
    """

    size: int  # Roughly how many numbers a round works on.

    @property
    def tile_shape(self) -> tuple[int, int]:  # type: ignore[override]
        return max(1, min(8, 1024 // self.size)), min(2048, 2**16 // self.size)

    def start(self, tile: Tile) -> Any:
        # A CPU draws a round ahead, which keeps the draws out of the step's many fusions.
        ahead = _draws(tile, jnp.int32(2)) if tile.platform.is_cpu else None
        return tile.arrange(tile.start().states), ahead

    def advance(self, carry: Any, t0: Array, t1: Array, tile: Tile) -> Any:
        def one_round(t: Array, carry: Any) -> Any:
            states, draws = carry
            if draws is None:
                return tile.step(states, t, _draws(tile, t)), None
            return tile.step(states, t, draws), _draws(tile, t + 1)

        return lax.fori_loop(t0 + 1, t1 + 1, one_round, carry)

    def states(self, carry: Any, t: Array, tile: Tile) -> Any:
        return tile.seeds_last(carry[0])


def _draws(tile: Tile, t: Array) -> list[Array]:
    draws, found = tile.step_draws, {}
    for site, kind in enumerate(sorted({draw.kind for draw in draws}, reverse=True)):
        sizes = {i: math.prod(draw.shape) for i, draw in enumerate(draws) if draw.kind == kind}
        values = tile.streams.single(Draw(kind, (sum(sizes.values()),)), site, t)
        for (i, size), end in zip(sizes.items(), itertools.accumulate(sizes.values())):
            found[i] = values[end - size : end].reshape(*draws[i].shape, tile.seeds)
    return [found[i] for i in range(len(draws))]
