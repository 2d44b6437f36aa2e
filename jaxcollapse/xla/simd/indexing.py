"""Reading and writing arrays at computed positions, with lanes last.

Where lanes differ in their indices, each becomes one position in the flattened array. XLA's general
gather and scatter would transpose the array, and store an index for each of its axes.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from .values import Value

_MOST_COMPARED = 8  # Choosing among so few rows vectorises, and reading them does not.
_UNCHECKED: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def _positions(
    operand: Value,
    indices: Value,
    shape: tuple[int, ...],
    lanes: int,
    window_axes: tuple[int, ...],
    dropped: tuple[int, ...],
    indexed: tuple[int, ...],
    paired: tuple[int, ...],
    paired_indices: tuple[int, ...],
) -> tuple[Array, Any]:
    """Where each entry of a gather's result, or of a scatter's updates, lies in one run's operand.

    The last five arguments are the fields of XLA's dimension numbers. A window that would leave
    the operand is moved inside it, and the second result says which were inside already.
    """
    full, index_axes = (*shape, lanes), [a for a in range(len(shape)) if a not in window_axes]
    windowed = [a for a in range(len(operand.shape)) if a not in (*dropped, *paired)]
    sizes = {a: shape[own] for a, own in zip(windowed, window_axes)}
    strides = [math.prod(operand.shape[a + 1 :]) for a in range(len(operand.shape))]
    counted = [*zip(windowed, window_axes), *zip(paired, (index_axes[a] for a in paired_indices))]
    terms = [lax.broadcasted_iota(np.int32, full, own) * strides[a] for a, own in counted]
    inside: Any = True
    for k, axis in enumerate(indexed):
        start = lax.index_in_dim(indices.spread(lanes), k, len(index_axes), keepdims=False)
        start = lax.broadcast_in_dim(start, full, (*index_axes, len(shape)))
        last = min(operand.shape[axis] - sizes.get(axis, 1), np.iinfo(start.dtype).max)
        inside &= (moved := start.clip(0, last)) == start
        terms.append(moved.astype(np.int32) * strides[axis])
    return reduce(lax.add, terms, jnp.zeros(full, np.int32)), inside


def _in_lanes(positions: Array) -> Array:
    return positions * positions.shape[-1] + jnp.arange(positions.shape[-1], dtype=np.int32)


def _read(operand: Value, positions: Array) -> Array:
    size = math.prod(operand.shape)
    if size > _MOST_COMPARED:
        return _take(
            jnp.ravel(operand.array), _in_lanes(positions) if operand.batched else positions
        )
    first, *rows = jnp.reshape(operand.array, (size, -1))
    found = jnp.broadcast_to(first, positions.shape)
    for position, row in enumerate(rows, 1):
        found = jnp.where(positions == position, row, found)
    return found


@custom_vmap
def _take(flat: Array, positions: Array) -> Array:
    """The barriers let the arithmetic before and after it vectorise."""
    return lax.optimization_barrier(flat.at[lax.optimization_barrier(positions)].get(**_UNCHECKED))


@_take.def_vmap
def _(size: int, batched: list[bool], flat: Array, positions: Array) -> tuple[Array, bool]:
    if batched[0]:
        positions = _end_to_end(positions if batched[1] else positions[None], flat.shape)
    return _take(flat.ravel(), positions), True


def _end_to_end(positions: Array, shape: tuple[int, ...]) -> Array:
    """Under a further ``vmap``, the arrays of its batch are laid end to end."""
    starts = jnp.arange(shape[0], dtype=np.int32) * shape[1]
    return positions + starts.reshape(-1, *[1] * (positions.ndim - 1))


def _all_batched(size: int, batched: list[bool], arrays: tuple[Array, ...]) -> list[Array]:
    return [x if own else lax.broadcast(x, (size,)) for x, own in zip(arrays, batched)]


def _writer(method: str) -> Callable[[Array, Array, Array], Array]:
    """``flat.at[positions].method(updates)``, which leaves out negative positions."""

    @custom_vmap
    def write(flat: Array, positions: Array, updates: Array) -> Array:
        positions, updates = lax.optimization_barrier((positions, updates))
        at = flat.at[positions.ravel()]
        return getattr(at, method)(updates.ravel(), mode="drop", wrap_negative_indices=False)

    @write.def_vmap
    def _(size: int, batched: list[bool], *arrays: Array) -> tuple[Array, bool]:
        flat, positions, updates = _all_batched(size, batched, arrays)
        positions = jnp.where(positions < 0, -1, _end_to_end(positions, flat.shape))
        return write(flat.ravel(), positions, updates).reshape(flat.shape), True

    return write


_WRITERS = {
    **{"scatter": _writer("set"), "scatter-add": _writer("add")},
    **{"scatter-min": _writer("min"), "scatter-max": _writer("max")},
}


def _is_plain(values: list[Value]) -> bool:
    """Whether the arrays hold numbers, and at least one."""
    return all(isinstance(jax.typeof(x.array).dtype, np.dtype) and all(x.shape) for x in values)


def _gather(equation: Any, values: list[Value], lanes: int) -> Array | None:
    (operand, indices), params = values, equation.params
    numbers, shape = params["dimension_numbers"], equation.outvars[0].aval.shape
    if not (indices.batched and _is_plain(values)):  # Each read is of a whole row of lanes.
        numbers = numbers._replace(offset_dims=(*numbers.offset_dims, len(shape)))
        changes = {"dimension_numbers": numbers, "slice_sizes": (*params["slice_sizes"], lanes)}
        arrays = operand.array, indices.array
        return None if indices.batched else equation.primitive.bind(*arrays, **params | changes)
    positions, inside = _positions(operand, indices, shape, lanes, *numbers)
    found = _read(operand, positions)
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return found
    return jnp.where(inside, found, np.array(params["fill_value"], found.dtype))


def _scatter(equation: Any, values: list[Value], lanes: int) -> Array | None:
    (operand, indices, updates), params = values, equation.params
    array, numbers = operand.spread(lanes), params["dimension_numbers"]
    if not indices.batched:
        window = *numbers.update_window_dims, len(updates.shape)
        changes = {"dimension_numbers": numbers._replace(update_window_dims=window)}
        return equation.primitive.bind(
            array, indices.array, updates.spread(lanes), **params | changes
        )
    applies_function = equation.primitive.name == "scatter" and params["update_jaxpr"] is not None
    if applies_function or not _is_plain(values):
        return None
    positions, inside = _positions(operand, indices, updates.shape, lanes, *numbers)
    clips = params["mode"] == lax.GatherScatterMode.CLIP
    positions = jnp.where(inside | clips, _in_lanes(positions), -1)
    write = _WRITERS[equation.primitive.name]
    return write(array.ravel(), positions, updates.spread(lanes)).reshape(array.shape)


def _window(operand: Value, starts: list[Value], shape: tuple[int, ...], lanes: int) -> Array:
    """The positions of a dynamic slice."""
    axes, indices = tuple(range(len(shape))), jnp.stack([x.spread(lanes) for x in starts])
    return _positions(operand, Value(indices, True), shape, lanes, axes, (), axes, (), ())[0]


def _with_lanes(starts: list[Value]) -> list[Any]:
    arrays = [x.array for x in starts]
    return [*arrays, jnp.zeros_like(arrays[0] if arrays else 0)]


def _dynamic_slice(equation: Any, values: list[Value], lanes: int) -> Array | None:
    (operand, *starts), shape = values, tuple(equation.params["slice_sizes"])
    if not any(x.batched for x in starts):
        corner, sizes = _with_lanes(starts), (*shape, lanes)
        return lax.dynamic_slice(operand.array, corner, sizes, allow_negative_indices=False)
    return _read(operand, _window(operand, starts, shape, lanes)) if _is_plain(values[:1]) else None


@custom_vmap
def _update(array: Array, new: Array, *starts: Array) -> Array:
    return lax.dynamic_update_slice(array, new, starts, allow_negative_indices=False)


@_update.def_vmap
def _(size: int, batched: list[bool], *arrays: Array) -> tuple[Array, bool]:
    """JAX would make it a scatter, which XLA does not fuse or do in place."""
    if any(batched[2:]):
        axes = tuple(0 if own else None for own in batched)
        return jax.vmap(_update.fun, axes)(*arrays), True
    both = _all_batched(size, batched, arrays[:2])
    return _update(*both, jnp.zeros_like(arrays[2]), *arrays[2:]), True


def _dynamic_update_slice(equation: Any, values: list[Value], lanes: int) -> Array | None:
    operand, update, *starts = values
    array, new = operand.spread(lanes), update.spread(lanes)
    if not any(x.batched for x in starts):
        return _update(array, new, *_with_lanes(starts))
    if not _is_plain(values[:2]):
        return None
    positions = _in_lanes(_window(operand, starts, update.shape, lanes))
    return _WRITERS["scatter"](array.ravel(), positions, new).reshape(array.shape)


RULES: dict[str, Callable[[Any, list[Value], int], Any]] = {
    **dict.fromkeys(_WRITERS, _scatter),
    "gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
}
