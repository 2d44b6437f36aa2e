"""The fields of a part: how they are declared, and the types that their values are given."""

import copy
import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Literal

import jax
import numpy as np

from . import checks

_PLAIN = frozenset([float, str, bool, type(None)])  # Types that need no check of their values.


class _Required:
    def __repr__(self) -> str:
        return "<required>"


REQUIRED: Any = _Required()
"""The value of a field that the constructor left for the sweep to set."""


def derived(default: Any = None, init: Literal[False] = False) -> Any:
    """Declare a field that ``prepare`` fills in on the host, and that users cannot set."""
    return dataclasses.field(default=default, init=init, repr=False)


def converted(default: Any, convert: Callable[[Any], Any], **options: Any) -> Any:
    """Declare a field whose values pass through ``convert``: strings to parts, say."""
    return dataclasses.field(default=default, metadata={"convert": convert}, **options)


def declare(cls: Any) -> dict[str, dataclasses.Field]:
    """Make ``cls`` a dataclass whose fields are optional, and may have arrays as defaults.

    A class or mixin that assigns to an inherited field gives it a new default, with or without an
    annotation. The field keeps its converter. The fields are returned, since a user's own
    ``@dataclass`` would replace those of the class by bare ones.
    """
    inherited: dict[str, dataclasses.Field] = {}
    for base in cls.__mro__[:0:-1]:
        inherited |= vars(base).get("__fields__", {})
    annotations = inspect.get_annotations(cls)
    for name, field in inherited.items():
        if name in (declared := vars(_declarer(cls, name))) and "__fields__" not in declared:
            annotations.setdefault(name, field.type)

    own = {}
    for name, annotation in annotations.items():
        if name == "_" or "ClassVar" in str(annotation):  # "_" is dataclasses.KW_ONLY.
            continue
        if name not in inherited and any(hasattr(base, name) for base in cls.__mro__[1:]):
            raise TypeError(f"{cls.__name__}.{name} is a method's name. Rename the field.")
        own[name] = _field(cls, name, annotation, inherited.get(name))
        setattr(cls, name, own[name])
    cls.__annotations__ = annotations
    dataclasses.dataclass(frozen=True, eq=False)(cls)
    for name, field in own.items():
        if field.default is dataclasses.MISSING:  # So that such a @dataclass finds the default.
            setattr(cls, name, field)
    known = inherited | own  # The rest come from a mixin that is an ordinary dataclass.
    fields = dataclasses.fields(cls)
    return {f.name: known.get(f.name) or _typed(cls, copy.copy(f), f.type) for f in fields}


def _declarer(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in vars(base)), cls)


def _field(cls: type, name: str, annotation: Any, old: dataclasses.Field | None) -> Any:
    value = vars(_declarer(cls, name)).get(name, REQUIRED)
    if old and isinstance(value, property):
        raise TypeError(
            f"{cls.__name__}.{name} is a field, so it cannot be a property. Give it a default, or "
            f"set it in prepare with self.replace({name}=...)."
        )
    if isinstance(value, dataclasses.Field):
        field = copy.copy(value)
    else:
        field = copy.copy(old) if old else dataclasses.field()
        field.default, field.default_factory = value, dataclasses.MISSING
    if type(field.default).__hash__ is None:  # Arrays and dicts, which dataclasses refuse.
        field.default_factory = partial(copy.copy, field.default)
        field.default = dataclasses.MISSING
    if old:
        field.metadata = types.MappingProxyType({**old.metadata, **field.metadata})
    return field if old and annotation is old.type else _typed(cls, field, annotation)


def _typed(cls: type, field: dataclasses.Field, annotation: Any) -> dataclasses.Field:
    field.metadata = types.MappingProxyType({**field.metadata, "kinds": _kinds(cls, annotation)})
    return field


def _kinds(cls: type, annotation: Any) -> frozenset[Any]:
    """The alternatives in an annotation, without subscripts. Any array type is ``ndarray``."""
    if isinstance(annotation, str):
        module = vars(sys.modules.get(cls.__module__, types))
        usual = {"np": np, "jax": jax, "jnp": jax.numpy, "Array": jax.Array}
        holder = types.SimpleNamespace(__annotations__={"field": annotation})
        try:
            annotation = typing.get_type_hints(holder, usual | module)["field"]
        except NameError:  # A local name, or one imported only for type checkers.
            return frozenset([np.ndarray if "Array" in annotation else Any])
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _kinds(cls, members[0])
    if origin in (typing.Union, types.UnionType):
        return frozenset().union(*(_kinds(cls, member) for member in members))
    kind = origin or annotation
    return frozenset([np.ndarray if "Array" in getattr(kind, "__name__", "") else kind])


def takes(field: dataclasses.Field, kind: type) -> bool:
    """Whether a field's annotation allows values of a type."""
    kinds = field.metadata.get("kinds", ())
    return kind in kinds or (kind is dict and Mapping in kinds)


def coerce(field: dataclasses.Field, value: Any) -> Any:
    """Give a value the type of its annotation, which decides how kernels receive it."""
    name, kinds = field.name, field.metadata.get("kinds", frozenset())
    kind: Any = type(value)
    if value is REQUIRED or (_is_ready(kinds, kind) and "convert" not in field.metadata):
        return value
    if checks.is_traced(value):
        return _traced(field, value)
    if convert := field.metadata.get("convert"):
        return convert(value)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if takes(field, np.ndarray) and value is not None and not isinstance(value, Mapping):
        return checks.array(name, value)
    if checks.is_number(value) and float in kinds:
        return float(value)
    if checks.is_number(value) and int in kinds:
        return checks.integer(name, value, -(2**63), 2**63)
    if kinds in ({float}, {int}):
        hint = " To sweep it, pass the list to jc.sweep." if np.iterable(value) else ""
        hint = "" if isinstance(value, str) else hint
        raise TypeError(f"{name} must be a number, got {checks.show(value)}.{hint}")
    if kinds == {bool} and not (isinstance(value, int | float) and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, got {checks.show(value)}.")
    return value


@lru_cache(maxsize=1024)
def _is_ready(kinds: frozenset[Any], kind: type) -> bool:
    """Whether ``coerce`` would leave every value of a type alone. A sweep asks for each cell."""
    if np.ndarray in kinds:
        return kind is type(None)
    is_part = hasattr(kind, "__fields__") and not kinds & {float, int, bool}
    return is_part or (kind in _PLAIN and (kind in kinds or kinds == {Any}))


def _traced(field: dataclasses.Field, value: Any) -> Any:
    """Only floats and arrays can be traced. Reading the value would lose its derivative."""
    refusal = TypeError(
        f"{field.name} cannot be traced by jit, vmap or grad, since its value is compiled in. "
        "Give it a plain value, and trace only float and array fields."
    )
    if convert := field.metadata.get("convert"):
        try:
            return convert(value)
        except (TypeError, ValueError) as error:
            raise refusal from error
    if takes(field, np.ndarray):
        return value
    if takes(field, float):
        if value.ndim:
            raise TypeError(f"{field.name} must be a number, got shape {value.shape}. Use vmap.")
        return value.astype(jax.numpy.result_type(value, float))
    if any(takes(field, kind) for kind in (int, bool, str)):
        raise refusal
    return value
