import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import LIMIT, literal, reference, worst_z, worst_z_between

import jaxcollapse as jc
from jaxcollapse.experiments.pac.problems import domain

TIES = ["lowest", "highest", "random"]
ALPHAS = [0, 1e-9, 0.3, 0.5, 0.55, 0.8, 0.99, 1]


def test_the_main_part_matches_the_reference():
    for row in reference("threepoint_main"):
        t = [*map(int, row["EL_main"])] + [10**9] * ("limit_main" in row)
        expected = [*row["EL_main"].values()] + [row.get("limit_main")] * ("limit_main" in row)
        found = jc.exact.three_point_main(row["alpha"], row["n"], t, row["ties"])
        np.testing.assert_allclose(found, expected, rtol=1e-8)
        assert jc.exact.three_point_rest(row["n"]) == pytest.approx(row["omitted_at_most"])


@settings(max_examples=60)
@given(
    alpha=st.sampled_from(ALPHAS) | st.floats(0, 1),
    n=st.integers(2, 9),
    mass=st.floats(0.01, 0.999),
    ties=st.sampled_from(TIES),
)
def test_the_main_part_matches_a_chain_on_the_lead(alpha, n, mass, ties):
    step, rounds, quiet = np.ones(1), 120, (1 - mass) ** n
    for _ in range(n):
        step = np.convolve(step, [mass * (1 - alpha), 1 - mass, mass * alpha])
    tie = {"lowest": 0, "highest": 1, "random": 0.5}[ties]
    unseen, leads, wrong = 1.0, np.zeros(n * rounds), []
    for _ in range(rounds):
        tied, leads[0] = leads[0], unseen + tie * leads[0]
        wrong.append(leads.sum())
        leads = np.convolve(leads, step)[n:-n]
        leads[0] += quiet * ((1 - tie) * tied - unseen)
        unseen *= quiet
    found = jc.exact.three_point_main(alpha, n, np.arange(rounds), ties, mass)
    np.testing.assert_allclose(found / (mass * quiet * (1 - 2.0 ** (1 - n))), wrong, 1e-7, 1e-12)


@settings(max_examples=30)
@given(alpha=st.floats(0, 1), n=st.integers(2, 10**6), ties=st.sampled_from(TIES))
def test_the_error_falls_but_stays_above_theorem_5s_floor(alpha, n, ties):
    error = jc.exact.three_point_main(alpha, n, np.arange(200), ties)
    assert np.diff(error).max() < 1e-11 * error[0]
    assert error[-1] >= jc.exact.erm_floor(alpha, n) * (1 - 1e-9)


@pytest.mark.parametrize("n, ties", [(2, "highest"), (4, "random"), (10, "lowest")])
@pytest.mark.slow
def test_small_samples_match_the_full_chain(n, ties):
    process = jc.RecursiveLearning(n=n, ties=ties)
    result = jc.sweep(process, alpha=[0.3, 0.5, 0.8], rounds=10, seeds=400_009)
    assert result["error_exact"].isnull().all()  # The main part omits too much here.
    for row in reference("threepoint_tiny") + reference("threepoint_n10_full"):
        if row["n"] == n:
            exact = row.get("EL") or dict(enumerate(row["EL_by_t"]))
            cell = result.sel(alpha=row["alpha"], t=[*map(int, exact)])
            z = worst_z(cell, "error", np.array([*exact.values()]))
            if row["ties"] == ties:
                assert z < LIMIT
                assert worst_z(cell, "error", cell["error_at_least"]) > LIMIT
            elif {ties, row["ties"]} == {"lowest", "highest"}:
                assert z > LIMIT


@pytest.mark.parametrize("n, ties", [(20, t) for t in TIES])
def test_the_error_matches_the_main_part(n, ties):
    process = jc.RecursiveLearning(n=n, ties=ties)
    result = jc.sweep(process, alpha=ALPHAS, rounds=2000, seeds=200_003)
    assert worst_z(result, "error") < LIMIT
    other = jc.exact.three_point_main(0.8, n, result["t"], TIES[TIES.index(ties) - 1])
    assert worst_z(result.sel(alpha=0.8), "error", other) > LIMIT
    assert result["error_floor"].sel(alpha=0.8, t=0) == pytest.approx(0.6 / 8 / n)


@pytest.mark.slow
def test_seeds_that_play_every_round_stop_only_once_nothing_can_change():
    """At n = 2 these are most seeds, and they use the literal step's own draws."""
    arguments = {"n": 2, "alpha": [0.3, 0.6, 0.9], "rounds": 3000, "seeds": 500}
    fast, plain = (
        jc.trajectories(kind(), metrics={"model": lambda state: state.model}, **arguments)["model"]
        for kind in (jc.RecursiveLearning, literal(jc.RecursiveLearning))
    )
    constant = plain.sel(t=0).isin([0b000, 0b111])
    assert constant.mean() > 0.5
    np.testing.assert_array_equal(fast.where(constant), plain.where(constant))


@pytest.mark.slow
def test_ten_million_rounds():
    process = jc.RecursiveLearning(n=10**6)
    alphas = [0, 0.4, 0.51, 0.52, 0.6, 0.8, 0.9, 1]
    result = jc.sweep(process, alpha=alphas, rounds=10**7, seeds=20_011)
    assert worst_z(result, "error") < LIMIT


@pytest.mark.parametrize("listed", [False])
@pytest.mark.slow
def test_the_shortcut_agrees_with_algorithm_1_across_rounds(listed, monkeypatch):
    """Also the share of runs that change their model, which no single round's mean shows."""
    process = {
        "n": 6,
        "ties": "random",
        "problem": "three-point:0.25",
        "alpha": [0.3, 0.5, 0.55, 0.9],
    }
    arguments = {"rounds": 40, "seeds": 40_000, "record": [0, 1, 2, 3, 10, 11, 39, 40]} | process
    fast = jc.trajectories(jc.RecursiveLearning(), **arguments)["error"]
    if not listed:
        monkeypatch.setattr(domain, "_MOST_LISTED", 0)
    plain = jc.trajectories(literal(jc.RecursiveLearning)(), key=1, **arguments)["error"]

    def summary(x):
        mean, se = x.mean("seed"), x.std("seed") / 200
        reach = 1.96 * np.maximum(se, 1 / 40_000)
        return mean.to_dataset(name="m").assign(m_se=se, m_low=mean - reach, m_high=mean + reach)

    for statistic in (lambda x: x, lambda x: x.diff("t") > 0, lambda x: x.diff("t") < 0):
        assert worst_z_between(summary(statistic(fast)), summary(statistic(plain)), "m") < LIMIT
    assert (
        worst_z_between(summary(fast.sel(alpha=0.5)), summary(plain.sel(alpha=0.55)), "m") > LIMIT
    )


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"n": 1}, "n must be between 2"),
        ({"n": 2.5}, "whole"),
        ({"ties": "first"}, "lowest, highest"),
    ],
)
def test_bad_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        jc.sweep(jc.RecursiveLearning(alpha=0.5, n=5), rounds=1, seeds=1, **fields)
