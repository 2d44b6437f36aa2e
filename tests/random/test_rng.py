"""Each law of ``Rng`` against SciPy, in float32 and out to its limits."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxcollapse.random.binomial import attempt
from jaxcollapse.random.rng import Rng

SIZE = 400_000


def sample(draw, *arguments):
    """``draw(rng, *arguments)`` with the arguments traced, on NumPy's random numbers."""
    asked = []

    def dry_run(*arguments):
        asked.append(Rng(0))
        return draw(asked[0], *arguments)

    jax.eval_shape(dry_run, *arguments)
    source = np.random.default_rng(0)
    values = [
        source.integers(2**32, size=d.shape, dtype=np.uint32)
        if d.kind == "bits"
        else source.standard_normal(d.shape, np.float32)
        for d in asked[0].draws
    ]
    return np.asarray(compiled(draw)(values, *arguments))


@cache
def compiled(draw):
    return jax.jit(lambda values, *arguments: draw(Rng(0, values), *arguments))


def p_value(values, law):
    """Chi-square, on bins that go out to the 1e-4 tails."""
    edges = np.unique(law.ppf(np.r_[1e-4, 1e-3, np.linspace(0.01, 0.99, 50), 0.999, 0.9999]))
    edges = edges[(law.sf(edges) > 1e-5) & ((edges > 1e-36) | (edges == np.floor(edges)))]
    expected = np.diff(np.r_[0, law.cdf(edges), 1]) * len(values)
    observed = np.bincount(np.searchsorted(edges, values), minlength=len(expected))
    return stats.chisquare(observed, expected).pvalue


def poisson(rng, rate):
    return rng.poisson(rate, SIZE)


def chisquare(rng, df):
    return rng.chisquare(df, SIZE)


def integers(rng, low, high):
    return rng.integers(low, high, SIZE)


@pytest.mark.parametrize("rate", [1e-3, 0.7, 9.99, 10.0, 10.5, 37.2, 1e4 + 0.5, 1e6, 1e9])
def test_poisson(rate):
    values = sample(poisson, rate)
    assert p_value(values, stats.poisson(rate)) > 1e-4
    assert p_value(values, stats.poisson(rate + 0.03 * rate**0.5)) < 1e-6


@pytest.mark.parametrize("df", [0.05, 0.5, 1.0, 2.5, 7.99, 8.0, 33.3, 1e9])
def test_chisquare_and_gamma_with_any_degrees(df):
    values = sample(chisquare, df)
    assert p_value(values, stats.chi2(df)) > 1e-4
    assert p_value(values, stats.chi2(df + 0.05 * df**0.5)) < 1e-6


def test_known_degrees_need_not_be_whole():
    assert p_value(sample(lambda rng: rng.chisquare(2.5, SIZE)), stats.chi2(2.5)) > 1e-4


@pytest.mark.parametrize("low, high", [(0, 2), (-3, 4), (0, 3 * 2**29), (-(2**31), 2**31 - 1)])
def test_integers(low, high):
    values = sample(integers, low, high)
    assert low <= values.min() and values.max() < high
    assert p_value(values, stats.randint(low, high)) > 1e-4
    if high > 100:  # One word would favour some residues.
        assert stats.chisquare(np.bincount(values % 3)).pvalue > 1e-4


@pytest.mark.parametrize("size", [1, 5, 100])
def test_categorical(size):
    weights = np.array([np.arange(size) % 3 + (size == 1), np.arange(size, 0, -1)], np.float32)
    values = sample(lambda rng, p: rng.categorical(p, (SIZE, 1)), weights)
    for column, row in zip(values.T, weights.astype(float)):
        counts = np.bincount(column, minlength=size)
        assert not counts[row == 0].any() and len(counts) == size
        if size > 1:
            expected = (SIZE * row / row.sum())[row > 0]
            assert stats.chisquare(counts[row > 0], expected).pvalue > 1e-4
            assert stats.chisquare(counts[row > 0]).pvalue < 1e-6


@pytest.mark.parametrize("size, n", [(4, 16), (70, 40), (70, 280), (600, 9600)])
def test_multinomial_with_few_trials(size, n):
    """By comparisons, by a search for each trial, and by a search for each outcome."""
    p = np.arange(size) % 4 / (np.arange(size) % 4).sum()
    draw = jax.jit(jax.vmap(lambda words: Rng(0, [words]).multinomial(n, p)))
    words = np.random.default_rng(0).integers(2**32, size=(2000, n + 1), dtype="u4")
    counts = np.asarray(draw(words))
    assert (counts.sum(1) == n).all() and not counts[:, p == 0].any()
    for chosen in [1], [size - 1], np.arange(0, size, 3), np.arange(size // 2):
        total, chance = counts[:, chosen].sum(1), p[chosen].sum()
        assert p_value(total, stats.binom(n, chance)) > 1e-4
        assert p_value(total, stats.binom(n, 1.6 * chance)) < 1e-6


@pytest.mark.parametrize("place", [0, 20, 39])
def test_a_rare_outcome_of_a_multinomial_keeps_its_chance(place):
    """With every spacing equal but one, a trial can be moved across the outcome in fine steps."""
    p, n = np.where(np.arange(40) == place, 1e-6, (1 - 1e-6) / 39), 99
    trials = np.sort(np.r_[np.linspace(0.001, 0.999, n - 1), 0.5])[None].repeat(4000, 0)
    moved = np.abs(trials[0] - p[:place].sum()).argmin()
    trials[:, moved] = np.clip(p[:place].sum() + np.linspace(-1.5e-6, 2.5e-6, 4000), 0, 1)
    outside = np.isin(trials[:, moved], (0, 1))
    gaps = np.diff(np.sort(trials), prepend=0, append=1) * n
    words = np.minimum(np.exp(-gaps) * 2**32, 2**32 - 1).astype("u4")[~outside]
    counts = jax.jit(jax.vmap(lambda words: Rng(0, [words]).multinomial(n, p)))(words)
    assert abs(int(counts[:, place].sum()) - 1000) <= 10


def test_choice_takes_rows():
    rows = np.array([[1, 2], [3, 4], [5, 6]])
    even, skewed = sample(
        lambda rng: jnp.stack([rng.choice(rows, 9999), rng.choice(rows, 9999, p=[0, 0, 1])])
    )
    assert stats.chisquare(np.bincount(even.sum(1))[3::4]).pvalue > 1e-4
    assert (skewed == [5, 6]).all()


def test_rare_outcomes_keep_their_chance():
    """Over the highest 1,000 of all 2^32 words, of which a chance of 1e-8 is 43."""
    words = ~np.arange(1000, dtype=np.uint32)
    outcomes = compiled(lambda rng, p: rng.categorical(p, 1000))([words], jnp.array([1, 1e-8]))
    assert abs(outcomes.sum() - 43) <= 2
    assert attempt(words, words, jnp.int32(10), jnp.float32(1e-9)).sum() == 43


def test_invalid_parameters_give_no_count_if_traced():
    assert all(set(sample(poisson, rate)) == {-1} for rate in (-1.0, np.nan, np.inf))
    assert not sample(poisson, 0.0).any() and not sample(chisquare, 0.0).any()


@pytest.mark.parametrize(
    "draw, message",
    [
        (lambda rng: rng.binomial(10**10, 0.5), "n must be between"),
        (lambda rng: rng.binomial(10, 30), "p must be between 0 and 1, got 30"),
        (lambda rng: rng.poisson(1e10), "rate must be between"),
        (lambda rng: rng.integers(10, 5), "shape="),
        (lambda rng: rng.categorical([0.5, -0.5]), "p must be at least 0"),
        (lambda rng: rng.choice(3, p=[0.5, 0.5]), "3 weights"),
        (lambda rng: rng.multinomial(3, np.ones((2, 2))), "one vector"),
    ],
)
def test_and_are_refused_if_known(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(Rng(0))
