"""Categorical rounds that draw the counts of the symbols, at a cost that does not grow with ``n``.

Independent examples from a law have multinomial counts, and the fit depends on nothing else. With
Bernoulli origins that law is the mixture of the truth and the last fit.
"""

from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.loop import drawing
from jaxcollapse.loop.contamination import is_traced
from jaxcollapse.loop.model import DirectRounds
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.models import laws
from jaxcollapse.models.frequencies import fold_in, of_counts
from jaxcollapse.process import Shortcut
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng

from . import subsample
from .urn import Fit, Urn, WrightFisher, natural_symbols

if TYPE_CHECKING:
    from jaxcollapse.models.categorical import Categorical
    from jaxcollapse.models.ngram import NGram

_MOST_PER_SYMBOL = 8  # Up to this many examples a symbol, drawing each beats drawing counts.
_MOST_DRAWN = 2**17


def _counts(rng: Rng, n: Any, weights: Array) -> Array:
    """By binomials at any size, so that a key gives the same run as in stored results."""
    return rng.multinomial(n, weights, by_binomials=True)


class Counts(subsample.Subsampling):
    """``table`` is the truth's alias table."""

    table: np.ndarray

    def first(self, loop: Retraining, rng: Rng) -> Fit:
        n = loop.sizes.first
        return Fit(of_counts(_counts(rng, n, loop.model.truth().ravel()), n))

    def update(self, loop: Retraining, fit: Fit, gain: Array, rng: Rng) -> Fit:
        n, truth, source = loop.sizes.at(rng.round), loop.model.truth().ravel(), fit.frequencies
        if loop.distort is not None:
            source = loop.distort(self.params(loop, fit)).ravel()
            source = source / source.sum()
        if loop.origins == "fixed" and loop.mixed:
            natural = drawing.natural_count(loop, rng).astype(np.int32)
            counts = _counts(rng, n - natural, source) + _counts(rng, natural, truth)
        else:
            share = loop.contamination.natural(rng.round.astype(float))
            synthetic = loop.alpha if loop.contamination.schedule is None else 1 - share
            counts = _counts(rng, n, synthetic * source + share * truth)
        return Fit(fold_in(fit.frequencies, of_counts(counts, n), gain))

    def params(self, loop: Retraining, fit: Fit) -> Array:
        return fit.frequencies.reshape(loop.model.truth().shape)

    def observe(self, loop: Retraining, fit: Fit) -> dict[str, Array]:
        model: Any = loop.model
        if fit.metrics:  # A pytree has sorted them, and the main one must come first.
            return {name: fit.metrics[name] for name in model.measure(fit.frequencies)}
        return model.measure(fit.frequencies)

    def shortcut(self, loop: Retraining) -> Shortcut:
        few = loop.sizes.width <= min(_MOST_PER_SYMBOL * len(self.table), _MOST_DRAWN)
        if not (few and loop.only()) or loop.with_first:
            return Shortcut()
        size = self.numbers(loop, 0)
        if loop.kind == "replace":  # Between stops it holds only the examples.
            return WrightFisher(max(loop.n, size // 4))
        return Urn(size, loop.kind == "accumulate")

    def for_traced_n(self, loop: Retraining) -> Self | None:
        return self if type(self.shortcut(loop)) is Shortcut else None

    def truth(self, loop: Retraining, rng: Rng) -> Fit:
        return Fit(jnp.asarray(loop.model.truth().ravel()), jnp.zeros(loop.n, np.int32))

    def examples(self, loop: Retraining, fit: Fit, natural: Array, rng: Rng) -> Array:
        words = rng.bits(loop.n)
        copies = jnp.asarray(fit.examples)[alias.below(words, loop.n)]
        return jnp.where(natural, natural_symbols(self.table, words), copies)

    def fitted(self, loop: Retraining, fit: Fit, examples: Array) -> Fit:
        counts = self.write(self.empty(examples, len(fit.frequencies)), examples, 0)
        return Fit(of_counts(counts, loop.n), examples)

    def empty(self, examples: Array, length: int) -> Array:
        """Counts suffice: a place in the pool is a place among its examples in sorted order."""
        return jnp.zeros(length, np.int32)

    def write(self, kept: Array, examples: Array, row: Any) -> Array:
        return kept.at[examples].add(1, mode="promise_in_bounds")

    def read(self, kept: Array, places: Array) -> Array:
        return jnp.searchsorted(jnp.cumsum(kept), places, side="right").astype(np.int32)

    def numbers(self, loop: Retraining, stored: int) -> int:
        return max(loop.n, len(self.table))


def choose(model: "Categorical | NGram", loop: Retraining) -> DirectRounds | None:
    if is_traced(model.truth()) or loop.kind == "window":
        return None
    rounds = Counts(laws.alias_table(model.truth().ravel()))
    if loop.kind != "subsample":
        return rounds if loop.only("n", "schedule", "origins", "distort") else None
    if not loop.only("schedule"):
        return None
    drawing.check_size(loop.n, 1, "under subsample")
    subsample.check_rounds(loop, 2**31 - 1)
    return subsample.Subsample(rounds, model.truth().size)
