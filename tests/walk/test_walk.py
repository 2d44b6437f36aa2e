import numpy as np
import pytest
from support import LIMIT, literal, reference, worst_z, worst_z_between

import jaxcollapse as jc

ALPHAS = [0, 1e-9, 0.3, 0.49, 0.5, 0.51, 0.8, 1]


def test_exact_survival_matches_the_reference():
    for row in reference("walk_survival"):
        found = jc.exact.walk_survival(row["alpha"], row["steps"])
        assert found == pytest.approx(row["survival"], rel=1e-9, abs=0)


def test_survival_matches_theory_and_rejects_a_wrong_alpha():
    result = jc.sweep(jc.RandomWalk(), alpha=ALPHAS, rounds=10**4, seeds=500_009)
    assert worst_z(result, "survival") < LIMIT
    wrong = jc.exact.walk_survival(0.511, result["t"])
    assert worst_z(result.sel(alpha=0.51), "survival", wrong) > LIMIT
    assert (result["survival"].sel(alpha=[0, 1e-9]) == 0).all()
    assert (result["survival_high"].sel(alpha=1e-9) > 1e-9).all()
    assert (result["survival"].sel(alpha=1) == 1).all()
    assert result["survival_limit"].sel(alpha=0.8, t=1) == pytest.approx(0.6)


@pytest.mark.slow
def test_ten_million_rounds():
    alphas = [0.4995, 0.4999, 0.5, 0.5001, 0.501, 0.6]
    result = jc.sweep(jc.RandomWalk(), alpha=alphas, rounds=10**7, seeds=2**18, key=1)
    assert worst_z(result.sel(t=slice(10**6, None)), "survival") < LIMIT


def test_the_shortcut_agrees_with_the_literal_walk():
    arguments = {"alpha": ALPHAS, "rounds": 500, "seeds": 200_000}
    fast = jc.sweep(jc.RandomWalk(), **arguments)
    plain = jc.sweep(literal(jc.RandomWalk)(), key=1, **arguments)
    assert worst_z_between(fast, plain, "survival") < LIMIT
    assert worst_z_between(fast.sel(alpha=0.5), plain.sel(alpha=0.51), "survival") > LIMIT


def test_a_run_that_dies_stays_dead_and_a_larger_alpha_never_hurts():
    alive = jc.trajectories(jc.RandomWalk(), alpha=ALPHAS, rounds=1000, seeds=1000)["survival"]
    assert np.diff(alive, axis=0).min() == 0 and np.diff(alive, axis=1).max() == 0


@pytest.mark.slow
def test_the_most_rounds_at_the_ends_of_alpha():
    alphas = [1e-9, 0.5 - 1e-5, 0.5, 0.5 + 1e-5, 0.5 + 1e-4, 0.51, 1 - 1e-7, 1]
    result = jc.sweep(jc.RandomWalk(), alpha=alphas, rounds=10**9, seeds=2**14, key=2)
    assert worst_z(result, "survival") < LIMIT
