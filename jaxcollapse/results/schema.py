"""Everything about a result but its runs: the experiment, the grid, and what is measured."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from . import FORMAT_VERSION
from .identity import Identity

MOMENT_SUFFIXES = ("", "_se", "_low", "_high")
QUANTILE_SUFFIXES = ("_quantile", "_quantile_low", "_quantile_high")


class MetricSchema(NamedTuple):
    """A metric's own axes, its variable's attributes, and its ``limits`` as intervals take them."""

    sizes: dict[str, int]
    attrs: dict[str, Any]
    limits: np.ndarray

    def limits_in(self, cells: np.ndarray) -> np.ndarray:
        return self.limits if len(self.limits) == 1 else self.limits[cells]


@dataclass(frozen=True)
class Schema:
    """A result's settings and shape.

    Attributes:
        axes, fixed: The labels of the swept fields, and of the others.
        levels: Of the quantiles, if there are any.
        edges: Of each histogram, by metric.
        extras: What does not come from the runs: exact values, guides, and whatever variables,
            coordinates and attributes a user has added to the file.
        notes: The attributes of each variable and coordinate, as the file had them.
    """

    process: str
    key: int
    rounds: int
    dtype: str
    axes: dict[str, list[Any]]
    fixed: dict[str, Any]
    t: np.ndarray
    epsilon: np.ndarray | None
    metrics: dict[str, MetricSchema]
    identity: Identity
    levels: np.ndarray | None = None
    edges: dict[str, np.ndarray] = field(default_factory=dict)
    extras: xr.Dataset = field(default_factory=xr.Dataset)
    notes: dict[Any, dict] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def sketched(self) -> list[str]:
        """The metrics that have quantiles."""
        return [k for k, v in self.metrics.items() if self.levels is not None and not v.sizes]

    def variables(self, metric: str) -> list[str]:
        """The names of what the runs give for a metric."""
        suffixes = [*MOMENT_SUFFIXES, *QUANTILE_SUFFIXES * (metric in self.sketched)]
        return [metric + end for end in suffixes + ["_histogram"] * (metric in self.edges)]

    def sizes(self, metric: str) -> dict[str, int]:
        return dict(zip(self.axes, self.shape)) | {"t": len(self.t)} | self.metrics[metric].sizes

    def labels(self) -> dict[str, Any]:
        """Those of each dimension of the metrics."""
        labels: dict[str, Any] = {k: _index(x) for k, x in self.axes.items()} | {"t": self.t}
        for metric in self.metrics.values():
            labels |= {dim: np.arange(size) for dim, size in metric.sizes.items()}
        return labels if self.epsilon is None else labels | {"epsilon": _index(self.epsilon)}

    def coords(self) -> dict[str, Any]:
        coords = self.labels() | ({} if self.levels is None else {"level": self.levels})
        for name, edges in self.edges.items():
            dim, left, right = f"{name}_bin", edges[:-1], edges[1:]
            with np.errstate(invalid="ignore"):
                coords[dim] = left / 2 + right / 2
            coords |= {f"{dim}_left": (dim, left), f"{dim}_right": (dim, right)}
        return coords | self.fixed

    def attrs(self) -> dict[str, Any]:
        specification: dict = {"process": self.process, "swept": self.axes, "fixed": self.fixed}
        specification |= {"rounds": self.rounds, "key": self.key, "dtype": self.dtype}
        identity = self.identity.to_json(self.shape) | {
            "sizes": {name: list(self.sizes(name).items()) for name in self.metrics},
            **{"t": self.t, "epsilon": self.epsilon, "levels": self.levels, "edges": self.edges},
        }
        return {
            "format_version": FORMAT_VERSION,
            "process": self.process,
            "metrics": json.dumps(list(self.metrics)),
            "specification": json.dumps(specification),
            "identity": json.dumps(identity, default=np.ndarray.tolist),
        }

    @classmethod
    def from_attrs(cls, result: xr.Dataset) -> "Schema":
        """That of the whole result, even from a selection; with no limits, extras or notes."""
        settings, stored = (json.loads(result.attrs[k]) for k in ("specification", "identity"))
        axes = settings.pop("swept")
        if "t" not in stored:  # Format 2.
            stored |= {k: result[k].values for k in ("t", "epsilon") if k in result.dims}
        settings |= {k: stored.get(k) for k in ("t", "epsilon", "levels")}
        return cls(
            **{k: np.array(x) if isinstance(x, list) else x for k, x in settings.items()},  # type: ignore[arg-type]
            axes=axes,
            metrics={
                name: MetricSchema(dict(sizes[len(axes) + 1 :]), {}, np.empty((0, 4)))
                for name, sizes in stored["sizes"].items()
            },
            identity=Identity.from_json(stored, tuple(map(len, axes.values()))),
            edges={name: np.array(x) for name, x in stored.get("edges", {}).items()},
        )

    def along(self, name: str) -> list[Any]:
        """A field's labels, swept or not."""
        return self.axes.get(name, [self.fixed.get(name)])

    def places_in(self, other: "Schema") -> np.ndarray:
        """The flat index of each cell in a grid that has them all."""
        index = np.zeros(self.shape, int)
        for name, labels in other.axes.items():
            shape = [-1 if axis == name else 1 for axis in self.axes]
            index = index * len(labels) + positions(self.along(name), labels).reshape(shape)
        return index.ravel()


def _index(labels: Any) -> Any:
    """Labels that were given in float32 stay so, and xarray then finds 0.3 among them."""
    if not all(isinstance(label, float) for label in labels):
        return labels
    with np.errstate(over="ignore"):
        single = np.array(labels, np.float32)
    exact = np.array_equal(single, labels, equal_nan=True)
    written_alike = np.array_equal(single.astype(str).astype(float), labels, equal_nan=True)
    return single if exact and not written_alike else labels


def positions(labels: Any, among: Any) -> np.ndarray:
    """Where each label is among others; -1 for one that is not."""
    known = {label_key(label): i for i, label in enumerate(np.asarray(among, object).tolist())}
    return np.array([known.get(label_key(x), -1) for x in np.asarray(labels, object).tolist()], int)


def label_key(label: Any) -> Any:
    """Equal for labels that differ only in an address, or that are both NaN.

    Format 2 wrote the numbers as text if None was among them.
    """
    if isinstance(label, str) and re.fullmatch(r"None|-?\d+(\.\d+)?(e[+-]\d+)?", label):
        return None if label == "None" else float(label)
    if isinstance(label, str):
        return re.sub(r" at 0x[0-9a-fA-F]+", "", label)
    return label if label == label else None
