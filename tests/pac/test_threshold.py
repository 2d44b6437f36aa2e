import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import LIMIT, literal, reference, worst_z, worst_z_between

import jaxcollapse as jc
from jaxcollapse.experiments.pac.protocol import Batch, Setting

ALPHAS = [0, 0.25, 0.4, 0.5, 0.6, 0.8, 0.9, 1]


def sweep(learner, kind=jc.RecursiveLearning, **arguments):
    defaults = {"problem": "threshold", "n": 10, "alpha": ALPHAS, "rounds": 1000, "seeds": 2048}
    return jc.sweep(kind(learner=learner), **defaults | arguments)


@pytest.mark.slow
def test_erm_stalls_above_one_half_and_falls_below(distance):
    result = sweep("erm")
    for alpha in ALPHAS[:6]:
        assert distance(result.sel(alpha=alpha), "uniform01_plain_erm", alpha=alpha) < LIMIT
    assert distance(result.sel(alpha=0.5), "uniform01_plain_erm", alpha=0.6) > LIMIT
    assert worst_z(result, "error") < LIMIT  # Round 0, and alpha = 0.
    slopes = jc.fit_slope(result)
    assert slopes.sel(alpha=0.25) < -0.9 and slopes.sel(alpha=[0.8, 1]).min() > -0.06


@pytest.mark.slow
def test_certified_falls_like_one_over_t_for_ten_million_rounds(distance):
    result = sweep("certified", rounds=10**7, seeds=1024, alpha=[0, 0.5, 0.8, 1])
    for alpha in 0.5, 0.8:
        cell = result.sel(alpha=alpha)
        assert distance(cell, "threshold_learners", alpha=alpha) < LIMIT
        assert abs(jc.fit_slope(cell, (1e3, 1e7)) + 1) < 0.02
    assert distance(cell, "threshold_learners", alpha=0.5) > LIMIT
    assert worst_z(result, "error") < LIMIT
    assert jc.fit_slope(result.sel(alpha=1)) > -0.01


@pytest.mark.parametrize("learner, ties", [("erm", "random"), ("certified", "highest")])
@pytest.mark.slow
def test_the_narrowing_window_agrees_with_algorithm_1(learner, ties):
    """The signed threshold shows a wrong rule for ties, and n = 2 often leaves one side empty."""
    arguments = {"problem": "threshold:0.3", "n": 2, "ties": ties, "alpha": [0.5, 0.97]}
    arguments |= {"rounds": 40, "seeds": 8192, "metrics": {"theta": lambda state: state.model}}
    fast = sweep(learner, **arguments)
    plain = sweep(learner, literal(jc.RecursiveLearning), key=1, **arguments)
    assert max(worst_z_between(fast, plain, metric) for metric in ("error", "theta")) < LIMIT
    assert worst_z_between(fast.sel(alpha=0.5), plain.sel(alpha=0.97), "error") > LIMIT


def test_a_run_does_not_depend_on_the_record_the_horizon_or_its_neighbours():
    process = jc.RecursiveLearning(n=10, problem="threshold", ties="random")
    whole = jc.trajectories(process, alpha=[0.5, 0.8], rounds=60, seeds=50, record="all")["error"]
    part = jc.trajectories(process, alpha=[0.1, 0.5], rounds=50, seeds=range(9, 50), record=[7, 50])
    part = part["error"].sel(alpha=0.5)
    np.testing.assert_array_equal(part, whole.sel(alpha=0.5, t=part["t"], seed=part["seed"]))


@pytest.mark.parametrize("problem", ["intervals:9"])
@pytest.mark.slow
def test_float64_gives_the_same_runs(problem):
    process = jc.RecursiveLearning(0.8, 10, problem, "certified")
    single, double = (
        jc.trajectories(process, rounds=50, seeds=32, dtype=dtype)["error"]
        for dtype in ("float32", "float64")
    )
    np.testing.assert_allclose(single, double, atol=1e-6)


@jax.jit
def fits(x, y, counted, certain):
    def fit(ties):
        setting = Setting(0.5, len(x), 0, ties)
        space = jc.problems.Threshold().prepare(setting, jc.learners.Learner()).space
        return space.fit(space.add(space.evidence(), Batch(x, y, 1, None), counted, certain), None)

    return fit("lowest"), fit("highest")


@settings(max_examples=100)
@given(seed=st.integers(0, 2**32), noise=st.floats(0, 0.6))
def test_the_tree_finds_what_trying_every_gap_finds(seed, noise):
    random = np.random.default_rng(seed)
    x = random.random(24, np.float32)
    flipped = random.random(24) < noise
    y, counted = (x > 0.4) ^ flipped, random.random(24) < 0.8
    certain = ~flipped & (random.random(24) < 0.1)
    edges = np.r_[0, np.sort(x[counted | certain]), 1]
    middles = (edges[1:] + edges[:-1]) / 2
    costs = ((x > middles[:, None]) != y) @ np.where(certain, 100, counted)
    best = middles[costs == costs.min()]
    np.testing.assert_allclose(fits(x, y, counted, certain), best[[0, -1]], rtol=1e-6)


@pytest.mark.slow
def test_explore_matches_the_reference_and_counts_its_coin(distance):
    metrics = {
        "coin": lambda state: jnp.isnan(state.model),
        "fitted": lambda state: jnp.nan_to_num(abs(state.model - 0.5)),
    }
    result = sweep("explore", alpha=[0, 0.5, 0.8, 1], rounds=10_000, metrics=metrics, epsilon=[0.4])
    chance = 1 / np.sqrt(10 * (result["t"] + 1))
    for alpha in 0.5, 0.8:
        assert distance(result.sel(alpha=alpha), "thm6_thresholds", alpha=alpha) < LIMIT
    assert distance(result.sel(alpha=0.8), "thm6_thresholds", alpha=0.5) > LIMIT
    assert worst_z(result, "coin", chance) < LIMIT < worst_z(result, "coin", 1.3 * chance)
    np.testing.assert_allclose(result["error"], result["fitted"] + chance / 2, rtol=1e-4)
    assert (result["tail"].sel(epsilon=0.4) >= result["coin"]).all()  # It sees the coin itself.
    assert jc.fit_slope(result.sel(alpha=0.8), (1e3, 1e4)) < -0.4


def test_algorithm_2s_schedule():
    for row in reference("alg2_schedule"):
        epochs = jc.exact.disagreement_epochs(0.8, 10, 1, row["constants"].split(",")[0])
        assert np.transpose(epochs[:2])[:7].tolist() == row["p_m_by_epoch"]
    for row in reference("alg2_thresholds"):
        ends = jc.exact.disagreement_epochs(0.8, row["n"], 1, row["constants"]).ends
        assert ends[: len(row["epoch_ends"])].tolist() == row["epoch_ends"]


@pytest.mark.parametrize("n, rounds", [(10, 2000)])
@pytest.mark.slow
def test_disagreement_matches_the_reference(n, rounds):
    rows = {r["constants"]: r for r in reference("alg2_thresholds") if r["n"] == n}
    ends = {name: [t for t in row["epoch_ends"] if t <= rounds] for name, row in rows.items()}
    record = sorted({t + shift for times in ends.values() for t in times for shift in (-1, 0)})
    arguments = {"n": n, "rounds": rounds, "record": record, "seeds": 4096}
    result = sweep("disagreement", alpha=[0, 0.8, 1], constants=[*rows], **arguments)
    for name, row in rows.items():
        cell, t = result.sel(alpha=0.8, constants=name), np.array(ends[name])
        claimed = np.array(row["EL_after"][: len(t)])
        assert worst_z(cell.sel(t=t), "error", claimed) < LIMIT
        assert worst_z(cell.sel(t=t - 1), "error", claimed) > LIMIT
    assert np.ptp(result["error"].sel(alpha=1).values) == 0
    assert (result["error"].sel(alpha=0).diff("t") <= 0).all()


@pytest.mark.slow
def test_an_assumed_alpha_sets_the_epochs():
    arguments = {"rounds": 60, "record": "all", "seeds": 4096, "alpha": 0.8}
    error = sweep("disagreement", assumed_alpha=[0, 0.2, 0.5, 0.8, 0.9, 1], **arguments)["error"]
    for assumed in error["assumed_alpha"].values:
        changes = error["t"][1:][error.sel(assumed_alpha=assumed).diff("t").values != 0]
        ends = jc.exact.disagreement_epochs(assumed, 10).ends
        assert changes.values.tolist() == ends[ends <= 60].tolist()


def test_alpha_is_estimated_from_two_constant_rounds():
    class Shown(jc.RecursiveLearning):
        def view(self, state):
            return state.memory

    metrics = {"fewest": lambda epoch: epoch.natural < 0.15, "natural": lambda epoch: epoch.natural}
    result = sweep(
        "disagreement", Shown, estimate_alpha=True, alpha=0.8, metrics=metrics, seeds=8192
    )
    row = reference("alpha_estimator")[0]
    clipped = (row["mean_disagreements"] + row["p_alpha_hat_is_1"]) / 10
    after = result.sel(t=slice(2, None))
    assert worst_z(after, "natural", clipped) < LIMIT < worst_z(after, "natural", 0.2)
    assert result["error"].sel(t=[0, 1]).values.tolist() == [0.5, 0.5]
    assert jc.fit_slope(result) < -0.45


@pytest.mark.slow
def test_final_round_reports_the_model_that_it_would_release():
    result = sweep("final-round", alpha=[0, 0.8, 1], seeds=8192).sel(t=1000)
    claimed = reference("final_round_only")[0]["beta_n_t_EL"] / (0.2 * 10 * 1000)
    assert worst_z(result.sel(alpha=0.8), "error", claimed) < LIMIT
    assert worst_z(result.sel(alpha=0.8), "error", 0.875 * claimed) > LIMIT
    assert worst_z(result.sel(alpha=1), "error", jc.exact.midpoint_error(10)) < LIMIT


class SmallestPositive(jc.learners.Learner):
    def start(self, batch, space, rng):
        return jnp.where(batch.y, batch.x, 1).min(), ()

    def update(self, theta, memory, batch, t, space, rng):
        natural = batch.y & ~space.predict(theta, batch.x)
        return jnp.where(natural, batch.x, theta).min(), memory


def test_a_users_learner_matches_its_exact_error():
    for row in reference("closure_exact"):
        found = jc.exact.smallest_positive_error(row["alpha"], row["n"], [*map(int, row["EL"])])
        np.testing.assert_allclose(found, [*row["EL"].values()], rtol=1e-9)
    result = sweep(SmallestPositive(), alpha=[0, 0.8, 1], theta=[0.5, 0.9], seeds=8192)
    for theta in 0.5, 0.9:
        exact = jc.exact.smallest_positive_error(
            result["alpha"].values[:, None], 10, result["t"], theta
        )
        assert worst_z(result.sel(theta=theta), "error", exact) < LIMIT
    assert worst_z(result.sel(theta=0.5), "error", exact) > LIMIT


@pytest.mark.slow
def test_a_full_store_is_an_error_and_a_hopeless_horizon_is_refused():
    class Cramped(jc.learners.Erm):
        def stored(self, setting):
            return 30

    with pytest.raises(ValueError, match="store of examples filled up"):
        sweep(Cramped(), alpha=0.5, rounds=3, seeds=32)
    assert sweep(Cramped(), alpha=0.5, rounds=2, seeds=32)["error"].notnull().all()
    with pytest.raises(ValueError, match=r"need a store of 10,000,000,000.*Run fewer rounds"):
        sweep("erm", alpha=0.5, rounds=10**9)
    with pytest.raises(ValueError, match="resolve only 1,073,741,824"):
        sweep(SmallestPositive(), rounds=10**9)
    with pytest.raises(ValueError, match="can keep 131,072"):
        sweep("certified", label_noise=0.1, rounds=20_000)
