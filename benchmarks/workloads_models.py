"""The suite ``models``: ``jc.Retraining`` under ``replace``, with every round recorded."""

from collections.abc import Iterator
from typing import Any

import baselines_models as b
import jax
import jax.numpy as jnp
import optax
from sklearn.datasets import load_digits

import jaxcollapse as jc
from jaxcollapse.models.laws import alias_table


def _layers(key: jax.Array) -> list[jax.Array]:
    first, second = jax.random.split(key)
    inner, outer = jax.random.normal(first, (32, 64)), jax.random.normal(second, (10, 32))
    return [inner / 64**0.5, jnp.zeros((32, 1)), outer / 32**0.5, jnp.zeros((10, 1))]


def _logits(params: list[jax.Array], x: jax.Array) -> jax.Array:
    """Over (class, example)."""
    return params[2] @ jax.nn.relu(params[0] @ x.T + params[1]) + params[3]


def _loss(params: list[jax.Array], examples: Any) -> jax.Array:
    x, y = examples
    return -jnp.sum(jax.nn.log_softmax(_logits(params, x), 0) * jax.nn.one_hot(y, 10, axis=0), 0)


def _label(params: list[jax.Array], x: jax.Array, rng: jc.Rng) -> jax.Array:
    return rng.categorical(jax.nn.softmax(_logits(params, x), 0).T)


def cases() -> Iterator[tuple]:
    """A name, a command's model, the fields, our seeds and a baseline's, and the baselines."""
    yield (
        "`GaussianMixture`, 2 components, 10 steps, n = 100",
        "gaussian-mixture:2:10",
        {"model": jc.models.GaussianMixture(2, 10), "n": 100},
        (1000, 256),
        {"NumPy": (b.mixture_numpy, 100, 10), "scikit-learn": (b.mixture_sklearn, 100, 10)},
    )
    model = jc.models.KernelDensity(0.3, d=2)
    rest = 100, 0.3, jc.Retraining(model, n=100, workflow="replace").prepare(1).model.law.held_out
    yield (
        "`KernelDensity`, d = 2, 500 held out, n = 100",
        "kernel-density:0.3:2",
        {"model": model, "n": 100},
        (1000, 32),
        {
            "NumPy": (b.kernel_density_numpy, *rest),
            "scikit-learn": (b.kernel_density_sklearn, *rest),
        },
    )
    yield (
        "`Logistic`, d = 5, n = 200",
        "logistic:5",
        {"model": jc.models.Logistic(5), "n": 200},
        (1000, 256),
        {"Numba": (b.logistic_numba, 200, 5), "scikit-learn": (b.logistic_sklearn, 200, 5)},
    )
    x, y = load_digits(return_X_y=True)
    data, test = (x[300:] / 16, y[300:]), (x[:300] / 16, y[:300])
    options = {"init": _layers, "labeller": _label, "steps": 20, "held_out": test}
    yield (
        "`Trained`, a 64-32-10 network, 20 steps, n = 128",
        "",
        {"model": jc.models.Trained(_loss, optax.sgd(0.3), **options), "n": 128, "natural": data},
        (16, 16),
        {"NumPy": (b.network_numpy, 128, 20, 0.3, data, test)},
    )
    model = jc.models.NGram(2, 27)
    yield (
        "`NGram`, 27 letters, order 2, n = 2,000",
        "ngram:2:27",
        {"model": model, "n": 2000},
        (1000, 256),
        {"Numba": (b.ngram_numba, 2000, alias_table(model.truth().ravel()))},
    )
    yield (
        "`Location`, median, n = 101",
        "location:median",
        {"model": jc.models.Location("median"), "n": 101},
        (1000, 1024),
        {"NumPy": (b.median_numpy, 101)},
    )
