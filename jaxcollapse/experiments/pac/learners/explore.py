"""Theorem 6's learner."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxcollapse.experiments.pac.protocol import (
    Batch,
    BuiltInLearner,
    Learner,
    Setting,
    Space,
    consistent,
)
from jaxcollapse.parts import derived
from jaxcollapse.random.rng import Rng


class Explored(NamedTuple):
    evidence: Any
    fitted: Array  # Round 0's fit serves until there is evidence.
    explored: Array


class Explore(BuiltInLearner):
    """Deploy a coin now and then, and fit only the batches that it helped to label (Theorem 6).

    After round t it does so with chance ``1 / sqrt(n (t + 1))``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.RecursiveLearning(learner="explore").learner
        Explore()
    """

    name = "explore"
    n: int = derived()

    def prepare(self, setting: Setting, vc_dimension: int) -> Learner:
        return self.replace(n=setting.n)

    def stored(self, setting: Setting) -> int:
        """By Bernstein's inequality, a run explores more often with a chance below 1e-15."""
        mean = 2 * math.sqrt(setting.rounds / setting.n)
        return setting.n * min(setting.rounds + 1, math.ceil(mean + 8.4 * math.sqrt(mean) + 24))

    def chance(self, t: Any) -> Array:
        """Of deploying the coin after round ``t``."""
        return 1 / jnp.sqrt(self.n * (t + 1.0))

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        first = consistent(batch, space, rng)
        memory = Explored(space.evidence(certain=False), first, jnp.bool(False))
        return jnp.where(rng.bernoulli(self.chance(0)), space.coin, first), memory

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        fitted, memory = self.absorb(memory, batch, model == space.coin, space, rng)
        return jnp.where(rng.bernoulli(self.chance(t)), space.coin, fitted), memory

    def absorb(
        self, memory: Explored, batch: Batch, wanted: Array, space: Space, rng: Rng
    ) -> tuple[Array, Explored]:
        """The fit and the memory, with the batch if it is ``wanted``."""
        evidence, explored = space.add(memory.evidence, batch, wanted), memory.explored | wanted
        fitted = jnp.where(explored, space.fit(evidence, rng), memory.fitted)
        return fitted, Explored(evidence, fitted, explored)
