"""The source of randomness that ``start`` and ``step`` receive."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import get_opaque_trace_state

from jaxcollapse import checks

from . import discrete, transforms
from .binomial import binomial
from .chisquare import chisquare, gamma, gamma_words, words_for
from .multinomial import multinomial
from .poisson import MAX_RATE, poisson
from .streams import MAX_ELEMENTS, MAX_SITES, Draw

Shape = int | Sequence[int]

_FEW_TRIALS_EACH = 16
_MOST_TRIALS_DRAWN = 2**16
_FEW_INTEGERS = 2**12  # One word gives each of so few its chance to within a millionth of it.


class Rng:
    """Random numbers for one seed in one round. Each call gives fresh ones.

    The k-th call of a round gets the same numbers in every cell of a sweep. A ``shape`` is
    broadcast with the shapes of a law's parameters. All laws stay right in float32.

    Attributes:
        round: The round, as an integer.
        draws: What has been asked for so far.

    Example:
        >>> import jaxcollapse as jc
        >>> class Dice(jc.Process):
        ...     def start(self, rng):
        ...         return rng.integers(1, 7, shape=2)
        ...     def step(self, state, t, rng):
        ...         return self.start(rng)
        ...     def observe(self, state, t):
        ...         return {"total": state.sum()}
        >>> total = jc.rollout(Dice(), rounds=1000)["total"]
        >>> int(total.min()), int(total.max())
        (2, 12)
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
        outcome = self.uniform(_broadcast(shape, p)) < p
        self._score(lambda: jnp.log(jnp.where(outcome, p, 1 - p)))
        return outcome

    def binomial(self, n: Any, p: Any, shape: Shape | None = None) -> Array:
        """The number of successes in ``n`` trials; -1 if a traced ``n`` or ``p`` is invalid."""
        _check("p", p, 1)
        n = jnp.broadcast_to(_trials(n), _broadcast(shape, n, p))
        count = binomial(self.bits(2), n, lax.stop_gradient(p))
        self._score(lambda: _xlogy(count, p) + _xlogy(n - count, 1 - p))
        return count

    def poisson(self, rate: Any, shape: Shape | None = None) -> Array:
        """A count with mean ``rate``, which may be up to 1e9; -1 if a traced one is invalid."""
        _check("rate", rate, MAX_RATE)
        rate = jnp.broadcast_to(jnp.asarray(rate, float), _broadcast(shape, rate))
        count = poisson(self.bits(2), lax.stop_gradient(rate))
        self._score(lambda: _xlogy(count, rate) - rate)
        return count

    def multinomial(self, n: Any, p: Any, by_binomials: bool = False) -> Array:
        """How often each outcome comes up in ``n`` trials. ``p`` is a vector of weights.

        A few trials for each outcome are drawn one by one, unless ``by_binomials``. Otherwise the
        cost does not grow with ``n``.
        """
        p = _weights(p)
        if p.ndim > 1 or np.ndim(n):
            raise ValueError(
                f"rng.multinomial takes one n and one vector p, got the shapes {np.shape(n)} and "
                f"{p.shape}. Call it for each row."
            )
        few = checks.is_number(n) and 1 <= n <= min(_FEW_TRIALS_EACH * len(p), _MOST_TRIALS_DRAWN)
        if few and not by_binomials:
            counts = discrete.tally(self.bits(int(n) + 1), p)
        else:
            counts = multinomial(self.bits(2), _trials(n), lax.stop_gradient(p))
        self._score(lambda: _xlogy(counts, p / p.sum()))
        return counts

    def categorical(self, p: Any, shape: Shape | None = None) -> Array:
        """An index into the last axis of the weights ``p``; -1 if traced ones are invalid."""
        p = _weights(p)
        outcome = discrete.categorical(self.bits(_broadcast(shape, p[..., 0])), p)

        def log_likelihood() -> Array:
            rows = jnp.expand_dims(p, range(outcome.ndim + 1 - p.ndim))
            return jnp.log(jnp.take_along_axis(rows, outcome[..., None], -1)[..., 0] / p.sum(-1))

        self._score(log_likelihood)
        return outcome

    def integers(self, low: Any, high: Any = None, shape: Shape | None = None) -> Array:
        """Uniform from ``low`` to ``high - 1``; or, as in NumPy, below ``low`` if that is alone."""
        low, high = (0, low) if high is None else (low, high)
        shape, fixed = _broadcast(shape, low, high), not any(map(checks.is_traced, (low, high)))
        low, high = (np.asarray(low), np.asarray(high)) if fixed else (low, high)
        if fixed and (
            not np.less(low, high).all() or np.min(low) < -(2**31) or np.max(high) >= 2**31
        ):
            raise ValueError(
                f"rng.integers needs low < high, both in int32; got {checks.show(low)} and "
                f"{checks.show(high)}. To draw several, write rng.integers(high, shape=...)."
            )
        few = fixed and np.max(np.subtract(high, low, dtype=np.int64)) <= _FEW_INTEGERS
        word, low_word = (self.bits(shape), np.uint32(0)) if few else self.bits((2, *shape))
        low, high = jnp.int32(low), jnp.int32(high)
        return low + discrete.below(word, low_word, high - low).astype(np.int32)

    def choice(self, a: Any, shape: Shape = (), p: Any = None) -> Array:
        """Rows of the array ``a``, or integers below it, with replacement and the weights ``p``."""
        size = len(a) if np.ndim(a) else a
        if p is not None and np.shape(p) != (size,):
            raise ValueError(f"p must have {size} weights, one for each row; got {np.shape(p)}.")
        index = self.integers(size, shape=shape) if p is None else self.categorical(p, shape)
        return jnp.asarray(a)[index] if np.ndim(a) else index

    def gamma(self, a: Any, shape: Shape | None = None) -> Array:
        """Gamma with shape parameter ``a`` and scale 1. It is 0 if ``a`` is not positive."""
        shape = _broadcast(shape, a)
        normal, words = self.normal(shape), self.bits((gamma_words(a), *shape))
        return gamma(jnp.asarray(a, float), normal, [*words])

    def chisquare(self, df: Any, shape: Shape | None = None, whole: bool = False) -> Array:
        """Chi-square with any ``df``. It is faster for integers, and floats declared ``whole``."""
        traced = isinstance(df, Array)
        if not (whole or (df.dtype.kind != "f" if traced else np.all(np.mod(df, 1) == 0))):
            return 2 * self.gamma(df / 2 if traced else np.divide(df, 2), shape)
        shape = _broadcast(shape, df)
        return chisquare(df, self.normal(shape), [*self.bits((words_for(df), *shape))])

    def key(self) -> Array:
        """An ordinary key, for ``jax.random`` and for draws inside a loop of your own."""
        return jax.random.wrap_key_data(self.bits(2), impl="threefry2x32")

    def _score(self, log_likelihood: Callable[[], Array]) -> None:
        """Note a discrete draw's log-likelihood, which only gradients need."""

    def _draw(self, kind: Literal["bits", "normal"], shape: Shape, mix: Any = None) -> Array:
        draw = Draw(kind, _tuple(shape), mix)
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


def _tuple(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))


def _broadcast(shape: Shape | None, *parameters: Any) -> tuple[int, ...]:
    """Each element of the parameters gets a draw of its own."""
    return np.broadcast_shapes(() if shape is None else _tuple(shape), *map(np.shape, parameters))


def _check(name: str, value: Any, high: float) -> None:
    """Refuse a parameter that is known before the kernel runs, and is out of range."""
    if not any(map(checks.is_traced, jax.tree.leaves(value))):
        for extreme in (np.asarray(value).min(initial=0), np.asarray(value).max(initial=0)):
            checks.number(name, extreme.item(), 0, high)


def _trials(n: Any) -> Array:
    _check("n", n, 2**31 - 1)
    return jnp.int32(n)


def _weights(p: Any) -> Array:
    _check("p", p, math.inf)
    if not (p := jnp.asarray(p, float)).ndim or not p.shape[-1]:
        raise ValueError(f"p must have a weight for each outcome, got shape {p.shape}.")
    return p


def _xlogy(count: Array, p: Any) -> Array:
    """``count * log(p)``, with a finite derivative where both are 0."""
    return count * jnp.log(jnp.where(count > 0, p, 1))
