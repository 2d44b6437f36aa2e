"""Closed forms and bounds, in float64. Variances are multiples of the noise's covariance."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .engine import grid
from .experiments.arguments import by_alpha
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


def variance(weighting: Any, alpha: ArrayLike, t: ArrayLike, **fields: Any) -> np.ndarray:
    """For any linear weighting, with ``MeanEstimation``'s ``schedule``, ``n`` and ``origins``."""

    def one(alpha: float, t: np.ndarray) -> np.ndarray:
        cell: Any = grid.build(MeanEstimation(alpha, weighting, **fields), {}).cells[0]
        rounds, place = np.unique(t, return_inverse=True)
        return cell.prepare(int(rounds[-1])).exact_multiple(rounds)[place]

    return by_alpha(one, alpha, t)
