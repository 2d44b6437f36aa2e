"""Splitting parts into what a kernel compiles in and what it takes as arguments."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcollapse import checks, parts
from jaxcollapse.parts import Part, PerCell


class Arguments(NamedTuple):
    """A kernel's array arguments: those with an entry for each cell, and those for all cells."""

    batched: list[Any]
    broadcast: list[Any]


class Split(NamedTuple):
    """Cells with equal ``structure`` share a kernel.

    The structure is the pytree's definition, and for each leaf whether it is a cell's own, its
    shape and its kind of number.
    """

    structure: Hashable
    arguments: Arguments

    def like(self) -> Arguments:
        """The arguments' shapes, and their types at the working precision."""
        canonical = jax.dtypes.canonicalize_dtype
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, canonical(x.dtype)), self.arguments
        )


def split(tree: Sequence[Part]) -> Split:
    leaves, treedef = jax.tree.flatten(list(tree), lambda x: isinstance(x, PerCell))
    arguments, kinds = Arguments([], []), []
    for leaf in leaves:
        own = isinstance(leaf, float | PerCell)
        array: Any = leaf.array if isinstance(leaf, PerCell) else leaf
        array = array if checks.is_traced(array) else np.asarray(array)
        (arguments.batched if own else arguments.broadcast).append(array)
        kinds.append((own, array.shape, array.dtype.kind))
    return Split((treedef, tuple(kinds)), arguments)


def join(structure: Any, arguments: Arguments) -> list[Any]:
    """The parts again, holding the given values, which may be traced."""
    treedef, kinds = structure
    sources = iter(arguments.broadcast), iter(arguments.batched)
    return treedef.unflatten([next(sources[own]) for own, *_ in kinds])


def is_builtin(structure: Any) -> bool:
    """Whether all the code in a structure is this package's, which cannot change between calls."""

    def visit(value: Any) -> bool:
        if not isinstance(value, Part):
            return isinstance(value, int | float | str)
        values = jax.tree.leaves(parts.attributes(value), lambda x: isinstance(x, Part))
        return parts.is_builtin(type(value)) and all(map(visit, values))

    treedef, kinds = structure
    return all(map(visit, treedef.unflatten([0] * len(kinds))))
