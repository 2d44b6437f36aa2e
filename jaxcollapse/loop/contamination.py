"""The synthetic fraction in each round: constant, or following a schedule."""

from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from jaxcollapse.parts import Part

from .schedules import Constant

_CHUNK = 2**16


def on_host(name: str, function: Callable, t: np.ndarray, alpha: float) -> np.ndarray:
    """A user's ``function(t, alpha)`` at many rounds, in float64 even if it uses ``jax.numpy``."""
    try:
        with jax.enable_x64(True):
            return np.broadcast_to(np.asarray(function(t, alpha), float), t.shape)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a function of (t, alpha) that works elementwise on an array of "
            f"rounds: use jnp.where in place of `if`. It raised: {error}"
        ) from error


class Contamination(Part):
    """``alpha`` with its schedule, as a kernel or the theory needs it.

    Attributes:
        complement: ``1 - alpha``, which float32 would round near ``alpha = 1``.
        pool: If given, fractions are rounded to whole examples out of this many.
    """

    alpha: float
    complement: float
    schedule: Any = None
    pool: int | None = None

    @classmethod
    def build(cls, alpha: float, schedule: Any = None, pool: int | None = None) -> Self:
        schedule = None if isinstance(schedule, Constant) else schedule
        complement = 1 - (alpha if pool is None else float(_whole_examples(alpha, pool)))
        return cls(alpha, complement, schedule, pool)

    def assuming(self, alpha: float) -> Self:
        return self.build(alpha, self.schedule, self.pool)

    def natural(self, t: Any) -> Any:
        """The natural fraction in the rounds ``t``, which on the host are a NumPy array."""
        if self.schedule is None:
            return self.complement + 0 * t
        if isinstance(t, np.ndarray):
            synthetic = on_host("schedule", self.schedule, t, self.alpha)
        else:
            synthetic = self.schedule(t, self.alpha) + 0 * t
        return 1 - (synthetic if self.pool is None else _whole_examples(synthetic, self.pool))

    def check_rounds(self, rounds: int) -> None:
        """Refuse a schedule that leaves [0, 1]. Round 1 is always natural."""
        for first in range(2, rounds + 1, _CHUNK) if self.schedule else ():
            t = np.arange(first, min(first + _CHUNK, rounds + 1), dtype=float)
            values = on_host("schedule", self.schedule, t, self.alpha)
            if (bad := ~((values >= 0) & (values <= 1))).any():
                raise ValueError(
                    f"schedule must stay between 0 and 1, but gives {values[bad][0]:g} in round "
                    f"{t[bad][0]:.0f} at alpha={self.alpha:g}. Clip it with jnp.clip."
                )


def _whole_examples(fraction: Any, pool: int) -> Any:
    """The nearest ``k / pool``. A half goes up, also when rounding has left it just short."""
    return (fraction * pool + 0.5001) // 1 / pool
