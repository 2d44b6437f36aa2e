"""Theorem 7 and Algorithm 2: learn where the deployed model is wrong, an epoch at a time."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.experiments.pac.protocol import (
    Batch,
    BuiltInLearner,
    Learner,
    Setting,
    Space,
    consistent,
)
from jaxcollapse.experiments.pac.theory.bounds import CONSTANTS, epoch_sizes
from jaxcollapse.lanes import anywhere, take
from jaxcollapse.parts import PerCell, derived
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import cond_in_place

_NEVER = 2**30


def positive_unlabelled(
    model: Array, evidence: Any, batch: Batch, positive: Any, unlabelled: Any, space: Space
) -> Any:
    """Store a sample for the positive-unlabelled learner on the class ``model XOR F``.

    That learner covers all positives and the fewest unlabelled points. In ``F`` it is the
    hypothesis that contradicts ``model`` on all positives and on the fewest others, which
    ``space.nearest(model, evidence, rng)`` then gives. ``batch.y`` is not read.

    Example:
        >>> import jaxcollapse as jc
        >>> def corrected(model, batch, positive, space, rng):  # For use in a learner's update.
        ...     store = jc.learners.positive_unlabelled
        ...     evidence = store(model, space.evidence(), batch, positive, ~positive, space)
        ...     return space.nearest(model, evidence, rng)
    """
    labelled = batch._replace(y=space.predict(model, batch.x) ^ positive)
    return space.add(evidence, labelled, counted=unlabelled, certain=positive)


class Epoch(NamedTuple):
    model: Array  # g_k
    evidence: Any
    positives: Array
    number: Array  # From 0; -1 while alpha is being estimated.
    split: Array  # The round, and the place in it, of the first unlabelled example.
    place: Array
    natural: Array  # The estimate of 1 - alpha, or 1 if the schedule already has it.


class Disagreement(BuiltInLearner):
    """Keep one model for an epoch, and then correct it from the labels that contradicted it.

    Args:
        assumed_alpha: The contamination that sets the epochs' lengths. By default, the true one.
        estimate_alpha: Estimate it instead, by first deploying all-zeros and then all-ones.
        constants: ``practical``, or the ``proof``'s, which carry Lemma 4's guarantee.

    Example:
        >>> import jaxcollapse as jc
        >>> str(jc.learners.Disagreement(assumed_alpha=0.9))
        'disagreement:0.9'
    """

    name = "disagreement"
    assumed_alpha: float | None = None
    estimate_alpha: bool = False
    constants: str = "practical"

    n: int = derived()
    gates: Any = derived()  # By epoch: p_k, which is also u_k.
    searched: Any = derived()  # By epoch: m_k, the examples among which positives are sought.

    def __str__(self) -> str:
        notes = ["proof's constants"] * (self.constants == "proof")
        notes += ["estimated alpha"] * self.estimate_alpha
        return super().__str__() + (f" with {' and '.join(notes)}" if notes else "")

    def check(self) -> None:
        checks.choice("constants", self.constants, CONSTANTS)
        if self.assumed_alpha is not None:
            checks.fraction("assumed_alpha", self.assumed_alpha)
            if self.estimate_alpha:
                raise ValueError("assumed_alpha and estimate_alpha are both set. Drop one.")

    def stored(self, setting: Setting) -> int:
        return 0

    def prepare(self, setting: Setting, vc_dimension: int) -> Learner:
        alpha = setting.alpha if self.assumed_alpha is None else self.assumed_alpha
        alpha = 0 if self.estimate_alpha else alpha
        gates, searched = epoch_sizes(alpha, vc_dimension, self.constants)
        return self.replace(
            assumed_alpha=None,  # So that all values share a kernel.
            constants="",
            n=setting.n,
            gates=np.minimum(gates, _NEVER).astype(np.int32),
            searched=PerCell(np.minimum(searched, 1e30)),
        )

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        first, zero = consistent(batch, space, rng), jnp.int32(0)
        evidence = space.evidence(counted=space.needs_unlabelled)
        epoch = Epoch(first, evidence, zero, zero - 1, zero + _NEVER, zero, jnp.ones(()))
        if self.estimate_alpha:
            return space.constant(False), epoch
        return first, self._next(epoch, zero, jnp.bool(True))

    def cuts(self, memory: Any, t: Array) -> tuple[Array, ...]:
        return tuple(jnp.clip(edge, 0, self.n) for edge in self._unlabelled(memory, t))

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        epoch, (first, end) = memory, self._unlabelled(memory, rng.round)
        positive = (batch.index < first) & (batch.y != space.predict(model, batch.x))
        unlabelled = (batch.index >= first) & (batch.index < end)
        evidence = positive_unlabelled(model, epoch.evidence, batch, positive, unlabelled, space)
        positives = epoch.positives + (positive * batch.count).sum(dtype=np.int32)
        epoch = epoch._replace(evidence=evidence, positives=jnp.minimum(positives, _NEVER))

        estimated = (epoch.number < 0) & (rng.round == 2)
        over, tie_breaker = (end <= self.n) | estimated, rng.bits()

        def finish(epoch: Epoch) -> Epoch:
            passed = over & ~estimated & (epoch.positives >= take(self.gates, epoch.number.clip(0)))
            fitted = space.nearest(epoch.model, epoch.evidence, Rng(rng.round, [tie_breaker]))
            # The two constants draw (1 - alpha) n contradictions; none must not mean for ever.
            natural = jnp.clip(epoch.positives, 1, self.n) / self.n
            epoch = epoch._replace(
                model=jnp.where(passed, fitted, epoch.model),
                evidence=space.clear(epoch.evidence, over),
                natural=jnp.where(estimated, natural, epoch.natural),
            )
            return self._next(epoch, rng.round, over)

        epoch = cond_in_place(anywhere(over), finish, epoch)
        return jnp.where(epoch.number < 0, space.constant(True), epoch.model), epoch

    def _unlabelled(self, epoch: Epoch, t: Array) -> tuple[Array, Array]:
        """Where the epoch's unlabelled sample starts and ends, from the start of round ``t``."""
        ahead = jnp.clip(epoch.split - t, -(_NEVER // self.n) - 1, 2)
        first = ahead * self.n + epoch.place
        return first, first + take(self.gates, epoch.number.clip(0))

    def _next(self, epoch: Epoch, t: Array, where: Array) -> Epoch:
        """Begin an epoch with the batch after round ``t``, if ``where`` holds."""
        number = epoch.number + where
        searched = jnp.ceil(take(self.searched, number.clip(0)) / epoch.natural)
        rounds = jnp.floor((searched + 0.5) / self.n)
        place = jnp.clip(searched - rounds * self.n, 0, self.n - 1).astype(np.int32)
        split = t + 1 + jnp.minimum(rounds, _NEVER).astype(np.int32)
        return epoch._replace(
            positives=jnp.where(where, 0, epoch.positives),
            number=number,
            split=jnp.where(where, split, epoch.split),
            place=jnp.where(where, place, epoch.place),
        )
