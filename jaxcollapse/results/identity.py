"""Evidence that two results come from one experiment, which labels alone cannot give.

Fields are digested by their contents, alike in every process, version and machine. Code has no
such digest. A user's is known by what it traces to, and by samples of what it computes.
"""

import base64
import dataclasses
import enum
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcollapse.engine.grid import Grid
from jaxcollapse.engine.plan import Plan
from jaxcollapse.engine.structure import is_builtin
from jaxcollapse.parts import Part, settings
from jaxcollapse.stats.moments import Moments

_SAMPLED = 2048
_ROUNDING = 1e-5  # Of a mean, between devices or versions of JAX.


def of_fields(grid: Grid) -> dict[str, str]:
    """A digest of each field's values in all cells, which covers the fields of its parts."""
    hashes: dict[str, Any] = {}
    for cells in grid.sides:
        for name in settings(cells[0]):
            values = [getattr(cell, name) for cell in cells]
            texts = {key: _text(value) for key, value in {id(v): v for v in values}.items()}
            joined = "\0".join([texts[id(value)] for value in values])
            hashes.setdefault(name, hashlib.sha256()).update(ascii(joined).encode())
    return {name: _short(digest) for name, digest in hashes.items()}


def of_code(plan: Plan) -> str:
    """A digest of what a user's code traces to and prepares; empty if all code is built in."""
    if all(is_builtin(s) for chunk in plan.chunks for s in chunk.kernel.structures):
        return ""
    digest, shared = hashlib.sha256(), dict[int, bytes]()
    for chunk in plan.chunks:  # Cell by cell, because chunks differ from one device to another.
        arrays = [array for side in chunk.arguments for array in side.shared]
        shared |= {id(array): _text(array).encode() for array in arrays if id(array) not in shared}
        common = chunk.kernel.fingerprint + b"".join(shared[id(array)] for array in arrays)
        for row in range(len(chunk.cells)):
            own = (column[row].tobytes() for side in chunk.arguments for column in side.own)
            digest.update(common + b"".join(own))
    return _short(digest)


def sample(moments: Mapping[str, Moments]) -> str:
    """The means and deviations of some entries, spread over all cells and metrics, as text."""
    rows = [(m.mean.ravel(), np.sqrt(m.squares.ravel() / m.runs)) for m in moments.values()]
    both = np.concatenate(rows, axis=1)
    picks = np.linspace(0, both.shape[1] - 1, min(both.shape[1], _SAMPLED)).astype(int)
    return base64.b64encode(both[:, picks].astype("<f8").tobytes()).decode()


@np.errstate(all="ignore")
def agree(a: str, b: str, tolerance: float = 1e-4) -> bool:
    """Whether two samples are equal but for rounding, and ``tolerance`` standard deviations."""
    x, y = (np.frombuffer(base64.b64decode(text), "<f8").reshape(2, -1) for text in (a, b))
    if x.shape != y.shape:
        return False
    close = np.abs(x - y) <= _ROUNDING * np.abs(x[0]) + tolerance * x[1]
    return bool(np.all(close | ~np.isfinite(x[1]) & ~np.isfinite(y[1])))


def _text(value: Any) -> str:
    """Equal for equal values. A function or an opaque object counts as code, and not here."""
    if isinstance(value, enum.Enum):
        return str(value)
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        array = np.asarray(value)
        kind = array.dtype.kind
        if kind not in "biuf" or (kind in "iu" and np.abs(array).max(initial=0) > 2.0**53):
            return _text(array.tolist())
        return f"{array.shape}{_short(hashlib.sha256(array.astype('<f8').tobytes()))}"
    if isinstance(value, Part):
        return type(value).__name__ + _text(settings(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _text(
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        )
    if isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        return "{" + ",".join(sorted(map(_text, items))) + "}"
    if isinstance(value, tuple | list):
        return "[" + ",".join(map(_text, value)) + "]"
    return "code"


def _short(digest: Any) -> str:
    return digest.hexdigest()[:24]
