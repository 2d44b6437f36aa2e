"""Exact Poisson draws that stay right in float32, for rates up to 1e9.

``jax.random.poisson`` has too large a variance from a rate of a million on. Here a small rate is
handled by inversion, and a large one by transformed rejection (Hörmann's PTRS, 1993), with every
quantity measured from the mean as in ``binomial``.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.xla.fusion import fuse

from .binomial import SMALL_MEAN, invert, log_factorial_excess, stirling_correction, until_accepted
from .transforms import uniform

MAX_RATE = 10**9


def _reject(u: Array, v: Array, rate: Array) -> tuple[Array, Array, Array]:
    mode = jnp.floor(rate)
    fraction, size = rate - mode, mode + 1
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    a = -0.059 + 0.02483 * b
    edge = jnp.minimum(u, 1 - u)
    offset = jnp.floor((2 * a / edge + b) * (u - 0.5) + fraction + 0.43)
    log_mass = (
        (mode + offset) * jnp.log1p((fraction - 1) / size)
        + (1 - fraction - stirling_correction(size))
        - jnp.log(2 * np.pi * size) / 2
        - log_factorial_excess(size, offset)
    )
    log_hat = jnp.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
    return mode, offset, (size + offset > 0) & (log_hat <= log_mass)


@jax.jit
def _attempt(word: Array, other_word: Array, rate: Array) -> Array:
    u, v = fuse(uniform(word), uniform(other_word))
    mode, offset, accepted = _reject(u, v, rate)
    large = jnp.where(accepted, mode.astype(np.int32) + offset.astype(np.int32), -1)
    return jnp.where(rate < SMALL_MEAN, invert(word, -rate, lambda k: rate * (1 / k)), large)


def poisson(key: Array, rate: Array) -> Array:
    """Poisson(rate) for each element, from two key words. An invalid rate gives -1."""
    rate = jnp.asarray(rate, float)
    valid = (rate >= 0) & (rate <= MAX_RATE)
    return until_accepted(key, valid, lambda *words: _attempt(*words, rate))
