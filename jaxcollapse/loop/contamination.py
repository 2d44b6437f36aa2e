"""The synthetic fraction in each round: constant, or following a schedule."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import jax
import numpy as np

from jaxcollapse import checks
from jaxcollapse.parts import Part, behaves_as

from .schedules import Constant

_CHUNK = 2**16


def is_traced(*values: Any) -> bool:
    """Whether some number in the values is unknown on the host, as under ``jax.grad``."""
    return any(map(checks.is_traced, jax.tree.leaves(values)))


@contextmanager
def host_jax() -> Iterator[None]:
    """Run ``jax.numpy`` at once, even inside ``jit``, on the CPU and in float64.

    If ``JAX_PLATFORMS`` leaves the CPU out, it runs on the default device in float32.
    """
    platforms = jax.config.values["jax_platforms"]
    cpu = jax.local_devices(backend="cpu")[0] if not platforms or "cpu" in platforms else None
    with jax.ensure_compile_time_eval(), jax.default_device(cpu), jax.enable_x64(cpu is not None):
        yield


def on_host(name: str, function: Callable, t: np.ndarray, *alpha: float) -> np.ndarray:
    """A user's ``function(t, alpha)`` or ``function(t)`` at many rounds, as a float64 array."""
    try:
        with host_jax():
            return np.broadcast_to(np.asarray(function(t, *alpha), float), t.shape)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a function of {'(t, alpha)' if alpha else 't'} that works elementwise "
            f"on an array of rounds: use jnp.where in place of `if`. It raised: {error}"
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
        schedule = None if behaves_as(schedule, Constant) else schedule
        complement = 1 - (alpha if pool is None else whole_examples(alpha, pool) / pool)
        return cls(alpha, complement, schedule, pool)

    def assuming(self, alpha: float) -> Self:
        return self.build(alpha, self.schedule, self.pool)

    @property
    def all_synthetic(self) -> bool:
        """Whether no round after the first can have a natural example."""
        return self.schedule is None and not is_traced(self.complement) and self.complement == 0

    def natural(self, t: Any) -> Any:
        """The natural fraction in the rounds ``t``, which on the host are a NumPy array."""
        if self.schedule is None:
            return self.complement + 0 * t
        if isinstance(t, np.ndarray):
            synthetic = on_host("schedule", self.schedule, t, self.alpha)
        else:
            synthetic = self.schedule(t, self.alpha) + 0 * t
        return 1 - (
            synthetic if self.pool is None else whole_examples(synthetic, self.pool) / self.pool
        )

    def check_rounds(self, rounds: int, start: int = 2) -> None:
        """Refuse a schedule that leaves [0, 1] from ``start``, the first contaminated round."""
        if not self.schedule or is_traced(self.alpha, self.schedule):
            return
        for first in range(start, rounds + 1, _CHUNK):
            t = np.arange(first, min(first + _CHUNK, rounds + 1), dtype=float)
            values = on_host("schedule", self.schedule, t, self.alpha)
            if (bad := ~((values >= 0) & (values <= 1))).any():
                raise ValueError(
                    f"schedule must stay between 0 and 1, but gives {values[bad][0]:g} in round "
                    f"{t[bad][0]:.0f} at alpha={self.alpha:g}. Clip it with jnp.clip."
                )


def whole_examples(fraction: Any, pool: Any) -> Any:
    """``fraction * pool``, rounded. A half goes up, also when rounding has left it just short."""
    return (fraction * pool + 0.5001) // 1
