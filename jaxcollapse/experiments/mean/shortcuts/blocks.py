"""A one-step weighting, a block of rounds at a time.

The recursion is linear, so the error after a block is a multiple of the error before it, plus a
weighted sum of the block's noise. Cells share that noise, which makes the sums of all cells one
matrix product. It is the plain step's path on the same draws, with its sums regrouped.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxcollapse.experiments.mean.recursion import earlier_round
from jaxcollapse.process import Shortcut
from jaxcollapse.tile import Runs, Tile
from jaxcollapse.xla.fusion import cond_in_place

_SHORTEST_LEAP = 14  # Fewer rounds are quicker one by one.
_FEW_SEEDS = 512


class LinearBlocks(Shortcut):
    """``y += sum_k w_k u_k - loss * y``, where the sum is one matrix product for all cells.

    It is an increment because the kept fraction, ``1 - loss``, rounds to 1 in late rounds.

    Attributes:
        short: Whether there are so few rounds that, for few seeds, compiling would take longest.
    """

    short: bool = False

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        if tile.unrolled or self._is_brief(tile):
            return tile.steps(carry, t0, t1)

        def leap(states: Any, draws: list[Array], rounds: Array, wanted: Array) -> Any:
            gains, memory = block_gains(states.memory, rounds, wanted, tile)
            rows = gains.T, block_natural(rounds, wanted, tile).T
            loss, weights = lax.scan(earlier_round, 0 * gains[:, 0], rows, reverse=True)
            noise = tile.map_rounds(tile.process.draw_noise, rounds, draws).reshape(len(rounds), -1)
            y = states.error.reshape(tile.cells, -1)
            y += jnp.dot(weights.T, noise) - loss[:, None] * y
            return states._replace(error=y.reshape(states.error.shape), memory=memory)

        def play(states: Any, draws: list[Array], rounds: Array, t: Array, end: Array) -> Any:
            wanted, long = (t < rounds) & (rounds <= end), end - t >= _SHORTEST_LEAP
            if tile.process.d > 1:  # Single steps would lay a vector out differently, and copy it.
                return leap(states, draws, rounds, wanted)
            states = cond_in_place(long, lambda states: leap(states, draws, rounds, wanted), states)
            return tile.play_steps(states, draws, rounds, jnp.where(long, end, t), end)

        return tile.blocks(carry, t0, t1, play)

    def _is_brief(self, tile: Tile) -> bool:
        return self.short and tile.seeds <= _FEW_SEEDS


def block_gains(memory: Any, rounds: Array, wanted: Array, tile: Tile) -> tuple[Array, Any]:
    """Gains over cells and rounds, 0 unless wanted, and the new memory, which seeds share."""
    gains, after = tile.map_cells(
        lambda cell, memory: cell.weighting.gains(memory, rounds.astype(float), wanted),
        jax.tree.map(lambda x: x[:, 0], memory),
    )
    return jnp.where(wanted, gains, 0), jax.tree.map(
        lambda x, like: jnp.broadcast_to(x[:, None], like.shape), after, memory
    )


def block_natural(rounds: Array, wanted: Array, tile: Tile) -> Array:
    """Natural fractions likewise. A user's schedule need not be finite in the other rounds."""
    natural = tile.map_cells(lambda cell: cell.contamination.natural(rounds.astype(float)))
    return jnp.where(wanted, natural, 0)
