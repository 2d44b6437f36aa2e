import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import reference

import jaxcollapse as jc
from jaxcollapse.experiments.mean.harmonic import harmonic_variance


@pytest.mark.parametrize("name", ["uniform_variance", "anchored_variance", "optimal_variance"])
def test_variances_match_the_reference(name):
    for row in reference(name):
        assert getattr(jc.exact, name)(row["alpha"], row["t"]) == pytest.approx(
            row["var"], rel=1e-9
        )


def test_an_assumed_alpha_matches_the_reference():
    for row in reference("optimal_misspecified"):
        b, t = 1 - row["assumed"], np.array(list(row["var"]), int)
        found = harmonic_variance(b, b * b, 1 - row["alpha"], t)
        np.testing.assert_allclose(found, list(row["var"].values()), rtol=1e-9)


@given(
    alpha=st.floats(0, 1),
    b=st.sampled_from([1, 0.7, 0.1, 0.02, 1e-3, 1e-9]),
    t=st.integers(2, 10**5),
)
def test_the_closed_form_continues_the_recursion(alpha, b, t):
    stepwise = harmonic_variance(b, b * b, 1 - alpha, np.arange(1, t + 1))[-1]
    assert harmonic_variance(b, b * b, 1 - alpha, t) == pytest.approx(stepwise, rel=1e-9)


@given(alpha=st.floats(0, 1), t=st.integers(1, 10**9))
def test_optimal_gains_give_the_optimum_and_beat_the_others(alpha, t):
    best = jc.exact.optimal_variance(alpha, t)
    assert harmonic_variance(1 - alpha, (1 - alpha) ** 2, 1 - alpha, t) == pytest.approx(
        best, rel=1e-9
    )
    assert min(
        jc.exact.uniform_variance(alpha, t), jc.exact.anchored_variance(alpha, t)
    ) >= best * (1 - 1e-9)


@pytest.mark.parametrize("weighting", ["uniform", "optimal", "optimal:0.97", "ema:0.01", "last"])
@pytest.mark.parametrize("alpha", [0, 0.5, 0.98, 1])
def test_closed_forms_with_random_origins_continue_the_recursion(weighting, alpha):
    t = [1, 2, 3000, 30_000]
    stepwise = jc.exact.variance(weighting, alpha, t, n=2, schedule=lambda t, alpha: alpha)
    np.testing.assert_allclose(jc.exact.variance(weighting, alpha, t, n=2), stepwise, rtol=1e-9)


def test_theorem_1_at_a_billion_rounds():
    t = 10**9
    assert jc.exact.uniform_variance(0, t) == pytest.approx(1 / t, rel=1e-10, abs=0)
    assert jc.exact.uniform_variance(1, t) == pytest.approx(math.pi**2 / 6 - 1 / t, rel=1e-10)
    alphas = [0.1, 0.45, 0.5, 0.55, 0.9]  # The asymptote is within about 0.25 / t.
    ratio = jc.exact.uniform_variance(alphas, t) / jc.exact.uniform_asymptote(alphas, t)
    np.testing.assert_allclose(ratio, 1, rtol=1e-9)


def test_other_schemes_match_the_reference():
    names = {"discard": "last", "window": "window:{w}", "ema": "ema:{gain}"}
    for row in reference("other_schemes"):
        if row["scheme"] in names:
            t = [*map(int, row["var"]), 10**4]
            found = jc.exact.variance(names[row["scheme"]].format(**row), row["alpha"], t)
            np.testing.assert_allclose(found, [*row["var"].values(), row["limit"]], rtol=1e-9)
        else:
            found = jc.exact.variance(row["W"], row["alpha"], [1, 2, 3, 4])
            np.testing.assert_allclose(found, [*row["var"].values()], rtol=1e-9)


def test_pools_match_the_reference():
    for row in reference("pool_variance"):
        if row["sd0"] == row["sd1"]:
            weighting = row["scheme"].replace("discard", "last")
            found = jc.exact.variance(
                weighting, row["alpha"], row["t"], n=row["n"], origins=row["mode"]
            )
            assert found == pytest.approx(row["var"], rel=1e-9)


def test_theorem_2_and_where_it_fails():
    for row in reference("thm2_upper_first_failure"):
        assert jc.exact.theorem2_failure(row["alpha"]) == row["first_t"]
    expected = reference("thm2_ranges")[0]["upper_fails_eventually_open_interval"]
    np.testing.assert_allclose(jc.exact.theorem2_failing_alphas(), expected, rtol=1e-10)
    assert jc.exact.theorem2_failure(0.37) == jc.exact.theorem2_failure(0.67) == math.inf


@given(alpha=st.floats(0, 1), t=st.integers(3, 10**9))
def test_the_bounds_that_hold(alpha, t):
    variance, (lower, upper) = (
        jc.exact.uniform_variance(alpha, t),
        jc.exact.uniform_sandwich(alpha, t),
    )
    assert lower * (1 - 1e-9) <= variance <= upper * (1 + 1e-9) <= 1.276 * lower
    assert jc.exact.theorem2_bounds(alpha, t)[0] <= variance
    assert jc.exact.variance_floor(t) <= jc.exact.optimal_variance(alpha, t)


def test_constants_rates_and_theorem_4():
    for row in reference("uniform_asymptotics"):
        expected = row.get("K") or 1.0173171548947639  # The reference's C is off by 1.3e-9.
        assert jc.exact.uniform_constant(row["alpha"]) == pytest.approx(expected, rel=1e-9)
    for row in reference("anchored_asymptotics"):
        assert jc.exact.anchored_constant(row["alpha"]) == pytest.approx(row["Khat"], rel=1e-9)
    for row in reference("alpha_star"):
        assert jc.exact.alpha_star(float(row["t"])) == pytest.approx(row["alpha_star"], rel=1e-9)
    t = 10**18
    for alpha in (0.2, 0.5, 0.8, 1):
        for name in ("uniform", "optimal"):
            constant, exponent, logarithmic = getattr(jc.exact, f"{name}_rate")(alpha)
            leading = constant * t**exponent * math.log(t) ** logarithmic
            assert getattr(jc.exact, f"{name}_variance")(alpha, t) / leading == pytest.approx(
                1, rel=0.03
            )


def window_matrix(width, size):
    rows = np.tri(size) - np.tri(size, k=-width)
    return rows / rows.sum(1, keepdims=True)


@pytest.mark.parametrize(
    "fields", [{}, {"n": 3}, {"schedule": "ramp:7", "n": 5, "origins": "fixed"}]
)
def test_a_matrix_agrees_with_the_schemes_that_it_spells_out(fields):
    t = np.arange(1, 31)
    for name, width in ("last", 1), ("window:4", 4), ("window:99", 30), ("uniform", 30):
        spelt = jc.exact.variance(window_matrix(width, 30), 0.8, t, **fields)
        np.testing.assert_allclose(jc.exact.variance(name, 0.8, t, **fields), spelt, rtol=1e-12)


def test_optimal_under_a_schedule_attains_the_fisher_information():
    t = np.arange(1, 40_001)
    natural = 1 - 0.9 * np.minimum((t[1:] - 1) / 50, 1)
    found = jc.exact.variance("optimal", 0.9, t, schedule="ramp:50")
    np.testing.assert_allclose(found, 1 / np.cumsum(np.r_[1, natural**2]), rtol=1e-10)
