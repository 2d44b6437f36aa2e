"""Fixed natural examples, against which metrics measure a fit."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcollapse import checks
from jaxcollapse.loop import drawing, store
from jaxcollapse.loop import natural as data
from jaxcollapse.loop.contamination import host_jax
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from .matrices import MAX_DIMENSION

MAX_HELD_OUT = 100_000


def natural_examples(loop: Retraining, size: int) -> Any:
    """Up to ``size`` rows of the loop's data set, or that many draws from its natural law.

    They are the same in every run, and whatever the key.
    """
    generator = np.random.default_rng(0)
    if isinstance(loop.natural, data.DataSet):
        places = np.sort(generator.permutation(store.rows(loop.natural.rows))[:size])
        return jax.tree.map(lambda x: x[places], loop.natural.rows)
    draws: list[Any] = []

    def draw(values: list[Any] | None) -> Any:
        rng = Rng(np.int32(1), values)
        examples = drawing.natural(loop, size, None, rng)
        draws[:] = rng.draws
        return examples

    with host_jax():
        jax.eval_shape(draw, None)
        values = [
            generator.integers(2**32, size=wanted.shape, dtype=np.uint32)
            if wanted.kind == "bits"
            else generator.normal(size=wanted.shape)
            for wanted in draws
        ]
        examples = draw(jax.tree.map(jax.numpy.asarray, values))
    return jax.tree.map(lambda x: x if checks.is_traced(x) else np.asarray(x), examples)


def parse_held_out(value: Any) -> Any:
    """A number of natural examples, or the examples themselves."""
    if checks.is_number(value):
        return checks.integer("held_out", value, 1, MAX_HELD_OUT)
    if value is None or callable(value):
        raise TypeError(f"held_out must be a number or a data set, got {checks.show(value)}.")
    examples = data.parse(value, "held_out")
    checks.integer("held_out's number of rows", store.rows(examples.rows), 1, MAX_HELD_OUT)
    return examples


def held_out_examples(given: Any, loop: Retraining) -> Any:
    """The examples that a parsed ``held_out`` stands for."""
    return natural_examples(loop, given) if isinstance(given, int) else given.rows


def points(name: str, x: Any, d: int | None) -> Any:
    """``x``, if its rows are points in ``d`` dimensions."""
    if not hasattr(x, "shape") or x.ndim != 2 or d not in (None, x.shape[1]):
        raise ValueError(
            f"{name} must have the shape (rows, {d or 'd'}), got {jax.tree.map(np.shape, x)}. "
            "Set d, and write x[:, None] for single numbers."
        )
    return x


def rows(name: str, centres: Any, d: int | None) -> Any:
    """Centres as rows. A number serves for every axis, and a vector's entries lie on the first."""
    d = d if d is None else checks.integer("d", d, 1, MAX_DIMENSION)
    if np.ndim(centres) == 0:
        return centres * np.ones((1, d or 1))
    if not np.size(centres):
        raise ValueError(f"{name} is empty. Give at least one.")
    found = centres[:, None] * np.eye(d or 1)[0] if np.ndim(centres) == 1 else centres * 1.0
    return points(name, found, d)


def extent(loop: Retraining, centres: Any, sigma: float) -> float:
    """Roughly, the size of a natural example's largest coordinate."""
    if isinstance(loop.natural, data.DataSet):
        return max(float(np.abs(x).max()) for x in jax.tree.leaves(loop.natural.rows))
    return float(np.abs(centres).max() + sigma)


class Reference(NamedTuple):
    """A natural law on points: some held-out ones, its mean, and the trace of its covariance."""

    held_out: Any
    mean: Any
    variance: Any

    def errors(self, mean: Any, variance: Any) -> dict[str, Any]:
        return {"mse": ((mean - self.mean) ** 2).sum(), "fitted_variance": variance / self.variance}


METRICS = {
    "nll": Metric("held-out negative log-likelihood"),
    "mse": Metric("squared error of the mean", 0),
    "fitted_variance": Metric("fitted over true variance", 0),
}


def of(loop: Retraining, held_out: Any, d: int | None, centres: Any, sigma: Any) -> Reference:
    """For the loop's ``natural``, or else for an even mixture of normal laws about ``centres``.

    A function's moments are those of up to 65,536 draws.
    """
    if isinstance(loop.natural, data.DataSet):
        centres, sigma = points("natural", loop.natural.rows, d), 0
    elif loop.natural is not None:
        d = points("natural", natural_examples(loop, 1), d).shape[1]
        centres, sigma = natural_examples(loop, min(2**16, drawing.MAX_DRAWN // d)), 0
    d = centres.shape[1]
    variance = centres.var(0).sum() + d * sigma**2
    if not checks.is_traced(variance) and variance == 0:
        raise ValueError("natural must vary, since the fit is measured against its variance.")
    test = points("held_out", held_out_examples(held_out, loop), d)
    return Reference(test * 1.0, centres.mean(0), variance * np.ones(()))
