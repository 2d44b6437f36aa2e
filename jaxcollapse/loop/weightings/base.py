"""The protocols for weightings."""

from typing import Any, ClassVar

from jax import Array

from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.parts import Named


class Weighting(Named):
    """Turns the rounds' data ``X_1, X_2, ...`` into estimates, keeping any *memory* it needs."""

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


class Estimator(Weighting):
    """The base for a user's own estimator, which may be non-linear. It has no exact variance.

    Write ``update``, and ``start`` if it keeps a memory. Set ``equivariant = True`` if that is so:
    it then runs on data centred at the true mean, and stays precise however large that is.
    """

    linear = False
    equivariant = False


class OneStep(Weighting):
    """``Y_t = Y_{t-1} + g_t (X_t - Y_{t-1})``. The memory depends on the round, never the data."""

    def gains(self, memory: Any, t: Any, wanted: Any) -> tuple[Any, Any]:
        """``g_t`` for consecutive rounds ``t >= 2``, and the memory after the ``wanted`` ones.

        ``t`` is a NumPy array on the host, and a JAX array in a kernel.
        """
        raise NotImplementedError
