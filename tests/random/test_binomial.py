import jax
import numpy as np
import pytest
from scipy import stats

from jaxcollapse.random.binomial import binomial

SIZE = 400_000
draw = jax.jit(lambda n, p: binomial(np.uint32([1, 2]), n + np.zeros(SIZE, np.int32), p))


def p_value(sample, n, p):
    """Chi-square, on bins that go out to the 1e-4 tails."""
    levels = np.r_[1e-4, 1e-3, np.linspace(0.01, 0.99, 50), 0.999, 0.9999]
    edges = np.unique(stats.binom.ppf(levels, n, p))
    edges = edges[edges < n]
    expected = np.diff(np.r_[0, stats.binom.cdf(edges, n, p), 1]) * len(sample)
    observed = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize(
    "n, p",
    [(1, 0.3), (2, 0.5), (19, 0.5), (20, 0.5), (21, 0.52), (99, 0.1), (101, 0.9), (1000, 0.37)]
    + [(n, p) for n in (10**6, 10**9) for p in (1 / n, 9.9 / n, 20 / n, 0.001, 0.5)],
)
@pytest.mark.slow
def test_binomial_is_exact_in_float32(n, p):
    p = float(np.float32(p))
    sample = np.asarray(draw(n, p))
    assert p_value(sample, n, p) > 1e-4
    assert p_value(sample, n, p + 0.03 * np.sqrt(p * (1 - p) / n)) < 1e-6


@pytest.mark.parametrize(
    "n, p, expected", [(10, 0.0, 0), (10, -0.0, 0), (10, 1.0, 10), (0, 0.5, 0), (10, np.nan, -1)]
)
def test_edges_end_and_are_certain(n, p, expected):
    assert set(np.asarray(draw(n, p))) == {expected}
