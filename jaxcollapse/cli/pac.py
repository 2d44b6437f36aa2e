"""``jaxcollapse pac``."""

from typing import Annotated, Any

import typer

import jaxcollapse as jc

from . import options as o
from . import values
from .app import sweep_command
from .options import Text, option

Problem = Annotated[
    Text,
    option(
        values.names,
        "LIST",
        "three-point[:MASS], separators:D, threshold[:THETA], intervals:POINTS, singletons:POINTS, "
        "conjunctions:VARIABLES, halfspaces:POINTS.",
    ),
]
Learner = Annotated[
    Text,
    option(
        values.names, "LIST", "erm, explore, disagreement[:ASSUMED_ALPHA], final-round, certified."
    ),
]
Ties = Annotated[Text, option(values.names, "LIST", "lowest, highest or random.")]
Theta = Annotated[Text, option(values.numbers, "LIST", "For threshold: the true one.")]
Truth = Annotated[Text, option(values.integers, "LIST", "For a finite class: the true row.")]
AssumedAlpha = Annotated[Text, option(values.numbers, "LIST", "For disagreement's epochs.")]
EstimateAlpha = Annotated[
    bool | None, typer.Option("--estimate-alpha", help="Let disagreement estimate it.")
]
Constants = Annotated[Text, option(values.names, "LIST", "For disagreement: practical or proof.")]
WithEmpirical = Annotated[
    bool, typer.Option("--with-empirical", help="Also give the error on the labels so far.")
]


@sweep_command
def pac(
    alpha: o.Alpha = "0.3,0.45,0.5,0.6,0.8",
    n: o.Examples = "20",
    problem: Problem = "three-point",
    learner: Learner = "erm",
    ties: Ties = "lowest",
    rounds: o.Rounds = "1000",
    seeds: o.Seeds = "5e4",
    theta: Theta = None,
    truth: Truth = None,
    assumed_alpha: AssumedAlpha = None,
    estimate_alpha: EstimateAlpha = None,
    constants: Constants = None,
    with_empirical: WithEmpirical = False,
) -> Any:
    """The error of a classifier retrained on its own labels (section 3 of the paper)."""
    return jc.RecursiveLearning()
