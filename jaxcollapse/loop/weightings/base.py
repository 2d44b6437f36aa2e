"""The protocols for weightings."""

from typing import Any, ClassVar

import numpy as np
from jax import Array

from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.parts import Named


class Weighting(Named, overridable=True):
    """Turns the rounds' data ``X_1, X_2, ...`` into estimates, keeping any *memory* it needs.

    This is the base of all weightings. A subclass of a built-in one may override any method, and
    runs as it is written. If that is ``update`` or the estimate from ``start``, it counts as an
    ``Estimator``.

    Example:
        >>> import jaxcollapse as jc
        >>> isinstance(jc.MeanEstimation(weighting="ema:0.1").weighting, jc.weightings.Weighting)
        True
    """

    linear: ClassVar[bool] = True
    """Whether each estimate is a weighted average of the data, with fixed weights."""

    equivariant: ClassVar[bool] = True
    """Whether adding a constant to all data adds it to every estimate."""

    def prepare(self, contamination: Contamination, rounds: int) -> "Weighting":
        """The weighting as a kernel runs it."""
        return self

    def start(self, x: Array) -> tuple[Array, Any]:
        """The first estimate and the memory, from ``X_1``."""
        return x, ()

    def update(
        self, estimate: Array, memory: Any, x: Array, t: Array, alpha: Array
    ) -> tuple[Array, Any]:
        """The estimate and the memory after round ``t``, whose data is ``x``."""
        raise NotImplementedError(
            f"{type(self).__name__} must define update(self, estimate, memory, x, t, alpha)."
        )


class Estimator(Weighting, overridable=True):
    """The base for a user's own estimator, which may be non-linear. It has no exact variance.

    Write ``update``, and ``start`` if it keeps a memory. Set ``equivariant = True`` if that is so:
    it then runs on data centred at the true mean, and stays precise however large that is.

    Example:
        >>> import jaxcollapse as jc
        >>> class Largest(jc.weightings.Estimator):
        ...     def update(self, estimate, memory, x, t, alpha):
        ...         return estimate + (x - estimate) * (x > estimate), memory
        >>> Largest().update(1.0, (), x=3.0, t=2.0, alpha=0.5)
        (3.0, ())
    """

    linear = False
    equivariant = False


class OneStep(Weighting, overridable=("gains", "start", "prepare")):
    """``Y_t = Y_{t-1} + g_t (X_t - Y_{t-1})``. The memory depends on the round, never the data.

    A subclass writes ``gains``, and gets exact values and the fast paths.

    Example:
        >>> import jaxcollapse as jc
        >>> class Half(jc.weightings.OneStep):
        ...     def gains(self, memory, t, wanted):
        ...         return 0.5 + 0 * t, memory
        >>> jc.exact.variance(Half(), alpha=0, t=[1, 2]).tolist()
        [1.0, 0.5]
    """

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        """``g_t`` for consecutive rounds ``t >= 2``, and the memory after the ``wanted`` ones.

        ``t`` is a NumPy array on the host, and a JAX array in a kernel.
        """
        raise NotImplementedError

    def update(
        self, estimate: Array, memory: Any, x: Array, t: Array, alpha: Array
    ) -> tuple[Array, Any]:
        gain, memory = one_gain(self, memory, t)
        return estimate + gain * (x - estimate), memory


def one_gain(weighting: OneStep, memory: Any, t: Array) -> tuple[Array, Any]:
    """Round ``t``'s gain in a kernel, and the memory after it."""
    gains, memory = weighting.gains(memory, t[None], np.ones(1, bool))
    return gains[0], memory


class AsWritten(Weighting):
    """A variant of a built-in weighting, with its class hidden from shortcuts and exact values."""

    variant: Weighting
    linear = False

    @property
    def equivariant(self) -> bool:  # type: ignore[override]
        """Only if the variant says so itself."""
        owner = next(kind for kind in type(self.variant).__mro__ if "equivariant" in vars(kind))
        return owner is not Weighting and self.variant.equivariant

    def start(self, x: Array) -> tuple[Array, Any]:
        return self.variant.start(x)

    def update(
        self, estimate: Array, memory: Any, x: Array, t: Array, alpha: Array
    ) -> tuple[Array, Any]:
        return self.variant.update(estimate, memory, x, t, alpha)
