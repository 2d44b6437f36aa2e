"""From a process and ``**fields`` to the cells of a sweep."""

import difflib
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import checks
from ..parts import REQUIRED, Part, settings, takes_arrays
from ..process import Process

MAX_CELLS = 1_000_000

RESERVED = {
    *("process", "rounds", "seeds", "key", "record", "epsilon", "metrics", "rel_se", "abs_se"),
    *("out", "overwrite", "exact", "device", "dtype", "progress", "t", "seed"),
}


class Grid(NamedTuple):
    """Every combination of the swept fields' values.

    Attributes:
        axes: The labels along each swept field, in the order given.
        fixed: The labels of the fields that are not swept.
        cells: One process for each combination, the last field varying fastest.
    """

    axes: dict[str, list[Any]]
    fixed: dict[str, Any]
    cells: list[Process]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


def build(process: Process, fields: Mapping[str, Any]) -> Grid:
    if not isinstance(process, Process):
        hint = f" Write {process.__name__}()." if isinstance(process, type) else ""
        raise TypeError(f"process must be a jc.Process, got {checks.show(process)}.{hint}")
    own = settings(process)
    if clash := sorted(RESERVED & own.keys()):
        raise ValueError(f"{clash[0]} is a name that jc.sweep uses. Rename the process's field.")

    swept = {name: entries for name in fields if (entries := _entries(process, name, fields[name]))}
    if (size := math.prod(map(len, swept.values()))) > MAX_CELLS:
        raise ValueError(f"The sweep has {size:,} cells; the limit is {MAX_CELLS:,}. Split it.")
    single = {name: value for name, value in fields.items() if name not in swept}
    process = process.replace(**{name: single[name] for name in single if name in own})
    inner = {name: value for name, value in single.items() if name not in own}

    unused = fields.keys() - own.keys()
    cells = [
        _assign(process, inner | dict(zip(swept, values)), unused)
        for values in itertools.product(*(entries.values() for entries in swept.values()))
    ]
    if unused:
        _refuse_unknown(min(unused), cells)
    # Cells share most of their parts, and some checks are costly.
    for part in {id(part): part for cell in cells for part in _parts(cell)}.values():
        _check(part)

    fixed = settings(process) | inner
    return Grid(
        {name: _axis(entries) for name, entries in swept.items()},
        {k: label(v) for k, v in fixed.items() if k not in swept and v is not None},
        cells,
    )


def label(value: Any) -> Any:
    """A number or a string that stands for a field's value in results."""
    if getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, list):
        return checks.show(value)
    if isinstance(value, int | float | str):
        return value
    if hasattr(value, "shape"):
        return checks.show(value) if value.size <= 4 else f"array{value.shape}"
    return getattr(value, "__name__", None) or str(value)


def _entries(process: Process, name: str, value: Any) -> dict[Any, Any]:
    """A swept field's values by label; nothing for a single value."""
    if isinstance(value, Mapping):
        labels, values = list(map(label, value)), list(value.values())
    elif isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1:
        field = process.__dataclass_fields__.get(name)
        if field and takes_arrays(field):
            raise ValueError(
                f"{name} is ambiguous as {checks.show(value)}: one array, or values to sweep? "
                "Give one array in the constructor, and several values in a dict of names."
            )
        if len(value) > MAX_CELLS:
            raise ValueError(f"{name} has {len(value):,} values; the limit is {MAX_CELLS:,}.")
        values = value.tolist() if hasattr(value, "tolist") else list(value)
        labels = list(map(label, values))
    else:
        return {}
    if not values:
        raise ValueError(f"{name} is empty. Give at least one value.")
    entries: dict[Any, Any] = {}
    for entry, item in zip(labels, values):
        if entry in entries:
            raise ValueError(
                f"{name} has {checks.show(entry)} twice. Drop one, or name the values in a dict."
            )
        entries[entry] = item
    return entries


def _axis(entries: dict[Any, Any]) -> list[Any]:
    """Labels of one type, as an index needs."""
    numeric = all(isinstance(entry, int | float) for entry in entries)
    return np.array(list(entries)).tolist() if numeric else list(map(str, entries))


def _assign(part: Any, values: Mapping[str, Any], unused: set[str]) -> Any:
    """Set each value on the outermost part that has such a field."""
    own = settings(part)
    unused.difference_update(own)
    part = part.replace(**{name: values[name] for name in values if name in own})
    if not (inner := {name: values[name] for name in values if name not in own}):
        return part
    children = {name: child for name, child in settings(part).items() if isinstance(child, Part)}
    return part.replace(**{name: _assign(children[name], inner, unused) for name in children})


def _parts(part: Part) -> Iterator[Part]:
    """A part and all that nest in it, innermost first."""
    for child in settings(part).values():
        if isinstance(child, Part):
            yield from _parts(child)
    yield part


def _check(part: Part) -> None:
    for name, value in settings(part).items():
        if value is REQUIRED:
            raise TypeError(
                f"{name} has no default. Set it in {type(part).__name__}({name}=...) "
                "or in the sweep."
            )
    part.check()


def _refuse_unknown(name: str, cells: list[Process]) -> None:
    known = list(dict.fromkeys(f for cell in cells for p in _parts(cell) for f in settings(p)))
    close = difflib.get_close_matches(name, [*known, *RESERVED - {name}], 1)
    hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known) or 'none'}."
    if checks.is_number(vars(type(cells[0])).get(name)):
        hint = f"To make it one, annotate it: `{name}: float`."
    raise TypeError(f"{name} is not a field of {type(cells[0]).__name__} or its parts. {hint}")
