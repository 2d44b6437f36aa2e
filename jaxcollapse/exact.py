"""Closed forms and bounds, in float64. Variances are multiples of the noise's covariance."""

from .mean.exact import (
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
    variance,
    variance_floor,
)
from .pac.exact import erm_floor, three_point_main, three_point_rest
from .walk.exact import walk_limit, walk_survival

__all__ = [
    "Rate",
    "alpha_star",
    "anchored_constant",
    "anchored_variance",
    "erm_floor",
    "optimal_rate",
    "optimal_variance",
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
