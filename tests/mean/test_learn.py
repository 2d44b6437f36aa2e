import numpy as np
import optax
import pytest
from support import LIMIT, worst_z

import jaxcollapse as jc

RANGE = np.linspace(0.5, 0.9, 161)


def ratios(weighting, alpha=RANGE, t=200):
    return jc.exact.variance(weighting, alpha, t) / jc.exact.optimal_variance(alpha, t)


@pytest.mark.parametrize("alpha", [0, 0.3, 0.8, 0.97, 1])
def test_with_alpha_known_descent_finds_the_optimum(alpha):
    assert 1 - 1e-12 < ratios(jc.learn_weighting(alpha, 200), alpha) < 1.001


@pytest.mark.slow
def test_a_range_of_alphas():
    worst, mean = (jc.learn_weighting((0.5, 0.9), 200, objective=o) for o in ("worst", "mean"))
    assert ratios(worst).max() < 1.14 < min(ratios(f"optimal:{a}").max() for a in RANGE[::8])
    assert ratios(mean).mean() < ratios(worst).mean()
    result = jc.sweep(
        jc.MeanEstimation(weighting=worst), alpha=[0.5, 0.9], rounds=200, seeds=50_000
    )
    assert worst_z(result, "mse") < LIMIT
    assert worst_z(result, "mse", jc.exact.optimal_variance([[0.5], [0.9]], result["t"])) > LIMIT


def test_every_round_a_schedule_and_another_optimiser():
    learned = jc.learn_weighting(
        0.8, 50, every_round=True, schedule="ramp:9", optimizer=optax.adam(0.03)
    )
    found, best = (
        jc.exact.variance(w, 0.8, range(1, 51), schedule="ramp:9") for w in (learned, "optimal")
    )
    np.testing.assert_allclose(found, best, rtol=1e-3)
