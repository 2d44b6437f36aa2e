"""What a model is refitted on: the literature's workflows, a window, or a one-step weighting."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import Named, parse_named

from . import weightings
from .contamination import Contamination, is_traced
from .weightings import Anchored, Ema, First, Last, OneStep, Optimal, Uniform, Weighting, Window
from .weightings.gains import Harmonic

_CHUNK = 2**14


class Accumulate(Uniform):
    """Fit on every example so far."""

    name = "accumulate"


class Replace(Last):
    """Fit on the latest round alone."""

    name = "replace"


class Subsample(Named):
    """Fit on ``n`` examples, drawn without replacement from every example so far."""

    name = "subsample"


_KINDS: tuple[type[Named], ...] = (
    *(Accumulate, Replace, Subsample),
    *(Uniform, Anchored, Optimal, First, Last, Ema, Window),
)


def parse(value: Any) -> Weighting | Subsample:
    if isinstance(value, Weighting | Subsample):
        return value
    if callable(value) and not isinstance(value, type):
        return weightings.Gain(value)
    return parse_named("workflow", value, {kind.name: kind for kind in _KINDS})


def prepare(workflow: Any, contamination: Contamination, rounds: int) -> Weighting | Subsample:
    if isinstance(workflow, Subsample):
        return workflow
    prepared = weightings.prepare(workflow, contamination, rounds)
    if not isinstance(prepared, OneStep | Window):
        raise ValueError(
            f"workflow must be a window or a one-step weighting, got {checks.show(str(workflow))}. "
            "It weights examples, so it has no use for an update of its own. Use a name such as "
            "ema:0.1, or a function g(t, alpha)."
        )
    named = isinstance(prepared, Harmonic | Window) or is_traced(contamination.alpha, prepared)
    for t, gains in () if named else _stretches(prepared, rounds):
        if (bad := ~((gains >= 0) & (gains <= 1))).any():
            raise ValueError(
                f"workflow must have gains between 0 and 1, but has {gains[bad][0]:g} in round "
                f"{t[bad][0]:.0f} at alpha={contamination.alpha:g}. Clip them with jnp.clip."
            )
    return prepared


def gains_on_host(workflow: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The gains of consecutive stretches of rounds, from 2 on. Subsampling's pool accumulates."""
    weighting: Any = Harmonic(1, 1) if isinstance(workflow, Subsample) else workflow
    memory = weighting.start(np.zeros(1))[1]

    def gains(t: np.ndarray) -> np.ndarray:
        nonlocal memory
        found, memory = weighting.gains(memory, t, np.ones(len(t), bool))
        return found

    return gains


def _stretches(workflow: Any, rounds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    gains = gains_on_host(workflow)
    for first in range(2, rounds + 1, _CHUNK):
        t = np.arange(first, min(first + _CHUNK, rounds + 1), dtype=float)
        yield t, gains(t)


def kind(workflow: Any) -> str:
    """What a prepared workflow amounts to, as far as theory tells them apart.

    See ``Retraining.kind``.
    """
    if isinstance(workflow, Subsample | Window):
        return "subsample" if isinstance(workflow, Subsample) else "window"
    if not isinstance(workflow, Harmonic) or is_traced(workflow.scale, workflow.rate):
        return "other"
    known = {(1.0, 1.0): "accumulate", (1.0, 0.0): "replace"}
    return known.get((workflow.scale, workflow.rate), "fading" if workflow.scale else "first")


def squared_gains(workflow: Any, alpha: float, rounds: int) -> float:
    """A bound on the sum of squared gains over the rounds that natural examples have not undone."""
    if isinstance(workflow, Subsample):
        return 1.0
    if isinstance(workflow, Window):  # It forgets about as fast as this moving average.
        workflow = Harmonic(2 / (workflow.width + 1), 0)
    if isinstance(workflow, Harmonic):
        largest = workflow.scale
        total = largest**2 / max(workflow.rate, 1 / rounds)
    else:
        stretches = [(g.max(), g @ g) for _, g in _stretches(workflow, rounds)] or [(0, 0)]
        largest, total = max(stretches)[0], sum(squares for _, squares in stretches)
    b = 1 - alpha
    return float(min(total, largest / (b * (2 - largest * b))) if b else total)


def blend(old: Any, new: Any, gain: Array) -> Any:
    """``(1 - gain) old + gain new``, as a step from the nearer end so that no digits are lost."""
    mostly_new = gain > 0.5
    step = jnp.where(mostly_new, gain - 1, gain)
    return jax.tree.map(lambda a, b: jnp.where(mostly_new, b, a) + step * (b - a), old, new)
