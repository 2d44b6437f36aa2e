"""A mixture of Gaussians, fitted by expectation-maximisation."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import converted, derived
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.exponential import decay

from . import reference
from .small import cholesky, inner, least, log, product, total, whitening
from .theory.means import of_a_scale
from .theory.moments import Sampler, moments

_EMPTY = 1e-12


class Mixture(NamedTuple):
    """The parameters of ``k`` components, of shapes ``(k,)``, ``(k, d)`` and ``(k, d, d)``."""

    weights: Any
    mean: Any
    covariance: Any


class GaussianMixture(Model):
    """The density ``sum(weights N(mean, covariance))``, with full covariances. Examples are (n, d).

    A component that explains no example gets the weight 0 and keeps its place, so a warm start
    never revives it. One on a single point has the covariance ``floor * I``.

    Its metrics are ``l2_distance`` between the fitted and true densities, unless the loop has its
    own ``natural``; ``nll``, ``mse`` and ``fitted_variance``, as for ``KernelDensity``; and
    ``smallest_weight``. Each step of EM matches the examples' mean and covariance, so ``mse`` and
    ``fitted_variance`` have a single Gaussian's exact values.

    Attributes:
        components: How many are fitted.
        iterations: Steps of EM in each round.
        d: The dimension. By default that of ``natural`` or ``centres``, or else 1.
        centres: The truth is an even mixture of normal laws about these rows. By default there is
            one for each component, 4 apart on the first axis.
        sigma: Their standard deviation on each axis.
        floor: Is added to each fitted variance.
        warm_start: Whether EM starts from the last fit. Otherwise, and in round 1, it starts from
            the examples nearest to each of ``components`` that k-means++ picks.
        held_out: A data set, or how many natural examples. They are the same in every run.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.models.GaussianMixture(3).truth().mean.ravel().tolist()
        [-4.0, 0.0, 4.0]
    """

    name = "gaussian-mixture"
    components: int = 2
    iterations: int = 10
    d: int | None = None
    centres: np.ndarray | None = None
    sigma: float = 1.0
    floor: float = 1e-6
    warm_start: bool = True
    held_out: Any = converted(100, reference.parse_held_out)

    law: reference.Reference = derived()
    has_truth: bool = derived(True)

    def truth(self) -> Mixture:
        spaced = 4 * np.arange(self.components) - 2.0 * (self.components - 1)
        mean = reference.rows("centres", spaced if self.centres is None else self.centres, self.d)
        k, d = mean.shape
        return Mixture(np.full(k, 1 / k), mean, self.sigma**2 * np.tile(np.eye(d), (k, 1, 1)))

    def sample(self, params: Mixture, n: int, rng: Rng) -> Array:
        which, noise = rng.categorical(params.weights, n), rng.normal((params.mean.shape[1], n))
        each = params.mean[..., None] + product(jax.vmap(cholesky)(params.covariance), noise)
        return lax.select_n(jnp.broadcast_to(which, noise.shape), *each).T

    def fit(self, examples: Array, weights: Array, previous: Mixture | None, rng: Rng) -> Mixture:
        x = examples.T.astype(float)

        def step(_: Array, params: Mixture) -> Mixture:
            costs = _costs(params, x)
            odds = decay(costs - least(costs))
            return self._maximise(x, odds * (weights / total(odds)), params)

        if previous is None or not self.warm_start:
            previous = self._seeded(x, weights, rng)
        return lax.fori_loop(0, self.iterations, step, previous)

    def _maximise(self, x: Array, shares: Array, old: Mixture) -> Mixture:
        """The M step. ``shares`` is each example's weight in each component."""
        mass = shares.sum(1)
        alive, inverse = mass > _EMPTY, 1 / jnp.maximum(mass, _EMPTY)
        mean = jnp.where(alive[:, None], inner(shares, x) * inverse[:, None], old.mean)
        centred = x - mean[..., None]
        scatter = inner(shares[:, None] * centred, centred)
        covariance = scatter * inverse[:, None, None] + self.floor * jnp.eye(len(x))
        covariance = jnp.where(alive[:, None, None], covariance, old.covariance)
        return Mixture(jnp.where(alive, mass, 0), mean, covariance)

    def _seeded(self, x: Array, weights: Array, rng: Rng) -> Mixture:
        seeds, distances, odds = [], [], weights
        for _ in range(self.components):
            seeds.append(x[:, rng.categorical(jnp.where(odds.sum() > 0, odds, weights))])
            distances.append(jnp.sum((x - seeds[-1][:, None]) ** 2, 0))
            odds = weights * jnp.stack(distances).min(0)
        nearest = jnp.stack(distances).argmin(0) == jnp.arange(self.components)[:, None]
        blank = jnp.tile(self.floor * jnp.eye(len(x)), (self.components, 1, 1))
        return self._maximise(x, nearest * weights, Mixture(None, jnp.stack(seeds), blank))

    def log_density(self, params: Mixture, x: Array) -> Array:
        """At each row of ``x``."""
        costs = _costs(params, x.T)
        return log(total(decay(costs - least(costs)))) - least(costs)

    def observe(self, params: Mixture) -> dict[str, Array]:
        found, mean = {}, params.weights @ params.mean
        if self.has_truth:
            found["l2_distance"] = _distance(params, self.truth())
        spreads = jnp.trace(params.covariance, 0, 1, 2) + jnp.sum((params.mean - mean) ** 2, 1)
        return found | {
            "nll": -self.log_density(params, self.law.held_out).mean(),
            **self.law.errors(mean, params.weights @ spreads),
            "smallest_weight": params.weights.min(),
        }

    def check(self) -> None:
        checks.integer("components", self.components, 1, 100)
        checks.integer("iterations", self.iterations, 1, 10**6)
        checks.number("sigma", self.sigma, 1e-6, 1e9)
        checks.number("floor", self.floor, 1e-18, 1e18)
        self.truth()

    def prepare(self, loop: Retraining) -> Self:
        law = reference.of(loop, self.held_out, self.d, self.truth().mean, self.sigma)
        return self.replace(law=law, has_truth=loop.natural is None)

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        # Rare components on a few points have huge densities.
        return {
            "l2_distance": Metric("L2 distance between densities", 0, heavy=True, tail_index=2),
            "nll": reference.METRICS["nll"],
            "mse": of_a_scale(loop, reference.METRICS["mse"].label),
            "fitted_variance": of_a_scale(loop, reference.METRICS["fitted_variance"].label),
            "smallest_weight": Metric("smallest component's weight", 0, 1 / self.components),
        }

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        if not isinstance(loop.natural, DataSet | None):
            return {}
        added = len(self.law.mean) * self.floor / self.law.variance
        error, variance = moments(loop.replace(natural=None), t, sampler=Sampler(added=added))
        return {"mse": error * self.law.variance, "fitted_variance": variance + added}

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        """A component as narrow as the floor must be wider than the examples' rounding."""
        return reference.extent(loop, self.truth().mean, self.sigma) > 1e5 * math.sqrt(self.floor)


def _costs(params: Mixture, x: Array) -> Array:
    """Minus the log of each weighted component's density, at the columns of ``x``."""
    inverse_roots, log_roots = jax.vmap(whitening)(params.covariance)
    constants = log_roots - jnp.log(params.weights) + len(x) / 2 * math.log(2 * math.pi)
    inverse_roots, constants = lax.optimization_barrier((inverse_roots, constants))
    z = product(inverse_roots, x - params.mean[..., None])
    return constants[:, None] + total(jnp.swapaxes(z * z, 0, 1)) / 2


def _distance(p: Mixture, q: Mixture) -> Array:
    """In L2. The product of two normal densities integrates to one's density at a mean's gap."""
    mean, covariance = (jnp.concatenate(pair) for pair in zip(p[1:], q[1:]))
    signed, (i, j) = jnp.concatenate([p.weights, -q.weights]), np.triu_indices(len(mean))
    pairs = Mixture(np.where(i == j, 1.0, 2.0), mean[i] - mean[j], covariance[i] + covariance[j])
    overlaps = jnp.exp(-_costs(pairs, jnp.zeros((mean.shape[1], 1))))[:, 0]
    return jnp.sqrt(jnp.maximum((signed[i] * signed[j]) @ overlaps, 0))
