"""Seeded properties at the corners of the documented limits, under the default precision."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import LIMIT, worst_z

import jaxcollapse as jc

ALPHAS = st.sampled_from([0, 1e-9, 0.5, 1 - 1e-7, 1 - 1e-9, 1]) | st.floats(0, 1)


@pytest.mark.slow
@settings(max_examples=20)
@given(
    alpha=ALPHAS,
    weighting=st.sampled_from(["uniform", "anchored", "optimal", "first", "last", "ema:1e-8"]),
    covariance=st.sampled_from([1e-24, 1, 1e24]),
    mu=st.sampled_from([0, -1e30]),
)
@example(alpha=0, weighting="uniform", covariance=1e-24, mu=0)
@example(alpha=1, weighting="last", covariance=1e24, mu=0)
def test_the_largest_pool_at_every_scale(alpha, weighting, covariance, mu):
    process = jc.MeanEstimation(alpha, weighting, mu=mu, covariance=covariance, n=10**9)
    result = jc.sweep(process, origins="fixed", rounds=3000, seeds=2000, record=[1, 2, 40, 3000])
    assert worst_z(result, "mse") < LIMIT < worst_z(result, "mse", 1.3 * result["mse_exact"])


@pytest.mark.slow
def test_updates_too_small_for_float32_still_pull_the_estimate_back():
    """Each run's error shrinks by a known factor, to which the noise adds almost nothing."""
    process = jc.MeanEstimation(0, "ema:1e-9")
    mse = jc.trajectories(process, rounds=2 * 10**6, seeds=32, record=[1, 2 * 10**6])["mse"]
    assert np.median(np.log(mse[1] / mse[0])) == pytest.approx(-4e-3, rel=0.01)


def test_which_settings_need_float64():
    def needs(rounds, alpha=0.5, **fields):
        return jc.MeanEstimation(alpha, **fields).needs_float64(rounds)

    assert needs(10**8) and not needs(10**7)
    assert needs(100, 1 - 1e-7, schedule="onset:5") and not needs(100, 1 - 1e-7)
    assert needs(100, 1 - 1e-7, weighting="window:3") and not needs(100, 1, weighting="window:3")


def test_an_estimator_at_a_large_mean_gets_float64():
    class Average(jc.weightings.Estimator):
        def update(self, estimate, memory, x, t, alpha):
            return estimate + (x - estimate) / t, memory

    result = jc.sweep(jc.MeanEstimation(0.3, Average(), mu=1e8), rounds=30, seeds=4000)
    assert worst_z(result, "mse", jc.exact.uniform_variance(0.3, result["t"])) < LIMIT
