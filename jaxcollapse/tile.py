"""A batch of cells and seeds inside a kernel, and the plain way to advance it.

Arrays over a tile have cells on their first axis and seeds on their last, where CPUs vectorise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .random.rng import Rng
from .random.streams import Draw, Streams
from .random.unrolled import UnrolledDraws
from .runs import start_run, step_run
from .xla import simd, unrolled
from .xla.fusion import cells_innermost, cond_in_place, opaque_zero
from .xla.hardware import Platform

BLOCK = 32
"""Rounds whose random numbers are drawn together. Blocks end on multiples of it."""

_BLOCK_WORDS = 2**15
_LARGE_LEAF = 16


class ShapeSpec(NamedTuple):
    """What one run of a process draws and keeps, and how a tile plays many runs.

    Attributes:
        batching: ``vmap`` is JAX's own. On a CPU, ``lanes`` is ``xla.simd``'s, for small arrays.
            Large ones take ``vmap`` over a ``few`` seeds, or with LAPACK, ``turns`` in a loop.
        drawn_together: The most words in a block of a seed's draws, if four rounds' are no more.
        unroll: How many rounds an accelerator plays in one launch: see ``xla.unrolled``.
    """

    start_draws: tuple[Draw, ...]
    step_draws: tuple[Draw, ...]
    state: Any
    batching: Literal["vmap", "lanes", "few", "turns"] = "vmap"
    drawn_together: int = _BLOCK_WORDS
    unroll: int = 1

    @property
    def words_per_round(self) -> int:
        return sum(math.prod(draw.shape) for draw in self.step_draws)

    @property
    def block(self) -> int:
        """Large draws are made for fewer rounds at a time."""
        words = self.words_per_round
        return next((b for b in (BLOCK, 16, 8) if b * words <= self.drawn_together), 4)


class Runs(NamedTuple):
    """The plain carry: every state, and the draws of the block that follows round ``after``.

    An unrolled tile keeps no draws, since making them again costs less than storing them.
    """

    states: Any
    draws: list[Array]
    after: Array


Play = Callable[[Any, list[Array], Array, Array, Array], Any]


@dataclass(frozen=True)
class Tile:
    """Cells and seeds that advance together.

    Attributes:
        process: The process, with one entry per cell in each ``float`` field.
        streams: The seeds' random numbers.
        cells: The number of cells.
        platform: The kind of device that the kernel is for.
        spec: The shapes of one run's state and draws.

    Example:
        The engine hands one to each method of a ``jc.Shortcut``. This one draws a word a seed:

        >>> import jaxcollapse as jc
        >>> class Once(jc.Shortcut):
        ...     def start(self, tile):
        ...         words = tile.streams.words(0)[0]
        ...         return words[None, :].repeat(tile.cells, 0)
    """

    process: Any
    streams: Streams
    cells: int
    platform: Platform
    spec: ShapeSpec
    _batched: list[Array]  # The fields that differ between cells.
    _cell: Callable[[list[Array]], Any]  # One cell's process, from its entry in each of those.

    @property
    def seeds(self) -> int:
        return len(self.streams.seed_low)

    @property
    def step_draws(self) -> tuple[Draw, ...]:
        """What ``step`` asks of its ``rng``, in order."""
        return self.spec.step_draws

    @property
    def block(self) -> int:
        """The rounds in a block of draws."""
        return self.spec.block

    @property
    def unrolled(self) -> bool:
        """Whether ``steps`` keeps the state in an accelerator's registers for many rounds."""
        return self.spec.unroll > 1

    @property
    def only_cell(self) -> Any:
        """The process with plain fields, for a shortcut whose ``tile_shape`` allows one cell."""
        return self._cell([x.squeeze(0) for x in self._batched])

    def map_cells(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """``function(process, *arguments)`` for each cell, along the first axis."""
        if self.cells == 1 and not self.platform.is_cpu:
            # XLA does not fuse across the reshapes that an axis of length 1 would bring.
            result = function(self.only_cell, *jax.tree.map(lambda x: x[0], arguments))
            return jax.tree.map(lambda x: jnp.asarray(x)[None], result)
        return jax.vmap(
            lambda fields, *rest: function(self._cell(fields), *rest), axis_size=self.cells
        )(self._batched, *arguments)

    def map_runs(
        self,
        function: Callable[..., Any],
        states: Any,
        draws: Sequence[Array],
        axes: Any = -1,
    ) -> Any:
        """``function(process, state, draws)`` for each run. Cells share the draws."""
        if self.spec.batching == "turns":
            return self._in_turn(function, states, draws, axes)

        def cell(process: Any, states: Any) -> Any:
            run = partial(function, process)
            if self.spec.batching == "lanes":
                return simd.vmap(run, self.seeds)(states, draws)
            return jax.vmap(run, (axes, -1), axes, axis_size=self.seeds)(states, draws)

        return self.map_cells(cell, states)

    def map_rounds(self, function: Callable[[Rng], Any], rounds: Array, draws: list[Array]) -> Any:
        """``function(rng)`` for each round of a block (first axis) and each seed (last axis)."""

        def one_round(t: Array, draws: list[Array]) -> Any:
            return jax.vmap(lambda draws: function(Rng(t, draws)), -1, -1, axis_size=self.seeds)(
                draws
            )

        return jax.vmap(one_round)(rounds, draws)

    def select(self, seeds: Array) -> "Tile":
        """The tile of the seeds at some positions in this one."""
        return replace(self, streams=self.streams._replace(seed_low=self.streams.seed_low[seeds]))

    def start(self) -> Runs:
        """Play ``start`` in every run."""
        draws = [self.streams.first(d, site) for site, d in enumerate(self.spec.start_draws)]
        states = self.map_runs(
            lambda process, _, draws: start_run(process, draws, self.spec.state),
            None,
            draws,
        )
        return self.resume(self.laid_out(states))

    def resume(self, states: Any) -> Runs:
        """The plain carry for some states, with nothing drawn yet."""
        blank = [] if self.unrolled else list(map(jnp.zeros_like, self.draws(jnp.int32(0))))
        return Runs(states, blank, jnp.int32(-1))

    def draws(self, after: Array) -> list[Array]:
        """What ``step`` draws in the block that follows round ``after``, over rounds and seeds."""
        block, draws = self.spec.block, self.spec.step_draws
        return [self.streams.block(draw, site, after, block) for site, draw in enumerate(draws)]

    @jax.named_scope("blocks")
    def blocks(self, runs: Runs, t0: Array, t1: Array, play: Play) -> Runs:
        """Go from round ``t0`` to ``t1`` a block at a time, drawing what ``step`` would.

        ``play(states, draws, rounds, t, end)`` returns the states after round ``end`` from those
        after round ``t``. It gets the whole block's round numbers, and each draw for them all.
        """
        block = self.spec.block

        def within_block(loop: tuple[Array, Runs]) -> tuple[Array, Runs]:
            t, (states, draws, drawn) = loop
            after = t - t % block
            end = jnp.minimum(after + block, t1)
            rounds = after + 1 + jnp.arange(block, dtype=np.int32)
            if self.unrolled:
                return end, Runs(play(states, self.draws(after), rounds, t, end), [], after)
            draws = cond_in_place(drawn != after, lambda _: self.draws(after), draws)
            return end, Runs(play(states, draws, rounds, t, end), draws, after)

        return lax.while_loop(lambda loop: loop[0] < t1, within_block, (t0, runs))[1]

    def laid_out(self, states: Any) -> Any:
        """The same arrays, in the order in memory that ``steps`` keeps them in."""
        return cells_innermost(states) if self.unrolled else states

    def arrange(self, states: Any) -> Any:
        """States as ``step`` takes them: large arrays have their seeds right after their cells.

        vmap puts seeds first in order to index an array, so writing to one of its entries would
        otherwise transpose all of it in every round.
        """
        return jax.tree.map(lambda x, axis: jnp.moveaxis(x, -1, axis + 1), states, self._axes)

    def seeds_last(self, states: Any) -> Any:
        """Undo ``arrange``."""
        return jax.tree.map(lambda x, axis: jnp.moveaxis(x, axis + 1, -1), states, self._axes)

    def step(self, states: Any, t: Array, draws: Sequence[Array]) -> Any:
        """Play round ``t`` on the given draws, in states that are ``arrange``d."""

        def one_run(process: Any, state: Any, draws: Sequence[Array]) -> Any:
            return step_run(process, state, t, draws, self.spec.state)

        return self.map_runs(one_run, states, draws, self._axes)

    def steps(self, runs: Runs, t0: Array, t1: Array) -> Runs:
        """Play ``step`` in every run, for the rounds after ``t0`` up to ``t1``."""
        if self.unrolled:
            return runs._replace(states=self._unrolled_steps(runs.states, t0, t1))
        return self.blocks(runs, t0, t1, self.play_steps)

    def play_steps(
        self, states: Any, draws: list[Array], rounds: Array, t0: Array, t1: Array
    ) -> Any:
        """The plain way to play part of a block."""

        def one_round(t: Array, states: Any) -> Any:
            drawn = [draw[t - rounds[0]] for draw in draws]
            if self.spec.batching == "lanes":  # A slice that is fused with more does not vectorise.
                drawn = lax.optimization_barrier(drawn)
            return self.step(states, t, drawn)

        def play(states: Any) -> Any:
            with jax.named_scope("rounds"):
                states = lax.fori_loop(t0 + 1, t1 + 1, one_round, self.arrange(states))
            return self.seeds_last(states)

        return cond_in_place(t0 < t1, play, states)

    def _unrolled_steps(self, states: Any, t0: Array, t1: Array) -> Any:
        # Giving each cell or seed its own copy of t keeps the work on it in the fusion.
        def step_seeds(process: Any, states: Any, t: Array, draws: list[Array]) -> Any:
            run = partial(step_run, process, like=self.spec.state)
            axes = -1, -1 if t.ndim else None, -1
            return jax.vmap(run, axes, -1, axis_size=self.seeds)(states, t, draws)

        def step(states: Any, draws: list[Array], t: Array) -> Any:
            if self.cells > 1:
                t += opaque_zero((self.cells,), np.int32)
                return self.map_cells(step_seeds, states, t, draws)
            t += opaque_zero((self.seeds,), np.int32)
            return step_seeds(self.only_cell, states, t, draws)

        draws = UnrolledDraws(self.streams, self.step_draws, self.block, self.cells)
        advance = partial(
            unrolled.advance, step, draws=draws.of_block, block=self.spec.unroll, t0=t0, t1=t1
        )
        if self.cells > 1:
            return advance(states, lay_out=cells_innermost)
        return self.map_cells(lambda _, states: advance(states), states)

    def _in_turn(self, function: Callable[..., Any], states: Any, draws: Any, axes: Any) -> Any:
        def move(tree: Any, how: Callable[[Array, int], Array]) -> Any:
            return jax.tree.map(lambda axis, x: jax.tree.map(lambda x: how(x, axis), x), axes, tree)

        def cell(fields: list[Array], states: Any) -> Any:
            inputs = move(states, lambda x, axis: jnp.moveaxis(x, axis, 0)), by_seed
            results = lax.map(lambda run: function(self._cell(fields), *run[0]), (inputs, seeds))
            return move(results, lambda x, axis: jnp.moveaxis(x, 0, axis))

        by_seed, seeds = [jnp.moveaxis(x, -1, 0) for x in draws], self.streams.seed_low
        return lax.map(lambda x: cell(*x[:2]), (self._batched, states, jnp.arange(self.cells)))

    @property
    def _axes(self) -> Any:
        large = math.inf if self.spec.batching == "lanes" else _LARGE_LEAF
        return jax.tree.map(lambda x: 0 if x.size >= large else x.ndim, self.spec.state)
