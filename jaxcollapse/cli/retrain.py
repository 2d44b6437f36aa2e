"""``jaxcollapse retrain``: a built-in model, filter and distortion, each named by a string."""

from typing import Any

import jaxcollapse as jc

from .app import Field, sweep_command
from .commands import ALPHA, ORIGINS, SCHEDULE, N
from .values import names, numbers


def _models(name: str, text: str) -> Any:
    texts, parse = names(name, text), jc.models.parse
    return parse(texts) if isinstance(texts, str) else {text: parse(text) for text in texts}


_WORKFLOWS = "accumulate, replace, subsample, window:WIDTH, or a one-step weighting."
LOOP = {
    "workflow": Field(names, _WORKFLOWS, "replace,accumulate"),
    "alpha": ALPHA.defaulting("1"),
    "n": N.defaulting("100"),
    "schedule": SCHEDULE,
    "origins": ORIGINS,
    "keep_first": Field(bool, "Keep round 1's examples in every fit."),
    "source": Field(names, "Which fit makes the synthetic examples: latest, lag:K, recent:K, all."),
    "synthetic_weight": Field(numbers, "A synthetic example's weight; a natural one has 1."),
    "distort": Field(names, "none, temperature:T, top-k:K, scale-covariance:C."),
    "filter": Field(names, "none, detector:HIT_RATE:FALSE_ALARM_RATE, verifier:RIGHT:WRONG."),
}
"""The options of ``jc.Retraining`` that apply to any model."""

_MODELS = (
    "gaussian[:D], categorical[:zipf|uniform:SYMBOLS], poisson[:RATE], exponential, "
    "location[:mean|median], empirical, kernel-density[:BANDWIDTH], "
    "gaussian-mixture[:COMPONENTS], ngram[:ORDER], ridge[:D], logistic[:D]."
)
sweep_command(
    "retrain",
    lambda: jc.Retraining(),
    {"model": Field(_models, _MODELS, "gaussian")} | LOOP,
    rounds="100",
    seeds="2000",
    help="Any built-in model, retrained on its own samples.",
)
