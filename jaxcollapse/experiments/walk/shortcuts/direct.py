"""The walk's first steps, played directly for every alpha, and then the jumps of ``coupling``.

Early on a jump is only a step or two, and costs as much as fifty. So all walks play the first
``DIRECT_STEPS`` on shared uniforms, which kills most of them or takes them too high to return. For
a seed with an undecided walk, the least alpha that survives those same uniforms starts the coupled
walk. Both phases run ahead of the recorded rounds, and note the round in which each walk dies.
"""

from itertools import chain
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import lanes
from jaxcollapse.process import Shortcut, Switch
from jaxcollapse.random import transforms
from jaxcollapse.tile import Tile
from jaxcollapse.xla.fusion import cond_in_place, fuse

from .coupling import NEVER, Walker, escaped, is_safe, move

DIRECT_STEPS = 128

_SITE = 1  # Of the direct steps' words. A call of the generator serves four steps.
_LEVEL_BITS = 24  # As fine as float32 is near 1/2.
_LONGEST_STRIDE = 2**22


class Survival(NamedTuple):
    alive: Array


class _Walks(NamedTuple):
    walker: Walker
    deaths: Array  # Over cells and seeds.


class FastWalk(Shortcut):
    tile_shape: ClassVar[tuple[int, int]] = (128, 8192)

    log_odds: float
    rounds: np.ndarray
    short: bool  # Whether the direct steps are all, and the rest need not be compiled.

    def start(self, tile: Tile) -> _Walks:
        def four_steps(group: Array, heights: Array) -> Array:
            """A dead walk keeps falling, which counts the steps since its death."""
            draws = fuse(*map(transforms.uniform, tile.streams.words(group, _SITE)))
            for k, draw in enumerate(draws):
                alive = heights > (jnp.where(group == 0, -1, 0) if k == 0 else 0)
                heights += jnp.where(alive & (draw < tile.process.alpha[:, None]), 1, -1)
            return heights

        groups = jnp.int32(jnp.minimum(self.rounds + 3, DIRECT_STEPS) // 4)
        heights = jnp.zeros((tile.cells, tile.seeds), np.int32)
        heights = lax.fori_loop(0, groups, four_steps, heights)
        deaths = jnp.where(heights > 0, NEVER, (4 * groups + heights).clip(1))
        walker = Walker.retired(tile.seeds)
        if not self.short:
            undecided = jnp.any((heights > 0) & ~escaped(heights, self._by_cell), 0)
            walker = walker._replace(clock=jnp.where(undecided, 0, walker.clock))
            walker = lanes.serve(lambda w: w.clock == 0, _least_survivor, walker, tile, width=128)
        return _Walks(walker, deaths)

    def advance(self, carry: _Walks, t0: Array, t1: Array, tile: Tile) -> _Walks:
        if self.short:
            return carry

        def pending(walks: _Walks) -> Array:
            return walks.walker.clock <= goal

        def work(walks: _Walks, part: Tile) -> _Walks:
            walker = move(walks.walker, part)
            beaten = walker.level > self._by_cell
            deaths = jnp.minimum(walks.deaths, jnp.where(beaten, walks.walker.clock, NEVER))
            lowest = jnp.where(beaten, jnp.inf, self._by_cell).min(0)
            clock = jnp.where(is_safe(walker, lowest), NEVER, walker.clock)
            return _Walks(walker._replace(clock=clock), deaths)

        goal = self._goal(t1)
        return cond_in_place(
            goal > self._goal(t0),
            lambda walks: lanes.serve(pending, work, walks, tile, width=128),
            carry,
        )

    def states(self, carry: _Walks, t: Array, tile: Tile) -> Survival:
        return Survival(t < carry.deaths)

    def switch(self, carry: _Walks, tile: Tile) -> Switch:
        return Switch((Survival(jnp.bool(True)), Survival(jnp.bool(False))), carry.deaths)

    @property
    def _by_cell(self) -> Array:
        return jnp.asarray(self.log_odds)[:, None]

    def _goal(self, t: Array) -> Array:
        """How far ahead the walks are known at round ``t``. Few goals leave few idle lanes."""
        stride = jnp.where(t <= 2**16, 2**16, _LONGEST_STRIDE)
        return jnp.where(t <= DIRECT_STEPS, 0, jnp.minimum(-(-t // stride) * stride, self.rounds))


def _least_survivor(walker: Walker, tile: Tile) -> Walker:
    """The least alpha that survives the direct steps, by bisection, and the walk's height there."""
    groups = np.arange(DIRECT_STEPS // 4, dtype=np.int32)[:, None]
    words = fuse(*tile.streams.words(groups, _SITE))

    def halve(i: Array, loop: tuple[Array, Array]) -> tuple[Array, Array]:
        lower = loop[0] - (np.uint32(2**31) >> jnp.uint32(i))
        ups, lowest = jnp.zeros_like(walker.clock), jnp.ones_like(walker.clock)
        for t, word in enumerate(chain.from_iterable(zip(*words)), 1):
            ups = jnp.where(word <= lower, ups + 1, ups)
            if t == 1 or t % 2 == 0:  # It can only reach zero in an even step.
                lowest = jnp.minimum(lowest, ups - t // 2)
        (height,) = fuse(jnp.where(lowest > 0, 2 * ups - DIRECT_STEPS, 0))
        return jnp.where(height > 0, lower, loop[0]), jnp.where(height > 0, height, loop[1])

    top = jnp.full(tile.seeds, 2**32 - 1, np.uint32), jnp.full_like(walker.clock, DIRECT_STEPS)
    word, height = lax.fori_loop(0, _LEVEL_BITS, halve, top)
    level = transforms.exponential(~word) - transforms.exponential(word)
    return Walker(level, jnp.full_like(height, DIRECT_STEPS), height, walker.moves)
