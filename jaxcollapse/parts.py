"""Immutable bundles of fields: the base of processes and of the things plugged into them."""

import dataclasses
import inspect
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import numpy as np

from . import checks
from .fields import REQUIRED as REQUIRED
from .fields import coerce, declare
from .fields import converted as converted
from .fields import derived as derived


class PerCell(NamedTuple):
    """An array in a derived field that, like a float, differs between cells that run together."""

    array: Any


@dataclass_transform(frozen_default=True, field_specifiers=(derived,))
class Part:
    """A frozen dataclass and a JAX pytree, whose fields a sweep can set by name.

    Subclasses need no decorator. A ``float`` field differs freely between the cells of a compiled
    kernel. An array is an argument of the kernel, shared by the cells that run together. These are
    the pytree's leaves, and may sit in dicts, lists, tuples and other parts. Anything else (an
    ``int``, a ``str``, a function, a tuple of numbers) is static, and is compiled in.

    Args:
        overridable: A keyword of the class statement, for a base class: the methods that
            subclasses are meant to write, or ``True`` for all. See ``behaves_as``.

    Example:
        >>> import jax, jaxcollapse as jc
        >>> class Decay(jc.Part):
        ...     rate: float = 0.5
        ...     order: int = 2
        >>> jax.tree.map(lambda x: x / 2, Decay())
        Decay(rate=0.25, order=2)
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field]]
    __fields__: ClassVar[dict[str, dataclasses.Field]] = {}
    _overridable: ClassVar[Collection[str] | bool] = True

    def __init_subclass__(cls, overridable: Collection[str] | bool = ()) -> None:
        cls._overridable = overridable
        cls.__fields__ = declare(cls)
        # Part's own __setattr__ serves instead, which lets a user add @dataclass(frozen=True).
        del cls.__setattr__, cls.__delattr__
        unflatten = partial(_unflatten, cls)
        jax.tree_util.register_pytree_with_keys(cls, _flatten_with_keys, unflatten, _flatten)

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(
            f"{type(self).__name__} is immutable. Use .replace({name}=...) for a changed copy, "
            "and keep what changes between rounds in the state."
        )

    def __post_init__(self) -> None:
        for field in self.__fields__.values():
            if field.init:
                self.__dict__[field.name] = coerce(field, getattr(self, field.name))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some fields, derived ones included."""
        changed, fields = recast(self, type(self)), self.__fields__
        for name, value in changes.items():
            if name not in fields:
                known = ", ".join(settings(self)) or "none"
                raise TypeError(f"{name} is not a field of {type(self).__name__}. It has: {known}.")
            changed.__dict__[name] = coerce(fields[name], value) if fields[name].init else value
        own_init = type(self).__post_init__ is not Part.__post_init__
        if own_init and any(fields[name].init for name in changes):
            changed.__post_init__()  # What it works out from the fields would be stale.
        return changed

    def check(self) -> None:
        """Raise ``ValueError`` if a field is unusable. Runs before anything compiles."""


def settings(part: Part) -> dict[str, Any]:
    """The fields that users set, with their values."""
    return {f.name: getattr(part, f.name) for f in part.__fields__.values() if f.init}


def walk(part: Part) -> Iterator[Part]:
    """A part and all that users have put in it, innermost first."""
    for value in settings(part).values():
        if isinstance(value, Part):
            yield from walk(value)
        elif isinstance(value, _CONTAINERS):
            for member in filter(_is_part, jax.tree.leaves(value, _is_part)):
                yield from walk(member)
    yield part


def check_one(part: Part) -> None:
    """Refuse a field that was never set, and then run the part's own ``check``."""
    for name, value in settings(part).items():
        if value is REQUIRED:
            raise TypeError(
                f"{name} has no default. Set it in {type(part).__name__}({name}=...) "
                "or in the sweep."
            )
    part.check()


def nested(part: Part) -> Iterator[Part]:
    """The parts directly inside a part: in its fields, derived ones too, or in containers there."""
    for value in list(vars(part).values()):  # Another thread may add a note meanwhile.
        if isinstance(value, Part):
            yield value
        elif isinstance(value, _CONTAINERS) and value is not vars(part).get(_LAYOUT):
            yield from filter(_is_part, jax.tree.leaves(value, _is_part))


def _is_part(value: Any) -> bool:
    return isinstance(value, Part)


# The pytree. Each attribute is a child, is static, or is a container with some of both.

_LAYOUT, _BUILT_IN = "_pytree_layout", "_all_built_in"  # Notes that an instance keeps.
_CHILD, _STATIC = "child", "static"
_CONTAINERS = tuple, list, dict
_LEAVES, _PLAIN = (float, np.ndarray, Part, PerCell), (int, str, type(None))


def attributes(part: Part) -> dict[str, Any]:
    """What an instance holds, but for caches that a copy must work out afresh."""
    cls, fields, held = type(part), part.__fields__, vars(part).copy()
    held.pop(_BUILT_IN, None)
    if held.keys() <= fields.keys():
        return held
    return {
        name: value
        for name, value in held.items()
        if name in fields
        or (name != _LAYOUT and not isinstance(getattr(cls, name, None), cached_property))
    }


def _is_child(value: Any) -> bool:
    if isinstance(value, _LEAVES):
        return True
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)


@lru_cache(maxsize=256)
def _role(kind: type) -> str | None:
    """Whether every value of a type is static or a child; None if that depends on the value."""
    return _STATIC if issubclass(kind, _PLAIN) else _CHILD if issubclass(kind, _LEAVES) else None


def _layout(name: str, value: Any) -> tuple[str, Any]:
    """Static values go with their types, since 1 and True are equal."""
    kind: Any = type(value)
    if (role := _role(kind)) is _STATIC:
        return _STATIC, (kind, value)
    if role or _is_child(value):
        return _CHILD, None
    leaves, treedef = jax.tree.flatten(value, _is_child)
    if _hashable(value) and all(isinstance(x, float) or not _is_child(x) for x in leaves):
        return _STATIC, (type(value), value)
    if jax.tree_util.treedef_is_leaf(treedef) and leaves:
        raise TypeError(
            f"{name} must be a number, an array, a part, a dict or list of them, or something "
            f"hashable; got {checks.show(value)}."
        )
    return "container", (treedef, tuple(_layout(name, leaf) for leaf in leaves))


def _hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _flatten(part: Part) -> tuple[list[Any], Any]:
    # JAX rebuilds pytrees around placeholders, whose types no longer say which are children.
    held, children = vars(part), []
    layout = held.get(_LAYOUT) or tuple(
        [(name, *_layout(name, held[name])) for name in sorted(attributes(part))]
    )
    for name, kind, contents in layout:
        if kind == _CHILD:
            children.append(held[name])
        elif kind != _STATIC:
            leaves = zip(contents[0].flatten_up_to(held[name]), contents[1])
            children += [leaf for leaf, (role, _) in leaves if role == _CHILD]
    return children, layout


def _flatten_with_keys(part: Part) -> tuple[list[tuple[Any, Any]], Any]:
    children, layout = _flatten(part)
    names = []
    for name, kind, contents in layout:
        if kind == _CHILD:
            names.append(name)
        elif kind != _STATIC:
            roles = contents[0].unflatten([role for role, _ in contents[1]])
            paths = jax.tree.leaves_with_path(roles)
            names += [name + jax.tree_util.keystr(path) for path, role in paths if role == _CHILD]
    return list(zip(map(jax.tree_util.GetAttrKey, names), children)), layout


def _unflatten(cls: type[Part], layout: Any, children: Any) -> Part:
    part, children = object.__new__(cls), iter(children)

    def rebuild(kind: str, contents: Any) -> Any:
        if kind == _CHILD:
            return next(children)
        if kind == _STATIC:
            return contents[1]
        return contents[0].unflatten([rebuild(*leaf) for leaf in contents[1]])

    part.__dict__.update({name: rebuild(*rest) for name, *rest in layout}, **{_LAYOUT: layout})
    return part


# The rule for variants: what was derived for a class holds only for what behaves as that class.

_INERT = {
    *("check", "describe", "name", "needs_float64", "_overridable", "_abc_impl"),
    *("exact", "exact_tail", "guides", "tail_guides", "shortcut", "for_mean"),
}
"""Overriding these does not change what is simulated."""


def is_builtin(cls: type) -> bool:
    return cls.__module__.startswith("jaxcollapse.")


def overrides(part: Any, base: type) -> set[str]:
    """The methods, properties and class attributes of ``base`` that a part's class replaces.

    Plain mixins count. A new default for a field does not, since a field is a value.
    """
    mro = type(part).__mro__
    added = (cls for cls in mro[: mro.index(Part)] if cls not in base.__mro__)
    return {
        name
        for cls in added
        for name, value in vars(cls).items()
        if (name == "__call__" or not name.startswith("__"))
        and name not in _INERT
        and name not in part.__fields__
        and inspect.getattr_static(base, name, value) is not value
    }


def behaves_as(part: Any, *classes: type[Part]) -> bool:
    """Whether a part is an instance of one of the classes, and changes nothing that it does.

    What a class declares ``overridable`` is no change.
    """

    def unchanged(base: type[Part]) -> bool:
        allowed = base._overridable
        return allowed is True or overrides(part, base) <= set(allowed or ())

    variant_of = (base for base in classes if isinstance(part, base))
    return type(part) in classes or any(map(unchanged, variant_of))


def applies(part: Part, method: str) -> bool:
    """Whether a part's ``shortcut``, ``exact`` or other such method is valid for it.

    A user's method is valid if the part behaves as the class that brought it. A built-in one is
    valid if the part behaves as its built-in class, and the same rule holds for each part inside.
    """
    if _all_builtin(part):
        return True
    base = written_for(part, method)
    inside = nested(part) if is_builtin(base) else ()
    if method == "for_mean":  # It is traced, and so calls whatever the parts inside have changed.
        inside = (child for child in inside if hasattr(child, method))
    return behaves_as(part, base) and all(applies(child, method) for child in inside)


def _all_builtin(part: Part) -> bool:
    """A quick answer for the usual case, since a sweep asks several times for each cell."""
    if (known := vars(part).get(_BUILT_IN)) is not None:
        return known
    if not is_builtin(type(part)):
        return False
    return vars(part).setdefault(_BUILT_IN, all(map(_all_builtin, nested(part))))


def written_for(part: Part, method: str) -> type[Part]:
    """The user's class that brought a method, or else the nearest built-in class."""
    if is_builtin(type(part)):
        return type(part)
    mro = type(part).__mro__
    owner = next((cls for cls in mro if method in vars(cls)), Part)
    if is_builtin(owner):
        return next(cls for cls in mro if is_builtin(cls))
    # A plain mixin's method belongs to the part that mixed it in.
    return next(cls for cls in reversed(mro) if issubclass(cls, Part) and owner in cls.__mro__)


def recast(part: Part, cls: type[Part]) -> Any:
    """A part of another class, with the same values."""
    other = object.__new__(cls)
    vars(other).update(attributes(part))
    return other


def with_arguments(part: Any, *names: str) -> Any:
    """A copy in which some ``int`` fields are arrays, so that a kernel does not compile them in."""
    other = recast(part, type(part))
    for name in names:
        if (value := vars(part)[name]) is not None:
            vars(other)[name] = np.array(value)
    return other


class Named(Part, overridable=True):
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
