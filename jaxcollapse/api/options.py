"""The arguments of a sweep that say what to keep of its runs, where, and when to stop."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxcollapse import checks
from jaxcollapse.engine.plan import Plan
from jaxcollapse.engine.request import check_size

MAX_LEVELS = 1000
MAX_BINS = 10_000

_BYTES_PER_SKETCH = 2**15  # Its bins if runs span ten decades, and the copies that merging makes.
_BYTES_PER_COUNT = 64


class Options(NamedTuple):
    """As ``jc.sweep`` documents them."""

    quantiles: Any = None
    histogram: Any = None
    target: Any = None
    rel_se: Any = None
    abs_se: Any = None
    out: Any = None
    overwrite: Any = False
    same_code: Any = False
    exact: Any = True
    progress: bool | None = None

    @classmethod
    def pop_from(cls, arguments: dict[str, Any], processes: list[Any]) -> "Options":
        """A name that is also a field of the process, as ``target`` may be, stays the field's."""
        fields = {name for x in processes for name in getattr(x, "__dataclass_fields__", ())}
        given = {name: arguments.pop(name) for name in cls._fields if name in arguments}
        for name in fields & {"target", "quantiles", "histogram"} & given.keys():
            arguments |= {} if (value := given.pop(name)) is None else {name: value}
        return cls(**given)


class Distributions(NamedTuple):
    """The levels of the quantiles, and the edges of each metric's histogram."""

    levels: np.ndarray | None
    edges: dict[str, np.ndarray]

    @classmethod
    def parse(cls, options: Options, plan: Plan) -> "Distributions":
        arrays = {k for c in plan.chunks for k, like in c.kernel.metrics.items() if like.shape}
        scalars = [name for name in metric_names(plan) if name not in arrays]
        histogram = {} if options.histogram is None else options.histogram
        if not isinstance(histogram, Mapping):
            raise TypeError(
                "histogram must be a dict from metrics to the edges of their bins, such as "
                f'{{"{metric_names(plan)[0]}": [0, 1, 2]}}; got {checks.show(histogram)}.'
            )
        if not scalars and (histogram or options.quantiles is not None):
            raise ValueError("quantiles and histogram need a metric that is one number a run.")
        levels = None if options.quantiles is None else _levels(options.quantiles)
        edges = {checks.choice("histogram", k, scalars): _edges(x) for k, x in histogram.items()}
        each = _BYTES_PER_COUNT * sum(map(len, edges.values()))
        if levels is not None:
            each += len(scalars) * (_BYTES_PER_SKETCH + _BYTES_PER_COUNT * len(levels))
        cells, rounds = len(plan.sides[0]), len(plan.request.record)
        what = f"Keeping the distributions of {cells:,} cells in {rounds:,} recorded rounds"
        check_size(
            cells * rounds * each, what, "Record fewer rounds, or sweep fewer values at once."
        )
        return cls(levels, edges)

    def __bool__(self) -> bool:
        return self.levels is not None or bool(self.edges)


def metric_names(plan: Plan) -> list[str]:
    return list(dict.fromkeys(name for chunk in plan.chunks for name in chunk.kernel.metrics))


def _levels(quantiles: Any) -> np.ndarray:
    many = hasattr(quantiles, "__len__") and getattr(quantiles, "ndim", 1) > 0
    levels = quantiles if many and not isinstance(quantiles, str) else [quantiles]
    if not 0 < len(levels) <= MAX_LEVELS:
        raise ValueError(f"quantiles must have 1 to {MAX_LEVELS:,} levels, got {len(levels):,}.")
    # Through their text, so that a float32 0.05 is the label 0.05.
    levels = [float(str(x)) if getattr(x, "ndim", 1) == 0 else x for x in levels]
    levels = [checks.fraction("quantiles", level) for level in levels]
    if len(set(levels)) < len(levels):
        raise ValueError(f"quantiles repeats a level in {checks.show(levels)}. Drop one.")
    return np.array(levels)


def _edges(edges: Any) -> np.ndarray:
    if hasattr(edges, "__len__") and getattr(edges, "ndim", 1) > 0 and len(edges) > MAX_BINS + 1:
        raise ValueError(f"histogram has {len(edges) - 1:,} bins; the limit is {MAX_BINS:,}.")
    array = np.asarray(edges)
    numeric = array.dtype.kind in "iuf" and array.ndim == 1 and len(array) > 1
    if not numeric or not (array[1:] > array[:-1]).all():
        raise ValueError(
            "histogram needs two or more edges in rising order, such as np.linspace(0, 1, 21); "
            f"got {checks.show(edges)}."
        )
    return array.astype(float)
