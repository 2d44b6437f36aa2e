"""Whether something has happened by round t: a flag in the state, updated in every round."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.process import Process
from jaxcollapse.random.rng import Rng


class Flagged(NamedTuple):
    state: Any
    happened: tuple[Array, ...]


class FirstPassage(Process):
    """A prepared process, with a metric for each event: whether it has held in any round so far.

    It takes no shortcut, since one would skip the rounds that must be checked.
    """

    inner: Process
    events: tuple[tuple[str, Callable[[Any], Any]], ...]

    @property
    def first_round(self) -> int:  # type: ignore[override]
        return self.inner.first_round

    def start(self, rng: Rng) -> Flagged:
        state = self.inner.start(rng)
        return Flagged(state, self._holding(state))

    def step(self, state: Flagged, t: Array, rng: Rng) -> Flagged:
        after = self.inner.step(state.state, t, rng)
        return Flagged(after, tuple(map(jnp.logical_or, state.happened, self._holding(after))))

    def observe(self, state: Flagged, t: Array) -> Mapping[str, Array]:
        own, added = (
            self.inner.observe(state.state, t),
            dict(zip(dict(self.events), state.happened)),
        )
        if not isinstance(own, Mapping):
            return own  # The caller explains what is wrong with it.
        if clash := own.keys() & added.keys():
            raise ValueError(f"first_passage repeats the metric {min(clash)!r}. Rename it.")
        return {**own, **added}

    def for_mean(self, state: Flagged, t: Array) -> Mapping[str, Array]:
        return self.inner.for_mean(state.state, t)

    def view(self, state: Flagged) -> Any:
        return self.inner.view(state.state)

    def faults(self, state: Flagged) -> Mapping[str, Array]:
        return self.inner.faults(state.state)

    def _holding(self, state: Any) -> tuple[Array, ...]:
        view = self.inner.view(jax.tree.map(jnp.asarray, state))
        return tuple(_flag(name, event(view)) for name, event in self.events)


def unwrapped(process: Process) -> Process:
    """The process that the user wrote."""
    return process.inner if isinstance(process, FirstPassage) else process


def _flag(name: str, value: Any) -> Array:
    if not isinstance(value, bool) and getattr(value, "dtype", None) != np.dtype(bool):
        raise TypeError(
            f"first_passage needs True or False from {name!r}, got {checks.show(value)}. "
            "Compare the value with a level."
        )
    flag = jnp.asarray(value)
    return flag.reshape(()) if flag.size == 1 else flag
