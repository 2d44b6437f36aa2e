"""A Gaussian whose mean and covariance are refitted."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.experiments import covariance
from jaxcollapse.loop import workflows
from jaxcollapse.loop.workflows import blend
from jaxcollapse.parts import derived
from jaxcollapse.process import Metric, Shortcut
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import dot, inverse_root

from . import exact, matrices
from .base import Refit, RefitState
from .matrices import added, scaled, square_root
from .shortcuts.rounds import OneByOne, Wide

_TINY = 1e-37  # Two examples can round to the same float.
_LEVEL_BITS = 30
# A covariance that falls below this is stored in units that much smaller.
_LEVEL = 2.0**-_LEVEL_BITS


class Fit(NamedTuple):
    """In the coordinates where the truth is a standard normal.

    Attributes:
        spread: The covariance of the weighted examples, in units of ``_LEVEL ** level``. Under
            ``replace`` at ``alpha = 1`` it is a root of that, since roots then simply multiply.
        overlap: The sum of the examples' squared weights, if the fit is to be unbiased.
    """

    mean: Any
    spread: Any
    level: Array
    overlap: Any


class GaussianView(NamedTuple):
    """The documented state, for a sweep's ``metrics``: shapes ``(d,)`` and ``(d, d)``."""

    mean: Array
    covariance: Array


class GaussianRefit(Refit):
    """Fit a Gaussian to ``n`` examples, draw the next round's from it, and fit again.

    Attributes:
        alpha: The chance that an example comes from the last fit, and not from the truth.
        n: Examples a round.
        workflow: ``accumulate``, ``replace``, ``subsample`` or a one-step weighting.
        d: The dimension. By default 1, or what ``mu`` and ``covariance`` imply.
        estimator: Of the covariance: maximum likelihood (``ml``) or ``unbiased``.
        mu: The true mean.
        covariance: The true covariance: a number, a diagonal or a matrix.
    """

    d: int | None = None
    estimator: str = "ml"
    mu: np.ndarray | float = 0.0
    covariance: np.ndarray | float = 1.0

    variances: np.ndarray = derived()  # Along the principal axes.
    axes: np.ndarray | None = derived()
    volatility: float = derived()  # The variance that builds up in the log of the fit's variance.

    def check(self) -> None:
        super().check()
        checks.integer("n", self.n, 2, 2**63)
        checks.choice("estimator", self.estimator, ("ml", "unbiased"))
        if np.ndim(self.mu) > 1:
            raise ValueError(f"mu must be a number or a vector, got shape {np.shape(self.mu)}.")
        checks.integer("d", self.example_size(), 1, matrices.MAX_DIMENSION)
        if not np.any(self.covariance):
            raise ValueError("covariance must not be 0, since the fit is measured against it.")

    def example_size(self) -> int:
        arrays = {"mu": self.mu, "covariance": self.covariance}
        sizes = {name: np.shape(x)[-1] for name, x in arrays.items() if np.ndim(x)}
        return covariance.dimension({"d": self.d, **sizes})

    def prepare(self, rounds: int) -> Self:
        d = self.example_size()
        variances, axes = covariance.principal(np.asarray(self.covariance), d)
        prepared = super().prepare(rounds)
        return prepared.replace(
            d=d,
            mu=np.asarray(self.mu, float),
            covariance=0.0,  # Kernels read its decomposition instead.
            variances=variances,
            axes=axes,
            volatility=2 * workflows.churn(prepared.workflow, self.alpha, rounds) / self.n,
        )

    @property
    def _algebra(self) -> matrices.Dense:
        return matrices.algebra(len(self.variances))

    @property
    def _keeps_root(self) -> bool:
        return self.forgets and not self.origins

    def first(self, rng: Rng) -> Fit:
        m = self._algebra
        mean = scaled(self.n**-0.5, m.normal(rng))
        root = scaled(self.n**-0.5, m.wishart_root(self.n - 1, rng))
        return self._of_one_round(
            *m.materialise((mean, root if self._keeps_root else m.square(root)))
        )

    def update(self, fit: Fit, gain: Array, rng: Rng) -> Fit:
        m, n = self._algebra, self.n
        noise = m.normal(rng)
        natural = self.natural_count(rng)
        synthetic = n - natural
        level, unit, growth = self._rescale(fit, (natural > 0) & (gain > 0))
        # The fit's root is `size * root`, in the units of the new level.
        root = fit.spread if self._keeps_root else m.cholesky(fit.spread)
        size = growth * square_root(self._correction(fit))
        drawn = m.product(root, m.wishart_root(synthetic - 1, rng))
        offset = scaled(size, m.apply(root, noise))
        if self._keeps_root:
            mean = added(fit.mean, scaled(unit * n**-0.5, offset))
            mean, root = m.materialise((mean, scaled(size * n**-0.5, drawn)))
            return fit._replace(mean=mean, spread=root, level=level)

        drawn, offset = m.materialise((drawn, offset))
        shift = scaled(
            square_root(synthetic) * (1 / n), offset
        )  # The round's mean, less the fit's.
        scatter = scaled(size * size, m.square(drawn))
        if self.origins:
            fresh = m.normal(rng)
            # What the natural examples' total has more than if they all lay at the fit's mean.
            surprise = added(scaled(square_root(natural), fresh), scaled(-natural, fit.mean))
            shift = added(shift, scaled(1 / n, surprise))
            # The gap between the two groups' means adds one more degree of freedom.
            both = (natural > 0) & (synthetic > 0)
            share = jnp.where(both, square_root(synthetic) * inverse_root(natural * n), 0)
            gap = added(
                scaled(both * square_root(natural * (1 / n)), offset), scaled(-share, surprise)
            )
            shift, gap = m.materialise((shift, gap))
            scatter = m.materialise(added(scatter, m.outer(gap)))
            scatter = m.materialise(added(scatter, m.square(m.wishart_root(natural - 1, rng))))
        spread, overlap = scaled(1 / n, scatter), fit.overlap
        if not self.forgets:
            spread = added(spread, scaled(1 - gain, m.outer(shift)))
            spread = blend(scaled(growth * growth, fit.spread), spread, gain)
            overlap = jax.tree.map(lambda x: x + gain * (gain * (x + 1 / n) - 2 * x), overlap)
        mean, spread = m.materialise((added(fit.mean, scaled(gain * unit, shift)), spread))
        return Fit(mean, spread, level, overlap)

    def truth(self, rng: Rng) -> Fit:
        m = self._algebra
        return self._of_one_round(m.pack(jnp.zeros(m.d)), m.pack(jnp.eye(m.d)))

    def examples(self, fit: Fit, natural: Array, rng: Rng) -> Array:
        m = self._algebra
        noise = rng.normal((self.n, m.d))
        root = m.unpack(m.cholesky(fit.spread)) * jnp.sqrt(self._correction(fit))
        return jnp.where(natural[:, None], noise, m.unpack(fit.mean) + dot(noise, root.T))

    def fitted(self, fit: Fit, examples: Array) -> Fit:
        m, mean = self._algebra, examples.mean(0)
        centred = examples - mean
        return fit._replace(mean=m.pack(mean), spread=m.pack(dot(centred.T, centred) / self.n))

    def observe(self, state: RefitState, t: Array) -> dict[str, Array]:
        m, fit = self._algebra, state.fit
        variances = m.pack(jnp.asarray(self.variances))
        diagonal = (m.square_diagonal if self._keeps_root else m.diagonal)(fit.spread)
        ratio = m.inner(variances, diagonal) * (self._correction(fit) / self.variances.sum())
        shrinkage = fit.level * math.log(_LEVEL)
        return {
            "mse": m.inner(variances, jax.tree.map(jnp.square, fit.mean)),
            "fitted_variance": ratio * jnp.exp(shrinkage),
            "log_fitted_variance": jnp.log(jnp.maximum(ratio, _TINY)) + shrinkage,
        }

    def view(self, state: RefitState) -> GaussianView:
        m, fit = self._algebra, state.fit
        lower = jnp.tril(m.unpack(m.square(fit.spread) if self._keeps_root else fit.spread))
        size = self._correction(fit) * jnp.exp(fit.level * math.log(_LEVEL))
        frame = jnp.sqrt(self.variances) * (jnp.eye(m.d) if self.axes is None else self.axes)
        spread = dot(dot(frame, lower + jnp.tril(lower, -1).T), frame.T)
        return GaussianView(self.mu + dot(frame, m.unpack(fit.mean)), size * spread)

    def describe(self) -> dict[str, Metric]:
        # Each round multiplies the variance by a random factor, and many make a heavy tail.
        heavy = self.volatility > 0.5
        index = 2 if self.volatility < 4 else math.nan
        # Under maximum likelihood, even a factor's square has a mean below 1.
        error_index = 2 if self.estimator == "ml" else index
        return {
            "mse": Metric("squared error of the mean", 0, heavy=heavy, tail_index=error_index),
            "fitted_variance": Metric(
                "fitted over true variance", 0, heavy=heavy, tail_index=index
            ),
            "log_fitted_variance": Metric(
                "mean of log(fitted over true variance)", log=False, plot=heavy
            ),
        }

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        unbiased = self.estimator == "unbiased"
        error, variance = exact.moments(self.workflow, self.alpha, self.n, t, unbiased)
        logs = exact.log_variance(self.workflow, self.alpha, self.n, t, unbiased, self.variances)
        return {
            "mse": error * self.variances.sum(),
            "fitted_variance": variance,
            "log_fitted_variance": logs,
        }

    def shortcut(self, rounds: int) -> Shortcut:
        d = self._algebra.d
        if d == 1 and not (self.origins or self.subsamples):
            return Wide()
        return OneByOne(d * (2 * d + self.capacity * self.n // 8))

    def _of_one_round(self, mean: Any, spread: Any) -> Fit:
        weighted = self.estimator == "unbiased" and not (self.forgets or self.subsamples)
        return Fit(mean, spread, jnp.int32(0), 1 / self.n if weighted else None)

    def _correction(self, fit: Fit) -> Any:
        """What turns the examples' covariance into the fit's."""
        if self.estimator == "ml":
            return 1.0
        return self.n / (self.n - 1) if fit.overlap is None else 1 / (1 - fit.overlap)

    def _rescale(self, fit: Fit, replenished: Any) -> tuple[Array, Array, Array]:
        """The new level, its unit of length, and by how much lengths grow in the new units.

        The first coordinate stands for all: the others are never far from it in scale.
        """
        corner = jax.tree.leaves(fit.spread)[0].ravel()[0]
        small = corner < (math.sqrt(_LEVEL) if self._keeps_root else _LEVEL)
        level, growth = fit.level + small, jnp.where(small, _LEVEL**-0.5, 1)
        exponent = jnp.maximum(127 - _LEVEL_BITS // 2 * jnp.minimum(level, 127), 0)
        unit = lax.bitcast_convert_type(exponent << 23, np.float32).astype(float)
        if not self.origins:
            return level, unit, growth
        growth = jnp.where(replenished, growth * unit, growth)
        return jnp.where(replenished, 0, level), jnp.where(replenished, 1, unit), growth
