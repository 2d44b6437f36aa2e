"""How many examples each round draws."""

from typing import Any, Self

import numpy as np

from jaxcollapse import checks
from jaxcollapse.lanes import take
from jaxcollapse.parts import Part

from .contamination import on_host

MAX_EXAMPLES = 10**9
_MAX_TABLE = 10**6


def parse(value: Any) -> Any:
    if callable(value):
        return value
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0:
        raise TypeError(
            f"n must be a number or a function of t, got {checks.show(value)}. "
            "To sweep it, pass the list to jc.sweep."
        )
    return checks.integer("n", value.item() if hasattr(value, "item") else value, -(2**63), 2**63)


class Sizes(Part):
    """Shapes are fixed, so each later round draws ``width`` examples and gives the spare weight 0.

    Rounds are a NumPy array on the host, and a JAX integer in a kernel.

    Attributes:
        first: Round 1's size.
        table: Every round's size, if ``n`` is a function.
        starts: Likewise, how many examples come before each round, as far as 32 bits count.
    """

    first: int
    width: int
    table: np.ndarray | None = None
    starts: np.ndarray | None = None

    @classmethod
    def build(cls, n: Any, rounds: int, same_shape: bool) -> Self:
        """``same_shape`` makes ``width`` cover round 1 too."""
        if not callable(n):
            return cls(n, n)
        if rounds > _MAX_TABLE:
            raise ValueError(
                f"rounds must be at most {_MAX_TABLE:,} when n is a function, got {rounds:,}."
            )
        values = on_host("n", n, np.arange(1.0, rounds + 1))
        table = np.floor(values + 0.5)
        if len(bad := np.flatnonzero(~((table >= 1) & (table <= MAX_EXAMPLES)))):
            raise ValueError(
                f"n must stay between 1 and {MAX_EXAMPLES:,}, but is {values[bad[0]]:g} in round "
                f"{bad[0] + 1}."
            )
        width = table[0 if same_shape or rounds == 1 else 1 :].max()
        starts = np.minimum(table.cumsum() - table, 2**31 - 1)
        return cls(int(table[0]), int(width), table.astype(np.int32), starts.astype(np.int32))

    @property
    def vary(self) -> bool:
        return self.table is not None

    @property
    def least(self) -> int:
        return self.first if self.table is None else int(self.table.min())

    def at(self, t: Any) -> Any:
        """The size of the rounds ``t``: a plain integer if it never changes."""
        return self.width if self.table is None else _look_up(self.table, t)

    def before(self, t: Any) -> Any:
        """How many examples the rounds before ``t`` draw."""
        return (t - 1) * self.width if self.starts is None else _look_up(self.starts, t)


def _look_up(table: np.ndarray, t: Any) -> Any:
    if isinstance(t, np.ndarray | int):
        return table[np.asarray(t, np.int64) - 1].astype(float)
    return take(table, t - 1)
