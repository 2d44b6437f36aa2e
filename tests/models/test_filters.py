"""The built-in filters and distortions, alone and in the loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import LIMIT, worst_z

import jaxcollapse as jc
from jaxcollapse.models.gaussian_mixture import Mixture

filters, distortions, models = jc.filters, jc.distortions, jc.models


def sweep(model, metrics=None, rounds=2, seeds=20_000, **fields):
    loop = jc.Retraining(model, workflow="replace")
    return jc.sweep(loop, rounds=rounds, seeds=seeds, metrics=metrics, **fields).isel(t=-1)


def test_detector_and_verifier_keep_at_their_rates(with_rng):
    flags = np.arange(40_000) % 2 == 1
    labels = {"y": 2.0 * flags}
    truth = {"natural_labels": {"y": np.full(len(flags), 0.05)}}
    for chosen, asked, rates in [
        (filters.Detector(0.8, 0.1), {}, (0.9, 0.2)),
        (filters.Verifier(0.7, 0.2, tolerance=0.1), truth, (0.7, 0.2)),
        (filters.Verifier(0.7, 0.2, lambda e: e[1]["y"] > 1, spare_natural=True), {}, (1, 0.7)),
    ]:
        kept = with_rng(lambda rng, f=chosen, k=asked: f((None, labels), flags, None, rng, **k))
        assert_allclose(kept.reshape(-1, 2).mean(0), rates, atol=LIMIT * 0.5 / 20_000**0.5)


def test_top_keeps_exactly_its_share_of_the_drawn_and_breaks_ties_evenly(with_rng):
    x, drawn = np.repeat([5.0, 1, -np.inf, 9], [100, 2000, 300, 600]), np.arange(3000) < 2400
    top = filters.Top(lambda x, sign: sign * x, 0.25)
    kept = with_rng(lambda rng: top(x, np.ones(3000, bool), 1, rng, drawn))[:2400]
    assert kept.sum() == 600 and kept[:100].all() and not kept[2100:].any()
    assert abs(kept[100:1100].sum() - 250) < LIMIT * 10
    for fraction, wanted in [(0, [1, 1, 0, 0]), (0.5, [1, 1, 1, 0]), (1, [1, 1, 1, 1])]:
        top = filters.Top(jnp.negative, fraction, spare_natural=True)
        kept = with_rng(lambda rng, f=top: f(np.arange(4), np.arange(4) > 1, None, rng))
        assert kept.tolist() == wanted


def test_best_of_groups_the_synthetic_examples_and_drops_the_rest(with_rng):
    x, synthetic = np.array([1, 9, 2, 7, 0, 3, 8.0]), np.array([1, 0, 1, 1, 0, 1, 1], bool)
    for spare, wanted in [(True, [0, 1, 1, 1, 1, 0, 0]), (False, [0, 1, 0, 1, 0, 1, 0])]:
        best = filters.BestOf(abs, softness=0, spare_natural=spare)
        assert with_rng(lambda rng, f=best: f(x, synthetic, None, rng)).tolist() == wanted


def test_best_of_two_moves_a_frequency_by_the_tanh_of_half_the_rewards_gap():
    model, best = models.Categorical([0.7, 0.3]), filters.BestOf(lambda x: x)
    result = sweep(model, {"p": lambda s: s.params[1]}, n=20, alpha=0, filter=best)
    assert worst_z(result, "p", 0.3 + 0.21 * np.tanh(0.5)) < LIMIT < worst_z(result, "p", 0.51)


def test_a_verifier_of_labels_reverses_a_generator_that_is_wrong_too_often():
    class Flipper(jc.Model):
        """Every natural label is 1, and each synthetic one is wrong with the chance ``p``."""

        p: float

        def label(self, params, x, rng):
            return ~rng.bernoulli(self.p, len(x))

        def fit(self, examples, weights, previous, rng):
            return weights @ examples[1]

        def observe(self, params):
            return {"right": params}

    loop = jc.Retraining(
        Flipper(), n=100, workflow="replace", natural=(np.zeros(1), np.ones(1) > 0)
    )
    fields = {"p": [0.7, 0.75, 0.8], "filter": filters.Verifier(0.9, 0.3)}
    result = jc.sweep(loop, rounds=2, seeds=5000, **fields).sel(t=2)
    wanted = 0.9 * (1 - (p := result["p"])) / (0.9 * (1 - p) + 0.3 * p)
    assert worst_z(result, "right", wanted) < LIMIT < worst_z(result, "right", 1 - p)


def test_top_gives_a_truncated_mean_and_a_filter_that_keeps_nothing_keeps_the_fit():
    fields = {"n": 10, "alpha": 0, "filter": filters.Top(lambda x: x), "fraction": [0, 0.2]}
    result = sweep(models.Location(), {"mean": lambda s: s.params}, rounds=3, **fields)
    two_largest = (1.53875 + 1.00136) / 2  # Expected order statistics of ten normals.
    assert worst_z(result, "mean", np.array([0, two_largest])) < LIMIT
    assert worst_z(result, "mean", np.array([0, stats.norm.expect(lb=0.84) / 0.2])) > LIMIT
    assert worst_z(result.sel(fraction=0), "mse", 0.1) < LIMIT


def test_a_score_of_nan_is_an_error():
    with pytest.raises((ValueError, RuntimeError), match="not finite"):
        sweep(models.Location(), n=10, seeds=32, filter=filters.Top(jnp.sqrt))


def test_temperature_and_top_k_act_on_each_row_and_keep_its_total():
    p = np.array([[0.1, 0.3, 0.1], [0, 0, 0], [0.25, 1e-30, 0.25]])
    for distort, wanted in [
        (distortions.Temperature(0.5), [[1 / 22, 9 / 22, 1 / 22], [0, 0, 0], [0.25, 0, 0.25]]),
        (distortions.Temperature(0), [[0, 0.5, 0], [0, 0, 0], [0.25, 0, 0.25]]),
        (distortions.Temperature(1e9), [[1 / 6] * 3, [0, 0, 0], [1 / 6] * 3]),
        (distortions.TopK(2), [[0.125, 0.375, 0], [0, 0, 0], [0.25, 0, 0.25]]),
        (distortions.TopK(9), p),
    ]:
        assert_allclose(jax.jit(lambda f, p: f(p))(distort, p), wanted, atol=1e-6)


def test_temperature_compounds_in_each_context_of_an_ngram():
    model, fields = models.NGram(text="aaaabb"), {"n": 10**6, "rounds": 4, "seeds": 100}
    first = {"first": lambda s: s.params[0, 0] / s.params[0].sum()}  # At first, 3 to 1.
    result = sweep(model, first, distort=distortions.Temperature(0.8), **fields)
    right, wrong = (1 / (1 + 3 ** -(0.8**-k)) for k in (3, 4))
    assert worst_z(result, "first", right) < LIMIT < worst_z(result, "first", wrong)


def test_scaled_covariance_keeps_the_gaussians_exact_values_and_serves_mixtures():
    distort = distortions.ScaleCovariance(0.8)
    result = sweep(models.Gaussian(), n=25, alpha=0.8, rounds=15, distort=distort)
    plain = jc.Retraining(models.Gaussian(), 0.8, 25, "replace")
    wrong = jc.exact.refit_expectation(plain, "fitted_variance", 15)
    assert worst_z(result, "fitted_variance") < LIMIT < worst_z(result, "fitted_variance", wrong)
    assert distort(Mixture(1, 2, 10)) == (1, 2, 8)
