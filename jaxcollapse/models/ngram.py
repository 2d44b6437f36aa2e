"""A language model that counts n-grams."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.loop import store
from jaxcollapse.loop.model import DirectRounds, Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Metric
from jaxcollapse.random import discrete
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import reduce_axis

from . import frequencies, laws
from .shortcuts import categorical as shortcuts
from .small import log
from .theory.moments import moments
from .theory.symbols import coverage


class NGram(Model):
    """Each symbol's chances depend on the ``order - 1`` before it, its context.

    An example is a row of ``length`` symbols. The parameters are the frequencies of the n-grams in
    them, of shape ``(contexts, symbols)``. A row starts with an n-gram drawn from those, and goes
    on symbol by symbol. After a context that the fit lacks, a symbol has its overall frequency.

    The metrics are those of ``Categorical`` on the n-grams (``diversity``, ``support``,
    ``total_variation``, ``unseen``), and the ``entropy`` of a symbol given its context, in nats.

    Attributes:
        order: The symbols in an n-gram: 2 for bigrams.
        symbols: The size of the alphabet, if there is no ``text``.
        length: The symbols in an example. By default ``order``, so that it is one n-gram.
        smoothing: The share of each context's frequency that the fit spreads evenly.
        text: The truth is the fit on this string, read as a circle. By default, the k-th symbol
            after the context's sum has a chance in proportion to ``1 / k``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.models.NGram(2, text="aaab").truth().tolist()
        [[0.5, 0.25], [0.25, 0.0]]
    """

    name = "ngram"
    order: int = 2
    symbols: int = 27
    length: int | None = None
    smoothing: float = 0.0
    text: str | None = None

    @property
    def table_shape(self) -> tuple[int, int]:
        size = self.symbols if self.text is None else len(set(self.text))
        return size ** (self.order - 1), size

    def truth(self) -> np.ndarray:
        contexts, size = self.table_shape
        if self.text is None:
            total = np.indices((size,) * (self.order - 1)).sum(0).reshape(-1, 1)
            table = 1 / ((np.arange(size) - total - (self.order > 1)) % size + 1)
        else:
            tokens = np.unique(list(self.text), return_inverse=True)[1]
            circle = np.resize(tokens, len(tokens) + self.order - 1)
            table = np.bincount(self._codes(circle), minlength=contexts * size)
        return table.reshape(self.table_shape) / table.sum()

    def _codes(self, tokens: Any) -> Any:
        """Each n-gram along the last axis, as a place in the flattened table."""
        count, size = tokens.shape[-1] - self.order + 1, self.table_shape[1]
        return sum(
            tokens[..., k : k + count] * size ** (self.order - 1 - k) for k in range(self.order)
        )

    def sample(self, params: Array, n: int, rng: Rng) -> Array:
        (contexts, size), mass = self.table_shape, params.sum(1, keepdims=True)
        first = rng.categorical(params.ravel(), n)
        rows = jnp.stack([first // size**k % size for k in reversed(range(self.order))], 1)
        if self.length in (None, self.order):
            return rows
        table = jnp.where(mass > 0, params, params.sum(0))

        def one_symbol(code: Array, words: Array) -> tuple[Array, Array]:
            symbol = discrete.categorical(words, store.read(table, code % contexts))
            return code % contexts * size + symbol, symbol

        later = lax.scan(one_symbol, first, rng.bits((self.length - self.order, n)))[1]
        return jnp.hstack([rows, later.T])

    def statistics(self, examples: Array, weights: Array) -> Array:
        codes = self._codes(examples.astype(np.int32))
        each = jnp.broadcast_to(weights[:, None], codes.shape)
        totals = store.tally(codes.ravel(), each.ravel(), self.table_shape[1] ** self.order)
        return (totals / totals.sum()).reshape(self.table_shape)

    def merge(self, old: Array, new: Array, share: Array) -> Array:
        return frequencies.fold_in(old, new, share)

    def estimate(self, statistics: Array, previous: Any, rng: Rng) -> Array:
        return statistics + self.smoothing * (statistics.mean(1, keepdims=True) - statistics)

    def observe(self, params: Array) -> dict[str, Array]:
        return self.measure(params.ravel())

    def measure(self, p: Array) -> dict[str, Array]:
        """``observe``, for shortcuts too: the table is flat, and may have seeds on a last axis."""
        table = p.reshape(*self.table_shape, *p.shape[1:])
        given = table / jnp.maximum(reduce_axis(table, 1)[:, None], 1e-30)
        entropy = reduce_axis(p * log(jnp.maximum(given, 1e-30)).reshape(p.shape))
        return frequencies.measure(p, self.truth().ravel(), True) | {"entropy": abs(entropy)}

    def check(self) -> None:
        checks.integer("order", self.order, 1, 18)
        checks.integer("symbols", self.symbols, 1, laws.MAX_SYMBOLS)
        checks.integer(
            "length", self.order if self.length is None else self.length, self.order, 10**5
        )
        checks.fraction("smoothing", self.smoothing)
        if self.text is not None and not (isinstance(self.text, str) and self.text):
            raise ValueError(
                f"text must be a string with a symbol in it, got {checks.show(self.text)}."
            )
        if (size := self.table_shape[1]) ** self.order > laws.MAX_SYMBOLS:
            raise ValueError(
                f"order {self.order} on {size:,} symbols has {size**self.order:,} n-grams; the "
                f"limit is {laws.MAX_SYMBOLS:,}. Lower either."
            )

    def prepare(self, loop: Retraining) -> Self:
        if isinstance(loop.natural, DataSet):
            rows, length = loop.natural.rows, self.length or self.order
            if np.shape(rows)[1:] != (length,):
                raise ValueError(f"natural must have rows of {length} symbols. Set length.")
            laws.check_symbols(rows.ravel(), self.table_shape[1])
        return self

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        return {
            "diversity": Metric("diversity of n-grams, 1 − Σp²", 0, 1),
            "support": Metric("n-grams that survive", 1, float(np.prod(self.table_shape))),
            "total_variation": Metric("total variation from the truth", 0, 1),
            "unseen": Metric("true mass of the n-grams lost", 0, 1),
            "entropy": Metric("entropy of the next symbol", 0),
        }

    def is_categorical(self) -> bool:
        """Whether it is ``Categorical`` on the n-grams, whose theory and shortcuts then serve."""
        unsmoothed = not checks.is_traced(self.smoothing) and self.smoothing == 0
        return unsmoothed and self.length in (None, self.order)

    def shortcut(self, loop: Retraining) -> DirectRounds | None:
        return shortcuts.choose(self, loop) if self.is_categorical() else None

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        if not self.is_categorical():
            return {}
        p = self.truth().ravel()
        found = dict(zip(["support", "total_variation", "unseen"], coverage(loop, t, p)))
        return {"diversity": moments(loop, t)[1] * np.sum(p * (1 - p))} | found
