"""The protocol: what a simulated process tells the engine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from jax import Array

from .parts import Part, applies, is_builtin, recast
from .random.rng import Rng

if TYPE_CHECKING:
    from .tile import Tile


@dataclass(frozen=True)
class Metric:
    """What is known about a metric beforehand, which selects its confidence interval.

    Attributes:
        label: The axis label in plots.
        low, high: Limits that every run respects. With both, the metric is *bounded*.
        heavy: Whether its variance may be infinite, or hidden in runs too rare to sample.
        tail_index: For a heavy metric, a ``k > 1`` with ``P(X > x) = O(x**-k)``, if one is known.
        log: Whether plots use a logarithmic axis. By default, if the values span decades.
        dims: Names for the axes of a metric that is an array.
        plot: Whether plots show this metric by default, in place of the main one.

    Example:
        >>> import jaxcollapse as jc
        >>> share = jc.Metric("share of the variance left", low=0, high=1, log=True)
        >>> metrics = {"left": (lambda state: 1 / (1 + state.error**2), share)}
        >>> jc.sweep(jc.MeanEstimation(0.5), metrics=metrics, rounds=1, seeds=2)["left"].long_name
        'share of the variance left'
    """

    label: str = ""
    low: float = -math.inf
    high: float = math.inf
    heavy: bool = False
    tail_index: float = math.nan
    log: bool | None = None
    dims: tuple[str, ...] = ()
    plot: bool = False


class Guide(NamedTuple):
    """A limit or bound from theory that is drawn beside a metric, and is not its exact value.

    Attributes:
        metric: The name of the metric.
        label: The legend's text.
        values: A number, or an array over the rounds.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> jc.RandomWalk(alpha=0.75).guides(np.array([1, 10]))["survival_limit"].metric
        'survival'
    """

    metric: str
    label: str
    values: float | np.ndarray


class Switch(NamedTuple):
    """Runs that all have the first of two states up to some round, and the second from it on.

    Attributes:
        round: Over cells and seeds. It need only be right up to the last round that was played.
        holds: Whether this tile's runs are all like that, which ``start`` must settle.
    """

    states: tuple[Any, Any]
    round: Array
    holds: Array | bool = True


class Process(Part, overridable=True):
    """One run of an experiment, for one seed and one value of each field.

    Subclass it, declare fields as annotated attributes, and write ``start``, ``step`` and
    ``observe`` in ``jax.numpy``. The state is any pytree of arrays with fixed shapes. ``t`` is a
    float, so that ``t * t`` cannot overflow; ``rng.round`` is the same round as an integer.
    The remaining methods are optional. Those not marked as traced run on the host.

    A subclass that changes what is simulated, by a method of its own, a mixin or a variant of one
    of its parts, inherits neither a shortcut nor theory.

    Example:
        >>> import jaxcollapse as jc
        >>> class Decay(jc.Process):
        ...     rate: float
        ...     def start(self, rng):
        ...         return 8.0
        ...     def step(self, x, t, rng):
        ...         return self.rate * x
        ...     def observe(self, x, t):
        ...         return {"x": x}
        >>> jc.rollout(Decay(rate=0.5), rounds=4)["x"].tolist()
        [8.0, 4.0, 2.0, 1.0]
    """

    first_round: ClassVar[int] = 1
    """The round that ``start`` plays: 0 or 1."""

    def start(self, rng: Rng) -> Any:
        """The state after the first round."""
        raise NotImplementedError(f"{type(self).__name__} must define start(self, rng).")

    def step(self, state: Any, t: Array, rng: Rng) -> Any:
        """The state after round ``t``, from the state after round ``t - 1``."""
        raise NotImplementedError(f"{type(self).__name__} must define step(self, state, t, rng).")

    def observe(self, state: Any, t: Array) -> Mapping[str, Array]:
        """The metrics of the state after round ``t``, the main one first."""
        raise NotImplementedError(f"{type(self).__name__} must define observe(self, state, t).")

    def for_mean(self, state: Any, t: Array) -> Mapping[str, Array]:
        """Stand-ins for some metrics, with the same expectation and less variance (traced).

        A sweep averages these instead. Tails and single runs keep the values from ``observe``.
        """
        return {}

    def view(self, state: Any) -> Any:
        """The state as a sweep's ``metrics`` see it (traced, like ``observe``)."""
        return state

    def faults(self, state: Any) -> Mapping[str, Array]:
        """Flags that make a run worthless, by the message of the error that they raise (traced).

        They are read in recorded rounds, so a flag must stay set.
        """
        return {}

    def describe(self) -> Mapping[str, Metric]:
        """Metrics that are left out count as regular, or as bounded if they are boolean."""
        return {}

    def needs_float64(self, rounds: int) -> bool:
        """Whether float32 would give wrong numbers. A sweep then chooses float64 by itself."""
        return False

    def prepare(self, rounds: int) -> Self:
        """A copy with its derived fields filled in, in float64."""
        return self

    def exact(self, t: np.ndarray) -> Mapping[str, np.ndarray]:
        """Expected values of metrics at the rounds ``t``, with NaN where theory gives none."""
        return {}

    def exact_tail(self, t: np.ndarray, epsilon: np.ndarray) -> np.ndarray | None:
        """``P(main metric > epsilon)`` over rounds and levels, if theory gives it."""
        return None

    def guides(self, t: np.ndarray) -> Mapping[str, Guide]:
        """Limits and bounds at the rounds ``t``, by the name they take in the result."""
        return {}

    def tail_guides(self, t: np.ndarray, epsilon: np.ndarray) -> Mapping[str, Guide]:
        """The same for the metric ``tail``, over rounds and levels."""
        return {}

    def shortcut(self, rounds: int) -> "Shortcut":
        """How to get through many rounds. The default plays ``step`` in every one."""
        return Shortcut()

    def _for_kernel(self, shortcut: "Shortcut") -> Self:
        """A prepared built-in process, with an ``n`` that sets no shape made an array.

        It is then an argument of the kernel, which all its values share.
        """
        return self


def for_kernel(process: Process, shortcut: "Shortcut") -> Process:
    """The process as a kernel takes it. A variant's own code may use ``n`` as a shape."""
    built_in = is_builtin(type(process)) and applies(process, "shortcut")
    return process._for_kernel(shortcut) if built_in else process


def applicable(process: Process, method: str) -> Callable[..., Any]:
    """A prepared process's ``shortcut`` or ``for_mean``, or the default if that is invalid."""
    default = getattr(Process, method)
    if getattr(type(process), method) is default or applies(process, method):
        return getattr(process, method)
    return default.__get__(process)


def without_shortcut(process: Process) -> Process:
    """A copy that plays ``step`` in every round, and whose ``prepare`` knows that it will."""
    cls: Any = type(process)
    return recast(process, _plain_class(cls))


@cache
def _plain_class(cls: type[Process]) -> type[Process]:
    if cls.shortcut is Process.shortcut:
        return cls
    return type(cls.__name__, (cls,), {"shortcut": Process.shortcut, "__module__": cls.__module__})


class Shortcut(Part, overridable=True):
    """A way to advance a whole tile of cells and seeds, equal to ``step`` in distribution.

    Its *carry* is any pytree. A run must not depend on where ``advance`` is asked to stop, nor
    on the other cells and seeds in the tile. ``float`` fields arrive with one entry per cell.

    Example:
        A process that halves its state from 8 needs no loop:

        >>> import jaxcollapse as jc, jax.numpy as jnp
        >>> class Power(jc.Shortcut):
        ...     def start(self, tile):
        ...         return ()
        ...     def advance(self, carry, t0, t1, tile):
        ...         return carry
        ...     def states(self, carry, t, tile):
        ...         return jnp.full((tile.cells, tile.seeds), 8 * 0.5 ** (t - 1.0))
        >>> class Halving(jc.Process):
        ...     def start(self, rng):
        ...         return 8.0
        ...     def step(self, x, t, rng):
        ...         return x / 2
        ...     def observe(self, x, t):
        ...         return {"x": x}
        ...     def shortcut(self, rounds):
        ...         return Power()
        >>> jc.sweep(Halving(), rounds=4, seeds=2)["x"].values.tolist()
        [8.0, 4.0, 2.0, 1.0]
    """

    tile_shape: ClassVar[tuple[int, int] | None] = None
    """The most cells and seeds to run together on a CPU core. By default, what fits its cache."""

    suits_accelerator: ClassVar[bool] = True
    """If False, a sweep that names no ``device`` stays on the CPU."""

    def recording(self, record: np.ndarray) -> Self:
        """A copy that knows the recorded rounds, if it needs to (on the host)."""
        return self

    def start(self, tile: "Tile") -> Any:
        """The carry after the first round."""
        return tile.start()

    def advance(self, carry: Any, t0: Array, t1: Array, tile: "Tile") -> Any:
        """The carry after round ``t1``, from the carry after round ``t0 <= t1`` (integers)."""
        return tile.steps(carry, t0, t1)

    def states(self, carry: Any, t: Array, tile: "Tile") -> Any:
        """What ``observe`` reads after round ``t``, with cells first and seeds last."""
        return tile.laid_out(carry.states)

    def switch(self, carry: Any, tile: "Tile") -> Switch | None:
        """The same for all rounds at once, if it can be put so. Dense records then cost little."""
        return None
