"""Variants of the loop's parts run as they are written, and its small tools are right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxcollapse as jc
from jaxcollapse.loop import recurrence, store, weightings
from jaxcollapse.loop.contamination import Contamination, on_host

W = jc.weightings
BUILT_IN = [
    *(W.Uniform(), W.Anchored(), W.Optimal(), W.First(), W.Last(), W.Ema(0.5), W.Window(2)),
    *(W.Gain(lambda t, alpha: 1 / t), W.GainTable([1, 0.5, 0.5]), W.Matrix(np.eye(3))),
]


def estimates(weighting):
    """Its estimates from the data 1, 2, 4, as a prepared weighting gives them."""
    prepared = weightings.prepare(weighting, Contamination.build(0.5), 3)
    estimate, memory = prepared.start(jnp.float32(1))
    second, memory = prepared.update(estimate, memory, jnp.float32(2), jnp.float32(2), 0.5)
    third, _ = prepared.update(second, memory, jnp.float32(4), jnp.float32(3), 0.5)
    return prepared, np.array([estimate, second, third])


@pytest.mark.parametrize("weighting", BUILT_IN, ids=lambda w: type(w).__name__)
def test_a_weighting_that_overrides_a_method_is_run_with_it(weighting):
    base = type(weighting)

    class Doubles(base):
        def start(self, x):
            return super().start(2 * x)

        def update(self, estimate, memory, x, t, alpha):
            return super().update(estimate, memory, 2 * x, t, alpha)

    class Starts(base):
        def start(self, x):
            return x + 1, super().start(x)[1]

    fields = jc.parts.settings(weighting)
    prepared, doubled = estimates(Doubles(**fields))
    np.testing.assert_allclose(doubled, 2 * estimates(weighting)[1])
    assert not prepared.linear and not prepared.equivariant
    prepared, started = estimates(Starts(**fields))
    assert started[0] == 2 and not isinstance(prepared, W.OneStep | W.Window | W.Matrix)


def test_other_gains_still_make_a_one_step_weighting():
    class Halved(W.Uniform):
        def gains(self, memory, t, wanted):
            gains, memory = super().gains(memory, t, wanted)
            return gains / 2, memory

    prepared, found = estimates(Halved())
    assert isinstance(prepared, W.OneStep)
    np.testing.assert_allclose(found, [1, 1.25, 1.25 + 2.75 / 6], 1e-6)


def test_a_refit_with_its_own_update_runs_it():
    class Frozen(jc.CategoricalRefit):
        def update(self, fit, gain, rng):
            return fit

    result = jc.sweep(Frozen(n=20, workflow="replace", probabilities="zipf:9"), rounds=9, seeds=64)
    assert np.ptp(result["diversity"].values) == 0 and "diversity_exact" not in result


def test_a_model_with_its_own_fit_loses_what_was_derived_for_the_old_one():
    class Centred(jc.models.Gaussian):
        def fit(self, examples, weights, previous, rng):
            return super().fit(examples, weights, previous, rng)._replace(mean=jnp.ones(1))

    result = jc.sweep(jc.Retraining(Centred(), n=5), rounds=3, seeds=32)
    assert (result["mse"] == 1).all() and "mse_exact" not in result


def test_a_schedule_is_evaluated_in_float64_even_inside_jit():
    def inside(x):
        values = on_host("schedule", lambda t, a: jnp.exp(-t) * a, np.arange(3.0), 0.1)
        np.testing.assert_allclose(values, 0.1 * np.exp(-np.arange(3.0)), 1e-14)
        return x

    jax.eval_shape(inside, 1.0)


@settings(max_examples=20, deadline=None)
@given(st.sampled_from([50, 5000]), st.integers(0, 2**32), st.integers(-15, 15))
def test_a_tally_is_a_bincount(size, seed, exponent):
    rng = np.random.default_rng(seed)
    places, values = rng.integers(0, 40, size), rng.random(size) ** 20 * 10.0**exponent
    values = np.where(places == 7, 0, np.maximum(values, 1e-30))
    found, wanted = (
        jax.jit(store.tally, static_argnums=2)(places, values, 41),
        np.bincount(places, values, 41),
    )
    np.testing.assert_allclose(found, wanted, 1e-5, 1e-7 * wanted.sum())
    assert ((found > 0) == (wanted > 0)).all()


def test_a_recurrence_is_its_loop():
    def terms(t):
        return [[1 - 1 / t, 0.1], [1 / t**2, 0.5]], [1 / t, 1]

    x, wanted = np.array([1.0, 2.0]), {}
    for t in range(2, 20_001):
        matrix, constant = terms(t)
        wanted[t] = x = np.array(matrix) @ x + constant
    rounds = np.array([2, 16_385, 16_386, 20_000])
    np.testing.assert_allclose(
        recurrence.solve(rounds, [1, 2], terms).T, [wanted[t] for t in rounds]
    )
