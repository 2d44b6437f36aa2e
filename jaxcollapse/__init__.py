"""Monte Carlo for learners that retrain on data contaminated by their own earlier models.

Names load on first use, so that importing the package (and ``--help``) does not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import exact, noises, schedules, weightings
    from .engine.sweep import compare, sweep, trajectories
    from .mean.learn import learn_weighting
    from .mean.process import MeanEstimation
    from .pac import learners, problems
    from .pac.process import RecursiveLearning
    from .parts import Part
    from .plotting import plot
    from .process import Guide, Metric, Process, Shortcut
    from .random.rng import Rng
    from .refit.categorical import CategoricalRefit
    from .refit.gaussian import GaussianRefit
    from .refit.regression import RegressionRefit
    from .results.files import load
    from .results.merge import merge
    from .slopes import fit_slope
    from .tile import Tile
    from .walk.process import RandomWalk

_HOMES = {
    "sweep": "engine.sweep",
    "trajectories": "engine.sweep",
    "compare": "engine.sweep",
    "load": "results.files",
    "merge": "results.merge",
    "plot": "plotting",
    "learn_weighting": "mean.learn",
    "MeanEstimation": "mean.process",
    "RandomWalk": "walk.process",
    "RecursiveLearning": "pac.process",
    "GaussianRefit": "refit.gaussian",
    "CategoricalRefit": "refit.categorical",
    "RegressionRefit": "refit.regression",
    "fit_slope": "slopes",
    "Guide": "process",
    "Metric": "process",
    "Process": "process",
    "Shortcut": "process",
    "Part": "parts",
    "Rng": "random.rng",
    "Tile": "tile",
}

__all__ = [
    "CategoricalRefit",
    "GaussianRefit",
    "Guide",
    "MeanEstimation",
    "Metric",
    "Part",
    "Process",
    "RandomWalk",
    "RecursiveLearning",
    "RegressionRefit",
    "Rng",
    "Shortcut",
    "Tile",
    "compare",
    "exact",
    "fit_slope",
    "learn_weighting",
    "learners",
    "load",
    "merge",
    "noises",
    "plot",
    "problems",
    "schedules",
    "sweep",
    "trajectories",
    "weightings",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxcollapse' has no attribute {name!r}")
    if name in ("learners", "problems"):
        return import_module(f".pac.{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return import_module(f".{name}", __name__)


def __dir__() -> list[str]:
    return __all__
