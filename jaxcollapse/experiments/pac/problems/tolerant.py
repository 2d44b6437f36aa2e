"""A hypothesis class for labels that may rule out every hypothesis."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxcollapse.experiments.pac.protocol import Batch, Space
from jaxcollapse.random.rng import Rng


class Tolerant(Space):
    """``strict``, until no hypothesis agrees with all certain labels. They then count as errors.

    Evidence is a pair: the strict store, and if that takes certain labels, one that counts them.
    """

    strict: Space

    def __getattr__(self, name: str) -> Any:
        """A user's space may have more methods, for their own learner."""
        if name == "strict" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.strict, name)

    @property
    def coin(self) -> Any:
        return self.strict.coin

    @property
    def needs_unlabelled(self) -> bool:  # type: ignore[override]
        return self.strict.needs_unlabelled

    def constant(self, label: Any) -> Array:
        return self.strict.constant(label)

    def predict(self, model: Array, x: Array) -> Array:
        return self.strict.predict(model, x)

    def evidence(self, counted: bool = True, certain: bool = True) -> Any:
        fallback = self.strict.evidence(True, False) if certain else None
        return self.strict.evidence(counted, certain), fallback

    def add(self, evidence: Any, batch: Batch, counted: Any = True, certain: Any = False) -> Any:
        strict, fallback = evidence
        if fallback is not None:
            fallback = self.strict.add(fallback, batch, counted | certain, False)
        return self.strict.add(strict, batch, counted, certain), fallback

    def clear(self, evidence: Any, where: Array) -> Any:
        return tuple(None if x is None else self.strict.clear(x, where) for x in evidence)

    def fit(self, evidence: Any, rng: Rng) -> Array:
        return self._either(self.strict.fit, evidence, rng)

    def nearest(self, model: Array, evidence: Any, rng: Rng) -> Array:
        return self._either(lambda *rest: self.strict.nearest(model, *rest), evidence, rng)

    def _either(self, fit: Callable[[Any, Rng], Array], evidence: Any, rng: Rng) -> Array:
        strict, fallback = evidence
        if fallback is None:
            return fit(strict, rng)
        word = [rng.bits()] if self.ties == "random" else []  # A fit may draw one, for ties.
        first, second = fit(strict, Rng(0, word)), self.strict.fit(fallback, Rng(0, word))
        return jnp.where(self.strict.contradicted(strict), second, first)
