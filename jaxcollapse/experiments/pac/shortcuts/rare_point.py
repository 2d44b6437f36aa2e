"""Repeated ERM on three points, following only the examples that can matter.

Round 0 sorts the seeds. One that saw -1 and 0 is right for ever. One that saw just -1 and +1 can
only be wrong at 0, until the right labels there catch up with the wrong ones; for it, only the
examples at 0 are drawn, with geometric gaps between them, until the right labels have caught up or
are out of reach (a chance below 2^-64). The few other seeds play every round, until that is so at
all three points.
"""

import math
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import logit

from jaxcollapse import lanes
from jaxcollapse.experiments.pac.problems.three_point import (
    MINUS,
    PLUS,
    POINTS,
    TRUTH,
    WRONG_AT_ZERO,
    ZERO,
    sign,
)
from jaxcollapse.experiments.pac.protocol import LearningState
from jaxcollapse.experiments.pac.theory.stall import three_point_rest
from jaxcollapse.experiments.walk.shortcuts.coupling import escaped
from jaxcollapse.process import Shortcut, Switch
from jaxcollapse.random import transforms
from jaxcollapse.tile import Runs, Tile
from jaxcollapse.xla.fusion import fuse

from . import skipping

_EVENTS = 32  # Examples at 0 that are drawn together.
_LOOK_AHEAD = 1024  # Rounds that a seed runs past a stop, so that it is seldom fetched again.
_STRETCH = 64  # Rounds that are played between checks for an end.
_NEVER = 2**30
_IMPOSSIBLE = 2.0**-64  # Rarer than any one seed.


class _Race(NamedTuple):
    """The wrong labels at 0 against the right ones. The first three are over cells and seeds."""

    lead: Array  # Wrong minus right after the used batches, had the model stayed wrong.
    lost: Array  # The round from which the model is right for ever.
    lead_at_stop: Array | None  # Kept for random ties, which are redrawn in every round.
    batches: Array  # How many batches of examples at 0 are used up.
    round: Array  # Where the last example of those lies.
    slot: Array
    reached: Array  # The model is known up to this round.
    held: Array  # The last stop that the seed could not run past.


class _Example(NamedTuple):
    previous_round: Array
    round: Array
    origin: Array  # Synthetic if below alpha.
    limit: Array  # The model is right by now if ``wrong`` is no more than this.


class _Plain(NamedTuple):
    states: Any
    reached: Array  # _NEVER for a seed that does not play; just below, for one that has finished.


class _Carry(NamedTuple):
    race: _Race
    losing_lead: Array  # At the last stop.
    plain: _Plain | None


class RarePoint(Shortcut):
    tile_shape: ClassVar[tuple[int, int]] = (128, 4096)

    log_odds: float
    mean_gap: np.ndarray
    rounds: np.ndarray
    has_plain: bool
    random_ties: bool

    @property
    def suits_accelerator(self) -> bool:  # type: ignore[override]
        return not self.random_ties  # An H100 got those wrong at small n: see docs/devices.md.

    @classmethod
    def build(cls, alpha: float, n: int, mass: np.ndarray, rounds: int, ties: str) -> Self:
        possible = three_point_rest(n, float(mass)) > _IMPOSSIBLE
        return cls(
            float(logit(alpha)),
            np.array(-1 / math.log1p(-mass)),
            np.array(rounds),
            possible,
            ties == "random",
        )

    def start(self, tile: Tile) -> _Carry:
        states = tile.start().states
        seen = states.memory.seen[0]
        racing, settled = seen == MINUS | PLUS, seen & (MINUS | ZERO) == MINUS | ZERO
        zeros = jnp.zeros(tile.seeds, np.int32)
        lost = jnp.broadcast_to(jnp.where(racing, zeros + _NEVER, 0), states.model.shape)
        last_slot = jnp.full(tile.seeds, tile.process.n - 1, float)
        at_stop = jnp.ones_like(lost) if tile.process.ties == "random" else None
        reached = jnp.where(racing, zeros, _NEVER)
        race = _Race(jnp.zeros_like(lost), lost, at_stop, zeros, zeros, last_slot, reached, zeros)
        plain = _Plain(states, jnp.where(racing | settled, _NEVER, zeros))
        return _Carry(race, zeros, plain if self.has_plain else None)

    def advance(self, carry: _Carry, t0: Array, t1: Array, tile: Tile) -> _Carry:
        goal = jnp.minimum(self.rounds, -(-t1 // _LOOK_AHEAD) * _LOOK_AHEAD)
        race = lanes.serve(
            lambda race: (race.reached < goal) & (race.held < t1),
            lambda race, part: self._run_race(race, t1, part),
            carry.race,
            tile,
            width=64,
        )
        carry = carry._replace(
            race=race, losing_lead=jnp.full(tile.seeds, _losing_lead(t1, tile), np.int32)
        )
        if carry.plain is None:
            return carry

        plain = lanes.serve(
            lambda plain: plain.reached < t1,
            lambda plain, part: self._play(plain.states, t0, t1, part),
            carry.plain,
            tile,
            width=16,
        )
        return carry._replace(plain=plain)

    def states(self, carry: _Carry, t: Array, tile: Tile) -> LearningState:
        race = carry.race
        wrong = t < race.lost
        if race.lead_at_stop is not None:
            wrong &= race.lead_at_stop > carry.losing_lead
        model = jnp.where(wrong, WRONG_AT_ZERO, jnp.int32(TRUTH))
        if carry.plain is not None:
            model = jnp.where(carry.plain.reached < _NEVER, carry.plain.states.model, model)
        return LearningState(model)

    def switch(self, carry: _Carry, tile: Tile) -> Switch | None:
        if carry.race.lead_at_stop is not None:
            return None
        states = LearningState(jnp.int32(WRONG_AT_ZERO)), LearningState(jnp.int32(TRUTH))
        holds = True if carry.plain is None else jnp.all(carry.plain.reached == _NEVER)
        return Switch(states, carry.race.lost, holds)

    def _play(self, states: Any, t0: Array, t1: Array, tile: Tile) -> _Plain:
        """Play every round up to ``t1``, or until no seed's model can change again."""

        def frozen(states: Any) -> Array:
            """Whether each point's labels favour the model, for good."""
            safe = True
            for point, margin in zip(POINTS, states.memory.margins):
                lead = margin * sign(states.model, point)
                right = (states.model ^ TRUTH) & point == 0
                safe &= (lead > 0) & (right | escaped(lead, self._log_odds_by_cell))
            return jnp.all(safe, 0)

        def stretch(loop: tuple[Array, Runs]) -> tuple[Array, Runs]:
            t, runs = loop
            return (end := jnp.minimum(t + _STRETCH, t1)), tile.steps(runs, t, end)

        _, runs = lax.while_loop(
            lambda loop: (loop[0] < t1) & ~frozen(loop[1].states).all(),
            stretch,
            (t0, tile.resume(states)),
        )
        return _Plain(runs.states, jnp.where(frozen(runs.states), _NEVER - 1, t1))

    @property
    def _log_odds_by_cell(self) -> Array:
        return jnp.asarray(self.log_odds)[:, None]

    def _next_examples(self, race: _Race, tile: Tile) -> tuple[list[_Example], Array]:
        """Each seed's next batch of examples at 0, and the slot of the last in its round.

        A call of the generator serves two examples, so arrays have a row for each pair.
        """
        n, pairs = tile.process.n, np.arange(_EVENTS // 2, dtype=np.int32)[:, None]
        words = tile.streams.words(race.batches * len(pairs) + pairs)
        gaps = [skipping.gap(transforms.exponential(word), self.mean_gap) for word in words[:2]]
        gap, both, *origins = fuse(gaps[0], gaps[0] + gaps[1], *map(transforms.uniform, words[2:]))
        before = race.slot + sum(jnp.where(pairs > i, row, 0) for i, row in enumerate(both))
        end = before + both

        def round_of(slot: Array) -> Array:
            return jnp.minimum(race.round + skipping.locate(slot, n)[0], _NEVER)

        rounds = [round_of(slot) for slot in (before, before + gap, end)]
        # In float32 a round's last slot, where each race starts, can round up into the next round.
        rounds[0] = jnp.where(pairs == 0, race.round, rounds[0])
        losing = [_losing_lead(now - 1, tile) for now in rounds[1:]]
        if race.lead_at_stop is not None:
            *rounds, losing[0], losing[1] = fuse(*rounds, *losing)
        # The model is refitted between rounds. Before example k the lead is ``wrong - k``, where
        # ``wrong`` counts each wrong label twice.
        limits = [
            jnp.where((last > 0) & (last < now), losing[i] + 2 * pairs + i, -_NEVER)
            for i, (last, now) in enumerate(pairwise(rounds))
        ]
        *rounds, limits[0], limits[1], slots = fuse(*rounds, *limits, skipping.locate(end, n)[1])
        examples = [
            _Example(rounds[i][pair], rounds[i + 1][pair], origins[i][pair], limits[i][pair])
            for pair in range(len(pairs))
            for i in (0, 1)
        ]
        return examples, slots[-1]

    def _run_race(self, race: _Race, stop: Array, tile: Tile) -> _Race:
        """Count one batch of examples at 0."""
        examples, last_slot = self._next_examples(race, tile)
        last, random_ties = examples[-1].round, race.lead_at_stop is not None
        alpha = tile.process.alpha[:, None]
        wrong, lost, at_stop, least = race.lead, race.lost, race.lead, race.lead
        for k, example in enumerate(examples):
            since = example.round if random_ties else example.previous_round
            lost = jnp.where(wrong <= example.limit, jnp.minimum(lost, since), lost)
            wrong = jnp.where(example.origin < alpha, wrong + 2, wrong)
            at_stop = jnp.where(example.round <= stop, wrong, at_stop)
            least = jnp.minimum(least, wrong - (k + 1))
        wrong, lost = fuse(wrong, lost)

        lead = wrong - _EVENTS
        decided = (lost < _NEVER) | escaped(lead, self._log_odds_by_cell)
        reached = jnp.where(decided.all(0), _NEVER, last - 1)
        after = _Race(lead, lost, None, race.batches + 1, last, last_slot, reached, race.held)
        if random_ties:
            # A tie after the stop may show at a later one, so its batch is counted again then.
            at_stop, least = fuse(at_stop, least)
            hold = (last > stop) & jnp.any((least <= 0) & (lost > stop), 0)
            held = race._replace(lost=lost, lead_at_stop=None, held=stop)
            after = jax.tree.map(lambda a, b: jnp.where(hold, a, b), held, after)
            counted = sum((example.round <= stop).astype(np.int32) for example in examples)
            shown = hold & (race.batches + counted > 0) & (race.round <= stop)
            after = after._replace(lead_at_stop=jnp.where(shown, at_stop - counted, 1))
        return after


def _losing_lead(t: Array, tile: Tile) -> Array | int:
    """The largest lead at which round ``t``'s model is right: 0 if a tie goes to the truth."""
    if tile.process.ties == "random":
        return -(tile.streams.words(t, site=1)[0] >> 31).astype(np.int32)
    return 0 if tile.process.ties == "lowest" else -1
