"""What is learned: a distribution, a hypothesis class and the true concept.

A string stands for each built-in one: ``"threshold"``, ``"intervals:40"``.
"""

from typing import Any

from jaxcollapse.experiments.pac.protocol import Batch, Problem, Space
from jaxcollapse.parts import parse_named

from .classes import Conjunctions, Halfspaces, Intervals, Singletons
from .finite import Finite
from .three_point import Separators, ThreePoint
from .threshold import Threshold

__all__ = [
    "Batch",
    "Conjunctions",
    "Finite",
    "Halfspaces",
    "Intervals",
    "Problem",
    "Separators",
    "Singletons",
    "Space",
    "ThreePoint",
    "Threshold",
]

_KINDS = ThreePoint, Separators, Threshold, Intervals, Singletons, Conjunctions, Halfspaces


def parse(value: Any) -> Problem:
    if isinstance(value, Problem):
        return value
    return parse_named("problem", value, {kind.name: kind for kind in _KINDS})
