"""A law on finitely many symbols, refitted by counting."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.lanes import take
from jaxcollapse.loop.workflows import kind
from jaxcollapse.parts import REQUIRED, converted, derived
from jaxcollapse.process import Metric, Shortcut
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng

from . import exact, laws
from .base import Refit, RefitState
from .frequencies import Fit, fold_in, measure, of_counts
from .shortcuts.rounds import OneByOne
from .shortcuts.urn import Urn, WrightFisher

_MOST_PER_SYMBOL = 8  # Up to this many examples a symbol, drawing each beats drawing counts.
_MOST_DRAWN = 2**17
_MAX_POOL = 2**31 - 1


class CategoricalView(NamedTuple):
    """The documented state, for a sweep's ``metrics``: the fit, with one entry for each symbol."""

    probabilities: Array


class CategoricalRefit(Refit):
    """Count ``n`` symbols, draw the next round's by their frequencies, and count again.

    Attributes:
        alpha: The chance that an example comes from the last fit, and not from the truth.
        n: Examples a round.
        workflow: ``accumulate``, ``replace``, ``subsample`` or a one-step weighting.
        probabilities: The truth: numbers, ``uniform:SYMBOLS`` or ``zipf:SYMBOLS``. A sweep can
            set the ``symbols`` of either name, and the ``exponent`` of ``zipf``.
    """

    probabilities: np.ndarray | Any = converted(REQUIRED, laws.parse)

    table: np.ndarray = derived()

    def prepare(self, rounds: int) -> Self:
        probabilities, table = laws.prepare(self.probabilities)
        return super().prepare(rounds).replace(probabilities=probabilities, table=table)

    def natural_symbols(self, words: Array) -> Array:
        size = len(self.table)
        return alias.outcome(words, take(self.table, alias.column(words, size)), size)

    def first(self, rng: Rng) -> Fit:
        return Fit(of_counts(rng.multinomial(self.n, self.probabilities), self.n))

    def update(self, fit: Fit, gain: Array, rng: Rng) -> Fit:
        # Examples with independent origins are draws from the mixture.
        mixture = self.alpha * fit.frequencies + self.complement * self.probabilities
        return Fit(fold_in(fit.frequencies, rng.multinomial(self.n, mixture), self.n, gain))

    def truth(self, rng: Rng) -> Fit:
        return Fit(jnp.asarray(self.probabilities), jnp.zeros(self.n, np.int32))

    def examples(self, fit: Fit, natural: Array, rng: Rng) -> Array:
        words = rng.bits(self.n)
        copies = jnp.asarray(fit.examples)[alias.below(words, self.n)]
        return jnp.where(natural, self.natural_symbols(words), copies)

    def fitted(self, fit: Fit, examples: Array) -> Fit:
        return Fit(of_counts(self.keep(None, examples, 1), self.n), examples)

    def store_rounds(self, rounds: int) -> int:
        self.check_drawn("under subsample", 1)
        if self.n * rounds > _MAX_POOL:
            raise ValueError(
                f"rounds must be at most {_MAX_POOL // self.n:,} under subsample with "
                f"n={self.n:,}; got {rounds:,}. Run fewer, or lower n."
            )
        return 0

    def keep(self, store: Any, batch: Array, round: Any) -> Array:
        """Counts suffice: a place in the pool is a place among its examples in sorted order."""
        counts = jnp.zeros(len(self.probabilities), np.int32) if store is None else store
        return counts.at[batch].add(1, mode="promise_in_bounds")

    def pick(self, store: Array, places: Array) -> Array:
        return jnp.searchsorted(jnp.cumsum(store), places, side="right").astype(np.int32)

    def observe(self, state: RefitState, t: Array) -> dict[str, Array]:
        values = state.fit.metrics or measure(state.fit.frequencies, self.probabilities)
        return dict(zip(("diversity", "support", "total_variation"), values))

    def view(self, state: RefitState) -> CategoricalView:
        return CategoricalView(state.fit.frequencies)

    def describe(self) -> dict[str, Metric]:
        symbols = int(np.count_nonzero(self.probabilities))
        most = min(symbols, self.n) if self.forgets or self.subsamples else symbols
        return {
            "diversity": Metric("diversity, 1 − Σp²", low=0, high=1 - 1 / most),
            "support": Metric("symbols that survive", low=1, high=most),
            "total_variation": Metric("total variation from the truth", low=0, high=1),
        }

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        p, setting = self.probabilities, (self.workflow, self.alpha, self.n, t)
        support, distance = exact.support_and_distance(*setting, p)
        # Diversity is the trace of the covariance of a symbol's indicator vector.
        diversity = exact.moments(*setting)[1] * np.sum(p * (1 - p))
        return {"diversity": diversity, "support": support, "total_variation": distance}

    def shortcut(self, rounds: int) -> Shortcut:
        size = max(self.n, len(self.table))
        if self.subsamples:
            return OneByOne(size)
        if self.n > min(_MOST_PER_SYMBOL * len(self.table), _MOST_DRAWN):
            return Shortcut()
        if self.forgets:  # Between stops it holds only the examples.
            return WrightFisher(max(self.n, size // 4))
        return Urn(size, kind(self.workflow) == "accumulate")
