"""The loop's plain step on the same random numbers, laid out for a CPU to vectorise over examples.

A tile keeps its seeds on the last axis, but ``vmap`` moves them to the front as soon as a fit meets
an array of examples. Every round would then transpose its draws, once for each cell. Here they are
made with seeds first.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcollapse.process import Shortcut
from jaxcollapse.random.streams import Draw
from jaxcollapse.random.transforms import normal_pair
from jaxcollapse.runs import step_run
from jaxcollapse.tile import Tile
from jaxcollapse.xla.fusion import cond_in_place

FEWEST = 32
"""With fewer examples a round, loops over them are too short to gain."""

_GROUP = 4  # The rounds that one call of Philox serves.
_SHORT = 4096  # A vectorised running sum of this many numbers is right to about 1e-6.


class SeedsFirst(Shortcut):
    rows: int  # The most examples that a fit sees.

    @property
    def short_sums(self) -> bool:  # type: ignore[override]
        return self.rows <= _SHORT

    def start(self, tile: Tile) -> Any:
        runs = tile.start()
        if not _serves(tile):
            return runs
        return _moved(runs.states, -1, 1), _draws(tile, jnp.int32(0))

    def advance(self, carry: Any, t0: Array, t1: Array, tile: Tile) -> Any:
        def one_round(t: Array, carry: Any) -> Any:
            (states, draws), (group, place) = carry, divmod(t - 1, _GROUP)
            draws = cond_in_place(place == 0, lambda _: _draws(tile, group), draws)

            def cell(process: Any, states: Any) -> Any:
                run = partial(step_run, process, like=tile.spec.state)
                return jax.vmap(run, (0, None, 0))(states, t, [x[place] for x in draws])

            return tile.map_cells(cell, states), draws

        if not _serves(tile):
            return super().advance(carry, t0, t1, tile)
        return lax.fori_loop(t0 + 1, t1 + 1, one_round, carry)

    def states(self, carry: Any, t: Array, tile: Tile) -> Any:
        return _moved(carry[0], 1, -1) if _serves(tile) else super().states(carry, t, tile)


def _serves(tile: Tile) -> bool:
    plain = all(draw.mix is None and math.prod(draw.shape) for draw in tile.step_draws)
    return tile.platform.is_cpu and plain and not tile.spec.lapack_steps


def _moved(states: Any, source: int, destination: int) -> Any:
    return jax.tree.map(lambda x: jnp.moveaxis(x, source, destination), states)


def _draws(tile: Tile, group: Array) -> list[Array]:
    """What ``Streams.block`` gives for a group of rounds, over (round, seed, the draw's shape)."""
    streams = tile.streams._replace(seed_low=tile.streams.seed_low[:, None, None])

    def one(site: int, draw: Draw) -> Array:
        flat = Draw("bits", (math.prod(draw.shape),))
        words = [x.ravel() for x in streams.group(flat, site, group)]
        if draw.kind == "bits":
            values = jnp.stack(words)
        else:
            values = normal_pair(jnp.stack(words[::2]), jnp.stack(words[1::2]), axis=1)
        return lax.optimization_barrier(values).reshape(_GROUP, tile.seeds, *draw.shape)

    return [one(site, draw) for site, draw in enumerate(tile.step_draws)]
