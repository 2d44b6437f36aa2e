"""The mean when synthetic examples come from older estimates."""

import numpy as np
import pytest
from support import LIMIT, worst_z

import jaxcollapse as jc

pytestmark = pytest.mark.any_jax

ROUNDS = np.arange(1, 13)


def loop(source, alpha, gain, n, origins, runs=100_000):
    """Example by example, in NumPy: the mean squared error in each round, and its error."""
    random = np.random.default_rng(0)
    fits = np.zeros((len(ROUNDS), runs))
    fits[0] = random.normal(size=(runs, n)).mean(1)
    name, _, depth = source.partition(":")
    for t in ROUNDS[:-1]:
        oldest = max(t - int(depth or t), 0)
        chosen = random.integers(oldest, oldest + 1 if name == "lag" else t, (runs, n))
        chance = (np.arange(n) + 0.5) / n if origins == "fixed" else random.random((runs, n))
        x = (chance < alpha) * fits[chosen, np.arange(runs)[:, None]] + random.normal(
            size=(runs, n)
        )
        fits[t] = fits[t - 1] + gain(t + 1, alpha) * (x.mean(1) - fits[t - 1])
    return (fits**2).mean(1), (fits**2).std(1) / runs**0.5


@pytest.mark.parametrize("source", ["all", "lag:3", "recent:3"])
@pytest.mark.parametrize(
    "origins, gain", [("bernoulli", lambda t, a: 0.8), ("fixed", lambda t, a: 1 / t)]
)
def test_exact_values_match_a_plain_loop(source, origins, gain):
    estimate, se = loop(source, 2 / 3, gain, 3, origins)

    def worst(source):
        exact = jc.exact.variance(gain, 2 / 3, ROUNDS, source=source, n=3, origins=origins)
        return np.abs((estimate - exact) / se).max()

    assert worst(source) < LIMIT < worst("latest")


def test_a_deep_ring_is_all_fits_and_goes_on_past_a_stretch():
    t = [1, 2, 40]
    found = [jc.exact.variance("uniform", 0.7, t, source=s, n=5) for s in ("recent:50", "all")]
    np.testing.assert_allclose(*found, rtol=1e-12)
    late = jc.exact.variance("uniform", 0.8, [10**4, 10**5], source="lag:3")
    assert np.diff(np.log10(late)) == pytest.approx(
        jc.exact.source_exponent("lag:3", 0.8), abs=2e-3
    )


def test_under_all_the_phase_changes_at_one_quarter():
    t, alpha = np.array([10**5, 10**6]), np.array([[0.05], [0.25], [0.45], [0.8]])
    v = jc.exact.variance("uniform", alpha, t, source="all")
    slopes = np.diff(np.log10(v))
    np.testing.assert_allclose(slopes[2:], 2 * np.sqrt(alpha[2:]) - 2, atol=0.01)
    np.testing.assert_allclose(slopes[2:], jc.exact.source_exponent("all", alpha[2:]), atol=0.01)
    assert v[0, 1] * t[1] == pytest.approx(0.9 / 0.8, rel=1e-3)  # (1 - 2a) / (1 - 4a)
    assert np.diff(v[1] * t) == pytest.approx(np.log(10) / 4, rel=1e-3)


def test_a_gaussian_refit_has_exact_values_under_all():
    process = jc.Retraining(jc.models.Gaussian(), 0.8, 3, "replace", source="all")
    result = jc.sweep(process, rounds=12, seeds=50_000)
    assert result["mse_exact"].notnull().all()
    assert max(worst_z(result, "mse"), worst_z(result, "fitted_variance")) < LIMIT
    known_variance = jc.exact.variance("last", 0.8, result["t"], source="all", n=3)
    assert worst_z(result, "mse", known_variance) > LIMIT
