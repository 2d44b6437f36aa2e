"""One-step weightings."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop.contamination import Contamination, is_traced, on_host
from jaxcollapse.parts import REQUIRED, behaves_as, derived

from .base import OneStep


class Harmonic(OneStep):
    """``g_t = scale / (1 + (t - 1) rate)``: what the named gains become, so they share a kernel."""

    scale: float
    rate: float

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        return self.scale / (1 + (t - 1) * self.rate), memory


class Cumulative(OneStep):
    """``g_t = b_t / (1 + sum_{s=2..t} b_s^power)``, for natural fractions ``b_t`` that change."""

    contamination: Contamination
    power: int

    def start(self, x: Array) -> tuple[Array, Any]:
        return x, (1.0, 0.0)

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        total, excess = memory  # Kahan's sum: a plain one stalls in float32.
        natural = self.contamination.natural(t)
        terms = natural**self.power
        # Counting from the first wanted round carries the gains smoothly past both ends.
        running = terms.cumsum() - (terms * (wanted.cumsum() == 0)).sum()
        addition = (terms * wanted).sum() - excess
        after = total + addition
        return natural / (total + running), (after, (after - total) - addition)


def _by_information(contamination: Contamination, power: int) -> OneStep:
    if contamination.schedule is None:
        return Harmonic(contamination.complement, contamination.complement**power)
    return Cumulative(contamination, power)


class NamedGains(OneStep):
    """Gains with a name. Each prepares as its rule; a subclass stays itself, and holds the rule."""

    _prepared: OneStep = derived()

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        raise NotImplementedError

    def prepare(self, contamination: Contamination, rounds: int) -> OneStep:
        rule = self._rule(contamination, rounds)
        unchanged = behaves_as(self, Uniform, Anchored, Optimal, First, Last, Ema)
        return rule if unchanged else self.replace(_prepared=rule)

    def start(self, x: Array) -> tuple[Array, Any]:
        return self._prepared.start(x)

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        return self._prepared.gains(memory, t, wanted)


class Uniform(NamedGains):
    """The plain average of all rounds: ``g_t = 1 / t`` (equation 1).

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Uniform(), alpha=0, t=[1, 4]).round(4).tolist()
        [1.0, 0.25]
    """

    name = "uniform"

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        return Harmonic(1, 1)


class Anchored(NamedGains):
    """The paper's w-hat: weight 1 on the clean first round, and ``1 - alpha`` on each other.

    The printed weights do not sum to 1; these are normalised by their sum, which gives
    ``g_t = b / (1 + (t - 1) b)`` with ``b = 1 - alpha``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Anchored(), alpha=0.5, t=[1, 2]).round(4).tolist()
        [1.0, 0.8056]
    """

    name = "anchored"

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        return _by_information(contamination, 1)


class Optimal(NamedGains):
    """The best linear unbiased estimator: ``g_t = b / (1 + (t - 1) b^2)``, with ``b = 1 - alpha``.

    Attributes:
        assumed_alpha: The contamination that the estimator believes in. By default, the true one.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Optimal(), alpha=0.5, t=[1, 5]).round(4).tolist()
        [1.0, 0.5]
    """

    name = "optimal"
    assumed_alpha: float | None = None

    def check(self) -> None:
        if self.assumed_alpha is not None:
            checks.fraction("assumed_alpha", self.assumed_alpha)

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        if self.assumed_alpha is not None:
            contamination = contamination.assuming(self.assumed_alpha)
            contamination.check_rounds(rounds)
        return _by_information(contamination, 2)


class First(NamedGains):
    """Keep the first round, and ignore the rest (Remark 3): ``g_t = 0``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.First(), alpha=0.5, t=[1, 100]).round(4).tolist()
        [1.0, 1.0]
    """

    name = "first"

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        return Harmonic(0, 0)


class Last(NamedGains):
    """Keep only the latest round, ``g_t = 1``: the discard workflow.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Last(), alpha=1, t=[1, 10]).round(4).tolist()
        [1.0, 10.0]
    """

    name = "last"

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        return Harmonic(1, 0)


class Ema(NamedGains):
    """An exponential moving average: ``g_t = gain``, between 0 and 1.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Ema(0.5), alpha=0, t=[1, 2]).round(4).tolist()
        [1.0, 0.5]
    """

    name = "ema"
    gain: float = REQUIRED

    def check(self) -> None:
        checks.fraction("gain", self.gain)

    def _rule(self, contamination: Contamination, rounds: int) -> OneStep:
        return Harmonic(self.gain, 0)


class Gain(OneStep):
    """``g_t = function(t, alpha)``, written elementwise in plain arithmetic or ``jax.numpy``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Gain(lambda t, alpha: 1 / t), 0, [4]).round(4).tolist()
        [0.25]
    """

    function: Callable[[Any, Any], Any]
    true_alpha: float = derived()

    def __str__(self) -> str:
        return getattr(self.function, "__name__", "gain")

    def prepare(self, contamination: Contamination, rounds: int) -> OneStep:
        if not is_traced(contamination.alpha, self.function):
            on_host("weighting", self.function, np.array([2.0, 3.0]), contamination.alpha)
        return self.replace(true_alpha=contamination.alpha)

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        if isinstance(t, np.ndarray):
            return on_host("weighting", self.function, t, self.true_alpha), memory
        return self.function(t, self.true_alpha) + 0 * t, memory


class GainTable(OneStep):
    """The gains ``g_1 = 1, g_2, ...`` as numbers, as ``jc.learn_weighting`` returns them.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.GainTable([1, 0.5]), alpha=0, t=[2]).round(4).tolist()
        [0.5]
    """

    table: np.ndarray

    def __str__(self) -> str:
        return f"table of {self.table.size} gains"

    def check(self) -> None:
        if self.table.ndim != 1 or not self.table.size or self.table[0] != 1:
            raise ValueError(
                f"table must be a list that starts with 1, got {checks.show(self.table)}."
            )

    def prepare(self, contamination: Contamination, rounds: int) -> OneStep:
        if rounds > len(self.table):
            raise ValueError(
                f"rounds is {rounds:,}, but the weighting has gains for {len(self.table):,}. "
                "Run fewer rounds, or give it more."
            )
        return self.replace(table=self.table.astype(float))

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        table = self.table if isinstance(t, np.ndarray) else jnp.asarray(self.table)
        return table[(t.astype(np.int32) - 1).clip(0, len(table) - 1)], memory
