"""Arithmetic, changes of shape and reductions, with lanes last.

A rule takes an equation, its inputs and the number of lanes. It gives the outputs with their lanes,
or ``None`` to leave the equation to ``jax.vmap``.
"""

from collections.abc import Callable
from typing import Any

from jax import Array, lax

from jaxcollapse.xla.fusion import concatenate, reduce_axis

from .values import Value

# jax.vmap already leaves the batch in place for an operation on one array.
_ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "mulhi", "div", "rem", "pow", "atan2", "max", "min", "clamp"),
    *("and", "or", "xor", "shift_left", "shift_right_logical", "shift_right_arithmetic"),
    *("eq", "ne", "lt", "le", "gt", "ge", "lt_to", "le_to", "select_n", "nextafter"),
}
_REDUCTIONS = {
    **{"reduce_sum": lax.add, "reduce_prod": lax.mul, "reduce_max": lax.max, "reduce_min": lax.min},
    **{"reduce_and": lax.bitwise_and, "reduce_or": lax.bitwise_or},
}
_LONG = 8  # From this many entries a piece, a concatenation is kept out of fusions.


def _elementwise(equation: Any, values: list[Value], lanes: int) -> Array:
    shape = equation.outvars[0].aval.shape
    return equation.primitive.bind(*(x.spread(lanes, shape) for x in values), **equation.params)


def _broadcast(equation: Any, values: list[Value], lanes: int) -> Array:
    shape, axes = equation.params["shape"], equation.params["broadcast_dimensions"]
    return lax.broadcast_in_dim(values[0].array, (*shape, lanes), (*axes, len(shape)))


def _reshape(equation: Any, values: list[Value], lanes: int) -> Array:
    order = equation.params.get("dimensions") if equation.primitive.name == "reshape" else None
    shape = equation.outvars[0].aval.shape
    return lax.reshape(values[0].array, (*shape, lanes), order and (*order, len(order)))


def _transpose(equation: Any, values: list[Value], lanes: int) -> Array:
    order = equation.params["permutation"]
    return lax.transpose(values[0].array, (*order, len(order)))


def _along_own_axes(equation: Any, values: list[Value], lanes: int) -> Any:
    """Operations whose parameters name axes from the front, and say nothing of the others."""
    return equation.primitive.bind(*(x.spread(lanes) for x in values), **equation.params)


def _join(equation: Any, values: list[Value], lanes: int) -> Array:
    """A short one fuses with what makes its pieces."""
    arrays, params = [x.spread(lanes) for x in values], equation.params
    if equation.outvars[0].aval.size < _LONG * len(values):
        return equation.primitive.bind(*arrays, **params)
    if equation.primitive.name == "stack":
        return concatenate([lax.expand_dims(x, [params["axis"]]) for x in arrays], params["axis"])
    return concatenate(arrays, params["dimension"])


def _reduce_with(equation: Any, values: list[Value], lanes: int) -> Any:
    """``lax.reduce``: the arrays, and then the initial value of each."""
    arrays, units = values[: len(values) // 2], values[len(values) // 2 :]
    if any(x.batched for x in units):
        return None
    inputs = [x.spread(lanes) for x in arrays] + [x.array for x in units]
    return equation.primitive.bind(*inputs, **equation.params)


def _reduction(equation: Any, values: list[Value], lanes: int) -> Array | None:
    x, axes = values[0].array, sorted(equation.params["axes"])
    if not x.size or x.dtype.name in ("float16", "bfloat16"):
        return None
    for axis in reversed(axes):
        x = reduce_axis(x, axis, _REDUCTIONS[equation.primitive.name])
    return x


RULES: dict[str, Callable[[Any, list[Value], int], Any]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(("concatenate", "stack"), _join),
    **dict.fromkeys(("unstack", "split", "rev"), _along_own_axes),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **{"broadcast_in_dim": _broadcast, "transpose": _transpose, "reduce": _reduce_with},
}
