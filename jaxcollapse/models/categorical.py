"""A law on finitely many symbols, fitted by counting."""

from typing import Any, Self

import numpy as np
from jax import Array

from jaxcollapse.loop import store
from jaxcollapse.loop.model import DirectRounds, Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import applies, converted
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from . import frequencies, laws
from .shortcuts import categorical as shortcuts
from .theory.moments import moments
from .theory.symbols import coverage


def _law(value: Any) -> Any:
    return None if value is None else laws.parse(value)


class Categorical(Model):
    """The weighted frequencies of the symbols 0, 1, ..., as a vector of probabilities.

    Its metrics are ``diversity``, ``1 - sum(p**2)``; ``support``, the symbols with ``p > 0``; and
    ``total_variation`` from the truth.

    Attributes:
        probabilities: The truth: numbers, ``uniform:SYMBOLS`` or ``zipf:SYMBOLS``. A sweep can
            set the ``symbols`` of either name, and the ``exponent`` of ``zipf``. If
            ``natural`` is a data set of symbols, its frequencies are the default.
        with_unseen: Adds the metric ``unseen``, the true mass of the symbols that the fit lacks.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> model = jc.models.Categorical("uniform:3")
        >>> model.fit(np.array([0, 2, 2, 2]), np.full(4, 0.25), None, None).tolist()
        [0.25, 0.0, 0.75]
    """

    name = "categorical"
    probabilities: np.ndarray | Any = converted(None, _law)
    with_unseen: bool = False

    def truth(self) -> Any:
        named = isinstance(self.probabilities, laws.Uniform)
        return laws.normalised(self.probabilities) if named else self.probabilities

    def sample(self, params: Array, n: int, rng: Rng) -> Array:
        return rng.categorical(params, n)

    def statistics(self, examples: Array, weights: Array) -> Array:
        totals = store.tally(examples.astype(np.int32), weights, len(self.truth()))
        return totals / totals.sum()

    def merge(self, old: Array, new: Array, share: Array) -> Array:
        return frequencies.fold_in(old, new, share)

    def observe(self, params: Array) -> dict[str, Array]:
        return self.measure(params)

    def measure(self, p: Array) -> dict[str, Array]:
        """``observe``, for shortcuts too: ``p`` may have seeds on a last axis."""
        return frequencies.measure(p, self.truth(), self.with_unseen)

    def prepare(self, loop: Retraining) -> Self:
        law, rows = self.probabilities, getattr(loop.natural, "rows", None)
        if isinstance(loop.natural, DataSet):
            laws.check_symbols(rows, laws.MAX_SYMBOLS if law is None else len(self.truth()))
            law = np.bincount(np.asarray(rows, int)) if law is None else law
        if law is None:
            raise TypeError(
                "probabilities has no default, unless natural is a data set. Set it in "
                "Categorical(probabilities=...) or in the sweep."
            )
        return self.replace(probabilities=laws.normalised(law))

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        # Whether only the truth's own symbols can turn up.
        closed = loop.natural is None and loop.distort is None and applies(self, "exact")
        most = int(np.count_nonzero(self.truth())) if closed else len(self.truth())
        if loop.kind in ("replace", "subsample") and not loop.keep_first:
            most = min(most, loop.sizes.width)
        return {
            "diversity": Metric("diversity, 1 − Σp²", low=0, high=1 - 1 / most),
            "support": Metric("symbols that survive", low=1, high=most),
            "total_variation": Metric("total variation from the truth", low=0, high=1),
            "unseen": Metric("true mass of the symbols lost", low=0, high=1),
        }

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        p = self.truth()
        support, distance, unseen = coverage(loop, t, p)
        # Diversity is the trace of the covariance of a symbol's indicator vector.
        diversity = moments(loop, t)[1] * np.sum(p * (1 - p))
        found = {"diversity": diversity, "support": support, "total_variation": distance}
        return found | {"unseen": unseen} if self.with_unseen else found

    def shortcut(self, loop: Retraining) -> DirectRounds | None:
        return shortcuts.choose(self, loop)

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        """float32 cannot tell a nearly certain symbol's frequency from its probability."""
        truth = self.prepare(loop).truth()
        return bool(truth.max() > 1 - 1e-3 and np.count_nonzero(truth) > 1)
