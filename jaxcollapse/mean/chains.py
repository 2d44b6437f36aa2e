"""Recursions with no short matrix form, unrolled over a block so that they stay in registers.

Both follow the same path as the plain step.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..fusion import together, when
from ..process import Shortcut
from ..random import alias
from ..tile import Runs, Tile
from .blocks import block_gains

WIDEST_WINDOW = 32


class PoolChain(Shortcut):
    """A one-step weighting in one dimension, where each run has its own natural share.

    Cells go innermost, so that one look-up in the origins' table serves them all.
    """

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        origins = tile.process.mixing
        table = origins.table.T

        def leap(states: Any, draws: list[Array], rounds: Array, wanted: Array) -> Any:
            gains, memory = block_gains(states.memory, rounds, wanted, tile)
            gains = jnp.where(wanted, gains, 0).T
            noise = tile.map_rounds(tile.process.draw_noise, rounds, draws)[:, 0]
            y = states.error[:, 0].T
            for gain, u, word in zip(gains, noise, draws[-1]):
                entry = table.at[alias.column(word, len(table))].get(mode="promise_in_bounds")
                y += gain * (u[:, None] - origins.share(word[:, None], entry) * y)
            return states._replace(error=y.T[:, None], memory=memory)

        return tile.steps(carry, t0, t1, leap)


class _Window(NamedTuple):
    """The data of the last rounds, oldest first, as they stood after the last whole block."""

    data: tuple[Array, ...]
    noise: Array  # Of the block that is under way.
    states: Any  # At the last stop.


class WindowChain(Shortcut):
    """A narrow window. A stop inside a block replays the block up to it."""

    def start(self, tile: Tile) -> _Window:
        states, draws = tile.start()
        # Round 1 is one more round of the first block, with nothing before it.
        noise = _noise(tile, jnp.int32(0), draws).at[0].set(states.error[0])
        data = (jnp.zeros_like(states.error),) * tile.process.weighting.width
        return _Window(data, noise, states._replace(memory=()))

    def advance(self, carry: _Window, t0: Array, t1: Array, tile: Tile) -> _Window:
        block = len(carry.noise)

        def whole_block(index: Array, carry: _Window) -> _Window:
            data = together(*_slide(carry, index * block, tile)[0])
            after = (index + 1) * block
            return carry._replace(
                data=data, noise=_noise(tile, after, tile.resume(None, after).draws)
            )

        def inside(_: Array) -> Array:
            rounds = t1 % block
            return sum(
                jnp.where(rounds == k, total, 0)
                for k, total in enumerate(_slide(carry, t1 - rounds, tile)[1], 1)
            )

        carry = lax.fori_loop(t0 // block, t1 // block, whole_block, carry)
        total = when(t1 % block > 0, inside, sum(carry.data))
        error = total / jnp.minimum(t1, len(carry.data))
        return carry._replace(states=carry.states._replace(error=error))


def _noise(tile: Tile, after: Array, draws: list[Array]) -> Array:
    rounds = after + 1 + jnp.arange(len(draws[0]), dtype=np.int32)
    return tile.map_rounds(tile.process.draw_noise, rounds, draws)


def _slide(carry: _Window, after: Array, tile: Tile) -> tuple[list[Array], list[Array]]:
    """The window after a block, and its sum after each round. Each block sums it afresh."""
    data = list(carry.data)
    t = (after + 1 + jnp.arange(len(carry.noise))).astype(float)
    synthetic = 1 - tile.map_cells(lambda cell: cell.contamination.natural(jnp.maximum(t, 2)))
    feedback = synthetic / jnp.clip(t - 1, 1, len(data))
    totals: list[Any] = [sum(data)]
    for k, u in enumerate(carry.noise):
        data.append(feedback[:, k, None, None] * totals[-1] + u)
        totals.append((totals[-1] - data.pop(0)) + data[-1])
    return data, totals[1:]
