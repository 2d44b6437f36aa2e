"""Variants of problems and learners, and runs that must not depend on anything else."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binom
from support import LIMIT, worst_z

import jaxcollapse as jc


def test_a_finite_class_keeps_its_own_sample_and_fields():
    class Flipped(jc.problems.Intervals):
        share: float = 1.0

        def sample(self, n, cuts, rng):
            batch = super().sample(n, cuts, rng)
            return batch._replace(y=batch.y ^ rng.bernoulli(self.share, batch.y.shape))

    # One point, and enough examples for a tally, which would flip them all together.
    process = jc.RecursiveLearning(0, 201, Flipped(1))
    result = jc.sweep(process, share=[0, 0.47, 1], rounds=0, seeds=4000, epsilon=0.5)
    exact = binom.sf(100, 201, result["share"])[:, None]
    assert worst_z(result, "error", exact) < LIMIT
    assert "tail_bound" not in result


def test_a_noisy_three_point_problem_has_no_exact_value_and_is_label_noise():
    class Noisy(jc.problems.ThreePoint):
        def sample(self, n, cuts, rng):
            batch = super().sample(n, cuts, rng)
            return batch._replace(y=batch.y ^ rng.bernoulli(0.2, batch.y.shape))

    arguments = {"alpha": 0.8, "n": 20, "rounds": 20, "seeds": 8000}
    variant = jc.sweep(jc.RecursiveLearning(problem=Noisy()), **arguments)
    field = jc.sweep(jc.RecursiveLearning(label_noise=0.2), key=1, **arguments)
    assert "error_exact" not in variant or variant["error_exact"].isnull().all()
    se = np.hypot(variant["error_se"], field["error_se"])
    assert (abs(variant["error"] - field["error"]) < LIMIT * se).all()
    assert worst_z(variant, "error", jc.exact.three_point_main(0.8, 20, variant["t"])) > LIMIT


def test_variants_on_thresholds_see_the_real_points():
    class Capped(jc.learners.FinalRound):
        def release(self, model, memory, space):
            return jnp.minimum(super().release(model, memory, space), 0.25)

    class Moved(jc.problems.Threshold):
        def sample(self, n, cuts, rng):
            batch = super().sample(n, cuts, rng)
            return batch._replace(y=batch.x > 0.75)

    for problem, learner in ("threshold", Capped()), (Moved(), "final-round"):
        run = jc.rollout(jc.RecursiveLearning(0.0, 200, problem, learner), rounds=3)
        assert run["error"][-1] == pytest.approx(0.25, abs=0.02)


def test_a_table_that_reads_a_global_is_read_afresh():
    rows = [[0, 0], [1, 0], [1, 1]]

    class Mine(jc.problems.Intervals):
        def table(self):
            return np.array(rows)

    process = jc.RecursiveLearning(0, 1, Mine(2, truth=2))
    before = jc.sweep(process, rounds=0, seeds=2000)
    rows[1] = [1, 1]
    after = jc.sweep(process, rounds=0, seeds=2000)
    assert worst_z(before, "error", 0.25) < LIMIT and after["error"] == 0


@pytest.mark.slow
def test_runs_on_a_finite_class_do_not_depend_on_the_horizon():
    process = jc.RecursiveLearning(0.8, 100, "intervals:60")
    short, long = (
        jc.trajectories(process, rounds=rounds, seeds=32, record=[0, 1, 5, 10**4])["error"]
        for rounds in (10**4, 10**9)
    )
    assert short.std("seed").max() > 0
    np.testing.assert_array_equal(short, long)


@pytest.mark.slow
@pytest.mark.any_jax
def test_explore_covers_its_rare_coin():
    process = jc.RecursiveLearning(0.2, 100, "singletons:20", "explore")
    arguments = {"rounds": 10_000, "record": [100, 10_000]}
    truth = jc.sweep(process, seeds=8000, key=1000, **arguments)["error"]
    assert (truth > 0.5 / np.sqrt(100 * (truth["t"] + 1))).all()
    runs = [jc.sweep(process, seeds=200, key=key, **arguments) for key in range(40)]
    covered = np.mean([(r["error_low"] <= truth) & (truth <= r["error_high"]) for r in runs], 0)
    assert covered.min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 40)
