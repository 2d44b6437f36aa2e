"""ERM and certified ERM on thresholds, drawing only the examples that can still matter.

Those lie in a window that holds every threshold that may yet be deployed: an example outside it
costs them all the same. Round 0 leaves the first window, and each new point may cut it in two ways.

- Beyond both the model and the truth all labels are right. So thresholds there that are behind the
  gap just inside the point stay behind it.
- Between the truth and the model, labels favour the model if alpha > 1/2. Thresholds on the truth's
  side of the point are dropped once their chance of catching up is below 2^-64.

Examples in the window come at geometric distances (see ``skipping``), and are uniform in it.
"""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.experiments.pac.problems.threshold import MAX_STORED
from jaxcollapse.experiments.pac.problems.tree import Tree
from jaxcollapse.experiments.pac.protocol import LearningState, Setting
from jaxcollapse.experiments.walk.shortcuts.coupling import escape_height
from jaxcollapse.lanes import take
from jaxcollapse.lookahead import NEVER, Event, Lane, Lookahead
from jaxcollapse.random import transforms
from jaxcollapse.random.rng import Rng

from . import skipping

_LEAST_CAPACITY = 2**14


class _Run(NamedTuple):
    low: Array
    high: Array
    round: Array  # Where the last example lay.
    slot: Array
    model: Array
    unknown: Array  # The first round whose model has not been fitted.


class ShrinkingWindow(Lookahead):
    """``safe_lead`` is the lead that drops the thresholds behind it."""

    n: np.ndarray
    safe_lead: float
    certified: bool

    @classmethod
    def build(cls, setting: Setting, certified: bool) -> Self:
        alpha = setting.alpha
        # A certain label overturns any lead, and needs only one natural example.
        lead = math.inf if certified and alpha < 1 else escape_height(alpha, MAX_STORED)
        return cls(64, np.array(setting.rounds), np.array(setting.n), lead, certified)

    @staticmethod
    def capacity(setting: Setting, certified: bool) -> int:
        """Far more points than a run stores: 16 a round, and fewer as the window narrows."""
        alpha, n, rounds, _ = setting
        pace = ((1 - alpha) or 1) if certified else (2 * alpha - 1) ** 2
        narrowed = 100 * (1 + math.log(rounds + 1)) / max(pace, 1e-12)
        return max(_LEAST_CAPACITY, math.ceil(min(min(n, 16) * rounds, narrowed)))

    def begin(self, process: Any, rng: Rng) -> _Run:
        """The points of round 0 that are nearest to the truth: above it, and then below."""
        n, line = self.n.astype(float), process.problem.space
        first, second = rng.exponential(2)
        above = -jnp.expm1(-first / n)
        high = jnp.minimum(above, line.high)
        others = jnp.where(above < line.high, n - 1, n)
        low = jnp.maximum((1 - high) * jnp.expm1(-second / others), line.low)
        return _Run(low, high, jnp.int32(0), jnp.full_like(low, n - 1), low, jnp.int32(0))

    def scratch(self, process: Any) -> Tree:
        return process.problem.space.evidence()

    def event(self, process: Any, lane: Lane, state: _Run, scratch: Tree, rng: Rng) -> Event:
        (low, high, round, slot, model, unknown), n, ties = state, self.n, process.ties
        tree = scratch.restart(lane.fresh, low, high, ties)
        wait, place, origin = rng.bits(3)
        gap = skipping.gap(transforms.exponential(wait), skipping.scale(high - low))
        ahead, slot = skipping.locate(slot + gap, n)
        round += ahead

        t = jnp.minimum(round - 1, self.rounds)
        if ties == "random":  # Each round has its own choice, so the example waits for those.
            t = jnp.minimum(t, self.next_recorded(unknown))
        refit = unknown <= t
        model = jnp.where(refit, tree.best(ties, lane.rng_of_round(t)), model)
        note, unknown = (jnp.where(refit, unknown, NEVER), model), jnp.maximum(unknown, t + 1)
        arrives = t == round - 1

        x = low + (high - low) * transforms.uniform(place)
        synthetic = transforms.uniform(origin) < take(process.alpha, lane.cell)
        y = jnp.where(synthetic, x > model, x > 0)
        weight = jnp.where(self.certified & (y != (x > model)), jnp.inf, 1)
        tree, left, right = tree.insert(x, y, jnp.where(arrives, weight, 0), ties)

        in_left, in_right = left.within + right.before, left.after + right.within
        lead, positive, above = take(self.safe_lead, lane.cell), x > 0, x > model
        drop_right = above & jnp.where(
            positive, right.within > right.before, in_right - in_left > lead
        )
        drop_left = ~above & jnp.where(
            positive, in_left - in_right > lead, left.within + weight > left.after
        )
        after = _Run(
            jnp.where(arrives & drop_left, x, low),
            jnp.where(arrives & drop_right, x, high),
            jnp.where(arrives, round, state.round),
            jnp.where(arrives, slot, state.slot),
            model,
            unknown,
        )
        return Event(after, tree, [note], unknown > self.rounds, arrives)

    def state_of(self, values: Array) -> LearningState:
        return LearningState(values)
