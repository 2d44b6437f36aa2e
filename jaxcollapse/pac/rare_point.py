"""Repeated ERM on three points, following only the examples that can matter.

Round 0 sorts the seeds. One that saw -1 and 0 is right for ever. One that saw just -1 and +1 can
only be wrong at 0, until the right labels there catch up with the wrong ones; for it, only the
examples at 0 are drawn, with geometric gaps between them. The few other seeds play every round.
"""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import lanes
from ..process import Shortcut
from ..random import transforms
from ..tile import Tile
from .exact import three_point_rest
from .three_point import MINUS, PLUS, TRUTH, WRONG_AT_ZERO, ZERO

_EVENTS = 32  # Examples at 0 that are drawn together.
_LOOK_AHEAD = 1024  # Rounds that a seed runs past a stop, so that it is seldom fetched again.
_NEVER = 2**30
_IMPOSSIBLE = 2.0**-64  # Rarer than any one seed.


class Model(NamedTuple):
    model: Array


class _Race(NamedTuple):
    """The wrong labels at 0 against the right ones. The first three are over cells and seeds."""

    lead: Array  # Wrong minus right after the used batches, had the model stayed wrong.
    lost: Array  # The round from which the model is right for ever.
    lead_at_stop: Array | None  # Kept for random ties, which are redrawn in every round.
    batches: Array  # How many batches of examples at 0 are used up.
    round: Array  # Where the last example of those lies.
    slot: Array
    reached: Array  # The model is known up to this round.


class _Plain(NamedTuple):
    states: Any
    reached: Array


class _Carry(NamedTuple):
    race: _Race
    plain: _Plain | None


class RarePoint(Shortcut):
    tile_shape: ClassVar[tuple[int, int]] = (32, 4096)

    mean_gap: np.ndarray
    rounds: np.ndarray
    has_plain: bool

    @classmethod
    def build(cls, n: int, mass: np.ndarray, rounds: int) -> Self:
        possible = three_point_rest(n, float(mass)) > _IMPOSSIBLE
        return cls(np.array(-1 / math.log1p(-mass)), np.array(rounds), possible)

    def start(self, tile: Tile) -> _Carry:
        states = tile.start().states
        seen = states.evidence.seen[0]
        racing, settled = seen == MINUS | PLUS, seen & (MINUS | ZERO) == MINUS | ZERO
        zeros = jnp.zeros(tile.seeds, np.int32)
        lost = jnp.broadcast_to(jnp.where(racing, zeros + _NEVER, 0), states.model.shape)
        last_slot = jnp.full(tile.seeds, tile.process.n - 1, float)
        at_stop = jnp.ones_like(lost) if tile.process.ties == "random" else None
        reached = jnp.where(racing, zeros, _NEVER)
        race = _Race(jnp.zeros_like(lost), lost, at_stop, zeros, zeros, last_slot, reached)
        plain = _Plain(states, jnp.where(racing | settled, _NEVER, zeros))
        return _Carry(race, plain if self.has_plain else None)

    def advance(self, carry: _Carry, t0: Array, t1: Array, tile: Tile) -> _Carry:
        goal = t1
        if carry.race.lead_at_stop is None:
            goal = jnp.minimum(self.rounds, -(-t1 // _LOOK_AHEAD) * _LOOK_AHEAD)
        race = lanes.serve(
            lambda race: race.reached < goal,
            lambda race, part: self._run_race(race, t1, part),
            carry.race,
            tile,
            share=16,
        )
        if carry.plain is None:
            return _Carry(race, None)

        def play(plain: _Plain, part: Tile) -> _Plain:
            states = part.steps(part.resume(plain.states, t0), t0, t1).states
            return _Plain(states, jnp.full_like(plain.reached, t1))

        plain = lanes.serve(lambda plain: plain.reached < t1, play, carry.plain, tile, share=256)
        return _Carry(race, plain)

    def states(self, carry: _Carry, t: Array, tile: Tile) -> Model:
        race = carry.race
        wrong = t < race.lost
        if race.lead_at_stop is not None:
            wrong &= race.lead_at_stop > _losing_lead(t, tile)
        model = jnp.where(wrong, WRONG_AT_ZERO, jnp.int32(TRUTH))
        if carry.plain is not None:
            model = jnp.where(carry.plain.reached < _NEVER, carry.plain.states.model, model)
        return Model(model)

    def _next_examples(self, race: _Race, tile: Tile) -> tuple[Array, Array, Array]:
        """The rounds, slots and origin draws of each seed's next batch of examples at 0."""
        n, calls = tile.process.n, _EVENTS // 2
        words = tile.streams.words(race.batches * calls + jnp.arange(calls)[:, None])
        gap_words, origin_words = jnp.concatenate(words[:2]), jnp.concatenate(words[2:])
        gaps = jnp.floor(transforms.exponential(gap_words) * self.mean_gap) + 1
        running = jnp.dot(np.tri(_EVENTS, dtype=gaps.dtype), gaps, precision=lax.Precision.HIGHEST)
        slots = race.slot + running
        ahead = jnp.floor((slots + 0.5) / n)
        rounds = jnp.minimum(race.round + jnp.minimum(ahead, _NEVER - 64).astype(np.int32), _NEVER)
        return rounds, jnp.clip(slots - ahead * n, 0, n - 1), transforms.uniform(origin_words)

    def _run_race(self, race: _Race, stop: Array, tile: Tile) -> _Race:
        """Count one batch of examples at 0. The model changes only between rounds."""
        rounds, slots, origins = lax.optimization_barrier(self._next_examples(race, tile))
        previous = jnp.concatenate([race.round[None], rounds[:-1]])
        # The lead before example k is ``wrong - k``, where ``wrong`` counts each wrong label twice.
        k = jnp.arange(_EVENTS, dtype=np.int32)[:, None]
        refitted = (previous < rounds) & (previous > 0)
        limits = jnp.where(refitted, _losing_lead(rounds - 1, tile) + k, -_NEVER)
        since = previous if race.lead_at_stop is None else rounds
        limits, since = lax.optimization_barrier((limits, since))

        alpha = tile.process.alpha[:, None]
        wrong, lost, wrong_at_stop = race.lead, race.lost, race.lead
        for i in range(_EVENTS):
            lost = jnp.where(wrong <= limits[i], jnp.minimum(lost, since[i]), lost)
            wrong = jnp.where(origins[i] < alpha, wrong + 2, wrong)
            wrong_at_stop = jnp.where(rounds[i] <= stop, wrong, wrong_at_stop)

        used = _Race(wrong - _EVENTS, lost, None, race.batches + 1, rounds[-1], slots[-1], rounds[-1] - 1)
        if race.lead_at_stop is not None:
            # A batch that passes the stop is counted again, from its start, for the next one.
            waiting = race._replace(lost=lost, lead_at_stop=None, reached=stop)
            used = jax.tree.map(lambda a, b: jnp.where(rounds[-1] <= stop, a, b), used, waiting)
            counted = (rounds <= stop).sum(0, dtype=np.int32)
            seen = race.batches + counted > 0
            used = used._replace(lead_at_stop=jnp.where(seen, wrong_at_stop - counted, 1))
        return used._replace(reached=jnp.where(used.lost.max(0) <= stop, _NEVER, used.reached))


def _losing_lead(t: Array, tile: Tile) -> Array | int:
    """The largest lead at which round ``t``'s model is right: 0 if a tie goes to the truth."""
    if tile.process.ties == "random":
        return -(tile.streams.words(t, site=1)[0] >> 31).astype(np.int32)
    return 0 if tile.process.ties == "lowest" else -1
