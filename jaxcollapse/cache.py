"""A cache for host work on arrays, which every cell of a sweep would otherwise repeat."""

import hashlib
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


def by_contents(function: Callable[..., Result]) -> Callable[..., Result]:
    """``functools.lru_cache`` for positional arguments, with arrays compared by their contents.

    It keeps the last four results, which callers share and must not change.
    """

    @lru_cache(maxsize=4)
    def slot(*keys: Any) -> list[Result]:
        return []

    @wraps(function)
    def cached(*arguments: Any) -> Result:
        if not (found := slot(*map(_key, arguments))):
            found.append(function(*arguments))
        return found[0]

    return cached


def _key(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.shape, value.dtype.str, hashlib.sha256(np.ascontiguousarray(value).data).digest()
