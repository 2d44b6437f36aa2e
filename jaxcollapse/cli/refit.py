"""``jaxcollapse refit``."""

from typing import Annotated, Any

import typer

import jaxcollapse as jc
from jaxcollapse import checks

from . import options as o
from . import values
from .app import sweep_command
from .options import Text, option


def _laws(name: str, text: str) -> Any:
    """Several are named in a dict, since the field could also be one array."""
    laws = values.names(name, text)
    if isinstance(laws, list) and not all(law[0].isalpha() for law in laws):
        raise ValueError(
            f"{name} must be uniform or zipf, got {text!r}. Numbers come in through Python."
        )
    return {law: law for law in laws} if isinstance(laws, list) else laws


Model = Annotated[str, typer.Argument(metavar="MODEL", help="gaussian, categorical or regression.")]
Workflow = Annotated[
    Text,
    option(
        values.names,
        "LIST",
        "accumulate, replace, subsample, anchored, optimal[:ASSUMED_ALPHA], first, ema:GAIN.",
    ),
]
Examples = Annotated[
    Text, option(values.integers, "LIST", "Examples a round: 10 for gaussian, and else 100.")
]
Dimension = Annotated[
    Text, option(values.integers, "LIST", "The dimension: 1 for gaussian, 10 for regression.")
]
Estimator = Annotated[Text, option(values.names, "LIST", "Gaussian: ml (default) or unbiased.")]
Probabilities = Annotated[
    Text,
    option(_laws, "LIST", "Categorical: zipf (default) or uniform, each also as NAME:SYMBOLS."),
]
Symbols = Annotated[
    Text, option(values.integers, "LIST", "Categorical: how many; 1000 by default.")
]
Exponent = Annotated[Text, option(values.numbers, "LIST", "Of Zipf's law; 1 by default.")]
Design = Annotated[Text, option(values.names, "LIST", "Regression: fixed (default) or fresh.")]
Sigma = Annotated[Text, option(values.numbers, "LIST", "Regression: the noise's deviation.")]

_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "gaussian": ("GaussianRefit", {"n": 10}),
    "categorical": ("CategoricalRefit", {"n": 100, "probabilities": "zipf"}),
    "regression": ("RegressionRefit", {"n": 100, "d": 10}),
}


@sweep_command
def refit(
    model: Model,
    workflow: Workflow = "replace,accumulate",
    alpha: o.Alpha = "1",
    n: Examples = None,
    rounds: o.Rounds = "100",
    seeds: o.Seeds = "2e4",
    assumed_alpha: o.AssumedAlpha = None,
    d: Dimension = None,
    estimator: Estimator = None,
    mu: o.Mu = None,
    covariance: o.Covariance = None,
    probabilities: Probabilities = None,
    symbols: Symbols = None,
    exponent: Exponent = None,
    design: Design = None,
    sigma: Sigma = None,
) -> Any:
    """A Gaussian, a categorical law or a regression, refitted on its own samples."""
    name, defaults = _MODELS[checks.choice("model", values.word("model", model), _MODELS)]
    return getattr(jc, name)(**defaults)
