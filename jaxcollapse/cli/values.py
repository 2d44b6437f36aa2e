"""Reading the values of options as people type them. Errors start with the option's name."""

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
    """``START:STOP:COUNT``, in exact arithmetic so that ``0:1:11`` holds 0.3."""
    if len(parts := text.split(":")) != 3:
        raise ValueError(f"{name} takes a grid as START:STOP:COUNT, like 0:1:11; got {text!r}.")
    start, stop = (Fraction(_decimal(name, part)) for part in parts[:2])
    if not 2 <= (count := integer(name, parts[2])) <= MAX_GRID:
        raise ValueError(f"{name} needs a COUNT from 2 to {MAX_GRID:,} in its grid, got {text!r}.")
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
    return _one_or_many([integer(name, repr(value)) for value in number_list(name, text)])


def names(name: str, text: str) -> Any:
    return _one_or_many(_items(name, text.lower()))


def word(name: str, text: str) -> str:
    return text.strip().lower()


def seeds(name: str, text: str) -> int | range:
    first, colon, end = text.partition(":")
    return range(integer(name, first), integer(name, end)) if colon else integer(name, text)


def record(name: str, text: str) -> Any:
    return "all" if word(name, text) == "all" else integers(name, text)
