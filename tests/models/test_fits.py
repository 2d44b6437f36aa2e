"""Each fit and metric against scikit-learn or SciPy on the same data, and in degenerate corners.

Whole weights stand for repeated rows, and 0 for a row that is absent.
"""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn import datasets, linear_model, mixture, neighbors
from support import LIMIT

import jaxcollapse as jc
from jaxcollapse.models.gaussian_mixture import Mixture

models = jc.models


def prepared(model, **fields):
    return jc.Retraining(model, n=10, workflow="replace", **fields).prepare(2).model


def fitter(model):
    fit = jax.jit(lambda x, w, previous: model.fit(x, w / w.sum(), previous, None))
    return lambda x, w, previous=None: jax.device_get(fit(x, w * 1.0, previous))


def test_location_estimators_match_scipy_with_ties_signs_and_weights():
    rng = np.random.default_rng(0)
    median, trimmed = fitter(models.Location("median")), fitter(models.Location("trimmed", 0.2))
    quantile = jax.jit(models.quantile)
    for case in range(300):
        x = (rng.normal(size=12).round(case % 3) * 10.0 ** rng.integers(-20, 20)).astype(np.float32)
        counts = rng.multinomial(rng.choice([1, 5, 10, 20, 25]), np.full(12, 1 / 12))
        rows, level = np.repeat(x, counts), rng.choice([0, 0.1, 0.3, 0.77, 1])
        assert_allclose(median(x, counts), np.median(rows), rtol=1e-6)
        wanted = np.quantile(rows, level, method="averaged_inverted_cdf")
        assert_allclose(quantile(x, counts / counts.sum(), level), wanted, rtol=1e-6)
        if len(rows) > 1:
            wanted = stats.trim_mean(rows, 0.2)
            assert_allclose(trimmed(x, counts), wanted, atol=2e-6 * abs(x).max())


def test_the_median_of_many_is_exact():
    x = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
    assert_allclose(fitter(models.Location("median"))(x, np.ones(len(x))), np.median(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("noise", "law"), [("laplace", stats.laplace(3, 2**0.5)), ("cauchy", stats.cauchy(3, 2))]
)
def test_location_noise_has_its_law(noise, law, with_rng):
    x = with_rng(lambda rng: models.Location(noise=noise, sigma=2).sample(3.0, 20_000, rng))
    assert stats.kstest(x, law.cdf).pvalue > 1e-4 > stats.kstest(3 + 1.1 * (x - 3), law.cdf).pvalue


@pytest.mark.parametrize(("model", "law"), [("Poisson", "poisson"), ("Exponential", "expon")])
def test_means_maximise_the_likelihood(model, law):
    x, counts = np.array([0, 1, 4, 7]), np.array([2, 0, 1, 3])
    fit = fitter(getattr(models, model)())(x, counts)
    density = stats.poisson.logpmf if law == "poisson" else lambda x, m: stats.expon.logpdf(x, 0, m)
    assert np.argmax([counts @ density(x, fit * k) for k in (0.999, 1, 1.001)]) == 1


def test_empirical_distances_match_scipy():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=30), np.full(30, 1 / 30)

    def observed(model, x, **fields):
        model = prepared(model, **fields)
        return jax.jit(lambda x: model.observe(model.fit(x, weights, None, None)))(x)

    found, cdf = observed(models.Empirical([-1, 2]), x), lambda x: stats.norm.cdf([x + 1, x - 2])
    wanted = stats.cramervonmises(x, lambda x: cdf(x).mean(0)).statistic / 30
    assert_allclose(found["cramer_von_mises"], wanted, rtol=0.02)
    many = rng.normal(rng.choice([-1, 2], 400_000))
    assert_allclose(found["wasserstein"], stats.wasserstein_distance(x, many), rtol=0.02)

    data = datasets.load_iris().data[:, 2]
    found = observed(models.Empirical(), x := rng.choice(data, 30), natural=data)
    assert_allclose(found["wasserstein"], stats.wasserstein_distance(x, data), rtol=1e-5)


@pytest.mark.parametrize(("d", "rule"), [(2, "fixed"), (1, "scott"), (6, "silverman")])
def test_kernel_density_matches_scikit_learn_near_and_far(d, rule):
    rng = np.random.default_rng(0)
    x, test = rng.normal(size=(23, d)), rng.normal(size=(9, d)) * 2.0 ** np.arange(9)[:, None]
    weights = rng.random(23) if rule == "fixed" else np.ones(23)
    weights[:3] = 0
    model = models.KernelDensity(0.3 if rule == "fixed" else 1, d, rule)
    found = jax.jit(model.log_density)(fitter(model)(x, weights), test)
    theirs = neighbors.KernelDensity(bandwidth=0.3 if rule == "fixed" else rule, leaf_size=100)
    assert_allclose(found, theirs.fit(x[3:], None, weights[3:]).score_samples(test), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("d", [2, 13])
def test_mixture_takes_scikit_learns_steps(d):
    x = datasets.load_wine().data[:, :d]
    x, counts = (x - x.mean(0)) / x.std(0), np.arange(len(x)) % 3
    start = Mixture(np.array([0.2, 0.3, 0.5]), x[[1, 70, 160]], np.tile(2 * np.eye(d), (3, 1, 1)))
    model = models.GaussianMixture(3, 4, d, floor=1e-3)
    found = fitter(model)(x, counts, start)
    given = {"weights_init": start.weights, "means_init": start.mean, "reg_covar": 1e-3}
    theirs = mixture.GaussianMixture(
        3, max_iter=4, tol=0, precisions_init=start.covariance / 4, **given
    ).fit(np.repeat(x, counts, 0))
    for a, b in zip(found, (theirs.weights_, theirs.means_, theirs.covariances_)):
        assert_allclose(a, b, atol=3e-4)
    assert_allclose(jax.jit(model.log_density)(found, x), theirs.score_samples(x), rtol=2e-3)


def test_mixture_distance_empty_component_and_single_point(with_rng):
    model = prepared(models.GaussianMixture())
    start = Mixture(np.array([0.3, 0.7]), np.array([[500.0], [1]]), np.array([[[2.0]], [[0.5]]]))
    fit, observe = fitter(model), jax.jit(model.observe)

    def gap(x):
        fitted = start.weights @ stats.norm.pdf(x, [-1, 1], np.sqrt([2, 0.5]))
        return (fitted - stats.norm.pdf(x, [-2, 2]).mean()) ** 2

    near = start._replace(mean=np.array([[-1.0], [1]]))
    assert_allclose(observe(near)["l2_distance"] ** 2, integrate.quad(gap, -20, 20)[0], rtol=1e-4)

    x, weights = np.array([[3.0], [3], [-9]]), np.array([1, 1, 0])
    found = fit(x, weights, fit(x, weights, start))
    assert_allclose(np.concatenate(found, None), [0, 1, 500, 3, 2, 1e-6], rtol=1e-5)
    assert np.isfinite(list(observe(found).values())).all()
    cold = with_rng(lambda rng: model.fit(jnp.asarray(x), weights / 2, None, rng))
    assert_allclose(np.concatenate(cold, None), [1, 0, 3, 3, 1e-6, 1e-6], rtol=1e-5)


@pytest.mark.parametrize("d", [4, 30])
def test_logistic_matches_scikit_learn_from_any_start(d):
    x, y = datasets.load_breast_cancer(return_X_y=True)
    x, counts = ((x - x.mean(0)) / x.std(0))[:, :d], np.arange(len(x)) % 3
    theirs = linear_model.LogisticRegression(
        C=1e3 / counts.sum(), fit_intercept=False, solver="newton-cholesky", tol=1e-10
    )
    wanted, fit = theirs.fit(x, y, counts).coef_[0], fitter(models.Logistic(d, 1e-3))
    for start in (0, 1, -1, 30, -1000):
        assert_allclose(fit((x, y), counts, start * wanted), wanted, atol=3e-3)


def test_logistic_reaches_the_penalised_optimum_on_separable_and_degenerate_labels():
    rng, fit, last = np.random.default_rng(0), fitter(models.Logistic(3)), np.zeros(3)
    theirs = linear_model.LogisticRegression(
        C=1e6 / 20, fit_intercept=False, solver="newton-cholesky", tol=1e-12, max_iter=500
    )
    for case in range(40):
        x = rng.normal(size=(20, 3)) * [1, 1, case % 2]
        y = (x[:, 0] > 0) | (case % 3 == 0)
        signed = np.vstack([x, -x]), np.concatenate([y, ~y])  # The same loss, with both classes.
        wanted = theirs.fit(*signed, np.full(40, 0.5)).coef_[0]
        last = fit((x, y), np.ones(20), last)
        assert np.linalg.norm(last - wanted) < 0.02 * np.linalg.norm(wanted)


def test_ngram_counts_and_continues_its_text(with_rng):
    text = "abracadabra"
    model = models.NGram(3, length=8, text=text)
    counts = Counter((text + text)[i : i + 3] for i in range(len(text)))
    table = model.truth().reshape(5, 5, 5)
    for gram, count in counts.items():
        assert table[tuple(map("abcdr".index, gram))] == count / len(text)
    rows = with_rng(lambda rng: model.sample(jnp.asarray(model.truth()), 20_000, rng))
    # The chain is stationary, so its last trigram has the text's frequencies too.
    last = fitter(model)(rows[:, -3:], np.ones(len(rows)))
    assert (abs(last - model.truth()) <= LIMIT * np.sqrt(model.truth() / len(rows))).all()
    entropy = stats.entropy(table.ravel()) - stats.entropy(table.sum(2).ravel())
    assert_allclose(jax.jit(model.observe)(model.truth())["entropy"], entropy, rtol=1e-5)


def test_ngram_smoothing_and_a_context_that_was_never_followed(with_rng):
    model = models.NGram(2, 3, length=3)
    fit = fitter(model)(np.array([[0, 1, 2], [1, 1, 1]]), np.array([1, 0]))
    rows = with_rng(lambda rng: model.sample(jnp.asarray(fit), 200, rng))
    assert set(map(tuple, rows.tolist())) == {(0, 1, 2), (1, 2, 1), (1, 2, 2)}
    smoothed = model.replace(smoothing=0.3).estimate(fit, None, None)
    assert_allclose(smoothed, [[0.05, 0.4, 0.05], [0.05, 0.05, 0.4], [0, 0, 0]], rtol=1e-6)


def squares(w, examples):
    return (examples[0] @ w - examples[1]) ** 2 / 2


def trained(optimiser=optax.sgd, **fields):
    fields = {"init": np.zeros(3), "labeller": lambda w, x, rng: x @ w} | fields
    return models.Trained(squares, optimiser, **fields)


def test_trained_reaches_least_squares_by_any_optimiser_or_batch(with_rng):
    rng = np.random.default_rng(0)
    examples, weights = (rng.normal(size=(40, 3)), rng.normal(size=40)), np.arange(40) % 3 / 39
    wanted = linear_model.LinearRegression(fit_intercept=False).fit(*examples, weights).coef_
    for model, tolerance in [
        (trained(optax.lbfgs(), steps=15), 1e-3),
        (trained(learning_rate=0.02, steps=500, batch_size=500), 0.03),
    ]:
        found = with_rng(lambda rng, model=model: model.fit(examples, weights, None, rng))
        assert_allclose(found, wanted, atol=tolerance)
    one_step = 0.5 * (weights * examples[1]) @ examples[0]
    for warm, end in [(True, wanted), (False, one_step)]:
        model = trained(learning_rate=0.5, steps=1, warm_start=warm)
        assert_allclose(fitter(model)(examples, weights, wanted), end, atol=1e-5)


def test_solve_matches_numpy():
    root = np.random.default_rng(0).normal(size=(4, 9))
    matrix, vector = root @ root.T, root[:, 0]
    wanted = np.linalg.solve(matrix, vector)
    assert_allclose(jax.jit(models.solve)(matrix, vector), wanted, atol=1e-5 * abs(wanted).max())


PAIRS = np.ones((5, 3)), np.arange(5)


@pytest.mark.any_jax
@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        (models.Poisson(-1), {}, "rate must be"),
        (models.Location("mode"), {}, "estimator must be one of mean, median"),
        (models.Empirical(), {"natural": np.ones((5, 2))}, "single numbers"),
        (models.KernelDensity(0), {}, "bandwidth must be"),
        (models.KernelDensity(), {"natural": np.arange(5.0)}, r"write x\[:, None\]"),
        (models.KernelDensity(d=2, held_out=np.ones((4, 3))), {}, r"held_out .* \(rows, 2\)"),
        (models.GaussianMixture(), {"natural": np.ones((5, 2))}, "natural must vary"),
        (models.NGram(9), {}, "n-grams; the limit"),
        (models.NGram(2, 3), {"natural": [[0, 3]]}, "symbols from 0 to 2"),
        (models.Logistic(3), {"natural": PAIRS}, "labels must be 0 or 1"),
        (models.Logistic(2), {"natural": PAIRS}, "Set d"),
        (trained(labeller=None), {"natural": PAIRS}, "either sampler"),
        (trained(), {}, "natural"),
        (trained(optax.sgd(1), learning_rate=2), {"natural": PAIRS}, "no effect"),
        (trained().replace(loss=lambda w, e: w @ w), {"natural": PAIRS}, "Do not average"),
        (models.Logistic(), {"distort": jc.distortions.Temperature(2)}, "acts on probabilities"),
        (models.Poisson(), {"distort": jc.distortions.ScaleCovariance(2)}, "with a covariance"),
        (models.Poisson(), {"filter": jc.filters.Verifier()}, "right=function"),
        (models.Poisson(), {"filter": jc.filters.Top(jnp.sum)}, "one number for each"),
        (models.Poisson(), {"filter": jc.filters.BestOf(abs, 11)}, "k must be at most n"),
        (models.Poisson(), {"filter": jc.filters.Detector(90)}, "hit_rate must be"),
    ],
)
def test_bad_settings_are_refused(model, fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.sweep(jc.Retraining(model, n=10, **fields), rounds=2, seeds=2)
