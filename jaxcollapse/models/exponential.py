"""Waiting times with a fitted mean."""

import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from .theory.means import mean_error, of_a_scale


class Exponential(Model):
    """The exponential law, by maximum likelihood: its parameter is the examples' weighted mean.

    The metric ``relative_mse`` is ``(fit / mean - 1)^2``. At ``alpha = 1`` its expectation is
    ``prod(1 + 1 / (n k^2)) - 1`` over ``k <= t`` under ``accumulate``. Under ``replace`` it is
    ``(1 + 1 / n)^t - 1``, though almost every run tends to 0, which ``relative_error``, the
    absolute value, shows.

    Attributes:
        mean: The true mean.

    Example:
        >>> import jaxcollapse as jc
        >>> loop = jc.Retraining(jc.models.Exponential(), n=20)
        >>> float(jc.exact.refit_expectation(loop, "relative_mse", 100).round(4))
        0.0838
    """

    name = "exponential"
    mean: float = 1.0

    def truth(self) -> float:
        return self.mean

    def sample(self, params: Array, n: int, rng: Rng) -> Array:
        return params * rng.exponential(n)

    def statistics(self, examples: Array, weights: Array) -> Array:
        return weights @ examples

    def observe(self, params: Array) -> dict[str, Array]:
        error = params / self.mean - 1
        return {"relative_mse": error**2, "relative_error": abs(error)}

    def check(self) -> None:
        checks.number("mean", self.mean, 1e-12, 1e12)

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        return {
            "relative_mse": of_a_scale(loop, "(fitted over true mean − 1)²", 4),
            "relative_error": of_a_scale(loop, "|fitted over true mean − 1|", 1),
        }

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        # A sample's variance is the fit's square, whose mean is 1 plus the squared error.
        with np.errstate(over="ignore", invalid="ignore"):
            return {"relative_mse": mean_error(loop, t, growth=1)}
