"""The recursion of section 2."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import checks, weightings
from ..parts import REQUIRED, converted, derived
from ..process import Metric, Process, Shortcut
from ..random.rng import Rng
from . import exact
from .blocks import LinearBlocks


class MeanState(NamedTuple):
    error: Array  # Y_t - mu: centred, so that a large mu costs no precision.


class MeanEstimation(Process):
    """Estimate ``mu`` from ``X_1 = mu + U_1``, ``X_t = alpha Y_{t-1} + (1 - alpha) mu + U_t``."""

    alpha: float = REQUIRED
    weighting: Any = converted("uniform", weightings.parse)
    mu: float = 0.0
    covariance: float = 1.0
    natural: float = derived()  # 1 - alpha, which float32 would round near alpha = 1.

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)
        checks.number("mu", self.mu)
        checks.number("covariance", self.covariance, 0, 1e24)

    def prepare(self, rounds: int) -> Self:
        return self.replace(natural=1 - self.alpha, weighting=self.weighting.prepare(self.alpha))

    def start(self, rng: Rng) -> MeanState:
        return MeanState(jnp.sqrt(self.covariance) * rng.normal())

    def step(self, state: MeanState, t: Array, rng: Rng) -> MeanState:
        surprise = jnp.sqrt(self.covariance) * rng.normal() - self.natural * state.error
        return MeanState(state.error + self.weighting.gain(t) * surprise)

    def observe(self, state: MeanState, t: Array) -> dict[str, Array]:
        return {"mse": state.error**2}

    def describe(self) -> dict[str, Metric]:
        return {"mse": Metric("variance of the estimate, E‖Yₜ − μ‖²", low=0, log=True)}

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        w = self.weighting
        return {"mse": self.covariance * exact.harmonic_variance(w.scale, w.rate, self.alpha, t)}

    def shortcut(self, rounds: int) -> Shortcut:
        return LinearBlocks()
