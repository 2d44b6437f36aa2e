"""Immutable bundles of fields: the base of processes and of the things plugged into them."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, dataclass_transform

import numpy as np

from . import checks


class _Required:
    def __repr__(self) -> str:
        return "<required>"


REQUIRED: Any = _Required()
"""The value of a field that the constructor left for the sweep to set."""


class PerCell(NamedTuple):
    """An array in a derived field that, like a float, differs between cells that run together."""

    array: np.ndarray


def derived(default: Any = None, init: Literal[False] = False) -> Any:
    """Declare a field that ``prepare`` fills in on the host, and that users cannot set."""
    return dataclasses.field(default=default, init=init, repr=False)


def converted(default: Any, convert: Callable[[Any], Any]) -> Any:
    """Declare a field whose values pass through ``convert``: strings to parts, say."""
    return dataclasses.field(default=default, metadata={"convert": convert})


@cache
def annotation_words(field: dataclasses.Field) -> frozenset[str]:
    """The type names in a field's annotation, be it a string or an object; none for a function."""
    words = frozenset(re.findall(r"\w+", str(field.type)))
    return frozenset() if "Callable" in words else words


def takes_arrays(field: dataclasses.Field) -> bool:
    return any("Array" in word or word == "ndarray" for word in annotation_words(field))


def _coerce(field: dataclasses.Field, value: Any) -> Any:
    """Give a value the type of its annotation, which decides how kernels receive it."""
    if value is REQUIRED:
        return value
    if convert := field.metadata.get("convert"):
        return convert(value)
    words = annotation_words(field)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if takes_arrays(field) and value is not None:
        return checks.array(field.name, value)
    if checks.is_number(value) and "float" in words:
        return float(value)
    if checks.is_number(value) and "int" in words:
        return checks.integer(field.name, value, -(2**63), 2**63)
    if field.type in (float, "float", int, "int"):
        hint = " To sweep it, pass the list to jc.sweep." if np.iterable(value) else ""
        hint = "" if isinstance(value, str) else hint
        raise TypeError(f"{field.name} must be a number, got {checks.show(value)}.{hint}")
    return value


@dataclass_transform(frozen_default=True, field_specifiers=(derived,))
class Part:
    """A frozen dataclass that a sweep can look into. Subclasses need no decorator.

    The annotation of a field decides what changing it costs. A ``float`` differs freely between
    the cells of a compiled kernel. An array is an argument of the kernel, shared by the cells
    that run together. Parts nest. Anything else (``int``, ``str``, a function) is compiled in.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field]]

    def __init_subclass__(cls) -> None:
        for name, annotation in inspect.get_annotations(cls).items():
            if "ClassVar" in str(annotation):
                continue
            inherited = name in getattr(cls, "__dataclass_fields__", ())
            if not inherited and any(hasattr(base, name) for base in cls.__mro__[1:]):
                raise TypeError(f"{cls.__name__}.{name} is a method's name. Rename the field.")
            if not hasattr(cls, name):
                setattr(cls, name, REQUIRED)
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        # Part's own __setattr__ serves instead, which lets a user add @dataclass(frozen=True).
        del cls.__setattr__, cls.__delattr__

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(
            f"{type(self).__name__} is immutable. Use .replace({name}=...) for a changed copy, "
            "and keep what changes between rounds in the state."
        )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.init:
                self.__dict__[field.name] = _coerce(field, getattr(self, field.name))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some fields, derived ones included."""
        changed = copy.copy(self)
        for name, value in changes.items():
            field = self.__dataclass_fields__[name]
            changed.__dict__[name] = _coerce(field, value) if field.init else value
        return changed

    def check(self) -> None:
        """Raise ``ValueError`` if a field is unusable. Runs before anything compiles."""


def settings(part: Part) -> dict[str, Any]:
    """The fields that users set, with their values."""
    return {f.name: getattr(part, f.name) for f in dataclasses.fields(part) if f.init}


_INERT = {"check", "describe", "name", "exact", "exact_tail", "guides", "tail_guides", "shortcut"}


def behaves_as(part: Any, *classes: type) -> bool:
    """Whether a part is an instance of one of the classes, and overrides nothing that it does."""

    def unchanged(base: type) -> bool:
        ignored = _INERT | set(getattr(base, "__dataclass_fields__", ()))
        return all(
            inspect.getattr_static(type(part), name) is inspect.getattr_static(base, name)
            for name in dir(base)
            if name not in ignored and (name == "__call__" or not name.startswith("__"))
        )

    return any(
        type(part) is base or (isinstance(part, base) and unchanged(base)) for base in classes
    )


class Named(Part):
    """A part that a string such as ``"ema:0.1"`` can stand for: its name, then its first field."""

    name: ClassVar[str] = ""

    def __str__(self) -> str:
        if "name" not in vars(type(self)):
            return repr(self)
        argument = next(iter(settings(self).values()), None)
        return f"{self.name}:{argument:.12g}" if checks.is_number(argument) else self.name


def parse_named(field: str, text: Any, known: Mapping[str, type[Named]]) -> Any:
    """The part that ``text`` stands for, among the ``known`` names."""
    if not isinstance(text, str):
        checks.choice(field, text, known)
    name, colon, argument = text.partition(":")
    kind = known[checks.choice(field, name.strip().lower(), known)]
    first = next(iter(settings(kind()).items()), None)
    if not colon and (first is None or first[1] is not REQUIRED):
        return kind()
    if first is None:
        raise ValueError(f"{field} {kind.name} takes no argument, got {text!r}. Drop the colon.")
    try:
        return kind().replace(**{first[0]: float(argument)})
    except ValueError:
        raise ValueError(
            f"{field} must be written {kind.name}:{first[0].upper()} with a valid number, "
            f"got {text!r}."
        ) from None
