"""The excess risk of least squares. ``a`` is the synthetic fraction, and ``b = 1 - a``."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxcollapse.loop import recurrence
from jaxcollapse.loop.retraining import Retraining

from .moments import natural_sample, rounds_of

if TYPE_CHECKING:
    from jaxcollapse.models.ridge import Ridge


def excess_risk(model: "Ridge", loop: Retraining, t: np.ndarray) -> np.ndarray:
    if model.penalty == 0 and loop.natural is None:
        if loop.sizes.least >= model.d + 2:
            fixed = model.fixed_design()
            return model.sigma**2 * (_fixed_design if fixed else _fresh_design)(loop, model.d, t)
        if loop.only() and model.d >= loop.n + 2 and not np.ptp(model.variances()):
            return _minimum_norm(model, loop, t)
    return np.full(len(t), np.nan)


def lower_bound(model: "Ridge", loop: Retraining, t: np.ndarray) -> np.ndarray | None:
    """For a fixed design, the risk if origins did not vary between rows, which only adds to it."""
    plain = loop.only() and model.penalty == 0 and loop.kind not in ("subsample", "window")
    if not (plain and model.fixed_design() and 0 < loop.alpha < 1 and loop.n >= model.d + 2):
        return None
    return model.sigma**2 * model.d / (loop.n - model.d - 1) * _squared_weights(loop, t)


def tail_index(model: "Ridge", loop: Retraining) -> float:
    """The inverse of X^T X has a power tail, which is heavier the nearer X is to square."""
    if model.penalty > 0:
        return math.inf
    rows, subsamples = float(loop.sizes.least), loop.kind == "subsample"
    if rows < model.d:  # A pool of fresh rows passes through the square on its way up.
        steady = not loop.sizes.vary and (loop.kind == "replace" or model.fixed_design())
        return (model.d - rows + 1) / 2 if steady and not loop.keep_first else math.nan
    if model.fixed_design() and subsamples:
        rows = (1 - 1 / math.e) * rows - 1.5 * math.sqrt(rows)  # Distinct ones, at worst.
    remixed = loop.mixed and not model.fixed_design() and (subsamples or loop.kind == "replace")
    if remixed and (rows < model.d + 2 or _leverage(rows, model.d) > 0.5):
        return math.nan  # Errors can compound.
    return (rows - model.d + 1) / 2


def _squared_weights(loop: Retraining, t: np.ndarray) -> np.ndarray:
    """The sum of squares of the weights that each round's noise has in the fit."""
    rounds = rounds_of(loop)

    def terms(t: np.ndarray) -> tuple[Any, Any]:
        g, b, *_ = rounds(t)
        return [[(1 - g * b) ** 2]], [g * g]

    return recurrence.solve(t, [1], terms)[0]


def _one_origin(loop: Retraining) -> bool:
    """Whether a fixed design's fit is a weighted sum of the rounds' own fits."""
    return loop.only() and loop.alpha in (0, 1) and loop.kind not in ("subsample", "window")


def _fixed_design(loop: Retraining, d: int, t: np.ndarray) -> np.ndarray:
    once = d / (loop.sizes.first - d - 1)
    if _one_origin(loop):
        return once * _squared_weights(loop, t)
    return np.where((t == 1) | (loop.kind == "first"), once, np.nan)


def _fresh_design(loop: Retraining, d: int, t: np.ndarray) -> np.ndarray:
    if not loop.only("n", "schedule", "origins") or loop.kind not in ("replace", "accumulate"):
        return d / (natural_sample(loop, t) - d - 1)
    rounds = rounds_of(loop)

    def terms(t: np.ndarray) -> tuple[Any, Any]:
        n, (_, b, _, _, mixing) = loop.sizes.at(t), rounds(t)
        total = n + (loop.kind == "accumulate") * loop.sizes.before(t)
        # The examples that agree with the last fit: the synthetic ones, and any earlier ones.
        agreeing, free = total - n * b, total - d - 1
        count = agreeing**2 + n * n * mixing  # The mean square of their number.
        # If `agreeing` of the rows carry an old error, the new fit keeps this share of its square.
        own = _leverage(total, d)
        kept = (own * agreeing + (count - agreeing) * (1 - own) / (total - 1)) / total
        if loop.kind == "accumulate":  # Earlier rows are not independent of that error.
            kept = (count - agreeing * (d + 1)) / (total * free)
        return [[kept]], [d * n / (total * free)]

    return recurrence.solve(t, [d / (loop.sizes.first - d - 1)], terms)[0]


def _leverage(n: Any, d: int) -> Any:
    """``E sum_i |x_i|^2 |G^-1 x_i|^2 / d``: how much mixed origins amplify an old error."""
    return ((n * d - 2) / (n - d - 1) + 2) / (n + 2)


def _minimum_norm(model: "Ridge", loop: Retraining, t: np.ndarray) -> np.ndarray:
    """A fit sees a uniformly random subspace, with the share ``n / d`` of any vector's square."""
    seen, signal = loop.n / model.d, model.variances() @ model.truth() ** 2
    noise = model.sigma**2 * loop.n / (model.d - loop.n - 1)
    if model.fixed_design() and _one_origin(loop):
        return signal * (1 - seen) + noise * _squared_weights(loop, t)
    if model.fixed_design() or loop.kind != "replace" or loop.alpha < 1:
        return np.where(t == 1, signal * (1 - seen) + noise, np.nan)
    if model.warm_start:  # Each round only adds its noise.
        return signal * (1 - seen) + noise * t
    return (signal + noise / (1 - seen)) * (1 - seen**t)
