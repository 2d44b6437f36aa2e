"""``subsample`` for the built-in models, in coordinates where the truth is a standard law.

These are the loop's own rounds but for one saving. An example is either natural or synthetic, so
one set of random numbers can serve for both cases.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxcollapse.loop import drawing, store
from jaxcollapse.loop.model import DirectRounds
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Shortcut
from jaxcollapse.random.rng import Rng
from jaxcollapse.random.subset import subset

from .one_by_one import OneByOne


class Subsampling(DirectRounds):
    """Rounds that can also draw and fit examples, for ``Subsample``."""

    def truth(self, loop: Retraining, rng: Rng) -> Any:
        """The natural law, as a fit."""
        raise NotImplementedError

    def examples(self, loop: Retraining, fit: Any, natural: Array, rng: Rng) -> Any:
        """``n`` examples along the first axis: from the truth where ``natural``, else the fit."""
        raise NotImplementedError

    def fitted(self, loop: Retraining, fit: Any, examples: Any) -> Any:
        """The fit on ``n`` examples, which follows ``fit``."""
        raise NotImplementedError

    def empty(self, examples: Any, length: int) -> Any:
        return store.zeros(examples, length)

    def write(self, kept: Any, examples: Any, row: Any) -> Any:
        return store.write(kept, examples, row)

    def read(self, kept: Any, places: Array) -> Any:
        return store.read(kept, places)

    def numbers(self, loop: Retraining, stored: int) -> int:
        """Roughly how many numbers a round works on, with room for ``stored`` examples."""
        raise NotImplementedError


class Pooled(NamedTuple):
    fit: Any
    kept: Any


class Subsample(DirectRounds):
    """``length`` is how many examples there is room for."""

    model: Subsampling
    length: int

    def first(self, loop: Retraining, rng: Rng) -> Pooled:
        truth = self.model.truth(loop, rng)
        examples = self.model.examples(loop, truth, jnp.ones(loop.n, bool), rng)
        kept = self.model.write(self.model.empty(examples, self.length), examples, 0)
        return Pooled(self.model.fitted(loop, truth, examples), kept)

    def update(self, loop: Retraining, pooled: Pooled, gain: Array, rng: Rng) -> Pooled:
        model, n = self.model, loop.n
        natural = rng.bernoulli(loop.contamination.natural(rng.round.astype(float)), n)
        examples = model.examples(loop, pooled.fit, natural, rng)
        kept = model.write(pooled.kept, examples, n * (rng.round - 1))
        chosen = model.read(kept, subset(rng.bits(n), n * rng.round))
        return Pooled(model.fitted(loop, pooled.fit, chosen), kept)

    def params(self, loop: Retraining, pooled: Pooled) -> Any:
        return self.model.params(loop, pooled.fit)

    def observe(self, loop: Retraining, pooled: Pooled) -> Mapping[str, Array]:
        return self.model.observe(loop, pooled.fit)

    def shortcut(self, loop: Retraining) -> Shortcut:
        return OneByOne(self.model.numbers(loop, self.length))


def with_store(model: Subsampling, loop: Retraining, each: int) -> Subsample:
    """With room for a power of two of rounds if that fits, so that few horizons recompile."""
    drawing.check_size(loop.n, each, "under subsample")
    most = check_rounds(loop, store.MAX_STORED // each)
    return Subsample(model, loop.n * min(1 << (int(loop.horizon) - 1).bit_length(), most))


def check_rounds(loop: Retraining, examples: int) -> int:
    """The most rounds that a pool of so many examples can hold, which the loop may not exceed."""
    if loop.horizon > (most := examples // loop.n):
        raise ValueError(
            f"rounds must be at most {most:,} under subsample with n={loop.n:,}, which keeps "
            f"every example; got {loop.horizon:,.0f}. Run fewer, or lower n."
        )
    return most
