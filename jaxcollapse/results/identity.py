"""Evidence that two results come from one experiment, which labels alone cannot give.

Fields are known by their contents, alike in every program, version and machine. A user's code is
known by a digest of what it traces to, which holds for one version of JAX and of this package.
"""

import base64
import dataclasses
import enum
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxcollapse.parts import REQUIRED, Part, is_builtin, settings
from jaxcollapse.stats.moments import Moments

CODE = "(code)"

_SAMPLED = 2048
_ROUNDING = 1e-5  # Of a mean, between devices or versions of JAX.
_TIPPED = 1e-4  # In standard deviations.

# The fields that built-in parts had in format 2. Any other counts only away from its default, so
# that a part can gain a field and its stored results still match.
_FIRST_FIELDS = {
    *("assumed_alpha", "constants", "data", "df", "duration", "estimate_alpha", "exponent", "d"),
    *("function", "gain", "hypotheses", "mass", "masses", "mean", "moments", "onset", "points"),
    *("symbols", "table", "theta", "truth", "variables", "variance", "vc", "weights", "width"),
}


class Identity(NamedTuple):
    """What a result's ``identity`` attribute holds.

    Attributes:
        cells: A text for each cell (None if it is unknown): of each field's contents, with a prime
            on the name for the second process of a comparison, and of a user's ``CODE``.
        defaults: The fields that are at their defaults, which an older result may lack.
        traces: With a user's code, a digest of its trace by that of its compiled-in fields. They
            tell changed code in results that have no cell in common.
        replay: In a file, a ``sample`` of a few short runs: the same ones whatever its seeds.
        digests: From format 2, in place of the fields' texts: one for each field, over all cells.
    """

    cells: dict[str, np.ndarray]
    defaults: list[str]
    traces: dict[str, str]
    replay: str | None = None
    digests: dict[str, str] | None = None

    def to_json(self, shape: tuple[int, ...]) -> dict[str, Any]:
        cells = {name: _collapsed(x.reshape(shape)).tolist() for name, x in self.cells.items()}
        return self._asdict() | {"cells": cells}

    @classmethod
    def from_json(cls, stored: dict[str, Any], shape: tuple[int, ...]) -> "Identity":
        if "cells" not in stored:  # Format 2.
            code = {CODE: stored["code"]} if stored["code"] else {}
            migrated = {"cells": code, "defaults": [], "traces": {}, "digests": stored["fields"]}
            stored = {"replay": None} | stored | migrated
        cells = {
            name: np.broadcast_to(np.array(texts, object), shape).ravel()
            for name, texts in stored["cells"].items()
        }
        return cls(cells, *(stored[name] for name in cls._fields[1:]))

    def texts(self, name: str, cells: np.ndarray) -> np.ndarray:
        return self.cells[name][cells] if name in self.cells else np.full(len(cells), "", object)

    def digests_of(self, cells: np.ndarray) -> dict[str, str]:
        """What format 2 stored for a result with just these cells."""
        sides: dict[str, list[str]] = {}
        for name in sorted(self.cells.keys() - {CODE}):
            joined = "\0".join(map(str, self.cells[name][cells]))
            sides.setdefault(name.rstrip("'"), []).append(ascii(joined))
        return self.digests or {name: digest("".join(x).encode()) for name, x in sides.items()}


def of_fields(sides: Sequence[Sequence[Part]]) -> Identity:
    """The identity of processes whose code is all built in, from those in each cell."""
    cells, defaults, known = {}, set(), dict[int, str]()
    for index, side in enumerate(sides):
        kinds = {type(cell): cell for cell in side}.values()
        for name, example in {name: cell for cell in kinds for name in settings(cell)}.items():
            values = [vars(cell).get(name, "") for cell in side]
            known |= {k: text(v) for k, v in {id(v): v for v in values}.items() if k not in known}
            texts = [known[id(v)] if name in vars(c) else "" for c, v in zip(side, values)]
            cells[key := name + "'" * index] = np.array(texts, object)
            if len(set(texts)) == 1 and _is_default(example, name):
                defaults.add(key)
    return Identity(cells, sorted(defaults), {})


def text(value: Any) -> str:
    """Equal for equal values. A function or an opaque object counts as code, and not here."""
    if isinstance(value, enum.Enum):
        return str(value)
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        array = np.asarray(value)
        kind = array.dtype.kind
        if kind not in "biuf" or (kind in "iu" and np.abs(array).max(initial=0) > 2.0**53):
            return text(array.tolist())
        return f"{array.shape}{digest(array.astype('<f8').tobytes())}"
    if isinstance(value, Part):
        fields = settings(value)
        if is_builtin(type(value)):
            fields = {
                k: v for k, v in fields.items() if k in _FIRST_FIELDS or not _is_default(value, k)
            }
        return type(value).__name__ + text(fields)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return text({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        return "{" + ",".join(sorted(map(text, items))) + "}"
    if isinstance(value, tuple | list):
        return "[" + ",".join(map(text, value)) + "]"
    return "code"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def sample(moments: Iterable[Moments]) -> str:
    """The means and deviations of some entries, spread over all cells and metrics, as text."""
    rows = [(m.mean.ravel(), np.sqrt(m.squares.ravel() / m.runs)) for m in moments]
    both = np.concatenate(rows, axis=1)
    picks = np.linspace(0, both.shape[1] - 1, min(both.shape[1], _SAMPLED)).astype(int)
    return base64.b64encode(both[:, picks].astype("<f8").tobytes()).decode()


def samples_agree(a: str, b: str) -> bool:
    x, y = (np.frombuffer(base64.b64decode(text), "<f8").reshape(2, -1) for text in (a, b))
    return x.shape == y.shape and agree(x, y, _ROUNDING * np.abs(x[0]) + _TIPPED * x[1])


@np.errstate(invalid="ignore")
def agree(x: np.ndarray, y: np.ndarray, tolerance: np.ndarray) -> bool:
    """Whether all entries are close, or are not finite in both."""
    return bool(np.all((np.abs(x - y) <= tolerance) | ~np.isfinite(x) & ~np.isfinite(y)))


def _is_default(part: Part, name: str) -> bool:
    default = part.__dataclass_fields__[name].default
    if default is REQUIRED or default is dataclasses.MISSING:
        return False
    found = text(getattr(part, name))
    return found != "code" and found == text(getattr(part.replace(**{name: default}), name))


def _collapsed(array: np.ndarray) -> np.ndarray:
    """Of length 1 along each axis that it is constant on."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        array = first if (array == first).all() else array
    return array
