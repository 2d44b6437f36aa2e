"""Which exact values and bounds hold for a problem and a learner that behave as built in."""

from typing import Any

import numpy as np

from jaxcollapse.experiments.pac.learners import Certified, Erm
from jaxcollapse.experiments.pac.problems.three_point import OnThreePoints
from jaxcollapse.experiments.pac.problems.threshold import Threshold
from jaxcollapse.process import Guide

from . import bounds, stall

_NEGLIGIBLE_REST = 2e-4  # Of the first error; from n = 20 on, with the default mass.


def error(cell: Any, t: np.ndarray) -> np.ndarray:
    if _is_theorem_5(cell) and _main_is_all(cell):
        return _main(cell, t)
    if isinstance(cell.problem, Threshold) and isinstance(cell.learner, Erm | Certified):
        natural = bounds.midpoint_error(cell.n * (t + 1.0), cell.problem.theta)
        return np.where((t == 0) | (cell.alpha == 0), natural, np.nan)
    return np.full(len(t), np.nan)


def guides(cell: Any, t: np.ndarray) -> dict[str, Guide]:
    found = {}
    if _is_theorem_5(cell) and cell.problem.mass in (None, 1 / cell.n):
        found["error_floor"] = Guide("error", "floor c*/(8n)", stall.erm_floor(cell.alpha, cell.n))
    if _is_theorem_5(cell) and not _main_is_all(cell):
        found["error_at_least"] = Guide("error", "lower bound (main part)", _main(cell, t))
    if isinstance(cell.learner, Certified) and np.isfinite(size := cell.problem.size()):
        bound = bounds.certified_bound(size, cell.alpha, cell.n, t)
        found["error_bound"] = Guide("error", "bound (1 + log|H|)/Nₜ", bound)
    return found


def tail_guides(cell: Any, t: np.ndarray, epsilon: np.ndarray) -> dict[str, Guide]:
    size, t = cell.problem.size(), t[:, None]
    if np.isinf(size) or not isinstance(cell.learner, Erm | Certified):
        return {}
    natural = bounds.finite_class_bound(size, epsilon, cell.n * (t + 1.0))
    if isinstance(cell.learner, Certified):
        examples = bounds.certified_examples(cell.alpha, cell.n, t)
        bound = bounds.finite_class_bound(size, epsilon, examples)
    else:
        bound = np.where((t == 0) | (cell.alpha == 0), natural, np.nan)
    found = {"tail_bound": Guide("tail", "bound |H| exp(−εm)", bound)}
    if t.any():
        found["tail_bound_if_natural"] = Guide("tail", "the same, were all data natural", natural)
    return found


def _is_theorem_5(cell: Any) -> bool:
    return isinstance(cell.problem, OnThreePoints) and isinstance(cell.learner, Erm)


def _main(cell: Any, t: np.ndarray) -> np.ndarray:
    return stall.three_point_main(cell.alpha, cell.n, t, cell.ties, cell.problem.mass)


def _main_is_all(cell: Any) -> bool:
    mass = float(cell.problem.rare)
    return stall.three_point_rest(cell.n, mass) <= _NEGLIGIBLE_REST * mass * (1 - mass) ** cell.n
