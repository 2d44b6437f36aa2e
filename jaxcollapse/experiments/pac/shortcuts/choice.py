"""Which shortcut serves a problem and a learner. Subclasses of either get none."""

from typing import Any

import numpy as np

from jaxcollapse.experiments.pac.learners import Certified, Erm, Explore
from jaxcollapse.experiments.pac.problems.finite import Tabulated
from jaxcollapse.experiments.pac.problems.three_point import Separators, ThreePoint
from jaxcollapse.experiments.pac.problems.threshold import Threshold
from jaxcollapse.experiments.pac.protocol import Setting
from jaxcollapse.process import Shortcut

from .explorations import Explorations
from .lazy_erm import LazyErm
from .rare_point import RarePoint
from .shrinking_window import ShrinkingWindow

_DRAWS = 2**15  # Of a batch, over all lanes.


def choose(cell: Any, setting: Setting) -> Shortcut:
    problem, learner, fixed_ties = cell.problem, type(cell.learner), setting.ties != "random"
    if _narrows(cell):
        return ShrinkingWindow.build(setting, learner is Certified)
    if learner is Erm and type(problem) in (ThreePoint, Separators):
        return RarePoint.build(setting.alpha, setting.n, problem.rare, setting.rounds)
    finite = type(problem) is Tabulated and fixed_ties and LazyErm.suits(problem, setting)
    if learner in (Erm, Certified) and finite:
        return LazyErm.build(problem, setting, learner is Certified)
    if learner is Explore and fixed_ties:
        entries = min(setting.n, 8 * (problem.points_in_domain() or setting.n))
        return Explorations(min(32, 1 + _DRAWS // entries), np.array(setting.rounds))
    return Shortcut()


def make_room(cell: Any, setting: Setting, may_skip: bool) -> Any:
    """On thresholds, size the store for the examples that will really be drawn."""
    if may_skip and _narrows(cell):
        capacity = ShrinkingWindow.capacity(setting, type(cell.learner) is Certified)
        return cell.replace(problem=cell.problem.with_room(capacity))
    if isinstance(cell.problem, Threshold):
        cell.problem.check_resolution(setting)
    return cell


def _narrows(cell: Any) -> bool:
    return type(cell.problem) is Threshold and type(cell.learner) in (Erm, Certified)
