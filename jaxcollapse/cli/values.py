"""Reading the values of options as people type them. Errors start with the option's name."""

import re
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

MAX_GRID = 1_000_000


def _decimal(name: str, text: str) -> Decimal:
    try:
        value = Decimal(text.strip())
    except InvalidOperation:
        value = Decimal("nan")
    if not value.is_finite() or abs(value.adjusted()) > 300:
        raise ValueError(f"{name} must be a number such as 0.25, 1000 or 1e5; got {text!r}.")
    return value


def number(name: str, text: str) -> float:
    return float(_decimal(name, text))


def integer(name: str, text: str) -> int:
    value = _decimal(name, text)
    if value != int(value):
        raise ValueError(f"{name} must be a whole number, got {text!r}.")
    return int(value)


def _items(name: str, text: str) -> list[str]:
    items = [item.strip() for item in text.strip().removesuffix(",").split(",")]
    if not all(items):
        raise ValueError(f"{name} has an empty entry in {text!r}. Put one value between commas.")
    return items


def _grid(name: str, text: str) -> list[Fraction]:
    """``START:STOP:COUNT``, in exact arithmetic so that ``0:1:11`` holds 0.3.

    With ``log:`` in front the grid is geometric, and rounded to 12 digits for the same reason.
    """
    geometric = text.lower().startswith("log:")
    if len(parts := text.split(":")[geometric:]) != 3:
        raise ValueError(f"{name} takes a grid as START:STOP:COUNT, like 0:1:11; got {text!r}.")
    start, stop = (Fraction(_decimal(name, part)) for part in parts[:2])
    if not 2 <= (count := integer(name, parts[2])) <= MAX_GRID:
        raise ValueError(f"{name} needs a COUNT from 2 to {MAX_GRID:,} in its grid, got {text!r}.")
    if geometric:
        if min(start, stop) <= 0:
            raise ValueError(f"{name} needs positive ends in a log grid, got {text!r}.")
        shares = (i / (count - 1) for i in range(count))
        return [Fraction(f"{float(start) ** (1 - u) * float(stop) ** u:.12g}") for u in shares]
    return [start + (stop - start) * i / (count - 1) for i in range(count)]


def number_list(name: str, text: str) -> list[float]:
    return [
        float(value)
        for item in _items(name, text)
        for value in (_grid(name, item) if ":" in item else [_decimal(name, item)])
    ]


def _one_or_many(values: list[Any]) -> Any:
    """One value sets a field, and several sweep it."""
    return values[0] if len(values) == 1 else values


def numbers(name: str, text: str) -> Any:
    return _one_or_many(number_list(name, text))


def scalars(name: str, text: str) -> Any:
    """For a field that could also be an array, which the command line never gives."""
    values = number_list(name, text)
    return values[0] if len(values) == 1 else {value: value for value in values}


def integers(name: str, text: str) -> Any:
    if text.lower().startswith("log:"):  # Few geometric grids are whole, so round them.
        return _one_or_many(list(dict.fromkeys(map(round, number_list(name, text)))))
    return _one_or_many([integer(name, repr(value)) for value in number_list(name, text)])


def strings(name: str, text: str) -> Any:
    return _one_or_many(_items(name, text))


def guess(name: str, text: str) -> Any:
    """For a field of unknown type: numbers if they look so, true, false or none, or else text."""
    found: list[Any] = []
    for item in _items(name, text):
        if re.fullmatch(r"[-+]?\d[\d_]*", item):
            found.append(integer(name, item))
        elif re.fullmatch(r"(log:)?[-+]?\.?\d[-+.:_e\d]*", item, re.IGNORECASE):
            found += number_list(name, item)
        else:
            found.append({"true": True, "false": False, "none": None}.get(item.lower(), item))
    return _one_or_many(found)


def undeclared(arguments: list[str]) -> dict[str, Any]:
    """Fields from ``--name VALUES``, ``--name=VALUES`` and ``--name``, which means true."""
    texts: dict[str, str] = {}
    waiting = None
    for argument in arguments:
        if argument.startswith("--"):
            option, equals, text = argument[2:].partition("=")
            name = option.replace("-", "_")
            texts[name], waiting = (text, None) if equals else ("true", name)
        elif waiting:
            texts[waiting], waiting = argument, None
        else:
            raise ValueError(f"{argument!r} follows no option. Separate values with commas.")
    return {name: guess(name, text) for name, text in texts.items()}


def names(name: str, text: str) -> Any:
    return _one_or_many(_items(name, text.lower()))


def histogram(text: str) -> tuple[str, list[float]]:
    """A metric's name, or none, and the edges of its bins, which may start or end at infinity."""
    metric, _, edges = text.rpartition("=")
    found: list[float] = []
    for item in _items("histogram", edges):
        found += [float(item)] if item in ("inf", "-inf") else number_list("histogram", item)
    return metric.strip(), found


def word(name: str, text: str) -> str:
    return text.strip().lower()


def seeds(name: str, text: str) -> int | range:
    first, colon, end = text.partition(":")
    return range(integer(name, first), integer(name, end)) if colon else integer(name, text)


def record(name: str, text: str) -> Any:
    return "all" if word(name, text) == "all" else integers(name, text)
