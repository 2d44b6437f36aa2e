"""The commands for the built-in processes.

Their main fields are listed here, and not read from the classes, so that ``--help`` need not wait
for JAX to load.
"""

from typing import Annotated, Any

import typer

import jaxcollapse as jc
from jaxcollapse import checks

from . import values
from .app import Field, sweep_command
from .values import integers, names, numbers, scalars

ALPHA = Field(numbers, "Synthetic fractions: 0.2,0.8 or 0:1:11.")
N = Field(integers, "Examples a round.")
SCHEDULE = Field(names, "How alpha comes in: constant, ramp:DURATION, onset:ROUND.")
ORIGINS = Field(names, "How many of --n are synthetic: bernoulli or fixed.")
ASSUMED_ALPHA = Field(numbers, "What `optimal` takes alpha to be.")
MU = Field(scalars, "The true mean of each coordinate.")
COVARIANCE = Field(scalars, "The variance of each coordinate.")

_WEIGHTINGS = "uniform, anchored, optimal[:ASSUMED_ALPHA], first, last, window:WIDTH, ema:GAIN."
sweep_command(
    "mean",
    lambda: jc.MeanEstimation(),
    {
        "alpha": ALPHA.defaulting("0,0.25,0.5,0.75,0.9,1"),
        "weighting": Field(names, _WEIGHTINGS, "uniform,optimal"),
        "assumed_alpha": ASSUMED_ALPHA,
        "schedule": SCHEDULE,
        "noise": Field(names, "gaussian, uniform, laplace, rademacher, exponential, student:DF."),
        "d": Field(integers, "The dimension."),
        "mu": MU,
        "covariance": COVARIANCE,
        "n": N,
        "origins": ORIGINS,
        "with_bias": Field(bool, "Also estimate the bias."),
        "with_covariance": Field(bool, "Also estimate the covariance matrix."),
    },
    rounds="1000",
    seeds="1e5",
    help="The variance of an estimated mean (section 2 of the paper).",
)

sweep_command(
    "walk",
    lambda: jc.RandomWalk(),
    {"alpha": ALPHA.defaulting("0.4,0.48,0.5,0.52,0.6,0.8")},
    rounds="1e4",
    seeds="5e5",
    help="The chance that a biased walk stays positive (Lemma 2).",
)

_PROBLEMS = (
    "three-point[:MASS], separators:D, threshold[:THETA], intervals:POINTS, singletons:POINTS, "
    "conjunctions:VARIABLES, halfspaces:POINTS."
)
_LEARNERS = "erm, explore, disagreement[:ASSUMED_ALPHA], final-round, certified."
sweep_command(
    "pac",
    lambda: jc.RecursiveLearning(),
    {
        "alpha": ALPHA.defaulting("0.3,0.45,0.5,0.6,0.8"),
        "n": N.defaulting("20"),
        "problem": Field(names, _PROBLEMS, "three-point"),
        "learner": Field(names, _LEARNERS, "erm"),
        "ties": Field(names, "lowest, highest or random.", "lowest"),
        "label_noise": Field(numbers, "The chance that a natural label is flipped."),
        "schedule": SCHEDULE,
        "theta": Field(numbers, "For threshold: the true one."),
        "truth": Field(integers, "For a finite class: the true row."),
        "assumed_alpha": Field(numbers, "For disagreement's epochs."),
        "estimate_alpha": Field(bool, "Let disagreement estimate it."),
        "constants": Field(names, "For disagreement: practical or proof."),
        "with_empirical": Field(bool, "Also give the error on the labels so far."),
    },
    rounds="1000",
    seeds="5e4",
    help="The error of a classifier retrained on its own labels (section 3 of the paper).",
)

_REFITS: dict[str, tuple[str, dict[str, Any]]] = {
    "gaussian": ("GaussianRefit", {"n": 10}),
    "categorical": ("CategoricalRefit", {"n": 100, "probabilities": "zipf"}),
    "regression": ("RegressionRefit", {"n": 100, "d": 10}),
}


def _refit(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="gaussian, categorical or regression.")
    ],
) -> Any:
    name, defaults = _REFITS[checks.choice("model", values.word("model", model), _REFITS)]
    return getattr(jc, name)(**defaults)


def _laws(name: str, text: str) -> Any:
    """Several are named in a dict, since the field could also be one array."""
    laws = names(name, text)
    if isinstance(laws, list) and not all(law[0].isalpha() for law in laws):
        raise ValueError(
            f"{name} must be uniform or zipf, got {text!r}. Numbers come in through Python."
        )
    return {law: law for law in laws} if isinstance(laws, list) else laws


_WORKFLOWS = "accumulate, replace, subsample, anchored, optimal[:ASSUMED_ALPHA], first, ema:GAIN."
sweep_command(
    "refit",
    _refit,
    {
        "workflow": Field(names, _WORKFLOWS, "replace,accumulate"),
        "alpha": ALPHA.defaulting("1"),
        "n": Field(integers, "Examples a round: 10 for gaussian, and else 100."),
        "assumed_alpha": ASSUMED_ALPHA,
        "d": Field(integers, "The dimension: 1 for gaussian, 10 for regression."),
        "estimator": Field(names, "Gaussian: ml (default) or unbiased."),
        "mu": MU,
        "covariance": COVARIANCE,
        "probabilities": Field(_laws, "Categorical: zipf (default) or uniform, or NAME:SYMBOLS."),
        "symbols": Field(integers, "Categorical: how many; 1000 by default."),
        "exponent": Field(numbers, "Of Zipf's law; 1 by default."),
        "design": Field(names, "Regression: fixed (default) or fresh."),
        "sigma": Field(numbers, "Regression: the noise's deviation."),
    },
    rounds="100",
    seeds="2e4",
    help="A Gaussian, a categorical law or a regression, refitted on its own samples.",
)
