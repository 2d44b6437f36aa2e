"""Collapsed states, heavy tails and bad input."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import LIMIT, worst_z

import jaxcollapse as jc
from jaxcollapse.cli import main

REPLACE = jc.GaussianRefit(n=10, workflow="replace")


def test_a_variance_far_below_float32_keeps_its_logarithm():
    result = jc.sweep(REPLACE, rounds=100_000, seeds=1000)
    assert result["log_fitted_variance"][-1] < -20_000
    assert max(worst_z(result, "log_fitted_variance"), worst_z(result, "mse")) < LIMIT
    wrong = result["log_fitted_variance_exact"] * 1.002
    assert worst_z(result, "log_fitted_variance", wrong) > LIMIT


def test_natural_examples_revive_a_collapsed_variance():
    runs = jc.trajectories(REPLACE, alpha=0.9999, rounds=5000, seeds=1000, record=[2000, 5000])
    logs = runs["log_fitted_variance"].values
    assert np.isfinite(logs).all()
    assert ((logs[0] < -200) & (logs[1] > -20)).sum() > 3
    # Since the last natural example, 1,000 rounds ago on average, each round has taken 0.22.
    assert abs(logs[1].mean() + 0.2206 * 1000) < LIMIT * logs[1].std() / np.sqrt(1000)


@pytest.mark.slow
def test_a_singular_covariance_stays_singular():
    def eigenvalues(state):
        return jnp.linalg.eigvalsh(state.covariance)

    process = jc.GaussianRefit(n=10, d=31)
    result = jc.sweep(process, rounds=20, seeds=500, record=[1, 20], metrics={"e": eigenvalues})
    assert max(worst_z(result, "fitted_variance"), worst_z(result, "mse")) < LIMIT
    np.testing.assert_allclose(result["e"].sum("e_0") / 31, result["fitted_variance"], 1e-4)
    assert (abs(result["e"][:, :22]) < 1e-5 * result["e"][:, -1]).all()
    assert result["e"][0, 22] > 0.1


@pytest.mark.any_jax
def test_heavy_tails_get_intervals_that_hold_the_truth():
    covered = plain = 0
    for key in range(40):
        result = jc.sweep(REPLACE, rounds=100, seeds=1000, key=key, record=[100]).squeeze()
        estimate, se, low, high, exact = (
            float(result[f"fitted_variance{part}"])
            for part in ("", "_se", "_low", "_high", "_exact")
        )
        covered += low <= exact <= high
        plain += abs(estimate - exact) < 2 * se
    assert exact == pytest.approx(2.66e-5, rel=2e-3)
    assert covered >= 39 and plain < 25
    assert REPLACE.prepare(100).describe()["log_fitted_variance"].plot
    assert not jc.GaussianRefit(n=10).prepare(10**6).describe()["fitted_variance"].heavy


@pytest.mark.parametrize("workflow, n", [("ema:0.9", 7), ("ema:0.9", 10**9)])
@pytest.mark.slow
def test_a_certain_symbol_stays_certain(workflow, n):
    process = jc.CategoricalRefit(n=n, workflow=workflow, probabilities=[1, 0, 0])
    result = jc.sweep(process, rounds=100, seeds=100)
    for metric, value in {"diversity": 0, "support": 1, "total_variation": 0}.items():
        assert (result[metric] == value).all()
        np.testing.assert_allclose(result[f"{metric}_exact"][0], value, atol=1e-12)


@pytest.mark.parametrize("workflow", ["replace", "ema:0.9"])
def test_extinct_symbols_stay_extinct_and_no_others_vanish(workflow):
    process = jc.CategoricalRefit(n=7, workflow=workflow, probabilities=[0.3, 0, 0.2, 0.4, 0.1])
    metrics = {"alive": lambda state: state.probabilities > 0}
    runs = jc.trajectories(process, rounds=200, seeds=300, record="all", metrics=metrics)
    changes = runs["alive"].diff("t")
    assert changes.max() == 0 and not runs["alive"][:, 1].any()
    assert (runs["support"][-1] == 1).all() if workflow == "replace" else not changes.any()


def test_a_hundred_thousand_symbols():
    process = jc.CategoricalRefit(n=3000, workflow="replace", probabilities="uniform:100000")
    result = jc.sweep(process, rounds=3, seeds=64)
    assert max(worst_z(result, metric) for metric in ("diversity", "support")) < LIMIT
    np.testing.assert_allclose(result["total_variation"], 1 - result["support"] / 1e5, 1e-5)


@pytest.mark.slow
def test_a_subsample_with_too_few_distinct_rows_stays_finite():
    result = jc.sweep(jc.RegressionRefit(n=4, d=2, workflow="subsample"), rounds=20, seeds=2000)
    assert np.isfinite(result["excess_risk"]).all()
    assert np.isinf(result["excess_risk_high"][-1])


@pytest.mark.parametrize(
    "process, fields, message",
    [
        (jc.GaussianRefit, {"n": 1}, "n must be between 2"),
        (jc.GaussianRefit, {"d": 5000}, "d must be between 1 and"),
        (jc.GaussianRefit, {"covariance": 0}, "covariance must not be 0"),
        (jc.GaussianRefit, {"estimator": "mle"}, "one of ml, unbiased"),
        (jc.GaussianRefit, {"workflow": "recent"}, "workflow must be one of accumulate"),
        (jc.GaussianRefit, {"workflow": jc.weightings.Matrix([[1]] * 100)}, "one-step weighting"),
        (jc.GaussianRefit, {"workflow": lambda t, alpha: 3 / t}, "has 1.5 in round 2"),
        (jc.GaussianRefit, {"workflow": "subsample", "n": 10**5}, "rounds must be at most 40"),
        (jc.RegressionRefit, {"d": 9}, r"at least d \+ 2 = 11"),
        (jc.RegressionRefit, {"d": 2, "design": "new"}, "one of fixed, fresh"),
        (jc.RegressionRefit, {"d": 2, "n": 10**8, "alpha": 0.5}, "n must be at most"),
        (jc.CategoricalRefit, {"probabilities": [0.5, 0.6]}, "sum to 1, got 1.1"),
        (jc.CategoricalRefit, {"probabilities": [1.5, -0.5]}, "not be negative"),
        (jc.CategoricalRefit, {"probabilities": "zipf:1e7"}, "symbols must be between"),
        (jc.CategoricalRefit, {}, "probabilities has no default"),
    ],
)
@pytest.mark.any_jax
def test_bad_input_is_refused(process, fields, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jc.sweep(process(**{"n": 10} | fields), rounds=100, seeds=10)


@pytest.mark.parametrize(
    "process",
    [
        jc.GaussianRefit(0.5, 5, "subsample", d=13),
        jc.CategoricalRefit(0.5, 7, "optimal", "zipf:5"),
    ],
)
@pytest.mark.slow
def test_a_run_ignores_its_horizon_and_stops(process):
    whole = jc.trajectories(process, rounds=40, seeds=32, record="all")
    part = jc.trajectories(process, rounds=35, seeds=range(20, 30), record=[3, 35])
    for name in part:
        np.testing.assert_allclose(part[name], whole[name].sel(t=[3, 35], seed=part["seed"]), 1e-5)


@pytest.mark.any_jax
def test_command_line(capsys):
    arguments = "refit Gaussian --workflow replace --seeds 1000 --format csv"
    assert main(arguments.split()) == 0
    assert ",100,log_fitted_variance,-2" in capsys.readouterr().out
    for arguments in ("poisson", "gaussian --design fresh", "categorical --probabilities .5,.5"):
        assert main(["refit", *arguments.split()]) == 2
