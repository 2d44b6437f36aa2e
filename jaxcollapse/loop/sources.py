"""Which earlier model makes a synthetic example."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED, Named, parse_named
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng

_MOST = 10**9


class Source(Named):
    """Earlier fits lie in a ring, with round ``t``'s at ``(t - 1) % depth``.

    The ring starts full of the first fit.
    """

    def depth(self, rounds: int) -> int:
        """How many fits the ring must hold."""
        raise NotImplementedError

    def slots(self, depth: int, n: int, rng: Rng) -> Array:
        """The place in the ring of each of ``n`` examples' models, or one place for all."""
        return alias.below(rng.bits(n), jnp.minimum(rng.round - 1, depth))


class Lag(Source):
    """The fit that is ``lag`` rounds old, or the first while there is none. 1 is the latest."""

    name = "lag"
    lag: int = REQUIRED

    def check(self) -> None:
        checks.integer("lag", self.lag, 1, _MOST)

    def depth(self, rounds: int) -> int:
        return min(self.lag, rounds)

    def slots(self, depth: int, n: int, rng: Rng) -> Array:
        return (rng.round - 1) % depth


class Latest(Source):
    """The last round's fit."""

    name = "latest"

    def depth(self, rounds: int) -> int:
        return 1


class Recent(Source):
    """For each example, one of the last ``recent`` fits, or of all while there are fewer."""

    name = "recent"
    recent: int = REQUIRED

    def check(self) -> None:
        checks.integer("recent", self.recent, 1, _MOST)

    def depth(self, rounds: int) -> int:
        return min(self.recent, max(rounds, 2))


class All(Source):
    """For each example, any one of the fits so far."""

    name = "all"

    def depth(self, rounds: int) -> int:
        return max(rounds, 2)


def parse(value: Any) -> Source:
    if isinstance(value, Source):
        return value
    return parse_named("source", value, {kind.name: kind for kind in (Latest, Lag, Recent, All)})
