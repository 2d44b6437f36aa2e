"""A dry run of one seed, which finds a process's shapes and mistakes before anything compiles."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks, parts
from jaxcollapse.random.rng import Rng
from jaxcollapse.tile import ShapeSpec
from jaxcollapse.xla import cost
from jaxcollapse.xla.cost import Cost

from . import diagnostics, fingerprint
from .structure import Arguments, Split, is_builtin, join


class TraceInfo(NamedTuple):
    """What the engine needs to know about the cells that share a structure.

    Attributes:
        metrics: The shape and type of each metric, the main one first.
        faults: The same for the process's fault flags.
        fingerprint: Changes with what the code computes. A notebook can change that through a
            global variable, and must not then get the old kernel.
        cost: Of ``start``, ``step`` and the metrics together.
        closes_over_tracer: Whether the code reads a value that the caller of ``rollout`` traces.
    """

    spec: ShapeSpec
    metrics: dict[str, jax.ShapeDtypeStruct]
    faults: dict[str, jax.ShapeDtypeStruct]
    fingerprint: bytes
    cost: Cost
    closes_over_tracer: bool = False

    @property
    def columns(self) -> int:
        """How many numbers a run gives in a recorded round."""
        return sum(metric.size for metric in self.metrics.values())


_builtin: dict[Any, TraceInfo] = {}
_checked: dict[bytes, TraceInfo] = {}  # Users' code that has passed the checks, by fingerprint.
_MOST_CHECKED = 1024


def trace(cell: Split, dtype: str) -> TraceInfo:
    if not is_builtin(cell.structure):
        return _trace_with_care(cell)
    if (key := (cell.structure, dtype)) not in _builtin:
        _builtin[key] = _trace(cell)[1]
    return _builtin[key]


def _trace_with_care(cell: Split) -> TraceInfo:
    """For code that a user wrote, which may still have the habits of a NumPy loop."""
    with diagnostics.explained():
        with fingerprint.traces():
            jaxpr, found = _trace(cell)
        cached = fingerprint.reuses_users_traces(jaxpr)
        if not cached and (known := _checked.get(found.fingerprint)):
            return known
        with fingerprint.fresh_traces():
            again = _trace(cell)[1]
        if found.fingerprint != again.fingerprint:  # JAX's trace may date from older globals.
            fingerprint.forget_traces()
            _checked.clear()
            with fingerprint.traces():
                jaxpr, found = _trace(cell)
            fingerprint.reuses_users_traces(jaxpr)  # So that it knows the new ones.
    if found.fingerprint != again.fingerprint:
        raise ValueError(
            "The process computes different numbers each time that it is traced, and all runs "
            "would share one set. Draw from rng, or from the key given, and not from np.random."
        )
    if found.fingerprint not in _checked:
        with fingerprint.traces():
            diagnostics.check_keys(cell, found.spec)
    if len(_checked) >= _MOST_CHECKED:
        _checked.clear()
    return _checked.setdefault(found.fingerprint, found)


def _trace(cell: Split) -> tuple[Any, TraceInfo]:
    found: dict[str, Any] = {}

    def one_run(arguments: Arguments, t: Array) -> Any:
        process, _, metric_set = join(cell.structure, arguments)
        first = diagnostics.arrays(process, "start", process.start(start := Rng(t)))
        second = diagnostics.arrays(
            process, "step", process.step(first, t.astype(float), step := Rng(t))
        )
        diagnostics.check_same_layout(process, first, second)
        # A state that starts as the integer 0 and goes on as a float is a float throughout.
        state = jax.tree.map(lambda a, b: a.astype(jnp.result_type(a, b)), first, second)
        with diagnostics.located(process, "observe"):
            metrics = metric_set.observe(process, state, t.astype(float))
        found["spec"] = ShapeSpec(tuple(start.draws), tuple(step.draws), _like(state))
        found["metrics"] = {name: _like(value) for name, value in metrics.items()}
        found["faults"] = _like(faults := dict(process.faults(state)))
        return second, metrics, faults

    traced = jax.make_jaxpr(one_run)(cell.like(), np.int32(1))
    # A shortcut is traced only in a kernel, and may call methods that a plain run does not.
    process, shortcut, _ = join(cell.structure, cell.arguments)
    classes = map(type, [shortcut, *parts.walk(process)])
    untraced = () if parts.is_builtin(type(shortcut)) else classes
    digest = fingerprint.roughly if is_builtin(cell.structure) else fingerprint.of
    return traced, TraceInfo(
        **found,
        fingerprint=digest(traced, repr(found), *untraced),
        cost=cost.of(traced.jaxpr),
        closes_over_tracer=any(map(checks.is_traced, traced.consts)),
    )


def _like(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)
