"""The squared error of a fitted mean when synthetic examples come from older fits.

With the truth at 0, ``Y_t = (1 - g) Y_{t-1} + g X_t``. Let ``S`` be the average of the fits that
the source chooses among, and ``Q`` their average ``E Y^2``. Given the past, ``X_t`` has mean
``a S``, and

    E X_t^2 = noise + own Q + pairs E S^2.

In a pool of ``n``, ``noise = 1 / n``. An example times itself gives ``own = a / n``, or 0 if the
variance is fitted too, which keeps each example's second moment at 1. Two different examples are
both synthetic with the weight ``pairs``.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.loop import recurrence
from jaxcollapse.loop.contamination import Contamination, host_jax
from jaxcollapse.loop.sources import All, Recent, Source

MAX_WORK = 10**10
"""Rounds times the squared depth, beyond which ``lag:K`` and ``recent:K`` get NaN."""

_STRETCH = 4096


def mean_error(
    source: Source,
    gains: Callable[[np.ndarray], np.ndarray],
    contamination: Contamination,
    n: int | None,
    t: np.ndarray,
    fitted_variance: bool = False,
) -> np.ndarray:
    """``E Y_t^2`` at the sorted rounds ``t``, over the variance of one natural example.

    ``gains`` is called with consecutive stretches of rounds. Origins are fixed if ``contamination``
    has a ``pool``. Without ``n``, a round is ``X_t = a S + U_t``.
    """
    noise, each = 1 / (n or 1), 1 / (n or math.inf)

    def terms(t: np.ndarray) -> tuple[np.ndarray, ...]:
        a = 1 - contamination.natural(t)
        pairs = a * a - each * (a if contamination.pool else a * a)
        return gains(t) + 0 * t, a, a * each * (not fitted_variance), pairs

    if isinstance(source, All):
        return noise * _all(terms, t)
    depth = source.depth(int(t[-1]))
    if max(depth, 10) ** 2 * max(t[-1], 1000) > MAX_WORK:
        return np.where(t == 1, noise, np.nan)
    return noise * _ring(terms, depth, isinstance(source, Recent), t)


def _all(terms: Callable, t: np.ndarray) -> np.ndarray:
    """``S`` is a running average, so ``E Y^2``, ``E Y S``, ``E S^2`` and ``Q`` suffice."""
    yy, ys, ss, q, one = np.eye(5)[:, :, None]  # Each new value is a combination of these.

    def step(t: np.ndarray) -> tuple[Any, Any]:
        (g, a, own, pairs), h = terms(t), 1 / t
        square = (1 - g) ** 2 * yy + 2 * g * (1 - g) * a * ys + g * g * (one + own * q + pairs * ss)
        cross = (1 - h) * ((1 - g) * ys + g * a * ss)  # Of the new Y with what stays of S.
        average = (1 - h) ** 2 * ss + 2 * h * cross + h * h * square
        rows = np.stack([square, cross + h * square, average, (1 - h) * q + h * square])
        return rows[:, :4], rows[:, 4]

    return recurrence.solve(t, np.ones(4), step)[0]


def _ring(terms: Callable, depth: int, recent: bool, t: np.ndarray) -> np.ndarray:
    """Keep the covariance matrix of the ring of fits, which starts full of the first."""
    found, covariance = np.ones(len(t)), np.ones((depth, depth))
    with host_jax():
        for first in range(2, t[-1] + 1, _STRETCH):
            rounds = np.arange(first, min(first + _STRETCH, t[-1] + 1))
            rows = np.pad(terms(rounds.astype(float)), ((0, 0), (0, _STRETCH - len(rounds))))
            covariance, squares = _advance(recent, covariance, rows, first, len(rounds))
            wanted = slice(*np.searchsorted(t, [first, first + _STRETCH]))
            found[wanted] = np.asarray(squares)[t[wanted] - first]
    return found


@partial(jax.jit, static_argnums=0)
def _advance(recent: bool, covariance: Any, rows: Any, first: Any, count: Any) -> Any:
    def one_round(i: Array, loop: Any) -> Any:
        (covariance, squares), (g, a, own, pairs) = loop, rows[:, i]
        t, slots = first + i, jnp.arange(len(covariance))
        last, new = (t - 2) % len(slots), (t - 1) % len(slots)
        chosen = slots < t - 1 if recent else slots == new
        shares = chosen.astype(float) / chosen.sum()
        with_source = shares @ covariance
        data = 1 + own * shares @ covariance.diagonal() + pairs * with_source @ shares
        row = (1 - g) * covariance[last] + g * a * with_source
        square = (1 - g) * (row[last] + g * a * with_source[last]) + g * g * data
        row = row.at[new].set(square)
        return covariance.at[new].set(row).at[:, new].set(row), squares.at[i].set(square)

    return lax.fori_loop(0, count, one_round, (covariance, jnp.zeros(rows.shape[1])))
