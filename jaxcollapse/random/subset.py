"""Sampling without replacement, by Floyd's algorithm with all its steps taken at once."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .alias import below

_ALL_PAIRS = 256  # Beyond this many, sorting finds repeats sooner.


def subset(words: Array, population: Array) -> Array:
    """A uniform set of ``len(words)`` distinct integers below ``population``, in no fair order.

    Step ``i`` draws one up to ``top[i]``, and takes ``top[i]`` itself if that one is in already.
    """
    steps = jnp.arange(len(words), dtype=np.int32)
    top = population - len(words) + steps
    drawn = below(words, top + 1)
    owner = drawn - top[0]  # The step that had this draw as its top.

    def spread(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        taken = loop[1]
        return taken, taken | (owner >= 0) & taken[jnp.maximum(owner, 0)]

    repeated = _repeats(drawn, steps)
    _, taken = lax.while_loop(
        lambda loop: jnp.any(loop[0] != loop[1]), spread, (jnp.zeros_like(repeated), repeated)
    )
    return jnp.where(taken, top, drawn)


def _repeats(values: Array, steps: Array) -> Array:
    """Whether each value has come before."""
    if len(values) <= _ALL_PAIRS:
        return jnp.where(values[:, None] == values, steps[:, None], len(values)).min(0) < steps
    ordered, places = lax.sort((values, steps), num_keys=2)
    return jnp.zeros(len(values), bool).at[places[1:]].set(ordered[1:] == ordered[:-1])
