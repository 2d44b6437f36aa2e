"""The first two moments of a fitted mean and variance, for a truth of mean 0 and variance 1.

Only the first two moments of an example matter, so these hold for any law.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxcollapse.loop import recurrence
from jaxcollapse.loop.contamination import Contamination, whole_examples
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.loop.workflows import gains_on_host

from .older_sources import mean_error


class Round(NamedTuple):
    """How a later round's examples are weighted. Each field is an array over some rounds.

    Attributes:
        g: The round's share of the weight of all examples so far.
        b: The natural examples' expected share of the round's weight; ``a = 1 - b``.
        natural, synthetic: The expected sum of each origin's squared weights within the round.
        mixing: The variance of the natural share, which is 0 under fixed origins.
    """

    g: Any
    b: Any
    natural: Any
    synthetic: Any
    mixing: Any


class Sampler(NamedTuple):
    """A fit's samples have the variance ``fitted * v + added + error * m``, before any distortion.

    ``v`` is the fitted variance, and ``m`` the squared error of the fitted mean.
    """

    fitted: float = 1.0
    added: float = 0.0
    error: float = 0.0


_AS_FITTED, KNOWN_VARIANCE = Sampler(), Sampler(fitted=0, added=1)


def rounds_of(loop: Retraining) -> Callable[[np.ndarray], Round]:
    """For consecutive stretches of rounds, from 2 on."""
    gains, total, w = gains_on_host(loop.workflow), float(loop.sizes.first), loop.synthetic_weight

    def stretch(t: np.ndarray) -> Round:
        nonlocal total
        n, b = loop.sizes.at(t), loop.contamination.natural(t)
        if fixed := loop.origins == "fixed":
            b = 1 - whole_examples(1 - b, n) / n
        weight = b + (1 - b) * w if loop.weighted else 1 + 0 * b  # An example's, on average.
        g = gains(t) * (weight > 0)
        if loop.keep_first:
            g = n * weight / (loop.sizes.first + n * weight)
        elif loop.accumulates or loop.kind == "subsample":
            totals = total + np.cumsum(n * weight)
            g, total = n * weight / totals, totals[-1]
        weight = np.where(weight > 0, weight, 1)
        each = 1 / (n * weight**2)
        return Round(g, b / weight, b * each, (1 - b) * w * w * each, (not fixed) * b * (1 - b) / n)

    return stretch


def moments(
    loop: Retraining,
    t: np.ndarray,
    unbiased: bool = False,
    scale: float | None = None,
    sampler: Sampler = _AS_FITTED,
) -> tuple[np.ndarray, np.ndarray]:
    """The fitted mean's squared error and the fitted variance.

    ``scale`` is the factor by which the loop's ``distort`` multiplies the variance, if it does so.
    """
    allowed = ["n", "schedule", "origins", *["distort"] * (scale is not None)]
    if (loop.origins == "fixed" or not loop.mixed) and loop.kind != "subsample":
        allowed += ["synthetic_weight"] * (loop.synthetic_weight > 0)
    sampler = Sampler(*(x * (1 if scale is None else scale) for x in sampler))
    older = not unbiased and sampler in (_AS_FITTED, KNOWN_VARIANCE)
    if loop.only(*allowed) and loop.kind != "window":
        error, variance = _pooled(loop, t, unbiased, sampler)
    elif loop.only(*allowed, "keep_first") and loop.kind == "replace":
        error, variance = _with_first(loop, t, unbiased, sampler)
    elif older and (error := from_older_fits(loop, t, sampler == _AS_FITTED)) is not None:
        variance = 1 - error if sampler == _AS_FITTED else np.nan * error
    else:
        n, known = loop.sizes.first, np.where((t == 1) & (loop.natural is None), 1, np.nan)
        return known / n, known * (1 if unbiased else 1 - 1 / n)
    return error, variance / (1 - overlap_at(loop, t)) if unbiased else variance


def from_older_fits(loop: Retraining, t: np.ndarray, fitted_variance: bool) -> Any:
    """The mean's squared error under any ``source``; None if the loop uses more than that."""
    if not loop.only("schedule", "origins", "source") or loop.kind in ("window", "subsample"):
        return None
    n, rounds = loop.sizes.first, rounds_of(loop)
    contamination = Contamination.build(
        loop.alpha, loop.schedule, n if loop.origins == "fixed" else None
    )
    return mean_error(loop.source, lambda t: rounds(t).g, contamination, n, t, fitted_variance)


def _pooled(loop: Retraining, t: np.ndarray, unbiased: bool, sampler: Sampler) -> tuple[Any, Any]:
    """A recursion on ``m``, the squared error of the weighted pool's mean, and its variance ``v``.

    The fit has a squared error of ``m + f v`` and a variance of ``(1 - f) v``, where ``f`` is 0
    unless it is on a subsample. Synthetic examples have the variance ``s v + c m + h``.
    """
    rounds, overlaps, first = rounds_of(loop), overlaps_of(loop), loop.sizes.first

    def sampling(t: np.ndarray) -> Any:
        if loop.kind != "subsample":
            return 0
        n, earlier = loop.sizes.at(t), loop.sizes.before(t)
        return earlier / (n * np.maximum(earlier + n - 1, 1))

    def terms(t: np.ndarray) -> tuple[Any, Any]:
        g, b, natural, synthetic, mixing = now = rounds(t)
        a, f = 1 - b, sampling(t - 1)
        s, h, c = sampler
        s = s * (1 - f) / (1 - overlaps(t, now)[:-1] if unbiased else 1) + c * f
        # What the round's noise adds to the mean's error, it takes from the variance.
        by_m, by_v = (
            g * g * (mixing + synthetic * c),
            g * g * ((a * a + mixing) * f + synthetic * s),
        )
        matrix = (
            ((1 - g * b) ** 2 + by_m, by_v),
            ((1 - g * b) * g * b + g * a * c - by_m, 1 - g + g * a * (s + f) - by_v),
        )
        noise = g * g * (natural + synthetic * h)
        return matrix, (noise, g * (b + a * h) - noise)

    m, v = recurrence.solve(t, [1 / first, 1 - 1 / first], terms)
    return m + sampling(t) * v, (1 - sampling(t)) * v


def _with_first(
    loop: Retraining, t: np.ndarray, unbiased: bool, sampler: Sampler
) -> tuple[Any, Any]:
    """``replace`` with ``keep_first``. The third unknown is E[the fit's mean x round 1's mean]."""
    rounds, overlaps, first = rounds_of(loop), overlaps_of(loop), loop.sizes.first

    def terms(t: np.ndarray) -> tuple[Any, Any]:
        g, b, natural, synthetic, mixing = now = rounds(t)
        a, (factor, h, c) = 1 - b, sampler
        s = factor / (1 - overlaps(t, now)[:-1] if unbiased else 1)
        error = g * g * (a * a + mixing + synthetic * c), g * g * synthetic * s, 2 * g * (1 - g) * a
        constant = (1 - g) ** 2 / first + g * g * (natural + synthetic * h)
        # The variance is the second moment less the mean's square.
        variance = g * a * (1 + c) - error[0], g * a * s - error[1], -error[2]
        constants = constant, 1 - g * a * (1 - h) - constant, (1 - g) / first
        return (error, variance, (0, 0, g * a)), constants

    m, v, _ = recurrence.solve(t, [1 / first, 1 - 1 / first, 1 / first], terms)
    return m, v


def _overlap_terms(loop: Retraining, t: np.ndarray, now: Round) -> tuple[Any, Any]:
    """The recursion of the *overlap*: the sum of squared weights of the examples in the fit."""
    if loop.kind == "subsample":
        return [[0]], [1 / loop.sizes.at(t)]
    old, new = (1 - now.g) ** 2, now.g**2 * (now.natural + now.synthetic)
    return ([[0]], [old / loop.sizes.first + new]) if loop.keep_first else ([[old]], [new])


def overlaps_of(loop: Retraining) -> Callable[[np.ndarray, Round], np.ndarray]:
    """For consecutive stretches of rounds: the overlap before the stretch, and after each round."""
    last = 1 / loop.sizes.first

    def stretch(t: np.ndarray, now: Round) -> np.ndarray:
        nonlocal last
        values = recurrence.advance(last, *_overlap_terms(loop, t, now), len(t))[0]
        last = values[-1]
        return values

    return stretch


def overlap_at(loop: Retraining, t: np.ndarray) -> np.ndarray:
    rounds = rounds_of(loop)
    first = [1 / loop.sizes.first]
    return recurrence.solve(t, first, lambda t: _overlap_terms(loop, t, rounds(t)))[0]


def natural_sample(loop: Retraining, t: np.ndarray) -> np.ndarray:
    """Where the fit is on natural examples with equal weights, how many; elsewhere NaN."""
    if loop.natural is not None:
        return np.full(len(t), np.nan)
    first, n, later = loop.sizes.first, loop.sizes.at(t), np.nan
    if loop.kind == "first":
        later = first
    elif loop.alpha == 0 and loop.contamination.schedule is None and loop.filter is None:
        kept = first * loop.keep_first + n
        sizes = {"accumulate": loop.sizes.before(t) + n, "replace": kept, "subsample": kept}
        later = sizes.get(loop.kind, np.nan)
    return np.where(t == 1, float(first), later)
