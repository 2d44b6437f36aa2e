"""Whether two results come from one experiment, and if not, how they differ.

The attribute ``identity`` is JSON with these entries; ``engine.identity`` makes the digests.

======== ==================================================================================
sizes    Each metric's dimensions, which tell a whole result from a selection.
fields   A digest of each field's contents.
code     A digest of a user's code, if there is any. It holds for these ``versions`` only.
replay   In a file: a sample of a few short runs, the same ones whatever the file's seeds.
witness  With a user's code, in a file: some of its seeds, and a sample of their whole runs.
======== ==================================================================================
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse import checks
from jaxcollapse.engine.grid import without_addresses

from . import FORMAT_VERSION
from .estimates import SUFFIXES, limits_of
from .identity import agree

OTHER_RUNS = "its stored runs do not replay, so the code has changed"
OTHER_CODE = "its process or metrics have other code"


def identity_of(result: xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs["identity"])


def flaw(result: xr.Dataset) -> str | None:
    """Why no seeds can be added to a result, as the rest of a sentence about it."""
    if "seed" in result.dims:
        return "holds single runs, which xarray.concat joins"
    if "identity" not in result.attrs or result.attrs["format_version"] > FORMAT_VERSION:
        version = result.attrs["format_version"]
        return f"has format version {version}, to which this jaxcollapse cannot add seeds"
    sizes, swept = identity_of(result)["sizes"], _specification(result)["swept"]
    whole = all(
        name + suffix in result and list(map(list, result[name + suffix].sizes.items())) == own
        for name, own in sizes.items()
        for suffix in SUFFIXES
    )
    if not (
        whole
        and all(_same(result[name].values.tolist(), labels) for name, labels in swept.items())
        and (np.diff(result["t"]) > 0).all()
    ):
        return "is a selection or a rearrangement of a result, and not a whole one"
    return None


def difference(a: xr.Dataset, b: xr.Dataset) -> str | None:
    """The first way in which the settings of ``a`` are not those of ``b``, code aside."""
    for name, x, y in _settings(a, b):
        if not _same(x, y):
            return f"its {name} is {_show(x, y)}"
    fields_a, fields_b = (identity_of(result)["fields"] for result in (a, b))
    if changed := [k for k in fields_a | fields_b if fields_a.get(k) != fields_b.get(k)]:
        fixed_a, fixed_b = (_specification(result)["fixed"] for result in (a, b))
        inner = [name for name in fixed_a | fixed_b if name not in fields_a | fields_b]
        for name in [*changed, *inner]:
            if not _same(x := fixed_a.get(name), y := fixed_b.get(name)):
                return f"its {name} is {_show(x, y)}"
        return f"its {changed[0]} has other contents"
    for name in json.loads(a.attrs["metrics"]):
        if a[name].sizes != b[name].sizes:
            return f"its metric {name} has the shape {_show(a[name].shape, b[name].shape)}"
        if not np.array_equal(limits_of(a, name), limits_of(b, name), equal_nan=True):
            return f"its metric {name} is declared with other limits or another tail"
    return None


def code_difference(a: xr.Dataset, b: xr.Dataset) -> str | None:
    """How the code behind two results differs, as far as can be told without running it."""
    x, y = identity_of(a), identity_of(b)
    replayed = "replay" in x and "replay" in y
    if replayed and not agree(x["replay"], y["replay"]):
        return OTHER_RUNS
    if x["code"] != y["code"] and not (replayed and x["versions"] != y["versions"]):
        return OTHER_CODE
    return None


def _specification(result: xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs["specification"])


def _settings(a: xr.Dataset, b: xr.Dataset) -> Iterator[tuple[str, Any, Any]]:
    x, y = _specification(a), _specification(b)
    for name in ("process", "key", "rounds", "dtype"):
        yield name, x[name], y[name]
    for name in x["swept"] | y["swept"]:
        yield name, *(side["swept"].get(name, side["fixed"].get(name)) for side in (x, y))
    yield "order of swept fields", list(x["swept"]), list(y["swept"])
    for name, dim in ("record", "t"), ("epsilon", "epsilon"):
        u, v = (result[dim].values if dim in result.dims else np.array(None) for result in (a, b))
        if not np.array_equal(u, v):
            yield name, u.tolist(), v.tolist()
    yield "list of metrics", json.loads(a.attrs["metrics"]), json.loads(b.attrs["metrics"])


def _same(x: Any, y: Any) -> bool:
    return x == y or without_addresses(repr(x)) == without_addresses(repr(y))


def _show(x: Any, y: Any) -> str:
    if isinstance(x, list) and isinstance(y, list) and checks.show(x) == checks.show(y):
        i = next((i for i, pair in enumerate(zip(x, y)) if not _same(*pair)), None)
        if i is None:
            return f"{len(x):,} values long, not {len(y):,}"
        return f"{_show(x[i], y[i])}, at index {i:,}"
    return ", not ".join("unset" if value is None else checks.show(value) for value in (x, y))
