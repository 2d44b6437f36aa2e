"""Filters for ``jc.Retraining``, which choose among the examples of each round after the first.

They choose among the ``n`` that were drawn, so fewer are left to fit on. Any function
``(examples, synthetic, params, rng)`` serves as well.
"""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.lanes import take
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.selection import select

from .contamination import whole_examples
from .model import Described, Model

__all__ = ["BestOf", "Detector", "Top", "Verifier"]


class Detector(Described):
    """Drops the examples that a detector of synthetic data flags, each independently.

    Of the examples that are left, the share ``alpha (1 - hit_rate) / (alpha (1 - hit_rate) +
    (1 - alpha) (1 - false_alarm_rate))`` is synthetic.

    Attributes:
        hit_rate: The chance that a synthetic example is flagged.
        false_alarm_rate: The chance that a natural one is.

    Example:
        >>> import jaxcollapse as jc
        >>> model, detector = jc.models.Location(), jc.filters.Detector(0.9, 0.05)
        >>> print(jc.Retraining(model, alpha=0.8, n=100, filter=detector).filter)
        Detector(hit_rate=0.9, false_alarm_rate=0.05)
    """

    hit_rate: float
    false_alarm_rate: float = 0.0

    def __call__(self, examples: Any, synthetic: Array, params: Any, rng: Rng) -> Array:
        return ~rng.bernoulli(jnp.where(synthetic, self.hit_rate, self.false_alarm_rate))

    def check(self) -> None:
        checks.fraction("hit_rate", self.hit_rate)
        checks.fraction("false_alarm_rate", self.false_alarm_rate)


class _Curator(Described):
    _: KW_ONLY
    spare_natural: bool = False

    def _judged(self, synthetic: Array, drawn: Any) -> Array:
        return (synthetic if self.spare_natural else jnp.ones_like(synthetic)) & drawn


class Verifier(_Curator):
    """Keeps each example with one chance if its label is right, and with another if it is wrong.

    A label is right if it equals the natural label of the same ``x``. So a share ``p`` of wrong
    labels becomes ``p keep_wrong / (p keep_wrong + (1 - p) keep_right)``.

    Attributes:
        keep_right: The chance that an example with the right label is kept.
        keep_wrong: The same for a wrong label.
        right: A function from examples to flags, which says in its own way which are right.
            A model without labels needs it.
        tolerance: How far from the natural label a right one may be, for regression.
        spare_natural: Whether natural examples pass unexamined.

    Example:
        >>> import jaxcollapse as jc
        >>> print(jc.filters.Verifier(0.9, 0.3))
        Verifier(keep_right=0.9, keep_wrong=0.3)
    """

    keep_right: float = 1.0
    keep_wrong: float = 0.0
    right: Callable[..., Any] | None = None
    tolerance: float = 0.0

    def __call__(
        self, examples: Any, synthetic: Array, params: Any, rng: Rng, natural_labels: Any = None
    ) -> Array:
        if self.right is None:
            pairs = zip(jax.tree.leaves(examples[1]), jax.tree.leaves(natural_labels))
            near = [abs(a.astype(float) - b) <= self.tolerance for a, b in pairs]
            right = jnp.hstack([x.reshape(len(x), -1) for x in near]).all(1)
        else:
            right = _values("right", self.right, examples, params, len(synthetic)) > 0
        kept = rng.bernoulli(jnp.where(right, self.keep_right, self.keep_wrong))
        return kept | ~self._judged(synthetic, True)

    def check(self) -> None:
        checks.fraction("keep_right", self.keep_right)
        checks.fraction("keep_wrong", self.keep_wrong)
        checks.number("tolerance", self.tolerance, 0)
        if self.right is not None:
            checks.function("right", self.right)

    def check_model(self, model: Model) -> None:
        if self.right is None and not model.is_supervised():
            raise ValueError(
                f"filter {self} compares labels, and {model} has none. Say which examples are "
                "right, with Verifier(..., right=function)."
            )


class Top(_Curator):
    """Keeps the nearest whole number to ``fraction * n`` of a round's examples, by highest score.

    Ties are broken at random.

    Attributes:
        score: A function of ``(examples)`` or ``(examples, params)``, with a number for each.
        fraction: The share to keep.
        spare_natural: Whether natural examples all pass, and only the synthetic ones are ranked.

    Example:
        >>> import jaxcollapse as jc
        >>> def typical(x, mean):
        ...     return -abs(x - mean)
        >>> print(jc.filters.Top(typical, 0.25))
        Top(score=typical, fraction=0.25)
    """

    score: Callable[..., Any]
    fraction: float = 0.5

    def __call__(
        self, examples: Any, synthetic: Array, params: Any, rng: Rng, drawn: Any = True
    ) -> Array:
        judged = self._judged(synthetic, drawn)
        costs = -_values("score", self.score, examples, params, len(judged))
        wanted = whole_examples(self.fraction, judged.sum()).astype(np.int32)
        cut = select(costs, judged.astype(np.int32), wanted - 1)
        better, tied = judged & (costs < cut), judged & (costs == cut)
        lots = rng.uniform(len(judged))
        last = select(lots, tied.astype(np.int32), wanted - better.sum(dtype=np.int32) - 1)
        return _flags(better | tied & (lots <= last), judged, costs)

    def check(self) -> None:
        checks.function("score", self.score)
        checks.fraction("fraction", self.fraction)


class BestOf(_Curator):
    """Keeps one of every ``k`` examples, with a chance in proportion to ``exp(reward / softness)``.

    Fewer than ``k`` that are left over are dropped.

    Attributes:
        reward: A function of ``(examples)`` or ``(examples, params)``, with a number for each.
        k: The candidates in each group.
        softness: At 0, the highest reward always wins.
        spare_natural: Whether natural examples all pass, and only the synthetic ones compete.

    Example:
        >>> import jaxcollapse as jc
        >>> print(jc.filters.BestOf(abs, 4, softness=0))
        BestOf(reward=abs, k=4, softness=0.0)
    """

    reward: Callable[..., Any]
    k: int = 2
    softness: float = 1.0

    def __call__(
        self, examples: Any, synthetic: Array, params: Any, rng: Rng, drawn: Any = True
    ) -> Array:
        judged, n = self._judged(synthetic, drawn), len(synthetic)
        if n < self.k:
            raise ValueError(f"k must be at most n, which is {n}; got {self.k}.")
        rewards = _values("reward", self.reward, examples, params, n)
        places = jnp.arange(n)
        if self.spare_natural:  # Move the synthetic ones to the front.
            target = jnp.where(judged, jnp.cumsum(judged) - 1, n)
            places = jnp.zeros(n, int).at[target].set(places, mode="drop")
        groups = places[: n - n % self.k].reshape(-1, self.k)
        gaps = (ranked := take(rewards, groups)) - ranked.max(1, keepdims=True)
        odds = jnp.where(gaps < 0, jnp.exp(gaps / jnp.maximum(self.softness, 1e-30)), 1)
        winners = jnp.take_along_axis(groups, rng.categorical(odds)[:, None], 1)[:, 0]
        whole = jnp.arange(len(groups)) < judged.sum() // self.k
        kept = jnp.zeros(n, bool).at[jnp.where(whole, winners, n)].set(True, mode="drop")
        return _flags(kept, judged, rewards)

    def check(self) -> None:
        checks.function("reward", self.reward)
        checks.integer("k", self.k, 1, 10**5)
        checks.number("softness", self.softness, 0)


def _flags(kept: Array, judged: Array, scores: Array) -> Array:
    """As weights, so that the loop reports a score of NaN."""
    return jnp.where(judged, jnp.where(jnp.isnan(scores), jnp.nan, kept), 1.0)


def _values(name: str, function: Callable[..., Any], examples: Any, params: Any, n: int) -> Array:
    """A user's function of the examples, which gets the last fit too if it needs two arguments."""
    try:
        inspect.signature(function).bind(examples)
        arguments = [examples]
    except ValueError:  # It has no signature to read.
        arguments = [examples]
    except TypeError:
        arguments = [examples, params]
    values = jnp.asarray(function(*arguments), float)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{name} must give one number for each example, shape ({n},); got {values.shape}."
        )
    return values.reshape(n)
