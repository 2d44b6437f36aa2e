"""How an estimator combines the rounds' data: the paper's equation 2, and beyond.

A string stands for each built-in one (``"ema:0.1"``), a function ``g(t, alpha)`` for ``Gain``,
and a two-dimensional array for ``Matrix``.
"""

from typing import Any

import numpy as np

from jaxcollapse import checks
from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.parts import behaves_as, parse_named

from .base import AsWritten, Estimator, OneStep, Weighting
from .gains import Anchored, Ema, First, Gain, GainTable, Last, Optimal, Uniform
from .history import Matrix, Window

__all__ = [
    "Anchored",
    "Ema",
    "Estimator",
    "First",
    "Gain",
    "GainTable",
    "Last",
    "Matrix",
    "OneStep",
    "Optimal",
    "Uniform",
    "Weighting",
    "Window",
]

_NAMED = {kind.name: kind for kind in (Uniform, Anchored, Optimal, First, Last, Window, Ema)}


def parse(value: Any) -> Weighting:
    if isinstance(value, Weighting):
        return value
    if isinstance(value, str):
        return parse_named("weighting", value, _NAMED)
    if callable(value) and not isinstance(value, type):
        return Gain(value)
    if hasattr(value, "__len__") and len(value) and hasattr(value[0], "__len__"):
        return Matrix(value)
    raise TypeError(
        f"weighting must be a name, a function g(t, alpha), a matrix or an instance from "
        f"jc.weightings; got {checks.show(value)}. In a sweep, a list holds several weightings: "
        "write jc.weightings.Matrix(rows) for one matrix."
    )


def prepare(weighting: Weighting, contamination: Contamination, rounds: int) -> Weighting:
    """The weighting for a kernel: a ``OneStep``, ``Window`` or ``Matrix`` only if it acts so."""
    prepared = weighting.prepare(contamination, rounds)
    if isinstance(prepared, OneStep):
        x: Any = np.zeros(1)
        faithful = type(prepared).update is OneStep.update and prepared.start(x)[0] is x
        return prepared if faithful else AsWritten(prepared)
    if isinstance(prepared, Window | Matrix) and not behaves_as(prepared, Window, Matrix):
        return AsWritten(prepared)
    return prepared
