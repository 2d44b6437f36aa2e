import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcollapse import Metric
from jaxcollapse.engine.reduction import Used, summarise
from jaxcollapse.results.dataset import _difference
from jaxcollapse.stats.intervals import interval
from jaxcollapse.stats.moments import Moments, from_summaries

TRIALS = 4000


def moments_of(x):
    return Moments(len(x), x.mean(0), x.var(0) * len(x), np.abs(x).max(0))


def limits(x, metric):
    return interval(
        moments_of(x), *np.array([metric.low, metric.high]), metric.heavy, metric.tail_index
    )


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
    found = from_summaries(np.array([summarise_tile(x, runs)]), np.array([runs]))
    expected = moments_of(x[:runs].astype(float))
    spread = np.sqrt(expected.squares / runs)
    assert found.mean == pytest.approx(expected.mean, rel=1e-9, abs=1e-5 * spread)
    np.testing.assert_allclose(found[2:], expected[2:], rtol=1e-4)


@given(seed=st.integers(0, 99), cut=st.integers(1, 99))
def test_merging_equals_one_pass(seed, cut):
    x = np.random.default_rng(seed).normal(1e6, size=100)
    merged = moments_of(x[:cut]).merge(moments_of(x[cut:]))
    np.testing.assert_allclose(merged, moments_of(x), rtol=1e-8)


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
    assert coverage(x, truth, Metric()) < 0.95 - 4 * np.sqrt(0.95 * 0.05 / TRIALS)


@pytest.mark.parametrize("law", ["fair coin", "smooth bounded", "normal", "squared error"])
def test_intervals_are_no_wider_than_they_must_be(law):
    sample, truth, metric = LAWS[law]
    x = sample(np.random.default_rng(0), (1000, TRIALS)).astype(float)
    assert coverage(x, truth, metric) < 0.97


@pytest.mark.parametrize("metric", [COIN, POSITIVE, Metric()])
def test_no_events_still_give_an_upper_limit(metric):
    assert limits(np.zeros((100, 1)), metric)[1] == pytest.approx(0.0362, abs=1e-4)


def test_one_run_gives_only_the_metrics_range():
    np.testing.assert_array_equal(limits(np.array([0.5]), COIN), [0, 1])
