"""A monotone coupling: one walk for each seed decides every alpha, and moves in jumps.

Give step ``i`` a uniform ``U_i``, and let it go up if ``U_i <= alpha``. Survival only grows with
alpha, so a seed has a *level*: the least alpha that has survived so far. It is enough to
follow the walk at that level. When it reaches zero, the level rises to the smallest ``U_i`` among
its down steps. Nothing was learnt about those except that they exceed the level, so they are
independent uniforms above it. That step now goes up, which puts the walk at height 2.

From height ``h`` the walk cannot reach zero in fewer than ``h`` steps, so it takes them all in
one binomial draw. It is left once the lowest surviving alpha of the sweep has a chance below 2^-64
of ever dying.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logit

from jaxcollapse.random import binomial, transforms
from jaxcollapse.tile import Tile
from jaxcollapse.xla.fusion import fuse

_LAST_CLOCK = 10**9
NEVER = 2 * _LAST_CLOCK + 1  # Still fits in an int32.


def escaped(height: Array, log_odds: Array | float) -> Array:
    """Whether a walk is too high to come down by ``height``, in all 2^64 seeds but one."""
    return height * log_odds > 64 * math.log(2)


def escape_height(alpha: float, walks: float) -> float:
    """The height above which that holds for each of several walks at once."""
    return (64 * math.log(2) + math.log(walks)) / float(logit(alpha)) if alpha > 0.5 else math.inf


class Walker(NamedTuple):
    level: Array  # As log-odds, which float32 resolves finely near 0, 1/2 and 1.
    clock: Array
    height: Array
    moves: Array

    @classmethod
    def retired(cls, seeds: int) -> "Walker":
        """One that never moves, and lets every alpha survive."""
        zeros = jnp.zeros(seeds, np.int32)
        return cls(jnp.full(seeds, -jnp.inf), zeros + NEVER, zeros, zeros)


def is_safe(walker: Walker, log_odds: Array) -> Array:
    """Whether the walk at an alpha above the level has escaped, going by what is known of it.

    From height ``h`` it returns with a chance of ``exp(-h log_odds)``. It is two steps higher than
    the walker for each down step that is an up step at that alpha, which each is with ``share``.
    """
    share = -jnp.expm1(walker.level - log_odds) / (1 + jnp.exp(-log_odds))
    downs = (walker.clock - walker.height) / 2
    gain = -downs * share * jnp.expm1(-2 * log_odds)
    return (log_odds > 0) & escaped((walker.height + 1e-9) * log_odds + gain, 1)


def move(walker: Walker, tile: Tile) -> Walker:
    """Raise the level if the walk is at zero, then try a jump."""
    level, clock, height, moves = walker
    words = fuse(*tile.streams.words(moves)[:3])
    free = clock <= _LAST_CLOCK

    gap = jnp.expm1(transforms.exponential(words[2]) / (clock // 2).astype(float))
    rise = free & (height == 0)
    level = jnp.where(rise, level + jnp.log1p(gap * (1 + jnp.exp(-level))), level)
    height = jnp.where(rise, 2, height)

    rarer = binomial.attempt(words[0], words[1], height, jax.nn.sigmoid(-jnp.abs(level)))
    ups = jnp.where(level > 0, height - rarer, rarer)
    jump = free & (rarer >= 0)
    return Walker(
        level,
        jnp.where(jump, clock + height, clock),
        jnp.where(jump, 2 * ups, height),
        moves + free,
    )
