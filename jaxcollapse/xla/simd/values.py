"""An array that either has a lane for each run on its last axis, or is shared by all runs."""

from typing import Any, NamedTuple

from jax import Array, lax


class Value(NamedTuple):
    array: Any
    batched: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """In one run."""
        shape = getattr(self.array, "shape", ())
        return shape[:-1] if self.batched else shape

    def spread(self, lanes: int, shape: tuple[int, ...] | None = None) -> Array:
        """With lanes, and broadcast to ``shape`` in each."""
        shape = self.shape if shape is None else shape
        axes = (*range(len(self.shape)), *[len(shape)] * self.batched)
        return lax.broadcast_in_dim(self.array, (*shape, lanes), axes)
