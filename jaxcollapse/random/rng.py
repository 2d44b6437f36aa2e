"""The source of randomness that ``start`` and ``step`` receive."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import get_opaque_trace_state

from . import transforms
from .binomial import binomial
from .chisquare import chisquare, words_for
from .multinomial import multinomial
from .streams import MAX_ELEMENTS, MAX_SITES, Draw

Shape = int | Sequence[int]


class Rng:
    """Random numbers for one seed in one round. Each call gives fresh ones.

    The k-th call of a round gets the same numbers in every cell of a sweep.

    Attributes:
        round: The round, as an integer.
        draws: What has been asked for so far.
    """

    def __init__(self, round: Any, values: Sequence[Array] | None = None) -> None:
        """Hand out ``values`` in order; without them, only note what is asked for."""
        self.round = round
        self.draws: list[Draw] = []
        self._values = values
        self._trace = get_opaque_trace_state()

    def normal(self, shape: Shape = (), *, mix: Any = None) -> Array:
        """Standard normal. The largest possible magnitude is 6.76. For ``mix``, see ``Draw``."""
        return self._draw("normal", shape, mix)

    def bits(self, shape: Shape = ()) -> Array:
        """Uniform uint32 words."""
        return self._draw("bits", shape)

    def uniform(self, shape: Shape = ()) -> Array:
        """Uniform on (0, 1), never exactly 0 or 1."""
        return transforms.uniform(self.bits(shape))

    def exponential(self, shape: Shape = ()) -> Array:
        """Exponential with mean 1."""
        return transforms.exponential(self.bits(shape))

    def bernoulli(self, p: Any, shape: Shape | None = None) -> Array:
        """True with probability ``p``, to within 2^-32."""
        return self.uniform(jnp.shape(p) if shape is None else shape) < p

    def binomial(self, n: Any, p: Any) -> Array:
        """The number of successes in ``n`` trials, for each element of ``n`` and ``p``."""
        return binomial(self.bits(2), n, p)

    def multinomial(self, n: Any, p: Any) -> Array:
        """How often each outcome comes up in ``n`` trials. ``p`` is a vector of weights."""
        return multinomial(self.bits(2), n, jnp.asarray(p, float))

    def chisquare(self, df: Any) -> Array:
        """Chi-square, for each element of ``df``: whole numbers, or any from 8 on."""
        shape = jnp.shape(df)
        return chisquare(df, self.normal(shape), [*self.bits((words_for(df), *shape))])

    def key(self) -> Array:
        """An ordinary key, for ``jax.random`` and for draws inside a loop of your own."""
        return jax.random.wrap_key_data(self.bits(2), impl="threefry2x32")

    def _draw(self, kind: Literal["bits", "normal"], shape: Shape, mix: Any = None) -> Array:
        draw = Draw(kind, (shape,) if isinstance(shape, int) else tuple(shape), mix)
        if get_opaque_trace_state() != self._trace:
            raise ValueError(
                "rng was used inside a JAX loop, branch or vmap, where every iteration would get "
                "the same numbers. Draw before it, or take rng.key() and split that."
            )
        if len(self.draws) == MAX_SITES or math.prod(draw.shape) > MAX_ELEMENTS:
            raise ValueError(
                f"A round may make {MAX_SITES} draws of {MAX_ELEMENTS:,} numbers each; draw "
                f"{len(self.draws) + 1} has shape {draw.shape}. Draw arrays, or use rng.key()."
            )
        self.draws.append(draw)
        if self._values is None:
            return jnp.ones(draw.shape, draw.dtype)
        return self._values[len(self.draws) - 1]
