"""Closed forms and bounds, in float64. Variances are multiples of the noise's covariance."""

from .mean.exact import anchored_variance, optimal_variance, uniform_variance
from .pac.exact import erm_floor, three_point_main, three_point_rest
from .walk.exact import walk_limit, walk_survival

__all__ = [
    "anchored_variance",
    "erm_floor",
    "optimal_variance",
    "three_point_main",
    "three_point_rest",
    "uniform_variance",
    "walk_limit",
    "walk_survival",
]
