"""One run of a prepared process on given draws: the definition that every entry point shares."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .random.rng import Rng


def start_run(process: Any, draws: Sequence[Array], like: Any, rng: Any = Rng) -> Any:
    """The state after the first round, in the types of the pytree ``like``."""
    return _cast(process.start(rng(jnp.int32(process.first_round), draws)), like)


def step_run(
    process: Any, state: Any, t: Array, draws: Sequence[Array], like: Any, rng: Any = Rng
) -> Any:
    """The state after round ``t`` (an integer), from the state before it."""
    return _cast(process.step(state, t.astype(float), rng(t, draws)), like)


def _cast(state: Any, like: Any) -> Any:
    return jax.tree.map(lambda x, like: jnp.asarray(x, like.dtype), state, like)
