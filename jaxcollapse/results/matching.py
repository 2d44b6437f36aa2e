"""Whether two results come from one experiment, and how one grid fits into another."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse import checks

from .identity import CODE, Identity, samples_agree
from .schema import Schema, label_key, positions

OTHER_RUNS = "its stored runs do not replay, so the code has changed"
OTHER_CODE = (
    "its process or metrics have other code or constants, or were traced by another version of "
    "JAX or jaxcollapse. If they compute the same, pass same_code=True (--same-code)"
)


def other_settings(a: Schema, b: Schema) -> str | None:
    """Like those below, it says how ``a`` differs from ``b``, as the rest of a sentence."""
    by_case = "case" in a.axes and "case" in b.axes  # Then each cell has its own process.
    for name in ("key", "dtype") if by_case else ("process", "key", "dtype"):
        if (x := getattr(a, name)) != (y := getattr(b, name)):
            return _its(name, x, y)
    return None


def other_fields(a: Schema, b: Schema, both: Schema) -> str | None:
    """``both`` has all the cells of the two."""
    if changed := _changed_fields(a, b, both):
        for name in [*changed, *(a.fixed | b.fixed)]:
            x, y = a.fixed.get(name), b.fixed.get(name)
            inner = name not in a.identity.cells | b.identity.cells
            if (
                name not in both.axes
                and (name in changed or inner)
                and label_key(x) != label_key(y)
            ):
                return _its(name, x, y)
        return f"its {changed[0]} has other contents"
    return None


def code_differs(a: Schema, b: Schema, both: Schema) -> bool:
    x, y = a.identity, b.identity
    i, j = _common_cells(a, b, both)
    return _differ(x.texts(CODE, i), y.texts(CODE, j)) or any(
        y.traces.get(structure, trace) != trace for structure, trace in x.traces.items()
    )


def replays_differ(a: Schema, b: Schema) -> bool:
    x, y = a.identity.replay, b.identity.replay
    return bool(x and y and _same_grid(a, b) and not samples_agree(x, y))


def missing_cells(a: Schema, b: Schema) -> str | None:
    """How ``a`` has a cell that ``b`` lacks."""
    for name in a.axes | b.axes:
        dropped = name in a.axes and name not in b.axes
        if dropped or (positions(a.along(name), b.along(name)) < 0).any():
            return _its(name, *(x.axes.get(name, x.fixed.get(name)) for x in (a, b)))
    return None


def missing_measurement(a: Schema, b: Schema) -> str | None:
    """How ``a`` holds something about its cells that ``b`` does not."""
    return next((_its(name, x, y) for name, x, y, kept in _measurements(a, b) if not kept), None)


def same_measurements(a: Schema, b: Schema) -> bool:
    return not (missing_measurement(a, b) or missing_measurement(b, a)) and (
        a.epsilon is None or np.array_equal(a.epsilon, b.epsilon)  # type: ignore[arg-type]
    )


def with_cells_of(a: Schema, b: Schema) -> Schema:
    """``a`` on the smallest grid that has the cells of both, with nothing else adjusted."""
    axes = {}
    for name in a.axes | b.axes:
        own, others = a.along(name), b.along(name)
        new = [label for label, i in zip(others, positions(others, own)) if i < 0]
        numeric = all(map(checks.is_number, own + new))
        axes[name] = sorted(own + new) if new and numeric else own + new
    return replace(
        a, axes=axes, fixed={k: v for k, v in (b.fixed | a.fixed).items() if k not in axes}
    )


def union(a: Schema, b: Schema, both: Schema) -> Schema:
    """The schema of two results together, which differ at most in their cells."""
    ours, theirs = a.places_in(both), b.places_in(both)

    def joined(x: np.ndarray, y: np.ndarray, blank: Any) -> np.ndarray:
        result = np.full((both.cells, *x.shape[1:]), blank, x.dtype)
        result[theirs] = y
        known = np.broadcast_to(x != blank, (a.cells, *x.shape[1:])).reshape(a.cells, -1).all(1)
        result[ours[known]] = x[known] if len(x) > 1 else x
        return result

    metrics = {}
    for name, metric in a.metrics.items():
        u, v = metric.limits, b.metrics[name].limits
        uniform = len(u) == 1 and np.array_equal(u, v, equal_nan=True)
        metrics[name] = metric if uniform else metric._replace(limits=joined(u, v, np.nan))

    if a.identity.digests and not b.identity.digests:
        a, b, ours, theirs = b, a, theirs, ours
    x, y = a.identity, b.identity
    cells = {
        name: joined(x.texts(name, np.arange(a.cells)), y.texts(name, np.arange(b.cells)), None)
        for name in x.cells | y.cells
    }
    replays = (s.identity.replay for s in (a, b) if _same_grid(s, both) and s.identity.replay)
    defaults = [k for k in x.defaults if k in y.defaults or k not in y.cells]
    return replace(
        both,
        metrics=metrics,
        identity=Identity(cells, defaults, y.traces | x.traces, next(replays, None), x.digests),
        extras=joined_extras(extras_on(a, both), extras_on(b, both)),
        notes={k: b.notes.get(k, {}) | a.notes.get(k, {}) for k in b.notes | a.notes},
    )


def extras_on(a: Schema, both: Schema) -> xr.Dataset:
    """``a``'s extras on a larger grid, with NaN where they have no value."""
    extras = a.extras.drop_vars([k for k in both.axes if k not in a.axes], errors="ignore")
    if promoted := {name: a.along(name) for name in both.axes if name not in a.axes}:
        curves = {k: v.expand_dims(promoted) for k, v in extras.items() if "t" in v.dims}
        extras = extras.assign(curves)
    labels = {dim: np.array(x) for dim, x in both.labels().items() if dim in extras.dims}
    own = {dim: x[positions(extras[dim].values, x)] for dim, x in labels.items()}
    order = [dim for dim in both.axes if dim in extras.dims]
    extras = extras.assign_coords(own).reindex(labels)
    return extras if list(a.axes) == list(both.axes) else extras.transpose(*order, ...)


def joined_extras(first: xr.Dataset, second: xr.Dataset) -> xr.Dataset:
    """The variables and attributes of both. Those of the second fill the gaps of the first."""
    joined = xr.merge([first, second], compat="override", join="outer", combine_attrs="override")
    for name in first.keys() & second.keys():
        if first[name].isnull().any():
            joined[name] = first[name].fillna(second[name])
    return joined.assign_attrs(second.attrs | first.attrs)


def _measurements(a: Schema, b: Schema) -> Iterator[tuple[str, Any, Any, bool]]:
    """Each setting's name, its two values, and whether the second keeps all of the first."""
    yield "rounds", a.rounds, b.rounds, a.rounds <= b.rounds
    yield "record", a.t, b.t, bool(np.isin(a.t, b.t).all())
    if a.epsilon is not None:
        yield "epsilon", a.epsilon, b.epsilon, set(a.epsilon) <= set(b.labels().get("epsilon", ()))
    yield "list of metrics", list(a.metrics), list(b.metrics), a.metrics.keys() <= b.metrics.keys()
    for name, (x, *_) in a.metrics.items():
        y = b.metrics[name].sizes
        yield f"shape of {name}", x, y, list(x) == list(y) and all(x[k] <= y[k] for k in x)
    if a.levels is not None:  # Any levels keep the sketch, but not a user's variable over them.
        kept = b.levels is not None and (
            "level" not in a.extras.dims or np.array_equal(a.levels, b.levels)
        )
        yield "quantiles", a.levels, b.levels, kept
    for name, edges in a.edges.items():
        other = b.edges.get(name)
        yield (
            f"histogram of {name}",
            edges,
            other,
            other is not None and np.array_equal(edges, other),
        )


def _changed_fields(a: Schema, b: Schema, both: Schema) -> list[str]:
    x, y = a.identity, b.identity
    i, j = _common_cells(a, b, both)
    if x.digests or y.digests:
        old = a if x.digests else b
        if len(i) < old.cells or (x.digests and y.digests and not _same_grid(a, b)):
            return ["grid (a file of format 2 joins only a result that has all its cells)"]
        order = np.argsort(i if x.digests else j)
        u, v = x.digests_of(i[order]), y.digests_of(j[order])
        changed = [name for name in u | v if u.get(name) != v.get(name)]
        lacking = u.keys() ^ v.keys()
    else:
        names = [name for name in x.cells | y.cells if name != CODE]
        changed = [name for name in names if _differ(x.texts(name, i), y.texts(name, j))]
        lacking = x.cells.keys() ^ y.cells.keys()
        if not len(i) and "case" not in both.axes:
            changed = [name for name in names if _constant_but_other(name, a, b, both)]
    newer = lacking & {*x.defaults, *y.defaults}
    return [name.rstrip("'") for name in changed if name not in newer]


def _constant_but_other(name: str, a: Schema, b: Schema, both: Schema) -> bool:
    """For results with no cell in common: whether a field that no swept one explains differs."""
    x, y = (set(s.identity.texts(name, np.arange(s.cells))) - {None} for s in (a, b))
    apart = [k for k in both.axes if (positions(a.along(k), b.along(k)) < 0).all()]
    explained = name.rstrip("'") in apart or any(f"'{k}'," in text for k in apart for text in x | y)
    return not explained and not x & y


def _common_cells(a: Schema, b: Schema, both: Schema) -> tuple[np.ndarray, np.ndarray]:
    return np.intersect1d(a.places_in(both), b.places_in(both), return_indices=True)[1:]


def _differ(x: np.ndarray, y: np.ndarray) -> bool:
    return any(u != v and u is not None and v is not None for u, v in zip(x, y))


def _same_grid(a: Schema, b: Schema) -> bool:
    x, y = ([(k, list(map(label_key, v))) for k, v in s.axes.items()] for s in (a, b))
    return x == y and list(a.metrics) == list(b.metrics)


def _its(name: str, x: Any, y: Any) -> str:
    x, y = (v.tolist() if isinstance(v, np.ndarray) else v for v in (x, y))
    ours, theirs = ("unset" if v is None else checks.show(v) for v in (x, y))
    if ours == theirs and isinstance(x, list) and len(lost := np.flatnonzero(positions(x, y) < 0)):
        return f"its {name} includes {checks.show(x[lost[0]])}"
    return f"its {name} is {ours}, not {theirs}"
