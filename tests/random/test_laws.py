import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxcollapse.random import alias
from jaxcollapse.random.chisquare import chisquare
from jaxcollapse.random.multinomial import multinomial
from jaxcollapse.random.subset import subset

SIZE = 200_000
traced_chisquare = jax.jit(chisquare)
traced_table = jax.jit(lambda weights: alias.traced_table(weights, 16))


def words(*shape):
    return np.random.default_rng(0).integers(2**32, size=shape, dtype=np.uint32)


@pytest.mark.parametrize("df", [8, 9, 8.5, 30, 1000, 10**5])
def test_chisquare_follows_its_quantile_function(df):
    z = np.linspace(-5, 5, 1001, dtype=np.float32)
    for draw in (chisquare, traced_chisquare):
        x = np.asarray(draw(df, z, list(words(3, 1001))), float)
        error = np.abs(stats.norm.ppf(stats.chi2.cdf(x, df)) - z)
        assert error.max() < 1e-5 + 2e-7 * np.sqrt(df)


@pytest.mark.parametrize("df", range(1, 8))
def test_chisquare_with_few_degrees(df):
    z = np.random.default_rng(1).standard_normal(SIZE, np.float32)
    x = np.asarray(chisquare(df, z, list(words(3, SIZE))))
    np.testing.assert_allclose(traced_chisquare(df, z, list(words(3, SIZE))), x, 1e-5, 1e-6)
    assert stats.kstest(x, stats.chi2(df).cdf).pvalue > 1e-4
    assert stats.kstest(x, stats.chi2(df + 0.1).cdf).pvalue < 1e-6


def test_chisquare_edges():
    x = traced_chisquare(jnp.array([0, -1, -2, 0.0]), jnp.ones(4), list(words(3, 4)))
    np.testing.assert_array_equal(x, 0)
    assert chisquare(1, jnp.zeros(()), []) > 0


@pytest.mark.slow
def test_multinomial_has_the_right_means_and_spread():
    p = np.arange(70.0) % 5 * 10.0 ** -(np.arange(70) % 7)
    p, n = p / p.sum(), 10**8
    counts = np.asarray(jax.vmap(lambda key: multinomial(key, n, jnp.array(p)))(words(2000, 2)))
    assert (counts.sum(1) == n).all() and not counts[:, p == 0].any()
    pearson = ((counts - n * p)[:, p > 0] ** 2 / (n * p[p > 0])).sum(1)
    assert stats.kstest(pearson, stats.chi2(55).cdf).pvalue > 1e-4
    assert stats.kstest(pearson, stats.chi2(58).cdf).pvalue < 1e-6


def test_every_subset_is_equally_likely():
    chosen = np.asarray(jax.vmap(lambda w: subset(w, 7))(words(SIZE, 4)))
    masks, counts = np.unique((1 << chosen).sum(1), return_counts=True)
    assert set(masks) == {sum(1 << i for i in c) for c in itertools.combinations(range(7), 4)}
    assert stats.chisquare(counts).pvalue > 1e-4


def test_large_subsets_follow_floyds_algorithm():
    source, expected = words(400), []
    for top, word in enumerate(source.tolist(), 50):
        drawn = word * (top + 1) >> 32
        expected.append(top if drawn in expected else drawn)
    assert jax.jit(subset)(source, 450).tolist() == expected


@given(st.lists(st.sampled_from([0, 1, 1, 2, 1e-6, 0.3, 50]), min_size=13, max_size=13).filter(any))
def test_a_traced_alias_table_holds_its_law(weights):
    table = np.asarray(traced_table(np.float32(weights))).astype(np.int64)
    kept = (table >> 4) / 2**28
    law = (kept + np.bincount(table & 15, 1 - kept, 16)) / 16
    expected = np.pad(weights, (0, 3)) / sum(weights)
    np.testing.assert_allclose(law, expected, 3e-7, 2**-28)
    assert not law[expected == 0].any()
