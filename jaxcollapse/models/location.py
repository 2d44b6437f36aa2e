"""A law of known shape, whose centre is fitted by a mean, a median or a trimmed mean."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop.model import DirectRounds, Model
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Guide, Metric
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.selection import quantile

from .shortcuts import median
from .theory.means import mean_error
from .theory.medians import NOISES, median_error


class Location(Model):
    """Examples are ``centre + sigma * noise``. The metric is ``mse``, the centre's squared error.

    To first order each estimator follows the mean's recursion, times its asymptotic variance:
    ``sigma^2 / (4 f(0)^2)`` for the median, where ``f`` is the noise's density.

    Attributes:
        estimator: ``mean``, ``median`` or ``trimmed``. Each respects the examples' weights.
        trim: The share of the weight that ``trimmed`` cuts from each end.
        noise: ``normal`` or ``laplace``, of variance 1; or standard ``cauchy``.
        mu: The true centre.
        sigma: The noise's scale, which is known.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> model = jc.models.Location("trimmed", trim=0.25)
        >>> float(model.fit(np.array([1.0, 2, 4, 90]), np.full(4, 0.25), None, None))
        3.0
    """

    name = "location"
    estimator: str = "mean"
    trim: float = 0.1
    noise: str = "normal"
    mu: float = 0.0
    sigma: float = 1.0

    def truth(self) -> float:
        return self.mu

    def sample(self, params: Array, n: int, rng: Rng) -> Array:
        return params + self.sigma * NOISES[self.noise].draw(n, rng)

    def fit(self, examples: Array, weights: Array, previous: Array | None, rng: Rng) -> Array:
        if self.estimator == "mean":
            return self.statistics(examples, weights)
        if self.estimator == "median":
            return quantile(examples, weights, 0.5)
        low, high = (quantile(examples, weights, level) for level in (self.trim, 1 - self.trim))
        # Clipping moves the weight `trim` to each cut, from where it is then taken away.
        clipped = weights @ (jnp.clip(examples, low, high) - low) - self.trim * (high - low)
        return low + clipped / (1 - 2 * self.trim)

    def statistics(self, examples: Array, weights: Array) -> Array:
        return weights @ examples

    def has_statistics(self) -> bool:
        return self.estimator == "mean" and super().has_statistics()

    def observe(self, params: Array) -> dict[str, Array]:
        return {"mse": (params - self.mu) ** 2}

    def check(self) -> None:
        checks.choice("estimator", self.estimator, ("mean", "median", "trimmed"))
        checks.choice("noise", self.noise, NOISES)
        checks.number("trim", self.trim, 0, 0.49)
        checks.number("mu", self.mu)
        checks.number("sigma", self.sigma, 1e-12, 1e12)

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        # With Cauchy noise, the tail falls by one power for each example that is cut.
        cut = {"mean": 0, "median": 0.499, "trimmed": self.trim}[self.estimator] * loop.sizes.least
        index = (math.floor(cut) + 1) / 2 if self.noise == "cauchy" else math.inf
        known = index if 1 < index < math.inf else math.nan
        return {"mse": Metric("squared error of the centre", 0, heavy=index <= 4, tail_index=known)}

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        if self.estimator == "median":
            return {"mse": self.sigma**2 * median_error(NOISES[self.noise], loop, t)}
        if self.estimator == "mean" and self.noise != "cauchy":
            return {"mse": self.sigma**2 * mean_error(loop, t)}
        return {}

    def guides(self, loop: Retraining, t: np.ndarray) -> dict[str, Guide]:
        if self.estimator != "median":
            return {}
        values = mean_error(loop, t) * (self.sigma / (2 * NOISES[self.noise].peak)) ** 2
        return {"mse_asymptotic": Guide("mse", "for large n", values)}

    def shortcut(self, loop: Retraining) -> DirectRounds | None:
        return median.choose(self, loop)

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        return abs(self.mu) > 100 * self.sigma
