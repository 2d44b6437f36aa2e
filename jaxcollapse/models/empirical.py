"""The empirical distribution: resampling from the examples themselves."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtr

from jaxcollapse import checks
from jaxcollapse.loop import store
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import derived
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from .reference import natural_examples
from .theory.moments import moments

_NODES = 512


class Points(NamedTuple):
    """Weighted points, each blurred by normal noise of variance ``covariance`` on every axis."""

    points: Any
    weights: Any
    covariance: Any

    def resample(self, n: int, rng: Rng) -> Array:
        return store.read(self.points, rng.categorical(self.weights, n))


class Empirical(Model):
    """The fit is the weighted examples, which are numbers. It samples them with replacement.

    With ``F`` the natural distribution function and ``G`` the fit's, the metrics are
    ``cramer_von_mises``, the integral of ``(G - F)^2 dF``, and ``wasserstein``, that of
    ``|G - F| dx``. Both are sums over 512 natural quantiles, or over the values of a data set
    that has no more. The quantiles of a function ``natural`` come from 262,144 draws.

    Attributes:
        centres: The truth is an even mixture of normal laws about these numbers.
        sigma: Their standard deviation.

    Example:
        >>> import jaxcollapse as jc
        >>> loop = jc.Retraining(jc.models.Empirical(), alpha=0.8, n=10, origins="fixed")
        >>> float(jc.exact.refit_expectation(loop, "cramer_von_mises", 30).round(5))
        0.00931
    """

    name = "empirical"
    centres: np.ndarray | float = 0.0
    sigma: float = 1.0

    nodes: np.ndarray = derived()
    levels: np.ndarray = derived()  # The natural distribution function at the nodes.

    def truth(self) -> Points:
        centres = (self.centres * np.ones(1)).ravel()
        return Points(centres, np.full(len(centres), 1 / len(centres)), self.sigma**2)

    def sample(self, params: Points, n: int, rng: Rng) -> Array:
        chosen = params.resample(n, rng)
        blurred = params.covariance is not None
        return chosen + jnp.sqrt(params.covariance) * rng.normal(n) if blurred else chosen

    def fit(self, examples: Array, weights: Array, previous: Any, rng: Rng) -> Points:
        return Points(examples.astype(float), weights, None)

    def observe(self, params: Points) -> dict[str, Array]:
        nodes = jnp.asarray(self.nodes)
        bins = jnp.searchsorted(nodes, params.points, method="scan_unrolled")
        gaps = jnp.cumsum(store.tally(bins, params.weights, len(nodes) + 1))[:-1] - self.levels
        return {
            "cramer_von_mises": gaps**2 @ jnp.diff(self.levels, prepend=0),
            "wasserstein": jnp.abs(gaps[:-1]) @ jnp.diff(nodes),
        }

    def check(self) -> None:
        checks.number("sigma", self.sigma, 1e-12, 1e12)
        if np.ndim(self.centres) > 1 or not 0 < np.size(self.centres) <= 1000:
            raise ValueError(f"centres must be 1 to 1,000 numbers, got {np.shape(self.centres)}.")

    def prepare(self, loop: Retraining) -> Self:
        wanted = ndtr(np.linspace(-4.5, 4.5, _NODES))
        if loop.natural is None:
            centres = self.truth().points
            nodes, step = np.full(_NODES, centres.mean()), np.ptp(centres) + 5 * self.sigma
            for halvings in range(50):  # Bisection, for all the quantiles at once.
                levels = ndtr((nodes[:, None] - centres) / self.sigma).mean(1)
                nodes += np.where(levels < wanted, step, -step) / 2**halvings
            return self.replace(nodes=nodes, levels=levels)
        given = loop.natural
        values = given.rows if isinstance(given, DataSet) else natural_examples(loop, 2**18)
        if getattr(values, "ndim", 0) != 1:
            raise ValueError("natural must give single numbers for Empirical, of shape (rows,).")
        values = np.sort(values.astype(float))
        if len(nodes := np.unique(values)) > _NODES:
            nodes = np.unique([*np.quantile(values, wanted, method="inverted_cdf"), values[-1]])
        return self.replace(
            nodes=nodes, levels=np.searchsorted(values, nodes, "right") / len(values)
        )

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        return {
            "cramer_von_mises": Metric("Cramér-von Mises distance, ∫(Fₜ − F)² dF", 0),
            "wasserstein": Metric("Wasserstein distance, ∫|Fₜ − F| dx", 0),
        }

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        if loop.natural is not None and not isinstance(loop.natural, DataSet):
            return {}
        # The fit's distribution function at a node is the mean of an indicator.
        variance = (self.levels * (1 - self.levels)) @ np.diff(self.levels, prepend=0)
        return {"cramer_von_mises": variance * moments(loop.replace(natural=None), t)[0]}

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        return bool(np.abs(self.centres).max() > 100 * self.sigma)
