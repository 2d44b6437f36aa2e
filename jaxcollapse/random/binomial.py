"""Exact binomial draws that stay right in float32, for up to 2^31 trials.

``jax.random.binomial`` is visibly wrong in float32 from a million trials on. Here a small mean
is handled by inversion, and a large one by transformed rejection (Hörmann's BTRS, 1993) with
every quantity measured from the mean, so that nothing large cancels.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla.fusion import fuse

from .philox import philox
from .transforms import polynomial, uniform

SMALL_MEAN = 10  # BTRS is valid from here on.
_INVERSION_TERMS = 36  # Below that mean, more successes have probability under 2^-32.


def invert(word: Array, log_first: Array, ratio: Callable[[int], Array]) -> Array:
    """A small count by inversion, from ``log P(0)`` and the ratios ``P(k) / P(k - 1)``.

    It is -1 if rounding leaves the sum of the masses short of the uniform.
    """
    mass = jnp.exp(log_first)
    # This is u - P(0). Both may be near 1, so it is made from their complements.
    series = -log_first * polynomial([1, 1 / 2, 1 / 6, 1 / 24, 1 / 120], log_first)
    rest = jnp.where(log_first > -1 / 32, series, 1 - mass) - uniform(~word)
    count = (rest > 0).astype(rest.dtype)
    for k in range(1, _INVERSION_TERMS):
        mass *= ratio(k)
        rest -= mass
        count += rest > 0
    return jnp.where(rest <= 0, count.astype(np.int32), -1)


def stirling_correction(x: Array) -> Array:
    """What Stirling's formula leaves out of ``log Gamma(x)``."""
    r = 1 / x
    return r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))


def log_factorial_excess(size: Array, d: Array) -> Array:
    """``log((size + d - 1)! / (size - 1)!) - d log(size)``, by Stirling's series."""
    end = size + d
    log_ratio = jnp.log1p(d / size)
    v = d / (size + end)
    w = v * v
    series = d * v + 2 * end * v * w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9))))
    deviance = jnp.where(w < 0.04, series, end * log_ratio - d)
    return deviance - log_ratio / 2 + stirling_correction(end) - stirling_correction(size)


def _reject(u: Array, v: Array, n: Array, p: Array) -> tuple[Array, Array, Array]:
    q = 1 - p
    centre = jnp.floor(n * p)
    fraction = n * p - centre
    spread = jnp.sqrt(n * p * q)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    edge = jnp.minimum(u, 1 - u)
    offset = jnp.floor((2 * a / edge + b) * (u - 0.5) + fraction + 0.5)
    # The hat is scaled to the mass at the mode, which is the centre or the count above it.
    to_mode = jnp.floor(fraction + p)
    below, above, d = centre + to_mode + 1, n - centre - to_mode + 1, offset - to_mode
    log_mass = (
        d * jnp.log1p((fraction - to_mode + 2 * p - 1) / (below * q))
        - log_factorial_excess(below, d)
        - log_factorial_excess(above, -d)
    )
    log_hat = jnp.log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b))
    return centre, offset, (below + d > 0) & (above - d > 0) & (log_hat <= log_mass)


@jax.jit
def attempt(word: Array, other_word: Array, n: Array, p: Array) -> Array:
    """One try at Binomial(n, p), for p <= 1/2: the count, or -1 to try again with new words."""
    trials, (u, v) = n.astype(float), fuse(uniform(word), uniform(other_word))
    odds = p / (1 - p)
    small = invert(
        word, trials * jnp.log1p(-p), lambda k: odds * (jnp.maximum(trials - (k - 1), 0) * (1 / k))
    )
    centre, offset, accepted = _reject(u, v, trials, p)
    large = jnp.where(accepted, centre.astype(np.int32) + offset.astype(np.int32), -1)
    return jnp.where(trials * p < SMALL_MEAN, small, large)


def until_accepted(key: Array, valid: Array, attempt: Callable[[Array, Array], Array]) -> Array:
    """Give ``attempt`` two fresh words for each element, until no valid one's count is -1."""
    elements = jnp.arange(valid.size).reshape(valid.shape)

    def retry(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        tries, count = loop
        fresh = attempt(*philox((tries, 0, elements, 0), tuple(key))[:2])
        return tries + 1, jnp.where(count < 0, fresh, count)

    untried = jnp.int32(0), jnp.full(valid.shape, -1, np.int32)
    _, count = lax.while_loop(lambda loop: jnp.any(valid & (loop[1] < 0)), retry, untried)
    return jnp.where(valid, count, -1)


def binomial(key: Array, n: Array, p: Array) -> Array:
    """Binomial(n, p) for each element, from two key words. Invalid arguments give -1."""
    n, p = jnp.broadcast_arrays(jnp.int32(n), jnp.asarray(p, float))
    valid = (n >= 0) & (p >= 0) & (p <= 1)
    count = until_accepted(key, valid, lambda *words: attempt(*words, n, jnp.minimum(p, 1 - p)))
    return jnp.where(valid & (p > 0.5), n - count, count)
