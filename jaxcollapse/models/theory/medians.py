"""Symmetric noise, and the variance of its sample median."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.random.rng import Rng

from .moments import natural_sample


class Noise(NamedTuple):
    """How to draw it, its quantiles below the median, and its density at 0."""

    draw: Callable[[int, Rng], Array]
    quantile: Callable[[Any], Any]
    peak: float


def _laplace(n: int, rng: Rng) -> Array:
    return jnp.where(rng.bits(n) & 1, 0.5**0.5, -(0.5**0.5)) * rng.exponential(n)


def _cauchy(n: int, rng: Rng) -> Array:
    return jnp.where(rng.bits(n) & 1, 1, -1) / jnp.tan(np.pi / 2 * rng.uniform(n))


NOISES = {
    "normal": Noise(lambda n, rng: rng.normal(n), special.ndtri, (2 * math.pi) ** -0.5),
    "laplace": Noise(_laplace, lambda u: np.log(2 * u) * 0.5**0.5, 0.5**0.5),
    "cauchy": Noise(_cauchy, lambda u: -1 / np.tan(np.pi * u), 1 / math.pi),
}


def median_error(noise: Noise, loop: Retraining, t: np.ndarray) -> np.ndarray:
    """Exact for natural examples alone, and for ``replace`` at ``alpha = 1``: a random walk."""
    if loop.only() and loop.kind == "replace" and loop.alpha == 1:
        return t * _variance(noise, loop.n)
    sizes, place = np.unique(natural_sample(loop, t), return_inverse=True)
    return np.array([_variance(noise, n) for n in sizes])[place]


def _variance(noise: Noise, n: float) -> float:
    """The median of an odd number of uniforms is Beta((n + 1) / 2, (n + 1) / 2)."""
    if n % 2 != 1 or (noise is NOISES["cauchy"] and n < 5):
        return math.nan
    # The lower half, by Gauss-Legendre in a variable that flattens the quantile's pole at 0.
    nodes, weights = special.roots_legendre(64)
    s, reach = (nodes + 1) / 2, min(0.5, 6 / math.sqrt(n))
    u = 0.5 - reach + reach * s**3
    density = weights * s**2 * np.exp((n - 1) / 2 * np.log(4 * u * (1 - u)))
    return float(density @ noise.quantile(u) ** 2 / density.sum())
