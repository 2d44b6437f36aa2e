"""The refitted models' exact values without a simulation, for ``jc.exact``."""

import numpy as np
from numpy.typing import ArrayLike

from jaxcollapse import checks
from jaxcollapse.experiments import arguments
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import applicable


def refit_expectation(process: Retraining, metric: str, t: ArrayLike) -> np.ndarray:
    """A metric's expected value in the rounds ``t``, or NaN where theory gives none.

    Args:
        process: A ``jc.Retraining`` or one of the three refits, with all its fields set.
        metric: One of its model's metrics.
        t: Rounds from 1 on, in any shape.

    Example:
        >>> import jaxcollapse as jc
        >>> float(jc.exact.refit_expectation(jc.GaussianRefit(n=4), "mse", 1))
        0.25
    """
    if not isinstance(process, Retraining):
        raise TypeError(f"process must be a jc.Retraining or a refit, got {checks.show(process)}.")
    process.check()
    rounds, place = np.unique(arguments.rounds(t), return_inverse=True)
    last = checks.integer("t", rounds[-1], 1, 10**9)
    values = applicable(process.prepare(last), "exact")(rounds)
    if not values:
        return np.full(place.shape, np.nan)
    return values[checks.choice("metric", metric, values)][place]
