"""One walk for each seed that decides every alpha, in jumps.

Give step ``i`` a uniform ``U_i``, and let it go up if ``U_i <= alpha``. Survival only grows with
alpha, so a seed has a *critical level*: the least alpha that has survived so far. It is enough to
follow the walk at that level. When it reaches zero, the level rises to the smallest ``U_i`` among
its down steps. Nothing was learnt about those except that they exceed the level, so they are
independent uniforms above it. That step now goes up, which puts the walk at height 2.

From height ``h`` the walk cannot reach zero in fewer than ``h`` steps, so it takes them all in
one binomial draw. A walk that has climbed so high that its chance of ever returning is below 2^-64
is left there. The cost is the same for any number of alphas.
"""

import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logit

from .. import lanes
from ..fusion import together
from ..process import Shortcut
from ..random import binomial, transforms
from ..tile import Tile

_LAST_CLOCK = 10**9  # Twice this still fits in an int32.


def escaped(height: Array, log_odds: Array | float) -> Array:
    """Whether a walk is too high to come down by ``height``, in all 2^64 seeds but one."""
    return height * log_odds > 64 * math.log(2)


def escape_height(alpha: float, walks: float) -> float:
    """The height above which that holds for each of several walks at once."""
    return (64 * math.log(2) + math.log(walks)) / float(logit(alpha)) if alpha > 0.5 else math.inf


class Survival(NamedTuple):
    alive: Array


class _Walker(NamedTuple):
    level: Array  # As log-odds, which float32 resolves finely near 0, 1/2 and 1.
    clock: Array
    height: Array
    moves: Array


class CriticalWalk(Shortcut):
    tile_shape: ClassVar[tuple[int, int]] = (64, 32768)

    log_odds: float

    def start(self, tile: Tile) -> _Walker:
        word = tile.streams.words(0)[0]
        level = transforms.exponential(~word) - transforms.exponential(word)
        one = jnp.ones(tile.seeds, np.int32)
        return _Walker(level, one, one, one)

    def advance(self, carry: _Walker, t0: Array, t1: Array, tile: Tile) -> _Walker:
        def pending(walker: _Walker) -> Array:
            undecided = (walker.level <= jnp.max(self.log_odds)) & ~escaped(
                walker.height, walker.level
            )
            return undecided & (walker.clock <= t1)

        return lanes.serve(pending, lambda w, part: _move(w, t1, part), carry, tile, width=128)

    def states(self, carry: _Walker, t: Array, tile: Tile) -> Survival:
        return Survival(carry.level <= jnp.asarray(self.log_odds)[:, None])


def _move(walker: _Walker, t: Array, tile: Tile) -> _Walker:
    """Raise the level if the walk is at zero, then try a jump.

    Jumps may pass round ``t``, as they leave the level alone. A rise after ``t`` has to wait.
    """
    level, clock, height, moves = walker
    words = together(*tile.streams.words(moves)[:3])
    free = ((height > 0) | (clock <= t)) & (clock <= _LAST_CLOCK)

    gap = jnp.expm1(transforms.exponential(words[2]) / (clock // 2).astype(float))
    rise = free & (height == 0)
    level = jnp.where(rise, level + jnp.log1p(gap * (1 + jnp.exp(-level))), level)
    height = jnp.where(rise, 2, height)

    rarer = binomial.attempt(words[0], words[1], height, jax.nn.sigmoid(-jnp.abs(level)))
    ups = jnp.where(level > 0, height - rarer, rarer)
    jump = free & (rarer >= 0)
    return _Walker(
        level,
        jnp.where(jump, clock + height, clock),
        jnp.where(jump, 2 * ups, height),
        moves + free,
    )
