"""The refitted models' exact values without a simulation, for ``jc.exact``."""

import numpy as np
from numpy.typing import ArrayLike

from jaxcollapse import checks
from jaxcollapse.experiments import arguments

from .base import Refit


def refit_expectation(process: Refit, metric: str, t: ArrayLike) -> np.ndarray:
    """A metric's expected value in the rounds ``t``, or NaN where theory gives none."""
    if not isinstance(process, Refit):
        raise TypeError(f"process must be a refitted model, got {checks.show(process)}.")
    process.check()
    rounds, place = np.unique(arguments.rounds(t), return_inverse=True)
    last = checks.integer("t", rounds[-1], 1, 10**9)
    values = process.prepare(last).exact(rounds)
    return values[checks.choice("metric", metric, values)][place]
