"""First passage, and chosen cases."""

import numpy as np
import pytest
from support import LIMIT, Drift, worst_z

import jaxcollapse as jc

pytestmark = pytest.mark.unoptimised


def test_first_passage_is_checked_between_recorded_rounds():
    fell = {"fell": lambda state: state.position < 1}
    result = jc.sweep(
        jc.RandomWalk(), alpha=[0.5, 0.7], rounds=99, record=[1, 99], seeds=9999, first_passage=fell
    )
    np.testing.assert_allclose(result["fell"], 1 - result["survival"], 1e-6)
    assert worst_z(result, "fell", 1 - result["survival_exact"]) < LIMIT
    assert worst_z(result, "fell", 1.05 - result["survival_exact"]) > LIMIT


def test_first_passage_follows_the_same_runs():
    arguments = {"rounds": 40, "seeds": 30, "first_passage": {"far": lambda x: x > 3}}
    runs = jc.trajectories(Drift(), record="all", **arguments)
    np.testing.assert_array_equal(runs["far"], np.maximum.accumulate(runs["position"].values > 3))
    assert 0 < runs["far"].sel(t=40).mean() < 1


@pytest.mark.parametrize(
    "events, message",
    [
        (lambda x: x > 3, "must be a dict"),
        ({"far": lambda x: x}, "True or False from 'far'"),
        ({"ahead": lambda x: x > 0}, "repeats the metric 'ahead'"),
    ],
)
def test_bad_events_are_named(events, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.sweep(Drift(), rounds=3, seeds=3, first_passage=events)


CASES = {"slow": Drift(0.0), "fast": Drift(0.5)}


@pytest.mark.any_jax
def test_cases_are_the_runs_of_their_own_sweeps():
    result = jc.sweep(CASES, rounds=100, seeds=10_007)
    swept = jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=10_007)
    assert result["square"].dims == ("case", "t") and list(result["case"]) == ["slow", "fast"]
    for name in ("square", "square_se", "square_exact"):
        np.testing.assert_array_equal(result[name], swept[name])


@pytest.mark.any_jax
def test_cases_may_be_of_different_classes():
    cases = {"drift": Drift(), "walk": jc.RandomWalk(1.0)}
    result = jc.sweep(cases, speed=[0.0, 0.5], rounds=100, seeds=10_007)
    assert (result["survival"].sel(case="walk") == 1).all()
    assert result["survival"].sel(case="drift").isnull().all()
    assert worst_z(result, "square") < LIMIT


def test_cases_resume_merge_and_compare(tmp_path):
    arguments, out = {"rounds": 100, "seeds": 10_007}, tmp_path / "cases.nc"
    jc.sweep(CASES, out=out, **arguments)
    later = jc.sweep(CASES, rounds=100, seeds=range(10_007, 20_014))
    whole = jc.merge([out, later])
    resumed = jc.sweep(CASES, out=out, rounds=100, seeds=20_014)
    np.testing.assert_allclose(resumed["square"], whole["square"], 1e-6)
    with pytest.raises(ValueError, match="speed"):
        jc.sweep({"slow": Drift(0.1), "fast": Drift(0.5)}, out=out, rounds=100, seeds=30_000)
    gap = jc.compare(CASES, Drift(0.0), rounds=4, seeds=10)["position"].sel(t=4)
    np.testing.assert_allclose(gap, [0, 2], atol=1e-5)


@pytest.mark.parametrize(
    "a, b, message",
    [({}, Drift(), "empty dict"), (CASES, {"slow": Drift()}, "same cases"), ([], Drift(), "dict")],
)
def test_bad_cases_are_named(a, b, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.compare(a, b, rounds=3, seeds=3)
