"""Exact values and guides against simulation, each with a wrong variant that it rejects."""

import jax
import numpy as np
import optax
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.datasets import load_iris
from support import LIMIT, worst_z, worst_z_between

import jaxcollapse as jc

pytestmark = pytest.mark.any_jax
models, IRIS = jc.models, load_iris().data


def sweep(model, workflow="replace", natural=None, rounds=8, seeds=20_000, **fields):
    loop = jc.Retraining(model, n=10, workflow=workflow, natural=natural)
    return jc.sweep(loop, rounds=rounds, seeds=seeds, record="all", **fields)


def check(result, *metrics):
    """Every round has an exact value that fits, where that of the round before does not."""
    for metric in metrics:
        exact = result[f"{metric}_exact"]
        assert exact.notnull().all()
        assert worst_z(result, metric) < LIMIT < worst_z(result, metric, exact.shift(t=1))


@pytest.mark.parametrize(("workflow", "alpha"), [("replace", 1), ("accumulate", 0.7)])
def test_poisson(workflow, alpha):
    check(sweep(models.Poisson(), workflow, alpha=alpha, rate=[0.05, 0.5]), "mse", "alive")


@pytest.mark.parametrize(
    "fields", [{"workflow": "accumulate"}, {"workflow": "subsample"}, {"keep_first": True}]
)
def test_exponential_error_feeds_its_own_variance(fields):
    result = sweep(models.Exponential(3), alpha=0.9, n=4, seeds=400_000, **fields)
    check(result, "relative_mse")
    known = jc.Retraining(models.Location(), 0.9, 4, **{"workflow": "replace"} | fields)
    wrong = jc.exact.refit_expectation(known, "mse", result["t"])
    assert worst_z(result, "relative_mse", wrong) > LIMIT


def test_a_mean_from_older_fits():
    check(sweep(models.Location(sigma=2, noise="laplace"), alpha=0.9, source="all"), "mse")


def test_only_the_moments_that_were_derived_are_claimed_for_older_fits():
    for model, metric in [(models.KernelDensity(), "mse"), (models.Exponential(), "relative_mse")]:
        loop = jc.Retraining(model, n=10, workflow="replace", source="all")
        assert np.isnan(jc.exact.refit_expectation(loop, metric, 5))


def test_a_median_takes_a_random_walk():
    result = sweep(models.Location("median", mu=3, sigma=2), n=11, seeds=200_000)
    check(result, "mse")
    assert worst_z(result, "mse", result["mse_asymptotic"]) > LIMIT


@pytest.mark.parametrize("n", [5, 101])
def test_the_variance_of_a_median_by_quadrature(n):
    beta = stats.beta((n + 1) / 2, (n + 1) / 2)
    laws = {"normal": stats.norm, "laplace": stats.laplace(0, 0.5**0.5), "cauchy": stats.cauchy}
    for noise, law in laws.items():
        wanted = 2 * integrate.quad(lambda u, law=law: law.ppf(u) ** 2 * beta.pdf(u), 0, 0.5)[0]
        loop = jc.Retraining(models.Location("median", noise=noise), n=n)
        assert_allclose(jc.exact.refit_expectation(loop, "mse", 1), wanted, rtol=1e-6)


class PlainLocation(models.Location):
    def shortcut(self, loop):
        return None


def test_the_median_shortcut_matches_drawing_every_example():
    fields = {"alpha": [0.5, 0.9], "seeds": 100_000}
    fast = sweep(models.Location("median"), **fields)
    plain = sweep(PlainLocation("median"), key=1, **fields)
    assert worst_z_between(fast, plain, "mse") < LIMIT < worst_z(plain, "mse", fast.mse_asymptotic)


def test_the_median_guide_holds_for_large_n():
    result = sweep(models.Location("median"), "accumulate", alpha=0.8, n=201, rounds=4, seeds=4000)
    guide = result["mse_asymptotic"]
    assert worst_z(result, "mse", guide) < LIMIT < worst_z(result, "mse", guide * 2 / np.pi)


def test_empirical():
    fields = {"workflow": "accumulate", "alpha": 0.8, "origins": "fixed"}
    check(sweep(models.Empirical([-2, 1]), **fields), "cramer_von_mises")
    check(sweep(models.Empirical(), natural=IRIS[:, 2], seeds=5000), "cramer_von_mises")


@pytest.mark.parametrize(
    "fields",
    [{"workflow": "subsample", "natural": IRIS[:, :2]}, {"keep_first": True, "d": 2, "alpha": 0.7}],
)
def test_kernel_density_adds_its_bandwidth_each_round(fields):
    result = sweep(models.KernelDensity(held_out=4), bandwidth=[0.5, 1], rounds=5, **fields)
    check(result, "mse", "fitted_variance")


def test_kernel_density_second_moments_in_closed_form():
    t = np.arange(1, 30)
    for workflow, growth in [("replace", t), ("accumulate", np.cumsum(1 / t))]:
        loop = jc.Retraining(models.KernelDensity(0.5), n=10, workflow=workflow)
        total = sum(jc.exact.refit_expectation(loop, m, t) for m in ("mse", "fitted_variance"))
        assert_allclose(total, 1 + growth / 4)


@pytest.mark.slow
def test_a_mixture_keeps_a_gaussians_moments_until_it_collapses_to_its_floor():
    result = sweep(models.GaussianMixture(3, 3, d=2, held_out=4), rounds=400, seeds=2000)
    check(result.sel(t=slice(1, 8)), "mse", "fitted_variance")
    assert all(np.isfinite(result[m]).all() for m in ("l2_distance", "nll", "smallest_weight"))
    assert result["fitted_variance"][-1] < 1e-4


@pytest.mark.slow
def test_logistic_regression_follows_the_mean_for_large_n():
    fields = {"alpha": [0.5, 0.99], "n": 1000, "rounds": 4, "seeds": 2000}
    result = sweep(models.Logistic(2, coefficients=[1.5, 0]), **fields)
    guide = result["mse_asymptotic"]
    assert worst_z(result, "mse", guide) < LIMIT < worst_z(result, "mse", guide.shift(t=1))


class PlainNGram(models.NGram):
    def shortcut(self, loop):
        return None


@pytest.mark.parametrize("model", [models.NGram(2, 3), PlainNGram(2, 3)])
def test_ngrams_are_categorical_with_or_without_the_shortcut(model):
    check(sweep(model, alpha=0.9), "diversity", "support", "total_variation", "unseen")


def test_one_step_of_descent_is_a_moving_average_and_has_a_gradient():
    model = models.Trained(
        lambda mean, x: (x - mean) ** 2 / 2,
        optax.sgd,
        init=lambda key: jax.random.normal(key),
        sampler=lambda mean, n, rng: mean + rng.normal(n),
        steps=1,
        measure=lambda mean, test: {"mse": mean**2},
    )
    rates = xr.DataArray([0.2, 0.7], dims="learning_rate")
    result = sweep(model, natural=lambda n, rng: rng.normal(n), learning_rate=rates.values)
    wanted = (1 - rates) ** 2 + result["t"] * rates**2 / 10
    assert worst_z(result, "mse", wanted) < LIMIT < worst_z(result, "mse", wanted.shift(t=1))

    @jax.jit
    @jax.value_and_grad
    def last(rate):
        loop = jc.Retraining(model.replace(learning_rate=rate), n=10, natural=np.arange(3.0))
        return jc.rollout(loop, rounds=3)["mse"][-1]

    assert_allclose(last(0.5)[1], (last(0.51)[0] - last(0.49)[0]) / 0.02, rtol=0.01)
