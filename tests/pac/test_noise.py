"""Label noise, schedules and a truth outside the class, against a plain NumPy loop."""

import numpy as np
import pytest
from support import LIMIT, worst_z

import jaxcollapse as jc
from jaxcollapse.experiments.pac.problems import domain

ROWS = jc.problems.Intervals(4).table()
MASSES, SPLIT = np.array([0.4, 0.1, 0.3, 0.2]), np.array([True, False, True, True])
N, ROUNDS, RUNS = 3, 8, 8192


def loop(learner, truth, noise, alpha_at):
    """Each run's error in each round."""
    random, runs = np.random.default_rng(1), np.arange(RUNS)[:, None]
    labels = np.vstack([ROWS, np.zeros(4, bool), np.ones(4, bool)])
    counted, certain = np.zeros((2, RUNS, len(ROWS)))
    model, errors = np.zeros(RUNS, int), []
    for t in range(ROUNDS + 1):
        x = random.choice(4, (RUNS, N), p=MASSES)
        predicted = labels[model][runs, x]
        synthetic = random.random(x.shape) < (t and alpha_at(t))
        y = np.where(synthetic, predicted, truth[x] ^ (random.random(x.shape) < noise))
        wrong = ROWS.T[x] != y[..., None]
        counted += wrong.sum(1)
        certain += (wrong & ((y != predicted) | (t == 0))[..., None]).sum(1)
        refuted = (certain > 0) & (certain == 0).any(1, keepdims=True)
        costs = {"erm": counted, "certified": counted + 1e6 * refuted, "final-round": certain}
        fit = costs[learner].argmin(1)
        errors.append((ROWS[fit] != truth) @ MASSES)
        model = np.full(RUNS, len(ROWS) + t % 2) if learner == "final-round" else fit
    return np.array(errors)


def worst(cell, errors):
    se = np.hypot(cell["error_se"], errors.std(1) / RUNS**0.5)
    return abs((cell["error"] - errors.mean(1)) / se).max()


@pytest.mark.parametrize("learner, tallied", [("erm", 1), ("final-round", 0)])
@pytest.mark.slow
def test_noise_and_a_schedule_match_a_plain_loop(learner, tallied, monkeypatch):
    if tallied:
        monkeypatch.setattr(domain, "_MOST_LISTED", 0)
    problem = jc.problems.Finite(ROWS, MASSES, truth=6)
    process = jc.RecursiveLearning(0.8, N, problem, learner, schedule="onset:4")
    result = jc.sweep(process, label_noise=[0.05, 0.2], rounds=ROUNDS, seeds=RUNS, epsilon=0.1)
    assert result["error_exact"].isnull().all()
    assert not [name for name in result if "bound" in name or "excess" in name]
    errors = loop(learner, ROWS[6], 0.2, lambda t: 0.8 * (t >= 4))
    assert worst(result.sel(label_noise=0.2), errors) < LIMIT
    assert worst(result.sel(label_noise=0.05), errors) > LIMIT
    late = loop(learner, ROWS[6], 0.2, lambda t: 0.8 * (t >= 5))
    assert worst(result.sel(label_noise=0.2), late) > LIMIT


def test_a_truth_outside_the_class_has_an_excess_error():
    process = jc.RecursiveLearning(0.6, N, jc.problems.Finite(ROWS, MASSES, SPLIT), "certified")
    result = jc.sweep(process, rounds=ROUNDS, seeds=RUNS)
    assert worst(result, loop("certified", SPLIT, 0, lambda t: 0.6)) < LIMIT
    assert worst(result, loop("erm", SPLIT, 0, lambda t: 0.6)) > LIMIT
    np.testing.assert_allclose(result["error"] - result["excess_error"], 0.1, rtol=1e-4)
    assert "error_bound" not in result


@pytest.mark.slow
def test_on_thresholds_contradictions_are_counted_and_not_believed():
    """With every label taken as certain, the fit would tend to 1/2 whatever the truth."""
    process = jc.RecursiveLearning(0.8, 10, "threshold:0.2", label_noise=0.2)
    run = jc.rollout(process.replace(learner="final-round", n=20), rounds=200)
    assert run["error"][-1] < 0.1


@pytest.mark.slow
def test_unused_fields_change_no_run_and_keep_the_theory():
    arguments = {"alpha": [0.3, 0.8], "n": 20, "rounds": 50, "seeds": 2000}
    plain = jc.sweep(jc.RecursiveLearning(), **arguments)
    same = jc.sweep(jc.RecursiveLearning(label_noise=0, schedule="constant"), **arguments)
    np.testing.assert_array_equal(plain["error"], same["error"])
    assert worst_z(same, "error") < LIMIT


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"label_noise": 20}, "label_noise must be between 0 and 1"),
        ({"schedule": lambda t, alpha: 2 / t}, "gives 2 in round 1"),
    ],
)
def test_bad_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        jc.sweep(jc.RecursiveLearning(0.5, 5, **fields), rounds=3, seeds=1)
