"""What is measured at a stop: the process's metrics, and those that a sweep adds."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import Part, applies, overrides
from jaxcollapse.process import Guide, Metric, Process, applicable

MAX_LEVELS = 1000


class MetricSet(Part):
    """A sweep's ``epsilon`` as ``levels``, and its ``metrics`` as (name, function, kind)."""

    levels: np.ndarray | None = None
    extras: tuple[tuple[str, Callable[[Any], Any], Metric | None], ...] = ()
    averaged: bool = False  # Whether only means are wanted, so that ``for_mean`` serves.

    @classmethod
    def parse(cls, epsilon: Any, metrics: Any) -> "MetricSet":
        return cls(None if epsilon is None else _levels(epsilon), _extras(metrics))

    def observe(self, process: Process, state: Any, t: Array) -> dict[str, Array]:
        """All metrics of one run, the main one first."""
        source = f"{type(process).__name__}.observe"
        own = process.observe(state, t)
        if not isinstance(own, Mapping) or not own:
            raise TypeError(
                f'{source} must return a dict of metrics, like {{"error": ...}}; '
                f"got {checks.show(own)}."
            )
        found = {name: _numeric(source, name, value) for name, value in own.items()}
        added = {}
        if self.levels is not None:
            name, main = next(iter(found.items()))
            if main.size != 1:
                raise ValueError(f"epsilon needs one number a run; {name} has shape {main.shape}.")
            added["tail"] = main.reshape(()) > self.levels
        for name, function, _ in self.extras:
            value = _numeric("metrics", name, function(process.view(state)))
            added[name] = value.reshape(()) if value.size == 1 else value
        if clash := found.keys() & added.keys():
            raise ValueError(f"metrics repeats {min(clash)!r}, which {source} gives. Rename it.")
        if self.averaged:
            found |= applicable(process, "for_mean")(state, t)
        return found | added

    def describe(self, process: Process, main: str) -> dict[str, Metric]:
        kinds = {name: kind for name, _, kind in self.extras if kind}
        if self.levels is not None:
            kinds["tail"] = Metric(f"P({main} > ε)", low=0, high=1, log=True, dims=("epsilon",))
        return {**_described(process), **kinds}

    def exact(self, process: Process, t: np.ndarray) -> dict[str, np.ndarray]:
        tail = None if self.levels is None else applicable(process, "exact_tail")(t, self.levels)
        return {**applicable(process, "exact")(t), **({} if tail is None else {"tail": tail})}

    def guides(self, process: Process, t: np.ndarray) -> dict[str, Guide]:
        tails = {} if self.levels is None else applicable(process, "tail_guides")(t, self.levels)
        return {**applicable(process, "guides")(t), **tails}


def _described(process: Process) -> Mapping[str, Metric]:
    """A variant keeps the labels that it inherits, but no claim that it may have outdated."""
    described = process.describe()
    if applies(process, "describe"):
        return described
    owner = next(cls for cls in type(process).__mro__ if "describe" in vars(cls))
    observed_otherwise = "observe" in overrides(process, owner)

    def weakened(kind: Metric) -> Metric:
        if observed_otherwise or kind.low == kind.high:
            kind = dataclasses.replace(kind, low=-math.inf, high=math.inf)
        return dataclasses.replace(kind, tail_index=math.nan)

    return {name: weakened(kind) for name, kind in described.items()}


def _levels(epsilon: Any) -> np.ndarray:
    many = np.iterable(epsilon) and not isinstance(epsilon, str)
    levels = list(epsilon) if many else [np.asarray(epsilon).item()]
    if not 0 < len(levels) <= MAX_LEVELS:
        raise ValueError(f"epsilon must have 1 to {MAX_LEVELS:,} levels, got {len(levels):,}.")
    levels = [checks.number("epsilon", np.asarray(level).tolist()) for level in levels]
    if len(set(levels)) < len(levels):
        raise ValueError(f"epsilon repeats a level in {checks.show(levels)}. Drop one.")
    return np.array(levels)


def _extras(metrics: Any) -> tuple:
    extras = []
    for name, entry in (metrics if isinstance(metrics, Mapping) else {}).items():
        function, kind = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, None)
        if name != "tail" and callable(function) and isinstance(kind, Metric | None):
            # A part would be taken apart as a pytree, and its floats stacked over the cells.
            extras.append(
                (name, function.__call__ if isinstance(function, Part) else function, kind)
            )
    if metrics is not None and (not isinstance(metrics, Mapping) or len(extras) < len(metrics)):
        raise TypeError(
            "metrics must be a dict from names other than 'tail' to functions of the state, or to "
            f"(function, jc.Metric) pairs; got {checks.show(metrics)}."
        )
    return tuple(extras)


def _numeric(source: str, name: Any, value: Any) -> Array:
    numeric = isinstance(value, Array | np.ndarray | np.number | int | float)
    if not isinstance(name, str) or not numeric or jnp.iscomplexobj(value):
        raise TypeError(
            f"{source} must give each metric a name and a real number; "
            f"got {name!r}: {checks.show(value)}."
        )
    return jnp.asarray(value)
