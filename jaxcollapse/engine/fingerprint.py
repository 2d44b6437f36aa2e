"""A digest of what a user's code computes, which keys kernels and guards stored results.

It is equal in two Python processes that run the same code on the same version of JAX.
"""

import hashlib
import itertools
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jaxcollapse import checks

_LIBRARIES = (
    *(str(Path(module.__file__ or "").parent) + "/" for module in (jax, np, checks)),
    sysconfig.get_path("stdlib") + "/",
)

_context = jax.make_user_context(0)
_unused = itertools.count(1)
_current = 0
_origins: dict[int, Any] = {}  # The tracebacks of users' operations seen so far, by id.
_MOST_ORIGINS = 50_000


def traces() -> Any:
    """A context for tracing. JAX reuses no trace in it that ``forget_traces`` has outdated."""
    return _context(_current)


def fresh_traces() -> Any:
    """A context in which JAX traces every function anew, and so reads its globals again."""
    return _context(next(_unused))


def forget_traces() -> None:
    global _current
    _current = next(_unused)
    _origins.clear()


def of(jaxpr: Any, *others: Any) -> bytes:
    """Covers a closed jaxpr's constants and callbacks at any depth, and any other values."""
    return roughly(jaxpr, jaxpr.jaxpr, *others)


def roughly(jaxpr: Any, *others: Any) -> bytes:
    """The same with only the names of the operations, since a jaxpr takes long to print."""
    values = list(others)
    for inner in _nested(jaxpr):
        values += getattr(inner, "consts", ())
        values.append(" ".join(equation.primitive.name for equation in inner.eqns))
        for equation in inner.eqns:
            values += [x.val for x in equation.invars if isinstance(x, Literal)]
            if callback := equation.params.get("callback"):
                values.append(getattr(callback, "callback_func", callback))
    digest, seen = hashlib.sha256(), dict[int, Any]()
    for value in values:
        for piece in _pieces(value, seen):
            digest.update(piece)
    return digest.digest()


def reuses_users_traces(jaxpr: Any) -> bool:
    """Whether JAX may have taken a user's jitted function or loop body from its cache.

    An operation keeps the traceback from when it was traced, so a cached one has been seen before.
    """
    inner = (getattr(x, "jaxpr", x) for x in itertools.islice(_nested(jaxpr), 1, None))
    users = [x for x in inner if _is_users(x.debug_info.func_filename)]
    if len(_origins) > _MOST_ORIGINS:
        return bool(users)
    origins = [equation.source_info.traceback for x in users for equation in x.eqns]
    seen = not all(x.eqns for x in users) or any(id(origin) in _origins for origin in origins)
    _origins.update({id(origin): origin for origin in origins})
    return seen


def _is_users(file: str | None) -> bool:
    ours, installed = _LIBRARIES[:-1], "site-packages" in (file or "")
    return file is None or not file.startswith(ours if installed else _LIBRARIES)


def _nested(jaxpr: Any) -> Iterator[Any]:
    yield jaxpr
    for equation in jaxpr.eqns:
        for value in equation.params.values():
            for item in value if isinstance(value, tuple) else (value,):
                if hasattr(item, "eqns"):
                    yield from _nested(item)


def _pieces(value: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    """Arrays by contents, and Python code that is not traced by its bytecode and what it reads."""
    if checks.is_traced(value):  # A closure over a value that the caller of jc.rollout traces.
        yield b"%d" % id(value)
    elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _pieces(jax.random.key_data(value), seen)
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        yield f"{array.dtype}{array.shape}".encode()
        yield ascii(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    elif id(value) not in seen:
        if (members := _members(value)) is None:
            yield re.sub(r" at 0x\w+", "", ascii(value)).encode()
            return
        seen[id(value)] = value
        for member in members:
            yield from _pieces(member, seen)


def _members(value: Any) -> list[Any] | None:
    if isinstance(value, FunctionType) and _is_own(value.__code__.co_filename):
        names = sorted(_names(value.__code__) & value.__globals__.keys())
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        read = (value.__globals__[name] for name in names)
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *read]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, MethodType):
        return [value.__func__, type(value.__self__)]
    if isinstance(value, type):
        own = (cls for cls in value.__mro__ if _is_own(_file(cls)))
        members = [x for cls in own for name, x in vars(cls).items() if name[:2] != "__"]
        return [value.__name__, *members]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(ascii, value))
    if isinstance(value, tuple | list):
        return list(value)
    return [value.__wrapped__] if hasattr(value, "__wrapped__") else None


def _is_own(file: str) -> bool:
    """Whether a file is the user's, and no installed library's."""
    return _is_users(file) and "site-packages" not in file


def _file(cls: type) -> str:
    """Classes from a notebook have no file, and nor have Python's own."""
    default = _LIBRARIES[-1] if cls.__module__ in sys.builtin_module_names else ""
    return getattr(sys.modules.get(cls.__module__), "__file__", None) or default


def _names(code: CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*inner)
