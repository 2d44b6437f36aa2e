import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxcollapse as jc
from jaxcollapse import Metric
from jaxcollapse.api.describe import _difference
from jaxcollapse.engine.reduction import Used, summarise
from jaxcollapse.stats.intervals import interval
from jaxcollapse.stats.moments import GROUPS, Moments, from_summaries, from_values, group_sizes

TRIALS = 4000


def moments_of(x, first_seed=0):
    """Of seeds along the first axis, the plain way."""
    groups = [x[(j - first_seed) % GROUPS :: GROUPS].sum(0) for j in range(GROUPS)]
    return Moments(len(x), x.mean(0), x.var(0) * len(x), x.min(0), x.max(0), np.stack(groups, -1))


def limits(x, metric):
    declared = np.array([[metric.low, metric.high, metric.heavy, metric.tail_index]])
    return interval(moments_of(x), group_sizes([range(len(x))]), declared)


def student_coverage(x, truth):
    return np.mean(np.abs(x.mean(0) - truth) < 2.05 * x.std(0, ddof=1) / np.sqrt(len(x)))


def coverage(x, truth, metric):
    low, high = limits(x, metric)
    return np.mean((low <= truth) & (truth <= high))


summarise_tile = jax.jit(lambda x, runs: summarise(lambda: {"x": x}, Used.first(runs, len(x)))["x"])


@given(
    seed=st.integers(0, 99),
    runs=st.integers(1, 512),
    scale=st.sampled_from([1e-30, 1e-3, 1.0, 1e12, 1e30]),
    offset=st.sampled_from([0, 1e5]),
    outlier=st.sampled_from([1, 1e3]),
)
def test_device_summaries_match_float64(seed, runs, scale, offset, outlier):
    x = np.random.default_rng(seed).normal(offset, size=512) * scale
    x[0] *= outlier
    x = x.astype(np.float32)
    x[runs:] = np.nan  # Padding must not count.
    found = from_summaries(np.array([summarise_tile(x, runs)]), np.array([runs]), seed)
    expected = moments_of(x[:runs].astype(float), seed)
    spread = np.sqrt(expected.squares / runs)
    assert found.mean == pytest.approx(expected.mean, rel=1e-9, abs=1e-5 * spread)
    np.testing.assert_allclose(found[2:5], expected[2:5], rtol=1e-4)
    np.testing.assert_allclose(found.groups, expected.groups, 1e-9, 1e-4 * runs * spread)


@given(seed=st.integers(0, 99), cut=st.integers(1, 99))
def test_merging_equals_one_pass(seed, cut):
    x = np.random.default_rng(seed).normal(1e6, size=100)
    merged = from_values(x[:cut], seed).merge(from_values(x[cut:], seed + cut))
    np.testing.assert_allclose(np.hstack(merged), np.hstack(moments_of(x, seed)), rtol=1e-8)
    sizes = np.bincount(np.arange(seed, seed + cut) % GROUPS, minlength=GROUPS)
    np.testing.assert_array_equal(group_sizes([range(seed, seed + cut)]), sizes)


COIN, POSITIVE = Metric(low=0, high=1), Metric(low=0)
LAWS = {
    "fair coin": (lambda g, size: g.random(size) < 0.5, 0.5, COIN),
    "rare event": (lambda g, size: g.random(size) < 0.003, 0.003, COIN),
    "near certain": (lambda g, size: g.random(size) < 0.99, 0.99, COIN),
    "small loss": (lambda g, size: (g.random(size) < 0.02) / 20, 0.001, COIN),
    "smooth bounded": (lambda g, size: g.beta(2, 6, size), 0.25, COIN),
    "rare disagreement": (
        lambda g, size: g.random(size) < 0.005,
        0.005,
        _difference("event", COIN, COIN),
    ),
    "normal": (lambda g, size: g.normal(3, 2, size), 3, Metric()),
    "squared error": (lambda g, size: g.normal(size=size) ** 2, 1, POSITIVE),
    "negative": (lambda g, size: -g.exponential(size=size), -1, Metric(high=0)),
    "student 3": (
        lambda g, n: g.standard_t(3, n) ** 2,
        3,
        Metric(low=0, heavy=True, tail_index=1.5),
    ),
    "lognormal": (lambda g, size: g.lognormal(-8, 4, size), 1, Metric(low=0, heavy=True)),
}


@pytest.mark.parametrize("seeds", [30, 1000])
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.any_jax
def test_intervals_cover(law, seeds):
    sample, truth, metric = LAWS[law]
    x = sample(np.random.default_rng(0), (seeds, TRIALS)).astype(float)
    assert coverage(x, truth, metric) > 0.95 - 4 * np.sqrt(0.95 * 0.05 / TRIALS)


@pytest.mark.parametrize(
    "law, seeds",
    [("squared error", 30), ("student 3", 1000), ("lognormal", 1000), ("rare disagreement", 1000)],
)
def test_the_plain_interval_would_not_cover(law, seeds):
    sample, truth, _ = LAWS[law]
    x = sample(np.random.default_rng(0), (seeds, TRIALS)).astype(float)
    assert student_coverage(x, truth) < 0.95 - 4 * np.sqrt(0.95 * 0.05 / TRIALS)


@pytest.mark.parametrize("law", ["fair coin", "smooth bounded", "normal", "squared error"])
def test_intervals_are_no_wider_than_they_must_be(law):
    sample, truth, metric = LAWS[law]
    x = sample(np.random.default_rng(0), (1000, TRIALS)).astype(float)
    assert coverage(x, truth, metric) < 0.97


@pytest.mark.parametrize("metric", [COIN, POSITIVE, Metric()])
def test_no_events_still_give_an_upper_limit(metric):
    assert limits(np.zeros((100, 1)), metric)[1] == pytest.approx(0.0362, abs=1e-4)


def test_one_run_gives_only_the_metrics_range():
    np.testing.assert_array_equal(limits(np.array([[0.5]]), COIN), [[0], [1]])


def lognormal(sigma):
    return lambda g, size: g.lognormal(-(sigma**2) / 2, sigma, size)


UNDECLARED = {
    **{f"lognormal {sigma}": (lognormal(sigma), 1, Metric()) for sigma in (1, 2, 3, 4, 8)},
    "mirrored and shifted": (lambda g, size: 100 - lognormal(3)(g, size), 99, Metric()),
    "bounded": (lambda g, size: 1e-7 * lognormal(2)(g, size), 1e-7, COIN),
    "pareto 1.5": (lambda g, size: g.pareto(1.5, size), 2, POSITIVE),
    "squared error": (LAWS["squared error"][0], 1, Metric()),
    "rare jump": (lambda g, size: 5.0 * (g.random(size) < 0.01), 0.05, Metric()),
}


@pytest.mark.parametrize("seeds", [30, 1000])
@pytest.mark.parametrize("law", UNDECLARED)
@pytest.mark.any_jax
def test_a_tail_that_nobody_declared_is_found_in_the_runs(law, seeds):
    sample, truth, metric = UNDECLARED[law]
    assert coverage(sample(np.random.default_rng(1), (seeds, TRIALS)), truth, metric) > 0.9


@pytest.mark.parametrize("metric", [POSITIVE, Metric()])
def test_a_squared_gaussian_at_60_seeds_keeps_a_finite_interval(metric):
    low, high = limits(np.random.default_rng(2).normal(size=(60, TRIALS)) ** 2, metric)
    assert np.isfinite(low + high).all() and np.median(high) < 2


def test_rounding_is_not_taken_for_a_tail():
    x = np.ones((1000, 1))
    x[7] += 1e-7
    assert np.ptp(limits(x, Metric())) < 1e-8


@pytest.mark.slow
@pytest.mark.any_jax
def test_skewed_errors_of_erm_are_covered_at_30_seeds():
    process, seeds = jc.RecursiveLearning(0.5, 10, "threshold"), 30 * 1000
    errors = jc.trajectories(process, rounds=1000, seeds=seeds, record=[1000])["error"].values
    x = errors.reshape(-1, 30).T
    assert coverage(x, x.mean(), COIN) > 0.9 > 0.8 > student_coverage(x, x.mean())


@pytest.mark.slow
@pytest.mark.any_jax
def test_a_collapsing_variance_is_covered_in_every_round():
    process = jc.GaussianRefit(n=10, workflow="replace", estimator="unbiased")
    metrics = {"v": lambda state: state.covariance[0, 0]}
    result = jc.sweep(process, rounds=300, seeds=10_000, metrics=metrics, exact=False)
    assert ((result["v_low"] < 1) & (result["v_high"] > 1)).mean() > 0.9
    last = result.isel(t=-1)
    assert last["v"] + 10 * last["v_se"] < 1 and last["v_high"] == np.inf
    assert result["v_high"].sel(t=4) < 1.1
