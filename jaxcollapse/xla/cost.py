"""A rough count of what traced code does, from which a plan picks its device and tile sizes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
from jax.extend.core import jaxprs_in_params

from . import lapack

HIGH_LEVEL = "call_hi_primitive"
"""Since JAX 0.12, the primitive behind ``jnp.einsum`` and ``jnp.searchsorted``."""

_CALLBACKS = {"pure_callback", "io_callback", "debug_callback", "debug_print"}
_UNFUSED = {"while", "scan", "cond", "sort", "custom_vmap_call", "random_bits"}
_FREE = {"broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "unstack"}
_BLAS_SIZE = 8  # The least length of all three axes.


class Cost(NamedTuple):
    """For one run.

    Attributes:
        operations: How many the program has, which sets the time to compile it.
        numbers: How many they compute in all, which sets the time to run it.
        largest: The most that any one of them computes.
        primitives: Their names.
        products: The multiplications in products of matrices that are large enough for BLAS.
        lapack: The largest matrix that ``vmap`` would hand to LAPACK in a batch, in rows.
    """

    operations: int = 0
    numbers: int = 0
    largest: int = 0
    primitives: frozenset[str] = frozenset()
    products: int = 0
    lapack: int = 0

    @property
    def straight(self) -> bool:
        """Whether the code has no loop, branch or library call, so that all of it can be fused."""
        return not self.primitives & (_UNFUSED | _CALLBACKS | lapack.PRIMITIVES)

    @property
    def calls_host(self) -> bool:
        return bool(self.primitives & _CALLBACKS)


def of(jaxpr: Any) -> Cost:
    return of_each(jaxpr.eqns)


def of_each(equations: Sequence[Any]) -> Cost:
    """A ``scan`` counts for all its iterations, and any other loop for one."""
    parts = [Cost()]
    for operation in equations:
        name, inner = operation.primitive.name, [of(x) for x in _inner(operation)]
        repeats = operation.params.get("length", 1) if inner else 1
        size = 0 if inner else sum(getattr(x.aval, "size", 0) for x in operation.outvars)
        products = _products(operation) if name == "dot_general" else 0
        rows = max(operation.invars[0].aval.shape[-2:]) if name in lapack.PRIMITIVES else 0
        parts.append(
            Cost(
                int(not inner), size * (name not in _FREE), size, frozenset([name]), products, rows
            )
        )
        if name == "custom_vmap_call":  # As lapack.one_at_a_time makes.
            inner = [x._replace(lapack=0) for x in inner]
        parts += [
            x._replace(numbers=x.numbers * repeats, products=x.products * repeats) for x in inner
        ]
    operations, numbers, largest, primitives, blas, matrices = zip(*parts)
    names = frozenset().union(*primitives)
    return Cost(sum(operations), sum(numbers), max(largest), names, sum(blas), max(matrices))


def _inner(operation: Any) -> list[Any]:
    if operation.primitive.name == HIGH_LEVEL:
        return [jax.make_jaxpr(expansion(operation))(*(x.aval for x in operation.invars)).jaxpr]
    if operation.primitive.name == "custom_linear_solve":
        return [operation.params["jaxprs"].solve]
    return list(jaxprs_in_params(operation.params))


def expansion(operation: Any) -> Callable[..., Any]:
    """A high-level primitive as a function of plain ones."""
    return partial(operation.primitive.to_lojax, **operation.params)


def _products(dot: Any) -> int:
    sides = zip(dot.invars, *dot.params["dimension_numbers"])
    (rows, summed), (columns, _) = (
        (
            math.prod(n for axis, n in enumerate(x.aval.shape) if axis not in (*summed, *batch)),
            math.prod(x.aval.shape[axis] for axis in summed),
        )
        for x, summed, batch in sides
    )
    return dot.outvars[0].aval.size * summed * (min(rows, summed, columns) >= _BLAS_SIZE)
