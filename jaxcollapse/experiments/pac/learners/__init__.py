"""The learners, each written once for every problem. A string stands for each built-in one."""

from typing import Any

from jaxcollapse.experiments.pac.protocol import Learner
from jaxcollapse.parts import parse_named

from .disagreement import Disagreement, positive_unlabelled
from .erm import Certified, Erm, FinalRound
from .explore import Explore

__all__ = [
    "Certified",
    "Disagreement",
    "Erm",
    "Explore",
    "FinalRound",
    "Learner",
    "positive_unlabelled",
]

BUILT_IN = Erm, Explore, Disagreement, FinalRound, Certified


def parse(value: Any) -> Learner:
    if isinstance(value, Learner):
        return value
    if isinstance(value, type):
        raise TypeError(f"learner must be an instance. Write {value.__name__}().")
    return parse_named("learner", value, {kind.name: kind for kind in BUILT_IN})
