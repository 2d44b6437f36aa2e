"""Recursions with no short matrix form: random pools, and windows.

Each does the plain step's arithmetic on the same draws, so it follows the same path. The gain comes
from laying the state out differently, and from unrolling a few rounds so that they stay in
registers.
"""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.experiments.mean.recursion import innovation
from jaxcollapse.loop.weightings.history import mean_near
from jaxcollapse.process import Shortcut
from jaxcollapse.random import alias
from jaxcollapse.tile import Runs, Tile
from jaxcollapse.xla.fusion import cond_in_place, fuse

from .blocks import block_gains, block_natural

WIDEST_WINDOW = 32

_PASS = 4  # Rounds in one fused pass. Longer ones read too many arrays at once, and are slower.


class PoolChain(Shortcut):
    """A one-step weighting in one dimension, where each run has its own natural share.

    The error is kept with cells innermost, so that one look-up in the origins' table serves all.
    """

    def start(self, tile: Tile) -> Runs:
        states = tile.start().states
        return tile.resume(states._replace(error=states.error.T))

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        origins = tile.process.mixing
        table = origins.table.T

        def play(states: Any, draws: list[Array], rounds: Array, t: Array, end: Array) -> Any:
            wanted = (t < rounds) & (rounds <= end)
            gains, memory = block_gains(states.memory, rounds, wanted, tile)
            gains = gains.T / origins.n
            noise = tile.map_rounds(tile.process.draw_noise, rounds, draws) * origins.n

            def one_pass(index: Array, y: Array) -> Array:
                for k in (index * _PASS + i for i in range(_PASS)):
                    word = draws[-1][k]
                    entry = table.at[alias.column(word, origins.size)].get(mode="promise_in_bounds")
                    natural = origins.count(word[:, None], entry)
                    y += gains[k] * innovation(y, natural, noise[k][:, None])
                return y

            first, last = ((round - rounds[0]) // _PASS for round in (t + 1, end))
            error = lax.fori_loop(first, last + 1, one_pass, states.error)
            return states._replace(error=error, memory=memory)

        return tile.blocks(carry, t0, t1, play)

    def states(self, carry: Runs, t: Array, tile: Tile) -> Any:
        return carry.states._replace(error=carry.states.error.T)


class _Window(NamedTuple):
    """The window after the last whole block, with its data oldest first."""

    data: tuple[Array, ...]
    mean: Array
    noise: Array  # Of the block that is under way.
    states: Any  # In the last recorded round.


class WindowChain(Shortcut):
    """A narrow window. A recorded round inside a block replays the block up to it."""

    def start(self, tile: Tile) -> _Window:
        states = tile.start().states
        # Round 1 is one more round of the first block, with nothing before it.
        noise = _noise(tile, jnp.int32(0)).at[0].set(states.error[0])
        zeros = jnp.zeros_like(states.error)
        data = (zeros,) * tile.process.weighting.width
        return _Window(data, zeros, noise, states._replace(memory=()))

    def advance(self, carry: _Window, t0: Array, t1: Array, tile: Tile) -> _Window:
        block = len(carry.noise)

        def whole_block(index: Array, carry: _Window) -> _Window:
            data, means = _slide(carry, index * block, tile)
            noise = _noise(tile, (index + 1) * block)
            return carry._replace(data=tuple(data), mean=means[-1], noise=noise)

        def inside(error: Array) -> Array:
            _, means = _slide(carry, t1 - t1 % block, tile, store=False)
            for k, mean in enumerate(means[:-1], 1):
                error = jnp.where(t1 % block == k, mean, error)
            return error

        carry = lax.fori_loop(t0 // block, t1 // block, whole_block, carry)
        error = cond_in_place(t1 % block > 0, inside, carry.mean)
        return carry._replace(states=carry.states._replace(error=error))


class WindowRing(Shortcut):
    """A wide window in one dimension. With rounds as its first axis, the ring is never copied."""

    tile_shape: ClassVar[tuple[int, int]] = (8, 512)

    def start(self, tile: Tile) -> Runs:
        states = tile.start().states
        return tile.resume(type(states)(*tile.process.weighting.start(states.error)))

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        def play(states: Any, draws: list[Array], rounds: Array, t: Array, end: Array) -> Any:
            noise = tile.map_rounds(tile.process.draw_noise, rounds, draws)
            natural = block_natural(rounds, rounds > 1, tile)

            def one_round(t: Array, states: Any) -> Any:
                (error, memory), k = states, t - rounds[0]
                x = error + innovation(error, natural[:, k, None], noise[k])
                return type(states)(*tile.process.weighting.slide(error, memory, x, t))

            return lax.fori_loop(t + 1, end + 1, one_round, states)

        return tile.blocks(carry, t0, t1, play)

    def states(self, carry: Runs, t: Array, tile: Tile) -> Any:
        return carry.states._replace(memory=())


def _noise(tile: Tile, after: Array) -> Array:
    draws = tile.draws(after)
    rounds = after + 1 + jnp.arange(len(draws[0]), dtype=np.int32)
    return tile.map_rounds(tile.process.draw_noise, rounds, draws)


def _slide(carry: _Window, after: Array, tile: Tile, store: bool = True) -> tuple[list, list]:
    """The window after a block, and its mean after each round."""
    data, means = list(carry.data), [carry.mean]
    t = (after + 1 + jnp.arange(len(carry.noise))).astype(float)
    synthetic = 1 - block_natural(t, t > 1, tile)
    size = jnp.minimum(t, len(data))
    size, inverse = fuse(size, 1 / size)
    synthetic = synthetic.reshape(*synthetic.shape, *[1] * (carry.mean.ndim - 1))
    for k, u in enumerate(carry.noise):
        y, oldest = means[-1], data.pop(0)
        data.append(synthetic[:, k] * y + u)
        if k < len(data) or len(data) > len(carry.noise):  # It may still be growing.
            oldest = jnp.where(t[k] <= len(data), y, oldest)
        if k + 1 < len(carry.noise):
            means.append(y + (data[-1] - oldest) * inverse[k])
        else:  # Summed afresh, or rounding would drift.
            means.append(mean_near(y, _sum(data), size[k]))
        if store and (k + 1) % _PASS == 0:
            new = slice(-_PASS, None)
            means[-1], *data[new] = fuse(means[-1], *data[new])
    return data, means[1:]


def _sum(terms: list[Array]) -> Array:
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]
