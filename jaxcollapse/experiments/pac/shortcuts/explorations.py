"""Theorem 6's learner, playing only the rounds that follow its coin.

The learner ignores every other batch, so its fit cannot change in between. The coin's chance only
falls, so its rounds can be found by thinning: wait a geometric time at the present chance, and keep
the round that is reached with the ratio of its own chance to that one.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxcollapse.experiments.pac.learners.explore import Explored
from jaxcollapse.experiments.pac.protocol import LearningState, consistent, contaminate
from jaxcollapse.lanes import take
from jaxcollapse.lookahead import NEVER, Event, Lane, Lookahead
from jaxcollapse.random.rng import Rng

from . import skipping

_PROPOSALS = 4


class _Run(NamedTuple):
    first: Array
    explored: Array
    exploring: Array  # Whether the last round's model was the coin.
    t: Array  # The next round.


class Explorations(Lookahead):
    def begin(self, process: Any, rng: Rng) -> _Run:
        first = consistent(process.problem.sample(process.n, (), rng), process.problem.space, rng)
        return _Run(first, jnp.bool(False), jnp.bool(False), jnp.int32(0))

    def scratch(self, process: Any) -> Any:
        return process.problem.space.evidence(certain=False)

    def event(self, process: Any, lane: Lane, state: _Run, scratch: Any, rng: Rng) -> Event:
        learner, space = process.learner, process.problem.space
        natural = process.problem.sample(process.n, (), rng)
        coin = jnp.full_like(state.first, space.coin)
        batch = contaminate(natural, take(process.alpha, lane.cell), coin, space, rng)
        memory = Explored(space.clear(scratch, lane.fresh), state.first, state.explored)
        fitted, memory = learner.absorb(memory, batch, state.exploring, space, rng)

        t, found = state.t, jnp.bool(False)
        for wait, keep in zip(rng.exponential(_PROPOSALS), rng.uniform(_PROPOSALS)):
            chance = learner.chance(t)
            skipped = skipping.whole(skipping.gap(wait, skipping.scale(chance)) - 1)
            proposed = jnp.minimum(t + skipped, NEVER - 1)
            t = jnp.where(found, t, proposed + 1)
            found |= keep * chance < learner.chance(proposed)

        notes = [(state.t, fitted), (jnp.where(found, t - 1, NEVER), coin)]
        after = _Run(state.first, memory.explored, found, t)
        return Event(after, memory.evidence, notes, t > self.rounds)

    def state_of(self, values: Array) -> LearningState:
        return LearningState(values)
