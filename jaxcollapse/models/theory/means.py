"""Models that fit nothing but a mean, exactly or to first order."""

import math

import numpy as np

from jaxcollapse.loop import workflows
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Metric

from .moments import KNOWN_VARIANCE, moments


def mean_error(loop: Retraining, t: np.ndarray, growth: float = 0.0) -> np.ndarray:
    """The mean's squared error ``m``, if samples have the expected variance ``1 + growth * m``."""
    return moments(loop, t, sampler=KNOWN_VARIANCE._replace(error=growth))[0]


def of_a_scale(loop: Retraining, label: str, spread: float = 2.0) -> Metric:
    """For a metric of a scale that each round multiplies by a random factor.

    Many such factors make a heavy tail. One example gives a factor the variance ``spread``.
    """
    squares = workflows.squared_gains(loop.workflow, loop.alpha, int(loop.horizon))
    volatility = spread * (1 if loop.keep_first else squares) / loop.sizes.least
    return Metric(label, 0, heavy=volatility > 0.5, tail_index=2 if volatility < 4 else math.nan)
