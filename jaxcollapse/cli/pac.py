"""``jaxcollapse pac``."""

from typing import Annotated, Any

import jaxcollapse as jc

from . import options as o
from . import values
from .app import sweep_command
from .options import Text, option

Problem = Annotated[Text, option(values.names, "LIST", "three-point, or three-point:MASS.")]
Learner = Annotated[Text, option(values.names, "LIST", "erm.")]
Ties = Annotated[Text, option(values.names, "LIST", "lowest, highest or random.")]


@sweep_command
def pac(
    alpha: o.Alpha = "0.3,0.45,0.5,0.6,0.8",
    n: o.Examples = "20",
    problem: Problem = "three-point",
    learner: Learner = "erm",
    ties: Ties = "lowest",
    rounds: o.Rounds = "1000",
    seeds: o.Seeds = "5e5",
) -> Any:
    """The error of a classifier retrained on its own labels (Theorem 5)."""
    return jc.RecursiveLearning()
