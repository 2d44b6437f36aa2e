import numpy as np
import pytest
from support import LIMIT, literal, worst_z

import jaxcollapse as jc

WEIGHTINGS = ["uniform", "anchored", "optimal", "optimal:0.7"]
ALPHAS = [0, 1e-9, 0.25, 0.5, 0.75, 0.9, 1 - 1e-9, 1]


def test_variances_match_theory_and_reject_a_wrong_alpha():
    process = jc.MeanEstimation(mu=1e8, covariance=2.5)
    result = jc.sweep(process, weighting=WEIGHTINGS, alpha=ALPHAS, rounds=1000, seeds=100_003)
    assert worst_z(result, "mse") < LIMIT
    wrong = 2.5 * jc.exact.uniform_variance(0.755, result["t"])
    assert worst_z(result.sel(weighting="uniform", alpha=0.75), "mse", wrong) > LIMIT


@pytest.mark.slow
def test_blocks_follow_the_same_path_as_single_steps():
    arguments = {"weighting": WEIGHTINGS, "alpha": ALPHAS, "rounds": 3000, "seeds": 33}
    fast = jc.trajectories(jc.MeanEstimation(), **arguments)["mse"]
    plain = jc.trajectories(literal(jc.MeanEstimation)(), dtype="float64", **arguments)["mse"]
    assert (abs(fast**0.5 - plain**0.5) / plain.mean("seed") ** 0.5).max() < 2e-5


@pytest.mark.slow
def test_ten_million_rounds_lose_no_precision_in_float32():
    arguments = {"alpha": [0, 0.5, 0.9, 1], "rounds": 10**7, "seeds": 32, "record": [10**7]}
    single, double = (
        jc.sweep(jc.MeanEstimation(), dtype=d, **arguments) for d in ("float32", "float64")
    )
    np.testing.assert_allclose(single["mse"], double["mse"], rtol=1e-3)
    assert (
        (single["mse_low"] / 1.5 < single["mse_exact"])
        & (single["mse_exact"] < single["mse_high"] * 1.5)
    ).all()
