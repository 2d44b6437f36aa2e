import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import reference

import jaxcollapse as jc
from jaxcollapse.mean.exact import harmonic_variance


@pytest.mark.parametrize("name", ["uniform_variance", "anchored_variance", "optimal_variance"])
def test_variances_match_the_reference(name):
    for row in reference(name):
        assert getattr(jc.exact, name)(row["alpha"], row["t"]) == pytest.approx(
            row["var"], rel=1e-9
        )


def test_an_assumed_alpha_matches_the_reference():
    for row in reference("optimal_misspecified"):
        b, t = 1 - row["assumed"], np.array(list(row["var"]), int)
        found = harmonic_variance(b, b * b, row["alpha"], t)
        np.testing.assert_allclose(found, list(row["var"].values()), rtol=1e-9)


@given(
    alpha=st.floats(0, 1),
    b=st.sampled_from([1, 0.7, 0.1, 0.02, 1e-3, 1e-9]),
    t=st.integers(2, 10**5),
)
def test_the_closed_form_continues_the_recursion(alpha, b, t):
    stepwise = harmonic_variance(b, b * b, alpha, np.arange(1, t + 1))[-1]
    assert harmonic_variance(b, b * b, alpha, t) == pytest.approx(stepwise, rel=1e-9)


@given(alpha=st.floats(0, 1), t=st.integers(1, 10**9))
def test_optimal_gains_give_the_optimum_and_beat_the_others(alpha, t):
    best = jc.exact.optimal_variance(alpha, t)
    assert harmonic_variance(1 - alpha, (1 - alpha) ** 2, alpha, t) == pytest.approx(best, rel=1e-9)
    assert min(
        jc.exact.uniform_variance(alpha, t), jc.exact.anchored_variance(alpha, t)
    ) >= best * (1 - 1e-9)
