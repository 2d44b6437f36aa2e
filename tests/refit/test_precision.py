"""Right numbers out to the documented limits, where float32's rounding would show."""

import numpy as np
import pytest
from support import LIMIT, worst_z

import jaxcollapse as jc


@pytest.mark.slow
def test_an_average_keeps_moving_at_a_billion_examples_a_round():
    process = jc.CategoricalRefit(alpha=0, n=10**9, probabilities=[0.3, 0.7])
    result = jc.sweep(process, rounds=10_000, seeds=64, record=[3000, 10_000])
    assert result["total_variation_exact"][-1] == pytest.approx(1.16e-7, 5e-3)
    assert worst_z(result, "total_variation") < LIMIT < worst_z(result, "total_variation", 3.6e-7)


@pytest.mark.slow
def test_so_does_a_fitted_variance():
    metrics = {"square": lambda state: (state.covariance[0, 0] - 1) ** 2}
    process = jc.GaussianRefit(alpha=0, n=10**9)
    result = jc.sweep(process, rounds=10_000, seeds=256, record=[10_000], metrics=metrics)
    assert worst_z(result, "square", 2e-13) < LIMIT < worst_z(result, "square", 6e-13)


@pytest.mark.slow
def test_a_nearly_certain_symbol_leaves_some_diversity():
    process = jc.CategoricalRefit(n=10**8, probabilities=[1 - 1e-8, 1e-8])
    result = jc.sweep(process, rounds=1, seeds=4000)
    assert worst_z(result, "diversity", 2e-8) < LIMIT < worst_z(result, "diversity", 1.7e-8)


@pytest.mark.slow
def test_a_tiny_drift_in_the_variance_is_not_rounding():
    result = jc.sweep(jc.GaussianRefit(n=10**9, workflow="replace"), rounds=1000, seeds=100_000)
    assert result["log_fitted_variance_exact"][-1] == pytest.approx(-2e-6, 1e-4)
    assert worst_z(result, "log_fitted_variance") < LIMIT
    assert worst_z(result, "log_fitted_variance", 9e-5 * result["t"] / 1000) > LIMIT


def corners(count):
    """Seeded picks among the extremes, and the largest sizes that still run in float32."""
    rng = np.random.default_rng(11)
    sizes = [(4, 3000), (1000, 30_000), (10**5, 1000), (10**6, 100), (10**9, 3000)]
    for index in range(count):
        n, rounds = sizes[index % len(sizes)]
        alpha = [[0, 1e-9, 0.5], [1], [1 - 1e-9, 0.999]][rng.integers(3)]
        workflow = ["replace", "accumulate"][rng.integers(2)]
        if index % 3 == 0:
            scale = [1e-24, 1e24][rng.integers(2)]
            process = jc.GaussianRefit(n=max(n, 1000), mu=1e30, covariance=scale)
        elif index % 3 == 1:
            rare = [1e-12, 2e-3, 0.5][rng.integers(3)] if n > 4 else 0.3
            process = jc.CategoricalRefit(n=n, probabilities=[1 - rare, rare])
            rounds = min(rounds, 1000)
        else:
            sigma = [1e-12, 1e12][rng.integers(2)]
            process = jc.RegressionRefit(n=max(n, 20), d=1, design="fresh", sigma=sigma)
        name = f"{type(process).__name__}-{n}-{workflow}-{alpha[0]}"
        yield pytest.param(process.replace(workflow=workflow), alpha, rounds, id=name)


@pytest.mark.slow
@pytest.mark.parametrize("process, alpha, rounds", [*corners(5)])
def test_every_exact_value_holds_at_the_limits(process, alpha, rounds):
    result = jc.sweep(process, alpha=alpha, rounds=rounds, seeds=512, record=[1, 30, rounds])
    for name in result:
        if name.endswith("_exact"):
            assert worst_z(result, name.removesuffix("_exact")) < LIMIT, name
