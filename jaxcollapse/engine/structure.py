"""Splitting parts into what a kernel compiles in and what it takes as arguments."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxcollapse import checks
from jaxcollapse.parts import Part, PerCell

_OWN, _SHARED, _CONSTANT = "own", "shared", "constant"


class Arguments(NamedTuple):
    """The values that a kernel is called with: each cell's own, and those its cells share."""

    own: list[Any]
    shared: list[Any]


class Split(NamedTuple):
    """Cells with equal ``structure`` share a kernel."""

    structure: Hashable
    arguments: Arguments


def split(parts: Sequence[Part]) -> Split:
    arguments = Arguments([], [])

    def visit(name: str, value: Any) -> tuple[Any, Any]:
        if isinstance(value, Part):
            return type(value), tuple((k, visit(k, v)) for k, v in vars(value).items())
        if isinstance(value, float):
            arguments.own.append(value)
            return _OWN, None
        if isinstance(value, PerCell):
            arguments.own.append(value.array)
            return _OWN, (value.array.shape, value.array.dtype.kind)
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            arguments.shared.append(np.asarray(value))
            return _SHARED, (value.shape, value.dtype.kind)
        if not isinstance(value, Hashable):
            raise TypeError(
                f"{name} must be a number, an array, a part or something hashable, got "
                f"{checks.show(value)}. Annotate it as np.ndarray, or use a tuple."
            )
        return _CONSTANT, (type(value), value)

    return Split(tuple(visit("", part) for part in parts), arguments)


def join(structure: Any, arguments: Arguments) -> list[Any]:
    """The parts again, holding the given values, which may be traced."""
    sources = {_OWN: iter(arguments.own), _SHARED: iter(arguments.shared)}

    def visit(kind: Any, contents: Any) -> Any:
        if kind == _CONSTANT:
            return contents[1]
        if kind in sources:
            return next(sources[kind])
        part = object.__new__(kind)
        part.__dict__.update({name: visit(*child) for name, child in contents})
        return part

    return [visit(*part) for part in structure]


def is_builtin(structure: Any) -> bool:
    """Whether all the code in a structure is this package's, which cannot change between calls."""

    def visit(kind: Any, contents: Any) -> bool:
        if isinstance(kind, type):
            ours = kind.__module__.startswith("jaxcollapse.")
            return ours and all(visit(*child) for _, child in contents)
        return kind != _CONSTANT or isinstance(contents[1], int | str | None) or contents[1] == ()

    return all(visit(*part) for part in structure)
