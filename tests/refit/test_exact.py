"""The recursions against the literature's closed forms, and against their own invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma

import jaxcollapse as jc
from jaxcollapse.experiments.refit.expectation import refit_expectation

pytestmark = pytest.mark.any_jax

T = np.array([1, 2, 100, 40_000])
K = np.arange(1.0, T[-1] + 1)
WORKFLOWS = ["replace", "accumulate", "subsample", "optimal", "anchored", "first", "ema:0.2"]


def exact(process, t=T):
    return process.prepare(int(t[-1])).exact(t)


def test_the_published_values():
    replace, accumulate = (exact(jc.GaussianRefit(n=10, workflow=w)) for w in WORKFLOWS[:2])
    np.testing.assert_allclose(replace["fitted_variance"], 0.9**T, 1e-12)
    np.testing.assert_allclose(replace["log_fitted_variance"], T * (digamma(4.5) - np.log(5)))
    product = np.cumprod(1 - 1 / (10 * K**2))[T - 1]
    np.testing.assert_allclose(accumulate["fitted_variance"], product, 1e-10)
    np.testing.assert_allclose(accumulate["mse"], 1 - product, 1e-10)

    risks = [
        exact(jc.RegressionRefit(1, 100, w, d=10, sigma=2))["excess_risk"] for w in WORKFLOWS[:2]
    ]
    np.testing.assert_allclose(risks, np.array([T, np.cumsum(K**-2)[T - 1]]) * 40 / 89)
    diversity = exact(jc.CategoricalRefit(1, 1000, "replace", [0.5, 0.5]))["diversity"]
    np.testing.assert_allclose(diversity, 0.999**T / 2, 1e-9)


def test_expectations_follow_the_shape_of_the_rounds():
    process, t = jc.GaussianRefit(n=10, workflow="replace"), np.array([[5, 1], [5, 2]])
    np.testing.assert_allclose(refit_expectation(process, "fitted_variance", t), 0.9**t)
    with pytest.raises(ValueError, match="metric must be one of mse"):
        refit_expectation(process, "variance", 3)


def test_a_gain_function_has_the_values_of_its_name():
    named, own = (
        exact(jc.GaussianRefit(n=3, workflow=w, estimator="unbiased"))
        for w in ("accumulate", lambda t, alpha: 1 / t)
    )
    np.testing.assert_allclose(list(own.values()), list(named.values()))
    named, own = (exact(jc.GaussianRefit(n=2, workflow=w)) for w in ("replace", lambda t, a: 1))
    np.testing.assert_allclose(own["log_fitted_variance"], named["log_fitted_variance"], 1e-9)


@given(st.floats(0, 1), st.integers(2, 10**4), st.sampled_from(WORKFLOWS))
def test_maximum_likelihood_keeps_the_second_moment(alpha, n, workflow):
    values = exact(jc.GaussianRefit(alpha, n, workflow), T[:3])
    np.testing.assert_allclose(values["mse"] + values["fitted_variance"], 1, 1e-10)


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_the_unbiased_fit_is_unbiased_on_natural_data(workflow):
    values = exact(jc.GaussianRefit(0, 3, workflow, estimator="unbiased"))
    np.testing.assert_allclose(values["fitted_variance"], 1, 1e-9)
