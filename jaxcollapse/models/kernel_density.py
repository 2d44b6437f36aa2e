"""A kernel density estimate with a Gaussian kernel."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import converted, derived
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.kernel_sums import log_kernel_sums

from . import reference
from .empirical import Points
from .theory.moments import Sampler, moments


class KernelDensity(Model):
    """The density ``sum(weights N(x, h^2 I))`` over the examples ``x``, of shape ``(n, d)``.

    Its metrics are ``nll``, the mean negative log-likelihood of the held-out examples; ``mse``,
    the squared error of its mean; and ``fitted_variance``, its variance over the natural one.
    Each resampling adds ``h^2``, so at ``alpha = 1`` its second moment on each axis is
    ``sigma^2 + t h^2`` under ``replace``, and ``sigma^2 + h^2 sum(1 / k)`` under ``accumulate``.

    Attributes:
        bandwidth: ``h``, or with a rule, the factor by which that is multiplied.
        d: The dimension. By default that of ``natural`` or ``centres``, or else 1.
        rule: ``fixed``; or scikit-learn's ``scott`` or ``silverman``, by which ``h`` shrinks as
            ``m ** (-1 / (d + 4))`` with the effective number of examples, ``1 / sum(weights^2)``.
        centres: The truth is an even mixture of normal laws about these rows.
        sigma: Their standard deviation on each axis.
        held_out: A data set, or how many natural examples. They are the same in every run.

    Example:
        >>> import jaxcollapse as jc
        >>> loop = jc.Retraining(jc.models.KernelDensity(0.5), n=10, workflow="replace")
        >>> float(jc.exact.refit_expectation(loop, "fitted_variance", 20).round(3))
        2.318
    """

    name = "kernel-density"
    bandwidth: float = 0.5
    d: int | None = None
    rule: str = "fixed"
    centres: np.ndarray | float = 0.0
    sigma: float = 1.0
    held_out: Any = converted(500, reference.parse_held_out)

    law: reference.Reference = derived()

    def truth(self) -> Points:
        centres = reference.rows("centres", self.centres, self.d)
        return Points(centres, np.full(len(centres), 1 / len(centres)), self.sigma**2)

    def sample(self, params: Points, n: int, rng: Rng) -> Array:
        chosen = params.resample(n, rng)
        return chosen + jnp.sqrt(params.covariance) * rng.normal(chosen.shape)

    def fit(self, examples: Array, weights: Array, previous: Any, rng: Rng) -> Points:
        d = examples.shape[1]
        size = (1 if self.rule == "scott" else (d + 2) / 4) / (weights @ weights)
        width = self.bandwidth * (1 if self.rule == "fixed" else size ** (-1 / (d + 4)))
        return Points(examples.astype(float), weights, width**2)

    def log_density(self, params: Points, x: Array) -> Array:
        """At each row of ``x``. It stays finite however far they are from the points."""
        sums = log_kernel_sums(x, params.points, params.weights, params.covariance)
        return sums - x.shape[1] / 2 * jnp.log(2 * math.pi * params.covariance)

    def observe(self, params: Points) -> dict[str, Array]:
        mean = params.weights @ params.points
        spread = params.weights @ jnp.sum((params.points - mean) ** 2, 1)
        return {
            "nll": -self.log_density(params, self.law.held_out).mean(),
            **self.law.errors(mean, spread + len(mean) * params.covariance),
        }

    def check(self) -> None:
        checks.number("bandwidth", self.bandwidth, 1e-9, 1e9)
        checks.number("sigma", self.sigma, 0, 1e9)
        checks.choice("rule", self.rule, ("fixed", "scott", "silverman"))
        reference.rows("centres", self.centres, self.d)

    def prepare(self, loop: Retraining) -> Self:
        truth = self.truth()
        return self.replace(law=reference.of(loop, self.held_out, self.d, truth.points, self.sigma))

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        return reference.METRICS

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        if self.rule != "fixed" or not isinstance(loop.natural, DataSet | None):
            return {}
        added = len(self.law.mean) * self.bandwidth**2 / self.law.variance
        error, variance = moments(loop.replace(natural=None), t, sampler=Sampler(added=added))
        return {"mse": error * self.law.variance, "fitted_variance": variance + added}

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        return reference.extent(loop, self.centres, self.sigma) > 1e4 * self.bandwidth
