"""A ``vmap`` for CPUs that keeps the batch on the last axis of every intermediate array.

``jax.vmap`` moves the batch to the front at the first broadcast or product, so a CPU vectorises
over one run's own last axis, which is often short, and XLA's sums, sorts and small products do not
vectorise at all. Here each run is a SIMD lane of every operation, whatever its shapes.

``interpreter`` walks a jaxpr and its control flow. ``rules`` and ``indexing`` batch single
operations, and ``algorithms`` rewrites those that XLA would do one run at a time, with ``sorting``,
``linalg`` and ``keys``.
"""

from .interpreter import vmap

__all__ = ["vmap"]
