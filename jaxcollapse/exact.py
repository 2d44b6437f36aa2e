"""Closed forms and bounds, in float64. Variances are multiples of the noise's covariance."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .experiments.arguments import by_alpha, fractions
from .experiments.mean.exact import (
    Rate,
    alpha_star,
    anchored_constant,
    anchored_variance,
    optimal_rate,
    optimal_variance,
    theorem2_bounds,
    theorem2_failing_alphas,
    theorem2_failure,
    uniform_asymptote,
    uniform_constant,
    uniform_rate,
    uniform_sandwich,
    uniform_variance,
    variance_floor,
)
from .experiments.mean.process import MeanEstimation
from .experiments.pac.theory.bounds import (
    Epochs,
    certified_bound,
    certified_examples,
    disagreement_epochs,
    finite_class_bound,
    midpoint_error,
    sample_size,
    singleton_failure,
    smallest_positive_error,
)
from .experiments.pac.theory.stall import erm_floor, three_point_main, three_point_rest
from .experiments.refit.expectation import refit_expectation
from .experiments.walk.exact import walk_limit, walk_survival
from .loop import sources
from .loop.weightings import OneStep
from .loop.workflows import gains_on_host
from .models.theory.older_sources import mean_error
from .parts import check_one, walk

__all__ = [
    "Epochs",
    "Rate",
    "alpha_star",
    "anchored_constant",
    "anchored_variance",
    "certified_bound",
    "certified_examples",
    "disagreement_epochs",
    "erm_floor",
    "finite_class_bound",
    "midpoint_error",
    "optimal_rate",
    "optimal_variance",
    "refit_expectation",
    "sample_size",
    "singleton_failure",
    "smallest_positive_error",
    "source_exponent",
    "theorem2_bounds",
    "theorem2_failing_alphas",
    "theorem2_failure",
    "three_point_main",
    "three_point_rest",
    "uniform_asymptote",
    "uniform_constant",
    "uniform_rate",
    "uniform_sandwich",
    "uniform_variance",
    "variance",
    "variance_floor",
    "walk_limit",
    "walk_survival",
]


def variance(
    weighting: Any, alpha: ArrayLike, t: ArrayLike, *, source: Any = "latest", **fields: Any
) -> np.ndarray:
    """``Var(Y_t)`` for any linear weighting, as a multiple of the noise's covariance.

    Args:
        weighting: As for ``MeanEstimation``.
        alpha, t: Synthetic fractions and rounds, which broadcast.
        source: As for ``Retraining``: the earlier estimates that synthetic examples are drawn
            around. Any but ``latest`` needs a one-step weighting.
        fields: ``MeanEstimation``'s ``schedule``, ``n`` and ``origins``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance("last", alpha=1, t=[1, 2, 3, 4], source="lag:2").tolist()
        [1.0, 2.0, 2.0, 3.0]
    """
    source = _source(source)

    def one(alpha: float, t: np.ndarray) -> np.ndarray:
        rounds, place = np.unique(t, return_inverse=True)
        cell = MeanEstimation(alpha, weighting, **fields)
        for part in walk(cell):
            check_one(part)
        cell = cell.prepare(int(rounds[-1]))
        if source.depth(2) == 1:
            return cell.exact_multiple(rounds)[place]
        if not isinstance(cell.weighting, OneStep):
            raise ValueError(
                f"weighting must be a one-step one for the source {source}, got "
                f"{checks.show(weighting)}."
            )
        gains = gains_on_host(cell.weighting)
        return mean_error(source, gains, cell.contamination, cell.n, rounds)[place]

    return by_alpha(one, alpha, t)


def source_exponent(source: Any, alpha: ArrayLike) -> np.ndarray:
    """The slope of ``log Var(Y_t)`` against ``log t`` that the plain average tends to.

    It is ``max(-1, 2 sqrt(alpha) - 2)`` if synthetic examples come from ``all`` earlier estimates,
    and ``max(-1, 2 alpha - 2)`` for the sources ``latest``, ``lag:K`` and ``recent:K``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.source_exponent("all", [0.1, 0.25, 0.5625]).tolist()
        [-1.0, -1.0, -0.5]
    """
    power = 0.5 if isinstance(_source(source), sources.All) else 1
    return np.maximum(-1, 2 * fractions(alpha) ** power - 2)


def _source(value: Any) -> sources.Source:
    source = sources.parse(value)
    source.check()
    return source
