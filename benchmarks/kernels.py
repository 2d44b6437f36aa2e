"""A process for each kind of kernel, for the checks that must cover them all."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxcollapse as jc


class Blend(jc.Process):
    """The example of docs/own-process.md, with ``alpha`` for its weight."""

    alpha: float

    def start(self, rng: jc.Rng) -> Any:
        return rng.normal()

    def step(self, error: Any, t: Any, rng: jc.Rng) -> Any:
        natural, synthetic = rng.normal(), error + rng.normal()
        return self.alpha * natural + (1 - self.alpha) * synthetic

    def observe(self, error: Any, t: Any) -> dict[str, Any]:
        return {"mse": jnp.square(error)}

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        added, kept = self.alpha**2 + (1 - self.alpha) ** 2, (1 - self.alpha) ** 2
        series = t - 1 if kept == 1 else (1 - kept ** (t - 1)) / (1 - kept)
        return {"mse": kept ** (t - 1) + added * series}


class Rotation(jc.Process):
    """A user's matrix product, which an accelerator by default would round to ten bits."""

    alpha: float
    matrix: np.ndarray

    def start(self, rng: jc.Rng) -> Any:
        return rng.normal(len(self.matrix))

    def step(self, x: Any, t: Any, rng: jc.Rng) -> Any:
        return self.matrix @ x + (1 - self.alpha) * rng.normal(len(x))

    def observe(self, x: Any, t: Any) -> dict[str, Any]:
        return {"first": x[0]}


class Case(NamedTuple):
    """``alphas`` is one value, or a count of them spread evenly over [0, 1).

    At 1 a retrained model has another kernel, with no natural examples.
    """

    process: jc.Process
    alphas: int | float = 4
    rounds: int = 64

    @property
    def values(self) -> np.ndarray:
        many = isinstance(self.alphas, int)
        return np.arange(self.alphas) / self.alphas if many else np.array([self.alphas])


def _retrained(model: jc.Model, **fields: Any) -> Case:
    return Case(jc.Retraining(model, n=40, **{"workflow": "replace"} | fields), rounds=8)


def _learning(problem: str, learner: str, **fields: Any) -> Case:
    return Case(jc.RecursiveLearning(problem=problem, learner=learner, **{"n": 10} | fields))


def _within_two(examples: Any, synthetic: Any, params: Any, rng: jc.Rng) -> Any:
    return abs(examples) < 2


def _squared_error(params: Any, examples: Any) -> Any:
    return jnp.sum((examples - params) ** 2, 1)


def _around(params: Any, n: int, rng: jc.Rng) -> jax.Array:
    return params + rng.normal((n, len(params)))


def cases() -> dict[str, Case]:
    mean, models = jc.MeanEstimation, jc.models
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 32)))[0]
    trained = models.Trained(_squared_error, init=np.zeros(3), sampler=_around, steps=5)
    return {
        "Own process, 32 cells": Case(Blend(), 32, 4096),
        "Own process, 1 cell": Case(Blend(), 0.7, 4096),
        "Own matrix product": Case(Rotation(matrix=rotation)),
        "Mean, early rounds": Case(mean(), 32, 320),
        "Mean": Case(mean(), 32, 4096),
        "Mean, vector": Case(mean(covariance=np.eye(20) + 1, schedule="ramp:9", noise="laplace")),
        "Mean, pool": Case(mean(weighting="optimal", n=10)),
        "Mean, narrow window": Case(mean(weighting="window:5", noise="student:5")),
        "Mean, wide window": Case(mean(weighting="window:50")),
        "Walk": Case(jc.RandomWalk(), 32, 4096),
        "Three-point ERM": Case(jc.RecursiveLearning(n=20), 32, 1024),
        "Three-point ERM, random ties": Case(jc.RecursiveLearning(n=4, ties="random"), rounds=10),
        "Threshold ERM": _learning("threshold", "erm", n=100)._replace(alphas=8, rounds=1000),
        "Finite class, certified": _learning("intervals:9", "certified"),
        "Explore": _learning("threshold", "explore"),
        "Disagreement": _learning("intervals:30", "disagreement"),
        "Final round": _learning("three-point", "final-round", with_empirical=True),
        "Gaussian, d = 1": Case(jc.GaussianRefit(n=100, workflow="replace"), 1.0, 4096),
        "Gaussian, d = 10": Case(jc.GaussianRefit(n=100, d=10, workflow="replace"), 1.0, 4096),
        "Gaussian, subsample": Case(jc.GaussianRefit(n=20, d=13, workflow="subsample"), rounds=8),
        "Categorical, replace": Case(
            jc.CategoricalRefit(n=10, probabilities="zipf:20", workflow="replace"), 0.7
        ),
        "Categorical, accumulate": Case(jc.CategoricalRefit(n=10, probabilities="zipf:20"), 0.7),
        "Regression": Case(jc.RegressionRefit(n=20, d=2), 0.7),
        "Poisson": _retrained(models.Poisson())._replace(alphas=1.0),
        "Exponential": _retrained(models.Exponential(), workflow="accumulate", source="all"),
        "Location": _retrained(models.Location("median"), filter=_within_two),
        "Empirical": _retrained(models.Empirical()),
        "KernelDensity": _retrained(models.KernelDensity(held_out=50)),
        "GaussianMixture": _retrained(models.GaussianMixture(iterations=3)),
        "NGram": _retrained(models.NGram(symbols=5)),
        "Logistic": _retrained(models.Logistic(held_out=50)),
        "Trained": _retrained(trained, natural=np.eye(3)),
    }


def agreeing_share(a: xr.Dataset, b: xr.Dataset) -> float:
    """The share of runs in which two sets of trajectories agree in every metric and round.

    They may differ by a thousandth of the metric's usual size, which is far below what other random
    numbers would give. Rounding can also tip a discrete outcome, and send a rare run elsewhere.
    """
    same = True
    for name in a:
        size = abs(b[name]) + abs(b[name]).mean("seed")
        close = abs(a[name] - b[name]) <= 1e-3 * size
        same &= close.all(set(close.dims) - {"alpha", "seed"})
    return float(np.mean(same))
