"""Each model against theory, and against NumPy loops that draw and keep every example."""

import numpy as np
import pytest
from support import LIMIT, literal, worst_z

import jaxcollapse as jc

ROUNDS, SEEDS, LOOPS = 6, 40_000, 20_000
ALPHA = 0.6
COVARIANCE = np.array([[2.0, 0.6], [0.6, 0.5]])
LAW = np.array([0.45, 0.0, 0.3, 0.15, 0.07, 0.03])
GAINS = {
    "replace": lambda t, b: 1,
    "accumulate": lambda t, b: 1 / t,
    "optimal": lambda t, b: b / (1 + (t - 1) * b * b),
    "ema:0.4": lambda t, b: 0.4,
}


def loop(workflow, alpha, n, draw, fit):
    """``draw(model, synthetic)`` gives examples, and ``fit(examples, weights)`` a model."""
    rng, model, pool, weights, history = np.random.default_rng(1), None, [], [], []
    for t in range(1, ROUNDS + 1):
        pool.append(draw(rng, model, rng.random((LOOPS, n, 1)) < alpha))
        examples = np.concatenate(pool, 1)
        if workflow == "subsample":
            chosen = rng.random((LOOPS, n * t, 1)).argsort(1)[:, :n]
            model, metrics = fit(np.take_along_axis(examples, chosen, 1), np.full(n, 1 / n))
        else:
            gain = GAINS[workflow](t, 1 - alpha) if t > 1 else 1
            weights = np.append(np.multiply(weights, 1 - gain), np.full(n, gain / n))
            model, metrics = fit(examples, weights)
        history.append(metrics)
    return np.moveaxis(history, 1, 0)


def gaussian_loop(workflow, alpha, n, covariance, unbiased):
    def draw(rng, model, synthetic):
        z = rng.standard_normal((LOOPS, n, len(covariance)))
        natural = z @ np.linalg.cholesky(covariance).T
        if model is None:
            return natural
        values, axes = np.linalg.eigh(model[1])
        drawn = model[0] + (z * np.sqrt(values.clip(0))[:, None]) @ axes.mT
        return np.where(synthetic, drawn, natural)

    def fit(x, w):
        mean = (w @ x)[:, None]
        spread = (x - mean).mT * w @ (x - mean) / (1 - unbiased * w @ w)
        ratio = np.trace(spread, axis1=1, axis2=2) / np.trace(covariance)
        return (mean, spread), [(mean**2).sum((1, 2)), ratio, np.log(ratio)]

    return loop(workflow, alpha, n, draw, fit)


def categorical_loop(workflow, alpha, n):
    def draw(rng, model, synthetic):
        law = LAW if model is None else np.where(synthetic, model[:, None], LAW)
        symbols = (rng.random((LOOPS, n, 1)) > law.cumsum(-1)[..., :-1]).sum(-1)
        return np.eye(len(LAW), dtype=np.int8)[symbols]

    def fit(x, w):
        p = np.einsum("e,sek->sk", w, x)
        return p, [1 - (p * p).sum(1), (p > 0).sum(1), np.abs(p - LAW).sum(1) / 2]

    return loop(workflow, alpha, n, draw, fit)


def regression_loop(workflow, alpha, n, d, design):
    truth, fixed = (
        np.arange(1.0, d + 1)[:, None],
        np.random.default_rng(2).normal(size=(LOOPS, n, d)),
    )

    def draw(rng, model, synthetic):
        x = fixed if design == "fixed" else rng.standard_normal(fixed.shape)
        y = x @ truth if model is None else np.where(synthetic, x @ model, x @ truth)
        return np.concatenate([x, y + 2 * rng.standard_normal(y.shape)], 2)

    def fit(rows, w):
        moments = rows.mT * w @ rows
        model = np.linalg.solve(moments[:, :d, :d], moments[:, :d, d:])
        return model, [((model - truth) ** 2).sum((1, 2))]

    return loop(workflow, alpha, n, draw, fit)


def compare(process, reference):
    """The same law as the loop, in the mean and at its median; and not at another alpha."""

    def worst(alpha):
        runs = jc.trajectories(process, alpha=alpha, rounds=ROUNDS, seeds=SEEDS)
        found = []
        for ours, theirs in zip((runs[name].values for name in runs), reference):
            level = np.median(theirs, 1, keepdims=True) + 1e-4
            for a, b in ((ours, theirs), (ours > level, theirs > level)):
                error = np.sqrt(a.var(1) / SEEDS + b.var(1) / LOOPS + 1e-12)
                found.append(np.abs(a.mean(1) - b.mean(1)) / error)
        return np.max(found)

    assert worst(process.alpha) < LIMIT
    if process.alpha < 1:
        assert worst(process.alpha + 0.2) > LIMIT
    for (name, exact), theirs in zip(exact_values(process).items(), reference):
        z = np.abs(theirs.mean(1) - exact) / (theirs.std(1) / np.sqrt(LOOPS) + 1e-9)
        assert np.nanmax(z, initial=0) < LIMIT, name


def exact_values(process):
    return process.prepare(ROUNDS).exact(np.arange(1, ROUNDS + 1))


@pytest.mark.parametrize(
    "workflow, alpha, estimator",
    [
        ("replace", 1.0, "ml"),
        ("replace", ALPHA, "unbiased"),
        ("accumulate", ALPHA, "unbiased"),
        ("optimal", ALPHA, "unbiased"),
        ("subsample", ALPHA, "unbiased"),
    ],
)
@pytest.mark.slow
def test_gaussian_matches_the_loop(workflow, alpha, estimator):
    process = jc.GaussianRefit(alpha, 4, workflow, covariance=COVARIANCE, estimator=estimator)
    assert np.isfinite(exact_values(process)["fitted_variance"]).all()
    compare(process, gaussian_loop(workflow, alpha, 4, COVARIANCE, estimator == "unbiased"))


@pytest.mark.parametrize("workflow, estimator", [("accumulate", "ml"), ("ema:0.4", "ml")])
def test_the_mean_logarithm_is_known_in_one_dimension(workflow, estimator):
    process = jc.GaussianRefit(1.0, 4, workflow, estimator=estimator)
    assert np.isfinite(exact_values(process)["log_fitted_variance"]).all()
    compare(process, gaussian_loop(workflow, 1.0, 4, np.eye(1), False))


@pytest.mark.parametrize("workflow", ["replace", "optimal", "subsample"])
@pytest.mark.slow
def test_categorical_matches_the_loop(workflow):
    compare(jc.CategoricalRefit(ALPHA, 7, workflow, LAW), categorical_loop(workflow, ALPHA, 7))


@pytest.mark.slow
def test_categorical_counts_match_the_loop():
    process = literal(jc.CategoricalRefit)(ALPHA, 7, "ema:0.4", LAW)
    compare(process, categorical_loop("ema:0.4", ALPHA, 7))


@pytest.mark.parametrize(
    "workflow, design",
    [
        *(("replace", "fixed"), ("optimal", "fixed"), ("subsample", "fixed")),
        *(("accumulate", "fresh"), ("ema:0.4", "fresh"), ("subsample", "fresh")),
    ],
)
@pytest.mark.slow
def test_regression_matches_the_loop(workflow, design):
    process = jc.RegressionRefit(ALPHA, 24, workflow, d=2, design=design, sigma=2)
    compare(process, regression_loop(workflow, ALPHA, 24, 2, design))


def test_regression_on_synthetic_labels_alone_matches_the_loop():
    process = jc.RegressionRefit(1.0, 24, "accumulate", d=2, sigma=2)
    assert np.isfinite(exact_values(process)["excess_risk"]).all()
    compare(process, regression_loop("accumulate", 1.0, 24, 2, "fixed"))


@pytest.mark.parametrize("workflow", ["accumulate", "optimal"])
@pytest.mark.slow
def test_categorical_stays_right_over_many_epochs(workflow):
    process = jc.CategoricalRefit(0.9, 5, workflow, "zipf:37")
    result = jc.sweep(process, rounds=300, seeds=10_000)
    assert max(worst_z(result, "diversity"), worst_z(result, "support")) < LIMIT
    other = process.replace(alpha=0.88).prepare(300).exact(result["t"].values)
    assert worst_z(result, "diversity", other["diversity"]) > LIMIT


@pytest.mark.slow
def test_large_matrices_match_theory():
    fresh = jc.RegressionRefit(ALPHA, 40, "replace", d=13, design="fresh")
    for process, metric in ((jc.GaussianRefit(ALPHA, 6, d=13), "mse"), (fresh, "excess_risk")):
        result = jc.sweep(process, rounds=ROUNDS, seeds=4000)
        assert worst_z(result, metric) < LIMIT
        assert worst_z(result, metric, 1.06 * result[f"{metric}_exact"]) > LIMIT
