"""Chi-square and gamma draws with no rejection loop, in which a batch waits for its slowest run.

From 8 degrees of freedom on, a normal is mapped through the quantile function. That is a
polynomial here, right to 3e-7 standard deviations within three of the median and to 1e-5 within
five. Fewer whole degrees are added up: an exponential for each two, and a squared normal for an odd
one. Any other small shape is raised by four, using Gamma(a) = Gamma(a + 1) U^(1/a).
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import chdtri, gammaincinv, ndtr

from jaxcollapse.xla.fusion import inverse_root

from .transforms import exponential, minus_log, polynomial, uniform

_MANY = 8
_LEAST = 1e-16  # Stands for the normals that round to 0, about one in 30 million.
_DEGREES = 14, 10, 6, 4, 2  # In z / sqrt(df), for each power of 1 / df.


def words_for(df: Any) -> int:
    """How many words a draw needs besides its normal; fewer if ``df`` is not traced."""
    if isinstance(df, Array):
        return _MANY // 2 - 1
    return int(np.max(df, where=np.less(df, _MANY), initial=0)) // 2


def chisquare(df: Any, normal: Array, words: Sequence[Array]) -> Array:
    """For whole degrees of freedom, or any from 8 on. It is 0 for ``df <= 0``."""
    if isinstance(df, int) and df < _MANY:
        return _add_up(df, normal, words[: max(df, 0) // 2])
    if isinstance(df, int):
        return _quantile(df, normal)
    return _either(jnp.asarray(df, float), normal, words)


def takes_no_words(df: int) -> bool:
    """Whether ``quantile`` alone serves from this many degrees on."""
    return df >= _MANY


@jax.jit
def quantile(df: Array, normal: Array) -> Array:
    """The chi-square with the same rank as a normal, for 8 degrees of freedom or more."""
    return _quantile(df.astype(float), normal)


@jax.jit
def _either(df: Array, normal: Array, words: Sequence[Array]) -> Array:
    few = jnp.where(df == jnp.floor(df), _add_up(df, normal, words), np.nan)
    return jnp.where(df < _MANY, few, _quantile(jnp.maximum(df, _MANY), normal))


def gamma_words(a: Any) -> int:
    """How many words a gamma draw needs besides its normal."""
    return _MANY // 2 if isinstance(a, Array) or np.any(np.less(a, _MANY / 2)) else 0


@jax.jit
def gamma(a: Array, normal: Array, words: Sequence[Array]) -> Array:
    """For any shape ``a``, and differentiable in it. It is 0 for ``a <= 0``."""
    positive = jnp.where(a <= 0, 1, a)
    small = positive < _MANY / 2
    decay = sum(exponential(word) / (positive + k) for k, word in enumerate(words))
    raised = _quantile(2 * positive + _MANY * small, normal) / 2
    return jnp.where(a <= 0, 0, jnp.where(small, raised * jnp.exp(-decay), raised))


def _add_up(df: Any, normal: Array, words: Sequence[Array]) -> Array:
    square = jnp.maximum(normal * normal, _LEAST)
    odd = jnp.where((df > 0) & (df - 2 * jnp.floor(df * 0.5) == 1), square, 0)
    if not words:
        return odd
    factors = (jnp.where(df >= 2 * k, uniform(word), 1) for k, word in enumerate(words, 1))
    return odd + 2 * minus_log(math.prod(factors))  # type: ignore[arg-type]


def _quantile(df: Any, normal: Array) -> Array:
    r = df**-0.5 if isinstance(df, int) else inverse_root(df)
    coefficients = [
        sum(c * (r * r) ** k for k, c in enumerate(row) if c) for row in _coefficients().tolist()
    ]
    excess = polynomial(coefficients, normal * r)
    root = 1 + excess
    # Near 1, the cube root has lost digits that its excess keeps.
    near = df + df * (excess * (3 + excess * (3 + excess)))
    return jnp.where(excess > -0.25, near, df * (root * root * root))


@cache
def _coefficients() -> np.ndarray:
    """A fit of ``(x / df)^(1/3) - 1``, over powers of ``z / sqrt(df)`` and powers of ``1 / df``."""
    spreads = np.sin(np.linspace(0.02, np.pi / 2, 24)) / math.sqrt(_MANY)
    r, z = (x.ravel() for x in np.meshgrid(spreads, np.linspace(-6.8, 6.8, 81)))
    x = np.where(z < 0, 2 * gammaincinv(r**-2 / 2, ndtr(z)), chdtri(r**-2, ndtr(-z)))
    terms = [(i, k) for k, top in enumerate(_DEGREES) for i in range(top + 1) if i + 2 * k > 1]
    weight = np.exp(-z * z / 6) / r
    basis = np.stack([(r * z) ** i * r ** (2 * k) * weight for i, k in terms], 1)
    size = np.linalg.norm(basis, axis=0)
    table = np.zeros((_DEGREES[0] + 1, len(_DEGREES)))
    table[1, 0] = math.sqrt(2) / 3
    target = (np.cbrt(x * r * r) - 1 - table[1, 0] * r * z) * weight
    table[tuple(zip(*terms))] = np.linalg.lstsq(basis / size, target)[0] / size
    return table
