"""A one-step weighting, a block of rounds at a time: the same path, with its sums regrouped."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.loop.weightings.gains import Harmonic
from jaxcollapse.process import Shortcut
from jaxcollapse.tile import Runs, Tile
from jaxcollapse.xla.fusion import cond_in_place, dot, fuse

_SHORTEST_LEAP = 14  # Fewer rounds are quicker one by one.
_FEW_SEEDS = 512
_DEGREES = 6
_FEWEST_CELLS = 16  # With fewer, the full product is as quick.
_ROUNDING = 2**-21


class LinearBlocks(Shortcut):
    """``y += sum_k w_k u_k - loss * y``, where the sum is one matrix product for all cells.

    It is an increment because the kept fraction, ``1 - loss``, rounds to 1 in late rounds.

    Attributes:
        short: Whether there are so few rounds that, for few seeds, compiling would take longest.
    """

    short: bool = False

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        if self.short and tile.seeds <= _FEW_SEEDS:
            return tile.steps(carry, t0, t1)

        def leap(states: Any, draws: list[Array], rounds: Array, wanted: Array) -> Any:
            gains, memory = block_gains(states.memory, rounds, wanted, tile)
            natural = tile.map_cells(lambda cell: cell.contamination.natural(rounds.astype(float)))
            may_overshoot = not isinstance(tile.process.weighting, Harmonic)
            weights, loss = _weights(gains, gains * natural, wanted, may_overshoot)
            noise = tile.map_rounds(tile.process.draw_noise, rounds, draws)
            y = states.error.reshape(tile.cells, -1)
            y = _update(y, weights, loss, noise.reshape(len(rounds), -1), wanted)
            return states._replace(error=y.reshape(states.error.shape), memory=memory)

        def play(states: Any, draws: list[Array], rounds: Array, t: Array, end: Array) -> Any:
            wanted, long = (t < rounds) & (rounds <= end), end - t >= _SHORTEST_LEAP
            if tile.process.d > 1:  # Single steps would lay a vector out differently, and copy it.
                return leap(states, draws, rounds, wanted)
            states = cond_in_place(long, lambda states: leap(states, draws, rounds, wanted), states)
            return tile.play_steps(states, draws, rounds, jnp.where(long, end, t), end)

        return tile.blocks(carry, t0, t1, play)


def block_gains(memory: Any, rounds: Array, wanted: Array, tile: Tile) -> tuple[Array, Any]:
    """Gains over cells and rounds, and the new memory, which is the same for every seed."""
    gains, after = tile.map_cells(
        lambda cell, memory: cell.weighting.gains(memory, rounds.astype(float), wanted),
        jax.tree.map(lambda x: x[:, 0], memory),
    )
    return gains, jax.tree.map(
        lambda x, like: jnp.broadcast_to(x[:, None], like.shape), after, memory
    )


def _weights(gains: Array, pull: Array, wanted: Array, may_overshoot: bool) -> tuple[Array, Array]:
    """The weight of each round's noise at the last wanted round, and the loss over those wanted.

    A round keeps ``1 - pull`` of the error. Weights of unwanted rounds continue the others
    smoothly, and must be masked.
    """
    k = jnp.arange(len(wanted))
    first, last = jnp.min(jnp.where(wanted, k, len(k))), jnp.max(jnp.where(wanted, k, 0))
    # Column e adds the rounds after ends[e] up to the last, or takes away those in between.
    ends = jnp.append(k, first - 1)
    spans = (k[:, None] <= last).astype(float) - (k[:, None] <= ends)
    # A user's gain need not be finite outside the rounds that are played.
    pull = jnp.where(wanted | jnp.isfinite(pull), pull, 0)
    log_kept = dot(jnp.maximum(jnp.log1p(jnp.maximum(-pull, pull - 2)), -100), spans)
    kept, loss = jnp.exp(log_kept), -jnp.expm1(log_kept)
    if may_overshoot:
        flipped = dot((pull > 1).astype(float), spans) % 2 != 0
        kept, loss = jnp.where(flipped, -kept, kept), jnp.where(flipped, 1 + kept, loss)
    return gains * kept[:, :-1], loss[:, -1:]


def _update(y: Array, weights: Array, loss: Array, noise: Array, wanted: Array) -> Array:
    def full(y: Array) -> Array:
        return y + (dot(jnp.where(wanted, weights, 0), noise) - loss * y)

    if len(y) < _FEWEST_CELLS or len(wanted) < 4 * _DEGREES or y.dtype != np.float32:
        return full(y)

    # After the first rounds, weights are polynomials in the round to within float32's rounding.
    # Then the noise is needed only in a few combinations, which all cells share.
    powers = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, len(wanted)), _DEGREES - 1)
    basis = np.linalg.qr(powers)[0].T.astype(y.dtype)
    coefficients = dot(weights, basis.T)
    smooth = jnp.all(jnp.abs(dot(coefficients, basis) - weights) <= _ROUNDING * jnp.abs(weights))

    def by_basis(y: Array) -> Array:
        rows = [jnp.where(wanted[k], noise[k], 0) for k in range(len(wanted))]
        sums = fuse(*(sum(b * row for b, row in zip(vector, rows)) for vector in basis))
        return y + (sum(coefficients[:, j, None] * sums[j] for j in range(_DEGREES)) - loss * y)

    return cond_in_place(~smooth, full, cond_in_place(smooth, by_basis, y))
