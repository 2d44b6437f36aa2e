"""Checks of users' input. Each message starts with the argument's name and shows the value."""

import math
import reprlib
import sys
from collections.abc import Collection
from itertools import islice
from numbers import Integral, Real
from typing import Any


def show(value: Any) -> str:
    """A value as an error message quotes it: short, and without NumPy's type names."""
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 60
    return shortener.repr(value.tolist() if type(value).__module__ == "numpy" else value)


def is_number(value: Any) -> bool:
    return type(value) in (float, int) or (isinstance(value, Real) and not isinstance(value, bool))


def is_traced(value: Any) -> bool:
    """Whether jit, vmap or grad is tracing a value. It cannot be read, so the checks pass it."""
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in ``[low, high]``."""
    if is_traced(value):
        return value
    if not is_number(value):
        raise TypeError(f"{name} must be a number, got {show(value)}.")
    if not (low <= value <= high and math.isfinite(value)):
        limits = f"between {low:g} and {high:g}" if high < math.inf else f"at least {low:g}"
        limits = limits if low > -math.inf else "finite"
        raise ValueError(f"{name} must be {limits}, got {show(value)}.")
    return float(value)


def fraction(name: str, value: Any) -> float:
    try:
        return number(name, value, 0, 1)
    except ValueError as error:
        raise ValueError(f"{error} It is a fraction: write 0.3 for 30%.") from None


def integer(name: str, value: Any, low: int, high: int) -> int:
    """A whole number in ``[low, high]``; ``1e5`` counts as one."""
    if type(value) is int and low <= value <= high:
        return value
    if is_traced(value):
        raise TypeError(f"{name} cannot be traced by jit, vmap or grad. Give a plain integer.")
    if not is_number(value) or not (isinstance(value, Integral) or float(value).is_integer()):
        kind = ValueError if is_number(value) else TypeError
        raise kind(f"{name} must be a whole number, got {show(value)}.")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be between {low:,} and {high:,}, got {int(value):,}.")
    return int(value)


def listed(name: str, values: Any, limit: int) -> list[Any]:
    """The items of an array or any iterable, which is never read far past the limit."""
    if hasattr(values, "shape"):
        import numpy as np

        values = np.asarray(values)[: limit + 1].tolist()
    if len(items := list(islice(values, limit + 1))) > limit:
        raise ValueError(f"{name} has too many values: the limit is {limit:,}.")
    return items


def array(name: str, value: Any) -> Any:
    """A NumPy copy of a rectangular array of finite numbers."""
    import numpy as np  # Not at the top, which `--help` would wait for.

    if is_traced(value):
        return value
    try:
        copy = np.array(value)
    except ValueError:
        raise ValueError(f"{name} must have rows of one length, got {show(value)}.") from None
    if copy.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {show(value)}.")
    if not np.isfinite(copy).all():
        raise ValueError(f"{name} must be finite, got {copy[~np.isfinite(copy)][0]} in it.")
    return copy


def function(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {show(value)}.")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {show(value)}.")
    return value
