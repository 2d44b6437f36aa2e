"""A Gaussian whose mean and covariance are fitted."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop import workflows
from jaxcollapse.loop.contamination import is_traced
from jaxcollapse.loop.model import DirectRounds, Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.loop.sizes import Sizes
from jaxcollapse.loop.workflows import blend
from jaxcollapse.parts import derived
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from . import covariance as covariances
from . import matrices
from .shortcuts import gaussian as shortcuts
from .theory.log_variance import log_variance
from .theory.moments import moments

_LEAST = 1e-24  # Examples with a smaller variance differ from their mean by little but rounding.


class Normal(NamedTuple):
    """The parameters, of shapes ``(d,)`` and ``(d, d)``."""

    mean: Array
    covariance: Array


class Gaussian(Model):
    """The weighted examples' mean and covariance. Examples have shape ``(n, d)``.

    Its metrics are ``mse``, the squared error of the mean; ``fitted_variance``, the fit's trace
    over the true one; and ``log_fitted_variance``. The fit on a single point has covariance 0.
    Where examples are drawn one by one, the logarithm is that of ``max(fitted_variance, 1e-24)``.

    Attributes:
        d: The dimension. By default 1, or what ``mu`` and ``covariance`` imply.
        estimator: Of the covariance: maximum likelihood (``ml``), or ``unbiased``, which divides
            that by ``1 - sum(weights**2)``.
        mu: The true mean.
        covariance: The true covariance: a number, a diagonal or a matrix. If neither is set and
            ``natural`` is a data set, they are its own.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> fit = jc.models.Gaussian().fit(np.array([[1.0], [5.0]]), np.full(2, 0.5), None, None)
        >>> fit.mean.tolist(), fit.covariance.tolist()
        ([3.0], [[4.0]])
    """

    name = "gaussian"
    d: int | None = None
    estimator: str = "ml"
    mu: np.ndarray | float = 0.0
    covariance: np.ndarray | float = 1.0

    from_data: bool = derived(False)  # Whether those two are the natural data set's.

    def truth(self) -> Normal:
        d, given = self.dimension(), jnp.asarray(self.covariance, float)
        return Normal(self.mu + jnp.zeros(d), given if given.ndim == 2 else given * jnp.eye(d))

    def sample(self, params: Normal, n: int, rng: Rng) -> Array:
        m = matrices.algebra(self.dimension())
        root = m.unpack(m.cholesky(m.pack(params.covariance)))
        return params.mean + jnp.dot(rng.normal((n, m.d)), root.T)

    def statistics(self, examples: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The mean, the covariance about it, and the sum of squared weights."""
        if examples.shape[1:] != (d := self.dimension(),):
            raise ValueError(
                f"natural must have the shape (rows, {d}) for a Gaussian with d={d}, got rows of "
                f"shape {examples.shape[1:]}. Set d, and write x[:, None] for single numbers."
            )
        mean = jnp.dot(weights, examples)
        centred = examples - mean
        return mean, jnp.dot(weights * centred.T, centred), jnp.dot(weights, weights)

    def merge(self, old: Any, new: Any, share: Array) -> tuple[Array, Array, Array]:
        gap, (mean, within) = new[0] - old[0], blend(old[:2], new[:2], share)
        between = share * (1 - share) * jnp.outer(gap, gap)
        return mean, within + between, (1 - share) ** 2 * old[2] + share**2 * new[2]

    def estimate(self, statistics: Any, previous: Any, rng: Rng) -> Normal:
        mean, spread, squares = statistics
        if self.estimator == "unbiased":
            spread /= jnp.maximum(1 - squares, 1e-6)
        return Normal(mean, spread)

    def observe(self, params: Normal) -> dict[str, Array]:
        truth = self.truth()
        ratio = jnp.trace(params.covariance) / jnp.trace(truth.covariance)
        return {
            "mse": jnp.sum((params.mean - truth.mean) ** 2),
            "fitted_variance": ratio,
            "log_fitted_variance": jnp.log(jnp.maximum(ratio, _LEAST)),
        }

    def dimension(self) -> int:
        arrays = {"mu": self.mu, "covariance": self.covariance}
        sizes = {name: np.shape(x)[-1] for name, x in arrays.items() if np.ndim(x)}
        return covariances.dimension({"d": self.d, **sizes})

    def principal(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The true variances, and their axes unless those are the coordinate axes."""
        return covariances.principal(np.asarray(self.covariance), self.dimension())

    def check(self) -> None:
        checks.choice("estimator", self.estimator, ("ml", "unbiased"))
        if np.ndim(self.mu) > 1:
            raise ValueError(f"mu must be a number or a vector, got shape {np.shape(self.mu)}.")
        checks.integer("d", self.dimension(), 1, matrices.MAX_DIMENSION)
        if not checks.is_traced(self.covariance) and not self.principal()[0].any():
            raise ValueError("covariance must not be 0, since the fit is measured against it.")

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        # Each round multiplies the variance by a random factor, and many make a heavy tail.
        # `volatility` is the variance that builds up in its logarithm.
        squares = workflows.squared_gains(loop.workflow, loop.alpha, int(loop.horizon))
        volatility = 2 * (1 if loop.keep_first else squares) / loop.sizes.width
        heavy, index = volatility > 0.5, 2 if volatility < 4 else math.nan
        # Under maximum likelihood, even a factor's square has a mean below 1.
        error_index = 2 if self.estimator == "ml" and loop.distort is None else index
        floor = ", at least 1e-24" if loop.direct is None else ""
        return {
            "mse": Metric("squared error of the mean", 0, heavy=heavy, tail_index=error_index),
            "fitted_variance": Metric(
                "fitted over true variance", 0, heavy=heavy, tail_index=index
            ),
            "log_fitted_variance": Metric(
                f"mean of log(fitted over true variance{floor})", log=False, plot=heavy
            ),
        }

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        unbiased, variances = self.estimator == "unbiased", self.principal()[0]
        scale = shortcuts.covariance_factor(loop)
        known = loop.replace(natural=None) if self.from_data else loop
        error, variance = moments(known, t, unbiased, scale)
        return {
            "mse": error * variances.sum(),
            "fitted_variance": variance,
            "log_fitted_variance": log_variance(loop, t, unbiased, variances, scale),
        }

    def prepare(self, loop: Retraining) -> "Gaussian":
        checks.integer("n", loop.sizes.least, 2, 10**9)
        return self._for_data(loop)

    def _for_data(self, loop: Retraining) -> "Gaussian":
        rows: Any = loop.natural.rows if isinstance(loop.natural, DataSet) else None
        if not isinstance(rows, np.ndarray) or rows.ndim != 2 or is_traced(self):
            return self
        if not (np.array_equal(self.mu, 0) and np.array_equal(self.covariance, 1)):
            return self
        checks.integer("d", rows.shape[1], 1, matrices.MAX_DIMENSION)
        mean, spread = covariances.of_rows(rows)
        (fitting := self.replace(mu=mean, covariance=spread, from_data=True)).check()
        return fitting

    def shortcut(self, loop: Retraining) -> DirectRounds | None:
        return shortcuts.choose(self, loop)

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        """Examples that are drawn one by one must differ from their mean by more than rounding."""
        if shortcuts.is_direct(loop):
            return False
        model = self._for_data(loop)
        far = np.abs(model.mu).max() > 100 * math.sqrt(model.principal()[0].max())
        n = Sizes.build(loop.n, rounds, same_shape=True).least
        keeps = loop.keep_first or isinstance(loop.workflow, workflows.Accumulate)
        revives = loop.filter is None and loop.schedule is None and loop.alpha**n < 0.01
        shrinks = rounds > n or loop.filter is not None or loop.distort is not None
        return bool(far) or (shrinks and not keeps and not revives)
