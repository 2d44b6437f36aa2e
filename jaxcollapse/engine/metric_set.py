"""What is measured in a recorded round: the process's metrics, and those that a sweep adds."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import Part
from jaxcollapse.process import Guide, Metric, Process, applicable, without_shortcut

from . import claims
from .first_passage import FirstPassage, unwrapped

MAX_LEVELS = 1000


class MetricSet(Part):
    """A sweep's ``epsilon`` as ``levels``, and its ``metrics`` as (name, function, kind)."""

    levels: np.ndarray | None = None
    extras: tuple[tuple[str, Callable[[Any], Any], Metric | None], ...] = ()
    events: tuple[tuple[str, Callable[[Any], Any]], ...] = ()  # A sweep's ``first_passage``.
    averaged: bool = False  # Whether only means are wanted, so that ``for_mean`` serves.

    @classmethod
    def parse(cls, epsilon: Any, metrics: Any, first_passage: Any = None) -> "MetricSet":
        claims.forget()
        levels = None if epsilon is None else _levels(epsilon)
        return cls(levels, _extras(metrics), _events(first_passage))

    def prepare(self, process: Process, rounds: int) -> Process:
        """The process as a kernel runs it."""
        if not self.events:
            return process.prepare(rounds)
        return FirstPassage(without_shortcut(process).prepare(rounds), self.events)

    def observe(self, process: Process, state: Any, t: Array) -> dict[str, Array]:
        """All metrics of one run, the main one first."""
        source = f"{type(unwrapped(process)).__name__}.observe"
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
        kinds |= {name: Metric(f"P({name} by round t)", low=0, high=1) for name, _ in self.events}
        return claims.described(unwrapped(process)) | kinds

    def exact(self, process: Process, t: np.ndarray) -> dict[str, np.ndarray]:
        return claims.exact(unwrapped(process), t, self.levels)

    def guides(self, process: Process, t: np.ndarray) -> dict[str, Guide]:
        return claims.guides(unwrapped(process), t, self.levels)


def _levels(epsilon: Any) -> np.ndarray:
    many = np.iterable(epsilon) and not isinstance(epsilon, str)
    levels = checks.listed("epsilon", epsilon, MAX_LEVELS) if many else [epsilon]
    if not levels:
        raise ValueError(f"epsilon must have 1 to {MAX_LEVELS:,} levels, got none.")
    levels = [checks.number("epsilon", np.asarray(level).tolist()) for level in levels]
    if len(set(levels)) < len(levels):
        raise ValueError(f"epsilon repeats a level in {checks.show(levels)}. Drop one.")
    return np.array(levels)


def _extras(metrics: Any) -> tuple:
    extras = []
    for name, entry in (metrics if isinstance(metrics, Mapping) else {}).items():
        function, kind = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, None)
        if name != "tail" and callable(function) and isinstance(kind, Metric | None):
            extras.append((name, _static(function), kind))
    if metrics is not None and (not isinstance(metrics, Mapping) or len(extras) < len(metrics)):
        raise TypeError(
            "metrics must be a dict from names other than 'tail' to functions of the state, or to "
            f"(function, jc.Metric) pairs; got {checks.show(metrics)}."
        )
    return tuple(extras)


def _events(first_passage: Any) -> tuple:
    events = {} if first_passage is None else first_passage
    if not isinstance(events, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in events.items()
    ):
        raise TypeError(
            "first_passage must be a dict from names to functions of the state, which say whether "
            f"the event holds; got {checks.show(first_passage)}."
        )
    return tuple((name, _static(function)) for name, function in events.items())


def _static(function: Any) -> Any:
    """A callable pytree would be taken apart, and its floats stacked over the cells."""
    return function if jax.tree_util.all_leaves([function]) else function.__call__


def _numeric(source: str, name: Any, value: Any) -> Array:
    numeric = isinstance(value, Array | np.ndarray | np.number | int | float)
    if not isinstance(name, str) or not numeric or jnp.iscomplexobj(value):
        raise TypeError(
            f"{source} must give each metric a name and a real number; "
            f"got {name!r}: {checks.show(value)}."
        )
    return jnp.asarray(value)
