"""How an estimator combines the rounds' data (the paper's equation 2).

A one-step weighting updates ``Y_t = Y_{t-1} + g_t (X_t - Y_{t-1})`` from ``Y_1 = X_1``.
"""

from typing import Any

from . import checks
from .parts import Named, derived, parse_named


class Harmonic(Named):
    """Gains ``g_t = scale / (1 + (t - 1) * rate)`` for ``t >= 2``."""

    scale: float = derived()
    rate: float = derived()

    def gain(self, t: Any) -> Any:
        return self.scale / (1 + (t - 1) * self.rate)

    def coefficients(self, alpha: float) -> tuple[float, float]:
        """``scale`` and ``rate``."""
        raise NotImplementedError

    def prepare(self, alpha: float) -> "Harmonic":
        """The bare gains, so that all such weightings share one kernel."""
        scale, rate = self.coefficients(alpha)
        return Harmonic().replace(scale=scale, rate=rate)


class Uniform(Harmonic):
    """The plain average of all rounds: ``g_t = 1 / t`` (equation 1)."""

    name = "uniform"

    def coefficients(self, alpha: float) -> tuple[float, float]:
        return 1.0, 1.0


class Anchored(Harmonic):
    """The paper's w-hat: weight 1 on the clean first round and ``1 - alpha`` on each other.

    The printed weights do not sum to 1; these are normalised by ``1 + (t - 1)(1 - alpha)``.
    """

    name = "anchored"

    def coefficients(self, alpha: float) -> tuple[float, float]:
        return 1 - alpha, 1 - alpha


class Optimal(Harmonic):
    """The best linear unbiased estimator: ``g_t = b / (1 + (t - 1) b^2)``, with ``b = 1 - alpha``.

    Attributes:
        assumed_alpha: The contamination that the estimator believes in. By default, the true one.
    """

    name = "optimal"
    assumed_alpha: float | None = None

    def check(self) -> None:
        if self.assumed_alpha is not None:
            checks.fraction("assumed_alpha", self.assumed_alpha)

    def coefficients(self, alpha: float) -> tuple[float, float]:
        b = 1 - (alpha if self.assumed_alpha is None else self.assumed_alpha)
        return b, b * b


def parse(value: Any) -> Harmonic:
    if isinstance(value, Harmonic):
        return value
    return parse_named("weighting", value, {k.name: k for k in (Uniform, Anchored, Optimal)})
