"""A base for discrete-event shortcuts, in which runs need very different amounts of work.

Stepping all runs round by round would leave most of them idle. Here a fixed number of *lanes* (the
entries of a ``vmap``) each play one run's next event in every iteration, and take a new run from a
queue when theirs ends. All of that happens in ``start``, which writes each run's value in the
recorded rounds into a table. ``advance`` only reads the table.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .lanes import put, take
from .parts import derived
from .process import Shortcut
from .random.rng import Rng
from .random.streams import Streams
from .tile import Tile
from .xla.fusion import fuse

NEVER = 2**30
MAX_RECORDED = 2**22

_NOTES = 2**21  # Of a tile, over recorded rounds, cells and seeds.
_SCRATCH_BYTES = 2**28  # Of a CPU core's lanes. An accelerator's get a fifth of its memory.
_WIDE_DRAW = 16  # Calls of the generator.
_BEGIN, _EVENT, _ROUND = range(3)  # Sites of random words.


class Lane(NamedTuple):
    """The run that an event belongs to.

    Attributes:
        cell: Its place in the ``float`` fields of the process and the shortcut.
        fresh: Whether this is its first event, so that the scratch is another run's.
    """

    cell: Array
    fresh: Array
    streams: Streams

    def rng_of_round(self, t: Array) -> Rng:
        """For one draw of one word, which depends on the round and not on the event."""
        return Rng(t, [self.streams.words(t, _ROUND)[0]])


class Event(NamedTuple):
    """What an event leaves.

    Attributes:
        notes: Pairs of a round, or ``NEVER``, and the run's value from that round on.
        spent: Whether the next event gets new random numbers, or these again.
    """

    state: Any
    scratch: Any
    notes: list[tuple[Array, Array]]
    done: Array
    spent: Any = True


class _Carry(NamedTuple):
    values: Array  # Over recorded rounds, cells and seeds.
    noted: Array
    current: Array
    scratch: Any  # Kept so that its memory is not allocated again for each tile.


class Lookahead(Shortcut):
    """Subclasses write ``begin``, ``scratch``, ``event`` and ``state_of``.

    A run's outcome is one number that changes now and then. It has a small *state*, and the use of
    its lane's large *scratch* memory. Draws must be made from ``rng.bits``.

    Attributes:
        lanes: How many runs a CPU core plays at once.
        rounds: The last round.
    """

    suits_accelerator = False  # Each event is many small launches.

    lanes: int
    rounds: np.ndarray
    record: np.ndarray = derived()  # Padded with NEVER.

    def recording(self, record: np.ndarray) -> Self:
        if len(record) >= MAX_RECORDED:
            raise ValueError(
                f"record has {len(record):,} rounds; this process can note {MAX_RECORDED - 1:,}. "
                "Record fewer."
            )
        missing = max(64, 1 << len(record).bit_length()) - len(record)
        return self.replace(record=np.pad(record, (0, missing), constant_values=NEVER))

    @property
    def tile_shape(self) -> tuple[int, int]:  # type: ignore[override]
        runs = min(128 * self.lanes, _NOTES // len(self.record))
        cells = max(1, min(8, runs // 32))
        return cells, runs // cells

    def next_recorded(self, t: Array) -> Array:
        return take(self.record, self._place(t))

    def begin(self, process: Any, rng: Rng) -> Any:
        """A seed's state before its first event, which all cells share."""
        raise NotImplementedError

    def scratch(self, process: Any) -> Any:
        raise NotImplementedError

    def event(self, process: Any, lane: Lane, state: Any, scratch: Any, rng: Rng) -> Event:
        raise NotImplementedError

    def state_of(self, values: Array) -> Any:
        """What ``observe`` reads, from the noted values."""
        raise NotImplementedError

    def start(self, tile: Tile) -> _Carry:
        process, runs, zero = tile.process, tile.cells * tile.seeds, jnp.int32(0)
        begun = _draw_and_map(lambda rng: self.begin(process, rng), tile.streams, zero, _BEGIN)
        blank = self.scratch(process)
        size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(blank))
        fitting = int(_SCRATCH_BYTES if tile.platform.is_cpu else tile.platform.memory / 5) // size
        width = max(1, min(self.lanes * tile.platform.scale, runs // 8, fitting))

        def play(run: Array, fresh: Array, count: Array, state: Any, scratch: Any) -> Event:
            cell, seed = jnp.minimum(run // tile.seeds, tile.cells - 1), run % tile.seeds
            streams = tile.select(seed).streams
            state = jax.tree.map(lambda a, b: jnp.where(fresh, take(a, seed), b), begun, state)

            def one(rng: Rng, cell: Array, fresh: Array, seed: Array, *kept: Any) -> Event:
                lane = Lane(cell, fresh, streams._replace(seed_low=seed))
                return self.event(process, lane, kept[0], kept[1], rng)

            event = _draw_and_map(
                one, streams, count, _EVENT, cell, fresh, streams.seed_low, state, scratch
            )
            after = jax.tree.map(lambda new, old: new.astype(old.dtype), event.state, state)
            return event._replace(state=after)

        def iteration(loop: tuple) -> tuple:
            issued, values, noted, run, fresh, count, *rest = loop
            state, scratch, notes, done, spent = play(run, fresh, count, *rest)
            for t, value in notes:
                place = self._place(jnp.where(run < runs, t, NEVER)) * runs + run % runs
                values, noted = put(values, place, value), put(noted, place, True)
            finished = jnp.cumsum(done, dtype=np.int32)
            run, count = fuse(
                jnp.where(done, issued + finished - 1, run), jnp.where(done, 0, count + spent)
            )
            return issued + finished[-1], values, noted, run, done, count, state, scratch

        run = jnp.arange(width, dtype=np.int32)
        state = jax.tree.map(lambda x: take(x, 0 * run), begun)
        scratch = jax.tree.map(lambda x: jnp.broadcast_to(x, (width, *x.shape)), blank)
        lanes = run, run >= 0, 0 * run, state, scratch
        values = jnp.zeros(len(self.record) * runs, jax.eval_shape(play, *lanes).notes[0][1].dtype)
        first = zero + width, values, jnp.zeros(len(values), bool), *lanes
        _, values, noted, *_, scratch = lax.while_loop(
            lambda x: x[3].min() < runs, iteration, first
        )
        values, noted = (x.reshape(-1, tile.cells, tile.seeds) for x in (values, noted))
        return _Carry(values, noted, values[0], scratch)

    def advance(self, carry: _Carry, t0: Array, t1: Array, tile: Tile) -> _Carry:
        at = self._place(t1)
        return carry._replace(current=jnp.where(carry.noted[at], carry.values[at], carry.current))

    def states(self, carry: _Carry, t: Array, tile: Tile) -> Any:
        return self.state_of(carry.current)

    def _place(self, t: Array) -> Array:
        """How many recorded rounds come before ``t``."""
        place, half = jnp.zeros_like(t), len(self.record)
        while half := half // 2:
            place += jnp.where(take(self.record, place + (half - 1)) < t, half, 0)
        return place


def _draw_and_map(function: Callable, streams: Streams, count: Array, site: int, *rest: Any) -> Any:
    """``function(rng, *rest)`` for each seed, on the ``count``-th set of its random words."""
    asked: list[tuple[int, ...]] = []

    def dry_run(*rest: Any) -> None:
        function(rng := Rng(0), *rest)
        asked.extend(draw.shape for draw in rng.draws)

    jax.eval_shape(dry_run, *jax.tree.map(lambda x: x[0], rest))
    calls = np.cumsum([0, *(-(-math.prod(shape) // 4) for shape in asked)], dtype=np.int32)
    values, axes = [], []
    for shape, first, end in zip(asked, calls, calls[1:]):
        # The lanes go last, or a long draw does, where a CPU vectorises.
        counts = count * calls[-1] + np.arange(first, end, dtype=np.int32)[:, None]
        if end - first < _WIDE_DRAW:
            words = jnp.concatenate(fuse(*streams.words(counts, site)))
            values.append(words[: math.prod(shape)].reshape(*shape, -1))
        else:
            column = streams._replace(seed_low=streams.seed_low[:, None])
            words = jnp.concatenate(fuse(*column.words(counts.T, site)), 1)
            values.append(words[:, : math.prod(shape)].reshape(-1, *shape))
        axes.append(-1 if end - first < _WIDE_DRAW else 0)
    return jax.vmap(
        lambda values, *rest: function(Rng(0, values), *rest),
        (axes, *[0] * len(rest)),
        axis_size=len(streams.seed_low),
    )(values, *rest)
