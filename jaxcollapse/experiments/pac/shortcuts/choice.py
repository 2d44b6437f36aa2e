"""Which shortcut serves a problem and a learner, and how large a store of examples that needs."""

from typing import Any

import numpy as np

from jaxcollapse.experiments.pac.learners import Certified, Erm, Explore
from jaxcollapse.experiments.pac.problems.finite import FiniteClass
from jaxcollapse.experiments.pac.problems.three_point import OnThreePoints
from jaxcollapse.experiments.pac.problems.threshold import Threshold
from jaxcollapse.experiments.pac.protocol import Setting
from jaxcollapse.process import Shortcut

from .explorations import Explorations
from .lazy_erm import LazyErm
from .rare_point import RarePoint
from .shrinking_window import ShrinkingWindow

_DRAWS = 2**15  # Of a batch, over all lanes.


def choose(problem: Any, learner: Any, setting: Setting) -> Shortcut:
    """For parts that behave as their built-in classes, true labels and a constant alpha.

    The choice never depends on the horizon, or runs would.
    """
    fixed_ties, certified = setting.ties != "random", isinstance(learner, Certified)
    if stored(problem, learner, setting):
        return ShrinkingWindow.build(setting, certified)
    if isinstance(learner, Erm) and isinstance(problem, OnThreePoints):
        return RarePoint.build(setting.alpha, setting.n, problem.rare, setting.rounds, setting.ties)
    finite = isinstance(problem, FiniteClass) and LazyErm.suits(problem)
    if isinstance(learner, Erm | Certified) and finite and fixed_ties:
        return LazyErm.build(problem, setting, certified)
    built_in = isinstance(problem, FiniteClass | OnThreePoints | Threshold)
    if isinstance(learner, Explore) and built_in and fixed_ties:
        entries = min(setting.n, 8 * (problem.points_in_domain() or setting.n))
        return Explorations(min(32, 1 + _DRAWS // entries), np.array(setting.rounds))
    return plain(problem, setting.ties)


class PreferCpu(Shortcut):
    """The plain step, kept off an accelerator by default."""

    suits_accelerator = False


def plain(problem: Any, ties: str) -> Shortcut:
    """An H100 got random ties on three points wrong: see docs/devices.md."""
    return PreferCpu() if ties == "random" and isinstance(problem, OnThreePoints) else Shortcut()


def has_own_n(shortcut: Shortcut) -> bool:
    """Whether it holds ``n`` itself, and calls neither the process's ``start`` nor its ``step``."""
    return isinstance(shortcut, ShrinkingWindow | LazyErm)


def tallies(problem: Any) -> bool:
    """Whether a batch counts the examples at each point, so that ``n`` sets no shape."""
    return isinstance(problem, FiniteClass | OnThreePoints) and not problem.domain.listed


def stored(problem: Any, learner: Any, setting: Setting) -> int | None:
    """How many examples the shortcut stores, if it is the one that draws few on thresholds."""
    if isinstance(problem, Threshold) and isinstance(learner, Erm | Certified):
        return ShrinkingWindow.capacity(setting, isinstance(learner, Certified))
    return None
