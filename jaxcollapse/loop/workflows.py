"""What a model is refitted on: the three workflows of the literature, or a one-step weighting."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import Named, parse_named

from . import weightings
from .contamination import Contamination
from .weightings import Anchored, Ema, First, Last, OneStep, Optimal, Uniform, Weighting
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
    *(Uniform, Anchored, Optimal, First, Last, Ema),
)


def parse(value: Any) -> Weighting | Subsample:
    if isinstance(value, Weighting | Subsample):
        return value
    if callable(value) and not isinstance(value, type):
        return weightings.Gain(value)
    return parse_named("workflow", value, {kind.name: kind for kind in _KINDS})


def prepare(workflow: Any, contamination: Contamination, rounds: int) -> OneStep | Subsample:
    if isinstance(workflow, Subsample):
        return workflow
    prepared = weightings.prepare(workflow, contamination, rounds)
    if not isinstance(prepared, OneStep):
        raise ValueError(
            f"workflow must be a one-step weighting, got {checks.show(str(workflow))}. "
            "Use a name such as ema:0.1, or a function g(t, alpha)."
        )
    for t, gains in () if isinstance(prepared, Harmonic) else host_gains(prepared, rounds):
        if (bad := ~((gains >= 0) & (gains <= 1))).any():
            raise ValueError(
                f"workflow must have gains between 0 and 1, but has {gains[bad][0]:g} in round "
                f"{t[bad][0]:.0f} at alpha={contamination.alpha:g}. Clip them with jnp.clip."
            )
    return prepared


def host_gains(workflow: Any, rounds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stretches of the rounds from 2 on, with their gains. Subsampling's pool accumulates."""
    weighting: Any = Harmonic(1, 1) if isinstance(workflow, Subsample) else workflow
    memory = weighting.start(np.zeros(1))[1]
    for first in range(2, rounds + 1, _CHUNK):
        t = np.arange(first, min(first + _CHUNK, rounds + 1), dtype=float)
        gains, memory = weighting.gains(memory, t, np.ones(len(t), bool))
        yield t, gains


def kind(workflow: Any) -> str:
    """What a prepared workflow amounts to, as far as theory tells them apart.

    Besides the three names: ``first``, ``fading`` (each round keeps some weight) and ``other``.
    """
    if not isinstance(workflow, Harmonic):
        return "subsample" if isinstance(workflow, Subsample) else "other"
    known = {(1.0, 1.0): "accumulate", (1.0, 0.0): "replace"}
    return known.get((workflow.scale, workflow.rate), "fading" if workflow.scale else "first")


def churn(workflow: Any, alpha: float, rounds: int) -> float:
    """A bound on the sum of squared gains over the rounds that natural examples have not undone."""
    if isinstance(workflow, Subsample):
        return 1.0
    if isinstance(workflow, Harmonic):
        largest = workflow.scale
        total = largest**2 / max(workflow.rate, 1 / rounds)
    else:
        stretches = [(g.max(), g @ g) for _, g in host_gains(workflow, rounds)] or [(0, 0)]
        largest, total = max(stretches)[0], sum(squares for _, squares in stretches)
    b = 1 - alpha
    return float(min(total, largest / (b * (2 - largest * b))) if b else total)


def blend(old: Any, new: Any, gain: Array) -> Any:
    """``(1 - gain) old + gain new``, as a step from the nearer end so that no digits are lost."""
    mostly_new = gain > 0.5
    step = jnp.where(mostly_new, gain - 1, gain)
    return jax.tree.map(lambda a, b: jnp.where(mostly_new, b, a) + step * (b - a), old, new)
