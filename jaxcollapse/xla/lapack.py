"""Keeping LAPACK to one matrix a call on a CPU.

jaxlib spreads a batch of matrices over XLA's threads and waits for them. Kernels that run side by
side can have all those threads waiting at once, and then never end.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.custom_batching import custom_vmap

PRIMITIVES = {
    *("cholesky", "eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu"),
    *("ormqr", "qr", "schur", "svd", "triangular_solve", "tridiagonal", "tridiagonal_solve"),
}


def one_at_a_time(function: Callable, on_cpu: Callable | None = None) -> Callable:
    """A function of arrays that vmap turns into a loop on a CPU."""
    on_cpu = on_cpu or function
    wrapped = custom_vmap(lambda *xs: lax.platform_dependent(*xs, cpu=on_cpu, default=function))

    @wrapped.def_vmap
    def rule(size: int, batched: list[bool], *arrays: jax.Array) -> tuple[Any, Any]:
        whole = [x if b else lax.broadcast(x, (size,)) for x, b in zip(arrays, batched)]
        found = one_at_a_time(jax.vmap(function), in_turn)(*whole)
        return found, jax.tree.map(lambda _: True, found)

    def in_turn(*arrays: jax.Array) -> jax.Array:
        return lax.map(lambda rows: on_cpu(*rows), arrays)

    differentiable = jax.custom_jvp(lambda *xs: wrapped(*xs))  # custom_vmap has no reverse mode.
    differentiable.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return differentiable
