"""The learners, each written once for every problem. A string stands for each built-in one."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.experiments.pac.protocol import Batch, Learner, Setting, Space, consistent
from jaxcollapse.parts import derived, parse_named
from jaxcollapse.random.rng import Rng

from .disagreement import Disagreement, positive_unlabelled

__all__ = [
    "Certified",
    "Disagreement",
    "Erm",
    "Explore",
    "FinalRound",
    "Learner",
    "positive_unlabelled",
]


class Erm(Learner):
    """The fewest errors on all labels so far."""

    name = "erm"
    equivariant = True

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        evidence = space.add(space.evidence(certain=False), batch)
        return space.fit(evidence, rng), evidence

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        evidence = space.add(memory, batch)
        return space.fit(evidence, rng), evidence


class Certified(Learner):
    """ERM among the hypotheses that agree with every label known to be natural.

    Those are round 0's, and any that contradicts the model deployed for its batch.
    """

    name = "certified"
    equivariant = True

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        evidence = space.add(space.evidence(), batch, certain=True)
        return space.fit(evidence, rng), evidence

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        evidence = space.add(memory, batch, certain=batch.y != space.predict(model, batch.x))
        return space.fit(evidence, rng), evidence


class Explored(NamedTuple):
    evidence: Any
    first: Array  # Round 0's fit, which serves until there is evidence.
    explored: Array


class Explore(Learner):
    """Theorem 6: deploy a coin now and then, and fit only the batches that it helped to label."""

    name = "explore"
    equivariant = True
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
        fitted = jnp.where(explored, space.fit(evidence, rng), memory.first)
        return fitted, Explored(evidence, memory.first, explored)


class FinalRound(Learner):
    """Deploy all-zeros and all-ones in turn, and release a fit to what contradicts them."""

    name = "final-round"
    equivariant = True

    def stored(self, setting: Setting) -> int:
        return 0

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        evidence = space.add(space.evidence(counted=False), batch, False, True)
        return space.constant(False), (evidence, rng.bits())

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        odd = rng.round % 2 == 1
        evidence = space.add(memory[0], batch, False, batch.y == odd)
        return space.constant(odd), (evidence, rng.bits())

    def release(self, model: Array, memory: Any, space: Space) -> Array:
        evidence, tie_breaker = memory
        return space.fit(evidence, Rng(np.int32(0), [tie_breaker]))


BUILT_IN = Erm, Explore, Disagreement, FinalRound, Certified


def parse(value: Any) -> Learner:
    if isinstance(value, Learner):
        return value
    if isinstance(value, type):
        raise TypeError(f"learner must be an instance. Write {value.__name__}().")
    return parse_named("learner", value, {kind.name: kind for kind in BUILT_IN})
