"""Seeded properties at the corners of the documented limits, under the default precision."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import LIMIT, worst_z

import jaxcollapse as jc

ALPHAS = st.sampled_from([0, 1e-9, 0.3, 0.8, 0.999, 1]) | st.floats(0.6, 0.999)


@pytest.mark.slow
@settings(max_examples=3)
@given(alpha=ALPHAS, examples=st.sampled_from([0.1, 1, 3]))
@example(alpha=0.8, examples=1)
def test_three_points_with_the_most_examples(alpha, examples):
    n = 10**8
    process = jc.RecursiveLearning(alpha, n, jc.problems.ThreePoint(examples / n))
    result = jc.sweep(process, rounds=10**9, seeds=20_000, record=[0, 1, 2, 100, 10**9])
    assert worst_z(result, "error") < LIMIT


@pytest.mark.slow
@settings(max_examples=3)
@given(theta=st.sampled_from([0, 1e-9, 1e-7, 0.3, 1 - 1e-7, 1]))
def test_thresholds_with_the_most_examples_and_rounds(theta):
    process = jc.RecursiveLearning(0, 10**7, jc.problems.Threshold(theta))
    result = jc.sweep(process, rounds=10**9, seeds=1000, record=[0, 1, 1000, 10**9])
    assert worst_z(result, "error") < LIMIT < worst_z(result, "error", 1.3 * result["error_exact"])


def test_a_natural_fraction_that_float32_would_round():
    class Watcher(jc.learners.Learner):
        """Deploys all zeros, and releases all ones if the last round contradicted that."""

        def start(self, batch, space, rng):
            return space.constant(False), False

        def update(self, model, memory, batch, t, space, rng):
            return model, (batch.y * batch.count).any()

        def release(self, model, memory, space):
            return space.constant(memory)

    process = jc.RecursiveLearning(1 - 2e-8, 10**8, jc.problems.Finite([[1]], truth=0), Watcher())
    result = jc.sweep(process, rounds=1, seeds=2000, record=[1])
    assert worst_z(result, "error", np.exp(-2)) < LIMIT


@pytest.mark.slow
def test_more_examples_than_an_int32_counts():
    """A model that stays wrong at one rare point defers nearly all of 1e11 examples."""
    process = jc.RecursiveLearning(1, 100, jc.problems.Singletons(1, 1e-10))
    result = jc.sweep(process, rounds=10**9, seeds=32, record=[0, 10**9])
    np.testing.assert_allclose(result["error"], 1e-10, rtol=1e-5)


def test_a_learner_that_float32_cannot_serve_gets_float64():
    class Own(jc.learners.Learner):
        pass

    process = jc.RecursiveLearning(0.8, 1000, "threshold", Own())
    assert process.needs_float64(10**4) and not process.needs_float64(100)
    assert not process.replace(learner="final-round").needs_float64(10**5)
