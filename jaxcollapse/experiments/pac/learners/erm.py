"""Learners that minimise the errors on some of the labels so far."""

from typing import Any

import numpy as np
from jax import Array

from jaxcollapse.experiments.pac.protocol import (
    Batch,
    BuiltInLearner,
    Setting,
    Space,
)
from jaxcollapse.random.rng import Rng


class Erm(BuiltInLearner):
    """Empirical risk minimisation: the fewest errors on all labels so far. It stalls above 1/2.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.RecursiveLearning(learner="erm").learner
        Erm()
    """

    name = "erm"

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        evidence = space.add(space.evidence(certain=False), batch)
        return space.fit(evidence, rng), evidence

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        evidence = space.add(memory, batch)
        return space.fit(evidence, rng), evidence


class Certified(BuiltInLearner):
    """ERM among the hypotheses that agree with every label known to be natural.

    Those are round 0's, and any that contradicts the model deployed for its batch.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.RecursiveLearning(learner="certified").learner
        Certified()
    """

    name = "certified"

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        evidence = space.add(space.evidence(), batch, certain=True)
        return space.fit(evidence, rng), evidence

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        evidence = space.add(memory, batch, certain=batch.y != space.predict(model, batch.x))
        return space.fit(evidence, rng), evidence


class FinalRound(BuiltInLearner):
    """Deploy all-zeros and all-ones in turn, and release a fit to what contradicts them.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.RecursiveLearning(learner="final-round").learner
        FinalRound()
    """

    name = "final-round"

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
