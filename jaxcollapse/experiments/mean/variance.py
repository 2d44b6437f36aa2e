"""The exact variance of any linear weighting, as a multiple of that of one round's noise.

With Bernoulli origins in a pool of ``n``, the synthetic share has variance ``a b / n``, so
``Var(X_t) = (a^2 + a b / n) Var(Y_{t-1}) + 1``. A ``pool`` of infinity leaves that term out.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.loop.contamination import Contamination, host_jax
from jaxcollapse.loop.weightings import Matrix, OneStep, Weighting, Window
from jaxcollapse.loop.weightings.gains import Harmonic
from jaxcollapse.loop.workflows import gains_on_host

from .harmonic import harmonic_variance, recursion

_WINDOW_CHUNK = 4096


def of(
    weighting: Weighting, contamination: Contamination, pool: float, t: np.ndarray
) -> np.ndarray:
    """At the sorted rounds ``t``, for a prepared weighting; NaN if it is not linear."""
    if isinstance(weighting, Harmonic) and contamination.schedule is None:
        return harmonic_variance(weighting.scale, weighting.rate, contamination.complement, t, pool)
    if isinstance(weighting, OneStep):
        gains = gains_on_host(weighting)
        return recursion(lambda rounds: (gains(rounds), contamination.natural(rounds)), pool, t)
    if isinstance(weighting, Window):
        return _window(weighting.width, contamination, pool, t)
    if isinstance(weighting, Matrix):
        weights = weighting.weights[: t[-1], : t[-1]].astype(float)
        return _matrix(weights, contamination, pool)[t - 1]
    return np.full(len(t), np.nan)


def _matrix(weights: np.ndarray, contamination: Contamination, pool: float) -> np.ndarray:
    """Grow the covariance matrix of ``X_1, ..., X_t`` a row at a time."""
    natural = contamination.natural(np.arange(2.0, len(weights) + 1))
    data, variances = np.eye(len(weights)), np.ones(len(weights))
    with_estimate = np.ones(1)  # Cov(X_s, Y_{t-1}) for each earlier s.
    for t, b in enumerate(natural, 1):
        data[t, :t] = data[:t, t] = (1 - b) * with_estimate
        data[t, t] += (1 - b) * (1 - b + b / pool) * variances[t - 1]
        with_estimate = data[: t + 1, : t + 1] @ weights[t, : t + 1]
        variances[t] = with_estimate @ weights[t, : t + 1]
    return variances


def _window(width: int, contamination: Contamination, pool: float, t: np.ndarray) -> np.ndarray:
    """The same on a ring of ``width`` rounds, at O(width) a round, compiled for the CPU."""
    variances, width = np.empty(len(t)), min(width, 2 ** math.ceil(math.log2(t[-1])))
    data: Any = np.zeros((width, width))
    with host_jax():
        for first in range(1, t[-1] + 1, _WINDOW_CHUNK):
            count = min(_WINDOW_CHUNK, t[-1] + 1 - first)
            rounds = np.clip(np.arange(first, first + _WINDOW_CHUNK, dtype=float), 2, max(t[-1], 2))
            data, chunk = _slide(data, contamination.natural(rounds), pool, first, count)
            wanted = slice(*np.searchsorted(t, [first, first + count]))
            chunk = np.asarray(chunk)[:count]
            variances[wanted] = chunk[t[wanted] - first]
            steady = contamination.schedule is None and first > width
            if steady and np.ptp(chunk) < 1e-13 * chunk[-1]:
                variances[wanted.stop :] = chunk[-1]
                break
    return variances


@partial(jax.jit, donate_argnums=0)
def _slide(
    data: Array, natural: Array, pool: Array, first: Array, count: Array
) -> tuple[Array, Array]:
    """``data`` is the covariance of the window's rounds. Its row sums are running totals."""
    width = len(data)

    def one_round(i: Array, loop: Any) -> Any:
        data, oldest, sums, variances = loop
        t, b = first + i, natural[i]
        slot, size = (t - 1) % width, jnp.clip(t - 1, 1, width)
        own = 1 + (1 - b) * (1 - b + b / pool) * sums.sum() / size**2
        row = ((1 - b) * sums / size).at[slot].set(own)
        sums = (sums + row - oldest).at[slot].set(row.sum())
        data = data.at[slot].set(row).at[:, slot].set(row)
        variances = variances.at[i].set(sums.sum() / jnp.minimum(t, width) ** 2)
        return data, data[t % width], sums, variances

    start = data, data[(first - 1) % width], data.sum(1), jnp.zeros_like(natural)
    data, *_, variances = lax.fori_loop(0, count, one_round, start)
    return data, variances
