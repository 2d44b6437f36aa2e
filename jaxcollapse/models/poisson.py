"""Counts with a fitted rate."""

import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from .theory.means import mean_error, of_a_scale


class Poisson(Model):
    """The rate is the weighted mean of the counts. A rate of 0 samples only zeros.

    Its metrics are ``mse``, the rate's squared error, and ``alive``, whether the rate is above 0.
    Under ``replace`` at ``alpha = 1`` the total count is a critical branching process, and
    ``P(alive) = 1 - exp(-n rate g_t)``, with ``g_1 = 1`` and ``g_{t+1} = 1 - exp(-g_t)``.

    Attributes:
        rate: The true mean.

    Example:
        >>> import jaxcollapse as jc
        >>> loop = jc.Retraining(jc.models.Poisson(1.0), n=10, workflow="replace")
        >>> float(jc.exact.refit_expectation(loop, "alive", 50).round(4))
        0.3187
    """

    name = "poisson"
    rate: float = 1.0

    def truth(self) -> float:
        return self.rate

    def sample(self, params: Array, n: int, rng: Rng) -> Array:
        return rng.poisson(params, n)

    def statistics(self, examples: Array, weights: Array) -> Array:
        return weights @ examples

    def observe(self, params: Array) -> dict[str, Array]:
        return {"mse": (params - self.rate) ** 2, "alive": params > 0}

    def check(self) -> None:
        checks.number("rate", self.rate, 1e-9, 1e8)

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        return {
            "mse": of_a_scale(loop, "squared error of the rate", 0.1 / self.rate),
            "alive": Metric("P(fitted rate > 0)", 0, 1),
        }

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        # The fit is unbiased, so its samples have the true variance on average.
        return {"mse": self.rate * mean_error(loop, t), "alive": self._alive(loop, t)}

    def _alive(self, loop: Retraining, t: np.ndarray) -> np.ndarray:
        g = np.where((t == 1) & (loop.natural is None), 1.0, np.nan)
        if loop.only() and loop.kind == "accumulate":  # It is alive if any natural count is.
            g = 1 + (1 - loop.alpha) * (t - 1)
        elif loop.only() and loop.kind == "replace" and loop.alpha == 1 and t[-1] <= 10**6:
            every = [1.0]
            while len(every) < t[-1]:
                every.append(-np.expm1(-every[-1]))
            g = np.array(every)[t - 1]
        return -np.expm1(-loop.sizes.first * self.rate * g)

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        return self.rate > 1e4
