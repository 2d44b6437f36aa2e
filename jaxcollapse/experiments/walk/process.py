"""The walk, one step at a time."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logit

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED
from jaxcollapse.process import Guide, Metric, Process, Shortcut
from jaxcollapse.random.rng import Rng

from . import exact
from .shortcuts.direct import DIRECT_STEPS, FastWalk, Survival


class WalkState(NamedTuple):
    position: Array
    alive: Array


class RandomWalk(Process):
    """A walk from 0 that steps up with probability ``alpha``, and down otherwise (Lemma 2).

    The metric ``survival`` is ``P(W_1, ..., W_t >= 1)``. Functions in ``metrics=`` see
    ``state.alive``: whether that has held so far.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.RandomWalk(), alpha=[0, 1], rounds=9, seeds=100)
        >>> result["survival"].sel(t=9).values.tolist()
        [0.0, 1.0]
    """

    alpha: float = REQUIRED

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)

    def start(self, rng: Rng) -> WalkState:
        return self.step(WalkState(jnp.int32(0), jnp.bool(True)), jnp.ones(()), rng)

    def step(self, state: WalkState, t: Array, rng: Rng) -> WalkState:
        position = state.position + jnp.where(rng.bernoulli(self.alpha), 1, -1)
        return WalkState(position, state.alive & (position >= 1))

    def observe(self, state: WalkState | Survival, t: Array) -> dict[str, Array]:
        return {"survival": state.alive}

    def describe(self) -> dict[str, Metric]:
        return {"survival": Metric("survival, P(W₁, …, Wₜ ≥ 1)", low=0, high=1, log=True)}

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        return {"survival": exact.walk_survival(self.alpha, t)}

    def guides(self, t: np.ndarray) -> dict[str, Guide]:
        limit = exact.walk_limit(self.alpha)
        return {"survival_limit": Guide("survival", "limit max(0, 2α − 1)", limit)}

    def shortcut(self, rounds: int) -> Shortcut:
        return FastWalk(float(logit(self.alpha)), np.array(rounds), rounds <= DIRECT_STEPS)
