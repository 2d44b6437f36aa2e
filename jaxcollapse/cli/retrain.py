"""``jaxcollapse retrain``: a built-in model, filter and distortion, each named by a string."""

import re
from collections.abc import Callable
from typing import Any

import jaxcollapse as jc
from jaxcollapse import checks

from . import values
from .app import Field, sweep_command
from .commands import ALPHA, ORIGINS, SCHEDULE, N
from .values import names, numbers

_NEED_FUNCTIONS = ("Trained", "Top", "BestOf")
_DEFAULTS: dict[str, dict] = {"categorical": {"probabilities": "zipf"}, "ridge": {"d": 10}}


def _parts_of(module: str) -> Callable[[str, str], Any]:
    """A reader of ``kernel-density:0.3``: a class in that module, and its first fields' values."""

    def one(name: str, text: str) -> Any:
        from jaxcollapse.parts import settings

        if text == "none" and name != "model":
            return None
        library = getattr(jc, module)
        classes = [k for k in library.__all__ if k[0].isupper() and k not in _NEED_FUNCTIONS]
        known = {re.sub("(?<=[a-z])(?=[A-Z])", "-", k).lower(): k for k in classes}
        kind, *arguments = text.split(":")
        kind = {k.replace("-", ""): k for k in known}.get(re.sub("[-_]", "", kind), kind)
        part = getattr(library, known[checks.choice(name, kind, known)])(**_DEFAULTS.get(kind, {}))
        if len(arguments) > len(fields := settings(part)):
            usage = ":".join([kind, *map(str.upper, fields)])
            raise ValueError(f"{name} is written {usage}, or with fewer values; got {text!r}.")
        return part.replace(**{k: values.guess(k, v) for k, v in zip(fields, arguments)})

    def read(name: str, text: str) -> Any:
        texts = names(name, text)
        return one(name, texts) if isinstance(texts, str) else {t: one(name, t) for t in texts}

    return read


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
    "distort": Field(_parts_of("distortions"), "none, temperature:T, top-k:K, scale-covariance:C."),
    "filter": Field(
        _parts_of("filters"),
        "none, detector:HIT_RATE:FALSE_ALARM_RATE, verifier:KEEP_RIGHT:KEEP_WRONG.",
    ),
}
"""The options of ``jc.Retraining`` that apply to any model."""

_MODELS = (
    "gaussian[:D], categorical[:zipf|uniform], poisson[:RATE], exponential, "
    "location[:mean|median], empirical, kernel-density[:BANDWIDTH], "
    "gaussian-mixture[:COMPONENTS], ngram[:ORDER], ridge[:D], logistic[:D]."
)
sweep_command(
    "retrain",
    lambda: jc.Retraining(),
    {"model": Field(_parts_of("models"), _MODELS, "gaussian")} | LOOP,
    rounds="100",
    seeds="2000",
    help="Any built-in model, retrained on its own samples.",
)
