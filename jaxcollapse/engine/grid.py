"""From a process and ``**fields`` to the cells of a sweep."""

import difflib
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, MappingView, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcollapse import checks
from jaxcollapse.fields import takes
from jaxcollapse.parts import Part, check_one, settings, walk
from jaxcollapse.process import Process

MAX_CELLS = 1_000_000

RESERVED = {
    *("process", "rounds", "seeds", "key", "record", "epsilon", "metrics", "rel_se", "abs_se"),
    *("out", "overwrite", "exact", "device", "dtype", "progress", "t", "seed"),
    "first_passage",
}

Cases = Process | Mapping[Any, Process]
"""One process, or chosen cases by name."""


class Grid(NamedTuple):
    """Every combination of the swept fields' values.

    Attributes:
        axes: The labels along each swept field, in the order given.
        fixed: The labels of the fields that are not swept.
        sides: One process for each combination, the last field varying fastest; and in a
            comparison, a second such list.
    """

    axes: dict[str, list[Any]]
    fixed: dict[str, Any]
    sides: tuple[list[Process], ...]

    @property
    def cells(self) -> list[Process]:
        return self.sides[0]

    @property
    def title(self) -> str:
        names = (dict.fromkeys(type(cell).__name__ for cell in cells) for cells in self.sides)
        return " minus ".join(dict.fromkeys(map(", ".join, names)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


def build(
    process: Cases,
    fields: Mapping[str, Any],
    *others: Cases,
    check_size: Callable[[int], None] = lambda cells: None,
) -> Grid:
    """Among the arms of a comparison, and among cases, a field goes to whichever have it.

    ``check_size`` is given the number of cells before any is built.
    """
    names, arms = cases(process, *others)
    processes = [case for arm in arms for case in arm]
    given = {name: value for name, value in fields.items() if checks.is_traced(value)}
    for path, leaf in jax.tree.leaves_with_path([*processes, given]):
        if checks.is_traced(leaf):
            name = jax.tree_util.keystr(path[1:], simple=True, separator=".")
            raise TypeError(f"{name} is traced, and a sweep is no JAX function. Use jc.rollout.")
    if names and "case" in {*fields, *(name for case in processes for name in settings(case))}:
        raise ValueError("case is the dimension of a dict of processes. Rename the field.")
    swept = {k: entries for k in fields if (entries := _entries(processes, k, fields[k]))}
    if (size := len(arms[0]) * math.prod(map(len, swept.values()))) > MAX_CELLS:
        raise ValueError(f"The sweep has {size:,} cells; the limit is {MAX_CELLS:,}. Split it.")
    check_size(size)
    single = {name: value for name, value in fields.items() if name not in swept}

    unused, sides = set(fields), []
    fixed: dict[str, list[Any]] = {}
    for arm in arms:
        cells: list[Process] = []
        for case in arm:
            own = settings(case)
            case = case.replace(**{name: single[name] for name in single if name in own})
            inner = {name: value for name, value in single.items() if name not in own}
            combinations = itertools.product(*(entries.values() for entries in swept.values()))
            cells += [_assign(case, inner | dict(zip(swept, v)), unused) for v in combinations]
        sides.append(cells)
        for name, value in (single if names else settings(case) | inner).items():
            fixed.setdefault(name, []).append(value)
    cells = [cell for side in sides for cell in side]
    if unused:
        _refuse_unknown(min(unused), cells)
    # Cells share most of their parts, and some checks are costly.
    for part in {id(part): part for cell in cells for part in walk(cell)}.values():
        check_one(part)

    return Grid(
        ({"case": _axis(names)} if names else {}) | {k: _axis(swept[k]) for k in swept},
        {k: found for k in fixed if k not in swept and (found := _fixed(fixed[k])) is not None},
        tuple(sides),
    )


def cases(*arms: Cases) -> tuple[list[Any], list[list[Process]]]:
    """The labels of the chosen cases, if there are any, and each arm's process in each case."""
    chosen = [arm for arm in arms if isinstance(arm, Mapping)]
    if not all(chosen):
        raise ValueError("process is an empty dict. Give at least one case.")
    if any(arm.keys() != chosen[0].keys() for arm in chosen):
        a, b = (checks.show(list(arm)) for arm in chosen)
        raise ValueError(f"The two dicts must name the same cases, got {a} and {b}.")
    names = list(chosen[0]) if chosen else [None]
    lists = [[arm[name] if isinstance(arm, Mapping) else arm for name in names] for arm in arms]
    for process in itertools.chain(*lists):
        check_process(process)
    return list(_labelled("process", names, names)) if chosen else [], lists


def without_addresses(text: str) -> str:
    """A label without what differs each time that a program runs."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def check_process(process: Any) -> None:
    if not isinstance(process, Process):
        hint = f" Write {process.__name__}()." if isinstance(process, type) else ""
        hint = " Name several in a dict." if isinstance(process, list | tuple) else hint
        raise TypeError(f"process must be a jc.Process, got {checks.show(process)}.{hint}")
    if clash := sorted(RESERVED & settings(process).keys()):
        raise ValueError(f"{clash[0]} is a name that jc.sweep uses. Rename the process's field.")


def _fixed(values: list[Any]) -> Any:
    """The label of a field that is not swept, from its value on each side."""
    labels = list(dict.fromkeys(None if value is None else label(value) for value in values))
    found = labels[0] if len(labels) == 1 else " vs ".join(map(str, labels))
    return without_addresses(found) if isinstance(found, str) else found


def label(value: Any) -> Any:
    """A number or a string that stands for a field's value in results."""
    if getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, list):
        return checks.show(value)
    if isinstance(value, Mapping):
        return checks.show({name: label(item) for name, item in value.items()})
    if isinstance(value, int | float | str):
        return value
    if hasattr(value, "shape"):
        return checks.show(value) if value.size <= 4 else f"array{value.shape}"
    return getattr(value, "__name__", None) or str(value)


def _entries(processes: list[Process], name: str, value: Any) -> dict[Any, Any]:
    """A swept field's values by label; nothing for a single value."""
    parts = [part for process in processes for part in walk(process)]
    owners = [p for p in processes if name in settings(p)] or parts
    declared = [part.__fields__[name] for part in owners if name in settings(part)]
    if isinstance(value, Mapping):
        of_dicts = all(isinstance(item, Mapping) for item in value.values())
        if not of_dicts and any(takes(field, dict) for field in declared):
            raise ValueError(
                f"{name} is ambiguous as {checks.show(value)}: one dict, or values to sweep? "
                "Give one dict in the constructor, and several in a dict of names."
            )
        return _labelled(name, list(value), list(value.values()))
    listed = isinstance(value, Sequence | Iterator | MappingView) or getattr(value, "ndim", 0) == 1
    if not listed or isinstance(value, str | bytes):
        return {}
    if hasattr(value, "_fields"):  # A named tuple is one value: an optax optimiser, say.
        return {}
    if any(takes(field, np.ndarray) for field in declared):
        raise ValueError(
            f"{name} is ambiguous as {checks.show(value)}: one array, or values to sweep? "
            "Give one array in the constructor, and several values in a dict of names."
        )
    values = checks.listed(name, value, MAX_CELLS)
    return _labelled(name, values, values)


def _labelled(name: str, names: list[Any], values: list[Any]) -> dict[Any, Any]:
    if not values:
        raise ValueError(f"{name} is empty. Give at least one value.")
    entries: dict[Any, Any] = {}
    for entry, item in zip(map(label, names), values):
        if entry in entries:
            raise ValueError(
                f"{name} has {checks.show(entry)} twice. Drop one, or name the values in a dict."
            )
        entries[entry] = item
    return entries


def _axis(labels: Collection[Any]) -> list[Any]:
    """Labels of one type, as an index needs. Among numbers, None is NaN."""
    if any(map(checks.is_number, labels)):
        numbers = [math.nan if entry == "None" else entry for entry in labels]
    else:
        numbers = list(labels)
    numeric = all(isinstance(entry, int | float) for entry in numbers)
    return np.array(numbers).tolist() if numeric else list(map(str, labels))


def _assign(part: Any, values: Mapping[str, Any], unused: set[str]) -> Any:
    """Set each value on the outermost part that has such a field."""
    own = settings(part)
    unused.difference_update(own)
    part = part.replace(**{name: values[name] for name in values if name in own})
    if not (inner := {name: values[name] for name in values if name not in own}):
        return part
    children = {name: child for name, child in settings(part).items() if isinstance(child, Part)}
    return part.replace(**{name: _assign(children[name], inner, unused) for name in children})


def _refuse_unknown(name: str, cells: list[Process]) -> None:
    known = list(dict.fromkeys(f for cell in cells for p in walk(cell) for f in settings(p)))
    close = difflib.get_close_matches(name, [*known, *RESERVED - {name}], 1)
    hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known) or 'none'}."
    if checks.is_number(vars(type(cells[0])).get(name)):
        hint = f"To make it one, annotate it: `{name}: float`."
    raise TypeError(f"{name} is not a field of {type(cells[0]).__name__} or its parts. {hint}")
