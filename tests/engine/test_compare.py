import numpy as np
import pytest
from support import LIMIT, Drift, worst_z

import jaxcollapse as jc


@pytest.mark.slow
def test_two_weightings_differ_by_their_theory_with_a_small_error():
    arguments = {"alpha": [0, 0.3, 0.6, 0.9], "rounds": 300, "seeds": 20_000}
    uniform, optimal = jc.MeanEstimation(), jc.MeanEstimation(weighting="optimal:0.3")
    result = jc.compare(uniform, optimal, **arguments)
    assert worst_z(result, "mse") < LIMIT < worst_z(result, "mse", 1.2 * result["mse_exact"])
    assert (result["mse"].sel(t=1) == 0).all() and result["weighting"] == "uniform vs optimal:0.3"
    unpaired = 2**0.5 * jc.sweep(uniform, **arguments)["mse_se"]
    assert (result["mse_se"] < unpaired * 0.6).sel(alpha=0.3).all()
    assert (result["mse_low"] < 0).any()  # A difference is not held to the metric's limits.


@pytest.mark.slow
def test_any_two_processes_give_the_differences_of_their_runs():
    walk, arguments = jc.RandomWalk(), {"rounds": 50, "seeds": 1009, "record": "all"}
    alphas, speeds = [0.3, 0.5, 0.55, 0.9], [0.0, 0.5]
    result = jc.compare(Drift(), walk, alpha=alphas, speed=speeds, **arguments)
    a = jc.trajectories(Drift(), speed=speeds, **arguments)["position"]
    runs = a - jc.trajectories(walk, alpha=alphas, **arguments)["survival"]
    runs = runs.transpose("alpha", "speed", ...)
    assert set(result) == {"position" + end for end in ("", "_se", "_low", "_high", "_exact")}
    np.testing.assert_allclose(result["position"], runs.mean("seed"), atol=1e-5)
    np.testing.assert_allclose(result["position_se"], runs.std("seed", ddof=1) / 1009**0.5, 1e-5)


def test_slips():
    class Vector(Drift):
        def observe(self, position, t):
            return {"position": position * np.ones(2)}

    with pytest.raises(ValueError, match="no metric in common"):
        jc.compare(Drift(), Vector(), rounds=1, seeds=1)
    with pytest.raises(TypeError, match="Did you mean alpha"):
        jc.compare(Drift(), jc.RandomWalk(0.5), alhpa=1, rounds=1, seeds=1)
