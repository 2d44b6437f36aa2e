"""Light steps on an accelerator: many rounds in one launch, with the state in registers.

A loop there costs a launch, a wait for the host and a trip through memory in every iteration. So
each iteration is a fully unrolled ``lax.scan`` over a block of rounds, which XLA fuses into one
kernel. Blocks begin at multiples of their length. Rounds that are not wanted are played and undone.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .fusion import opaque_zero, zero_from

GROUP = 4
"""Rounds that one call of the generator serves, and the length of the shortest block."""

Step = Callable[[Any, list[Array], Array], Any]
"""``step(states, draws, t)``: round ``t`` of every run."""

Draws = Callable[[Array, int], Callable[[Array], list[list[Array]]]]
"""``draws(after, length)(g)``: for each round of a block's group ``g``, what ``step`` draws."""


def advance(
    step: Step,
    states: Any,
    *,
    draws: Draws,
    block: int,
    t0: Array,
    t1: Array,
    lay_out: Callable[[Any], Any] = lambda x: x,
) -> Any:
    """The states after round ``t1``. Its last few rounds take short blocks, as dense records do."""
    step = jax.jit(step)  # Traced once for all rounds.

    def play(length: int, loop: tuple[Array, Any]) -> tuple[Array, Any]:
        t, states = loop
        after = t - t % length
        of_group = draws(after, length)
        # Bit k says whether round after + 1 + k is wanted.
        end = jnp.minimum(after + length, t1)
        wanted = (np.uint32(2**32 - 1) >> jnp.uint32(32 - (end - t))) << jnp.uint32(t - after)

        def one_group(states: Any, group: Array) -> tuple[Any, None]:
            for i, values in enumerate(of_group(group)):
                k = group * GROUP + i
                played = step(states, values, after + 1 + k)
                states = _select(wanted, np.uint32(1) << jnp.uint32(k), played, states)
            return states, None

        groups: Any = np.arange(length // GROUP, dtype=np.int32)  # Constants, which XLA folds.
        return end, lay_out(lax.scan(one_group, states, groups, unroll=True)[0])

    def blocks(length: int, spare: int, loop: tuple[Array, Any]) -> tuple[Array, Any]:
        with jax.named_scope(f"blocks_of_{length}"):
            return lax.while_loop(lambda loop: loop[0] + spare < t1, partial(play, length), loop)

    loop = blocks(block, GROUP, (t0, states)) if block > GROUP else (t0, states)
    return blocks(GROUP, 0, loop)[1]


def row_for_cells(rows: Array, k: Array, cells: int) -> Array:
    """``rows[k]``, repeated along a new first axis. XLA would copy a slice, but fuses a gather."""
    size = math.prod(rows.shape[1:])
    places = lax.broadcasted_iota(np.int32, (size, cells), 0)
    places += k * size + opaque_zero((size, cells), np.int32)
    values = rows.ravel().at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return values.T.reshape(cells, *rows.shape[1:])


def _select(flags: Array, bit: Array, new: Any, old: Any) -> Any:
    """``new`` if the bit is set. The test seems to depend on ``old``, so it stays in its fusion."""

    def one(new: Array, old: Array) -> Array:
        return jnp.where((flags + zero_from(old.astype(np.uint32))) & bit != 0, new, old)

    return jax.tree.map(one, new, old)
