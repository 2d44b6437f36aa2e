"""The built-in models under the loop's other fields: exact values, and published formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import t as student
from support import LIMIT, worst_z

import jaxcollapse as jc

Gaussian, Categorical, Ridge = jc.models.Gaussian, jc.models.Categorical, jc.models.Ridge
expectation = jc.exact.refit_expectation
T = np.arange(1, 16)
LAW = np.array([0.4, 0.3, 0.2, 0.1])


class Shrink(jc.Part):
    covariance_factor: float = 0.8

    def __call__(self, params):
        return params._replace(covariance=self.covariance_factor * params.covariance)


def growing(t):
    return 4 + 2 * t


def kept_then(first, later):
    return lambda t: jnp.where(t == 1, first, later)


def agrees(loop, wrong, seeds=30_000, rounds=6):
    """Every metric with an exact value has it, and the main one rejects a near setting's."""
    result = jc.sweep(loop, rounds=rounds, seeds=seeds)
    known = [name[:-6] for name in result if name.endswith("_exact") and result[name].count()]
    assert np.isfinite(result[f"{known[0]}_exact"]).all()
    assert max(worst_z(result, name) for name in known) < LIMIT
    other = expectation(loop.replace(**wrong), known[0], result["t"].values)
    assert worst_z(result, known[0], other) > LIMIT


UNBIASED = Gaussian(estimator="unbiased")
FIXED = {"origins": "fixed"}


@pytest.mark.parametrize(
    "loop, wrong",
    [
        (jc.Retraining(UNBIASED, 1, growing, "replace", distort=Shrink()), {"n": 6}),
        (
            jc.Retraining(UNBIASED, 0.7, growing, schedule="ramp:3", **FIXED),
            {"workflow": "uniform"},
        ),
        (jc.Retraining(Categorical(LAW, True), 0.8, growing), {"workflow": "uniform"}),
        (jc.Retraining(Ridge(2, spectrum=[4, 1]), 0.6, lambda t: 8 + 6 * t), {"alpha": 0.7}),
        (jc.Retraining(Ridge(2), 0.5, 14, "replace", **FIXED), {"origins": "bernoulli"}),
    ],
)
@pytest.mark.slow
def test_direct_rounds_have_the_exact_values(loop, wrong):
    assert loop.prepare(6).direct is not None
    agrees(loop, wrong, seeds=60_000)


@pytest.mark.parametrize(
    "loop, wrong",
    [
        (
            jc.Retraining(UNBIASED, 0.8, growing, "replace", keep_first=True, distort=Shrink()),
            {"keep_first": False},
        ),
        (jc.Retraining(UNBIASED, 0.8, growing, "subsample", **FIXED), {"workflow": "accumulate"}),
        (jc.Retraining(Categorical(LAW, True), 1, 5, "replace", keep_first=True), {"alpha": 0.5}),
        (jc.Retraining(Ridge(16, sigma=0.5), 1, 4, "replace"), {"n": 5}),
        (jc.Retraining(Ridge(16, design="fixed"), 1, 4), {"workflow": "replace"}),
    ],
)
@pytest.mark.slow
def test_drawn_examples_have_the_exact_values(loop, wrong):
    assert loop.prepare(6).direct is None
    agrees(loop, wrong, seeds=1000 if isinstance(loop.model, Ridge) else 30_000)


def test_a_data_set_is_its_own_truth():
    from sklearn.datasets import load_diabetes, load_iris

    flowers, species = load_iris(return_X_y=True)
    weighted = jc.GaussianRefit(0.5, 6, natural=flowers, synthetic_weight=3, **FIXED)
    agrees(weighted, {"synthetic_weight": 2})
    loop = jc.Retraining(Categorical(), n=5, natural=species[30:]).prepare(2)
    np.testing.assert_allclose(loop.model.truth(), np.array([20, 50, 50]) / 120)

    x, y = load_diabetes(return_X_y=True)
    model = jc.Retraining(Ridge(10), n=50, natural=(x, y)).prepare(2).model
    best, other = np.linalg.lstsq(x, y)[0], np.full(10, 100.0)
    excess = np.mean((y - x @ other) ** 2) - np.mean((y - x @ best) ** 2)
    assert model.observe(other)["excess_risk"] == pytest.approx(excess, 1e-4)


@pytest.mark.any_jax
def test_growing_samples_have_the_published_errors():
    """Shumailov et al.'s sum of 1/n; Xu et al.'s MSE; Bakshi and Chakraborty's recursion."""
    sizes = 10.0 + 10 * T
    loop = jc.Retraining(UNBIASED, 1, lambda t: 10 + 10 * t, "replace")
    np.testing.assert_allclose(expectation(loop, "mse", T), np.cumsum(1 / sizes))

    fields = {"n": lambda t: 10 * t, "schedule": lambda t, alpha: 1 - 1 / t, "workflow": "replace"}
    error = 0.0
    for t in range(1, 11):
        error = (1 - LAW @ LAW) / (10 * t) + (1 - 1 / (10 * t)) * (1 - 1 / t) ** 2 * error
    diversity = expectation(jc.CategoricalRefit(probabilities=LAW, **fields), "diversity", 10)
    assert 1 - LAW @ LAW - diversity == pytest.approx(error)


@pytest.mark.any_jax
def test_a_biased_sampler_has_the_moments_of_the_mad_loop():
    natural, synthetic, m, v = 5, 20, 1 / 25, 1.0
    for _ in T[1:]:
        q = natural + synthetic * 0.8 * v
        m, v = (synthetic / 25) ** 2 * m + q / 25**2, q / 25 + natural * synthetic * m / (25 * 24)
    loop = jc.Retraining(UNBIASED, 0.8, 25, "replace", distort=Shrink(), **FIXED)
    assert [expectation(loop, name, 15) for name in ("mse", "fitted_variance")] == pytest.approx(
        [m, v]
    )


@pytest.mark.any_jax
def test_a_kept_natural_set_bounds_the_drift():
    """After Bertrand et al., and Seddik et al."""
    beta = 0.75**2 * (1 - 1 / 30)
    drift = 0.75**2 / 30 * (1 - beta ** (T - 1)) / (1 - beta)
    fields = {"n": kept_then(10, 30), "workflow": "replace", "keep_first": True}
    gaussian = jc.GaussianRefit(**fields)
    np.testing.assert_allclose(expectation(gaussian, "fitted_variance", T), 0.9 * (1 - drift))
    diversity = expectation(jc.CategoricalRefit(probabilities=LAW, **fields), "diversity", T)
    np.testing.assert_allclose(diversity, 0.9 * (1 - LAW @ LAW) * (1 - drift))


@pytest.mark.any_jax
def test_weighting_by_origin_is_best_at_the_golden_ratio():
    """After He, Xu and Cheng."""
    w, n = (5**0.5 - 1) / 2, 10**5
    loop = jc.GaussianRefit(0.5, 2 * n, "replace", synthetic_weight=(1 - w) / w, **FIXED)
    assert n * expectation(loop, "mse", 100) == pytest.approx(w, 1e-4)


@pytest.mark.any_jax
def test_minimum_norm_forgets_the_signal():
    """After Dohmatob, Feng and Kempe."""
    loop = jc.Retraining(Ridge(20, sigma=0.5), 1, 10, "replace")
    assert expectation(loop, "excess_risk", 4) == pytest.approx(1.458, abs=5e-4)


def test_functions_of_the_first_fit():
    """Shumailov et al.'s Wasserstein distance, and Xu et al.'s chance to beat round 1."""
    metrics = {
        "w2": lambda s: s.mean[0] ** 2 + (jnp.sqrt(s.covariance[0, 0]) - 1) ** 2,
        "better": lambda s: abs(s.params.mean[0]) < abs(s.first.mean[0]),
    }
    process = jc.GaussianRefit(1, lambda t: 1000 * t, "replace", estimator="unbiased")
    result = jc.sweep(process, with_first=True, rounds=5, seeds=50_000, metrics=metrics)
    n = 1000.0 * T[:5]
    factors = np.sqrt(2 / (n - 1)) * np.exp(gammaln(n / 2) - gammaln((n - 1) / 2))
    assert worst_z(result, "w2", np.cumsum(1 / n) + 2 - 2 * np.cumprod(factors)) < LIMIT
    chance = np.where(n > 1000, student.cdf(-np.sqrt(np.cumsum(1000 / n) - 1) / 2, 1), 0)
    assert worst_z(result, "better", chance) < LIMIT < worst_z(result, "better", 1.1 * chance)


@pytest.mark.slow
def test_a_cut_tail_is_lost():
    """After Dohmatob et al.: round 2 trains on 10 natural examples, and 90 from the law's head."""
    p = np.arange(1.0, 41) ** -1.5 / np.sum(np.arange(1.0, 41) ** -1.5)
    head = np.where(np.arange(40) < 10, p, 0) / p[:10].sum()
    loop = jc.Retraining(Categorical(p, True), 0.9, 100, "replace", **FIXED)
    result = jc.sweep(loop, distort=lambda _: jnp.array(head), rounds=2, seeds=4000)
    unseen = np.array([p @ (1 - p) ** 100, p @ ((1 - head) ** 90 * (1 - p) ** 10)])
    assert worst_z(result, "unseen", unseen) < LIMIT < worst_z(result, "unseen", 1.03 * unseen)


def test_a_ridge_has_a_gradient_in_its_penalty():
    def risk(penalty):
        loop = jc.Retraining(Ridge(2, penalty), n=10, workflow="replace")
        return jc.rollout(loop, rounds=2)["excess_risk"][-1]

    both = jax.jit(jax.value_and_grad(risk))
    np.testing.assert_allclose(both(0.3)[1], (both(0.31)[0] - both(0.29)[0]) / 0.02, 0.01)


@pytest.mark.parametrize("penalty, rows", [(0.0, 3), (0.0, 30), (0.3, 3), (0.3, 30)])
def test_ridge_fits_as_scikit_learn_does(penalty, rows):
    from sklearn import linear_model

    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(30, 5)), rng.normal(size=30), rng.random(30) * (np.arange(30) < rows)
    w /= w.sum()
    theirs = linear_model.Ridge(penalty) if penalty else linear_model.LinearRegression()
    theirs = theirs.set_params(fit_intercept=False).fit(x, y, sample_weight=w)
    ours = Ridge(5, penalty).fit((x, y), w, None, None)
    np.testing.assert_allclose(ours, theirs.coef_, 1e-4, 1e-5)
