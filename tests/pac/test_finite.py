import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from support import LIMIT, literal, reference, worst_z, worst_z_between

import jaxcollapse as jc
from jaxcollapse.experiments.pac.problems import domain
from jaxcollapse.experiments.pac.protocol import Batch, Setting

Finite, Plain = jc.problems.Finite, literal(jc.RecursiveLearning)


def steps():
    """Thresholds on 64 points, which crowd towards the true one."""
    masses = np.geomspace(1, 1e-5, 32)
    masses = np.r_[masses, masses[::-1]]
    return Finite(np.tri(65, 64, -1), masses / masses.sum(), truth=32, vc=1)


@pytest.mark.slow
def test_the_rates_on_a_rich_class():
    process = jc.RecursiveLearning(n=10, problem=steps())
    learners = ["erm", "certified", "explore", "disagreement", "final-round"]
    result = jc.sweep(process, learner=learners, alpha=[0, 0.25, 0.8, 1], rounds=10_000, seeds=256)
    slope = dict(zip(learners, jc.fit_slope(result.sel(alpha=0.8)).values))
    assert slope["erm"] > -0.05 and jc.fit_slope(result).sel(learner="erm", alpha=0.25) < -0.85
    assert slope["explore"] < -0.3 and slope["disagreement"] < -0.45
    assert -1.15 < slope["certified"] < -0.85 and -1.15 < slope["final-round"] < -0.85
    certified = result.sel(learner="certified")
    assert (certified["error_high"] < certified["error_bound"]).all()
    assert (result["error"].sel(alpha=0, t=10_000) < 0.01).all()
    assert (result["error"].sel(alpha=1, t=10_000) > 0.01).all()  # Nothing new can be learned.


@pytest.mark.parametrize("learner, ties", [("erm", "highest"), ("explore", "lowest")])
@pytest.mark.slow
def test_shortcuts_agree_with_algorithm_1(learner, ties):
    masses = np.geomspace(1, 0.02, 7)
    fields = {"problem": jc.problems.Intervals(7, masses / masses.sum()), "n": 3, "ties": ties}
    fields |= {"learner": learner, "alpha": [0.3, 0.5, 0.7, 0.95], "rounds": 200, "seeds": 16_384}
    fields |= {"metrics": {"index": lambda state: state.model + 2}}
    fast, plain = jc.sweep(jc.RecursiveLearning(), **fields), jc.sweep(Plain(), key=1, **fields)
    assert max(worst_z_between(fast, plain, metric) for metric in ("error", "index")) < LIMIT
    assert worst_z_between(fast.sel(alpha=0.5), plain.sel(alpha=0.7), "error") > LIMIT


@pytest.mark.parametrize("kind, tallied", [(jc.RecursiveLearning, 0), (Plain, 1)])
@pytest.mark.slow
def test_certified_matches_exact_enumeration(kind, tallied, monkeypatch):
    if tallied:
        monkeypatch.setattr(domain, "_MOST_LISTED", 0)
    table = list(itertools.product([0, 1], repeat=3))
    problem = Finite(table, [1 / 2, 1 / 3, 1 / 6], truth=[1, 1, 1], vc=3 + tallied)
    rows = reference("certified_erm_tiny")
    process = kind(n=2, problem=problem, learner="certified")
    result = jc.sweep(process, alpha=[row["alpha"] for row in rows], rounds=4, seeds=100_000)
    exact = np.array([row["EL_by_t"] for row in rows])
    assert worst_z(result, "error", exact) < LIMIT < worst_z(result, "error", exact[::-1])


@pytest.mark.slow
def test_singletons_match_the_reference(distance):
    process = jc.RecursiveLearning(alpha=0.8, n=10, problem="singletons:255")
    result = jc.sweep(
        process,
        learner=["erm", "certified"],
        rounds=3000,
        seeds=2048,
        epsilon=[0.001, 0.01],
        record=[0, 10, 30, 100, 300, 1000, 3000],
    )
    erm, certified = result.sel(learner="erm"), result.sel(learner="certified")
    assert distance(erm, "finite_singletons", learner="plain_erm") < LIMIT
    assert distance(certified, "finite_singletons", learner="certified_erm") < LIMIT
    assert distance(certified, "finite_singletons", learner="plain_erm") > LIMIT
    bound = reference("finite_singletons")[-1]["EL"].values()
    np.testing.assert_allclose(certified["error_bound"], [*bound], rtol=1e-9)
    assert (certified["tail"] <= certified["tail_bound"]).all()
    assert (erm["tail"] > erm["tail_bound_if_natural"]).any()
    assert erm["tail_bound"].sel(t=slice(1, None)).isnull().all()


@pytest.mark.slow
def test_the_notes_sample_size_bound_and_overfitting():
    for row in reference("finite_class"):
        size, m = row["H"], row["m"]
        assert jc.exact.sample_size(size, row["eps"], row["delta"]) == m
        assert jc.exact.finite_class_bound(size, row["eps"], m) == pytest.approx(row["bound"])
        failure = jc.exact.singleton_failure(size - 1, row["atom_mass"], m)
        assert failure == pytest.approx(row["fail_worst_erm"])
    # The last has enough examples to be drawn as a tally.
    problem = jc.problems.Singletons(size - 1, row["atom_mass"])
    process = jc.RecursiveLearning(0.5, m, problem, with_empirical=True)
    result = jc.sweep(
        process, ties=["lowest", "random"], rounds=0, seeds=20_000, epsilon=row["eps"]
    )
    exact = np.reshape([row["fail_worst_erm"], row["fail_uniform_tiebreak"]], (2, 1, 1))
    assert worst_z(result, "tail", exact) < LIMIT < worst_z(result, "tail", exact[::-1])
    np.testing.assert_allclose(result["tail_bound"], row["bound"])
    assert (result["empirical_error"] == 0).all() and (result["error"] > 0).all()


@pytest.mark.parametrize("problem", ["three-point", "threshold"])
@pytest.mark.slow
def test_empirical_error_counts_synthetic_labels_as_they_were_given(problem):
    class AllZeros(jc.learners.Learner):
        def start(self, batch, space, rng):
            return space.constant(False), ()

        def update(self, model, memory, batch, t, space, rng):
            return model, memory

    process = jc.RecursiveLearning(0.75, 4, problem, AllZeros(), with_empirical=True)
    result = jc.sweep(process, rounds=9, seeds=4096)
    t, positive = result["t"], result["error"]
    exact = positive * (1 + 0.25 * t) / (1 + t)
    assert worst_z(result, "empirical_error", exact) < LIMIT
    assert worst_z(result, "empirical_error", positive) > LIMIT


@pytest.mark.slow
def test_a_tally_splits_an_epoch_where_a_list_does(monkeypatch):
    fields = {"problem": "separators:3", "learner": "disagreement", "n": 30, "alpha": [0.5, 0.8]}
    fields |= {"mass": 0.05, "rounds": 30, "seeds": 16_384}
    listed = jc.sweep(jc.RecursiveLearning(), **fields)
    monkeypatch.setattr(domain, "_MOST_LISTED", 0)
    tallied = jc.sweep(jc.RecursiveLearning(), **fields)
    assert worst_z_between(listed, tallied, "error") < LIMIT
    assert worst_z_between(listed.sel(alpha=0.5), tallied.sel(alpha=0.8), "error") > LIMIT


def test_certified_recovers_where_theorem_5_stalls():
    process = jc.RecursiveLearning(n=20, learner="certified")
    result = jc.sweep(process, alpha=[0.8, 1], rounds=20, seeds=20_000)
    # Only a natural example at 0 can correct the model, and the first one does.
    exact = result["error"].sel(t=0) * (1 - (1 - result["alpha"]) / 20) ** (20 * result["t"])
    assert worst_z(result, "error", exact) < LIMIT
    assert worst_z(result, "error", jc.exact.three_point_main(0.8, 20, result["t"])) > LIMIT


def test_the_positive_unlabelled_learner_meets_lemma_3():
    """The first interval to cover the positives starts at 0: only unlabelled points refute it."""
    problem = jc.problems.Intervals(40).prepare(Setting(0, 1, 0, "lowest"), None)
    space, truth = problem.space, problem.domain.labels
    epsilon = delta = 0.1
    m = int(np.ceil((2 * np.log(1 / epsilon) + np.log(1 / delta)) / epsilon))

    def loss(x, with_unlabelled):
        model, positive = space.constant(False), np.arange(2 * m) < m
        batch, unlabelled = Batch(x, None, 1, None), ~positive & with_unlabelled
        evidence = jc.learners.positive_unlabelled(
            model, space.evidence(), batch, positive, unlabelled, space
        )
        return problem.loss(space.nearest(model, evidence, None))

    random = np.random.default_rng(0)
    x = np.c_[random.choice(np.flatnonzero(truth), (500, m)), random.integers(0, 40, (500, m))]
    failures = jax.jit(jax.vmap(lambda *a: loss(*a) > epsilon, (0, None)))
    limit = delta + LIMIT * np.sqrt(delta * (1 - delta) / 500)
    assert failures(jnp.int32(x), True).mean() < limit < failures(jnp.int32(x), False).mean()


def separable(points, labels):
    signs = np.where(labels, -1, 1)[:, None]
    rows = signs * np.c_[points, np.ones(len(points))]
    return linprog(np.zeros(rows.shape[1]), rows, -np.ones(len(rows)), bounds=(None, None)).success


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=5))
def test_halfspaces_are_all_the_separable_labellings(points):
    """On a coarse grid, so that points repeat and line up."""
    every = itertools.product([False, True], repeat=len(points))
    expected = [list(labels) for labels in every if separable(points, labels)]
    assert jc.problems.Halfspaces(np.array(points) / 10).table().tolist() == expected


def test_the_builders_count_their_classes():
    problems = jc.problems
    for problem, size in [
        (problems.Intervals(9), 46),
        (problems.Singletons(9), 10),
        (problems.Conjunctions(4), 3**4 + 1),
        (problems.Halfspaces(9), 9 * 8 + 2),
    ]:
        table = problem.table()
        assert len(table) == len(np.unique(table, axis=0)) == size
        subsets = itertools.combinations(range(table.shape[1]), problem.vc_dimension())
        assert any(len(np.unique(table[:, s], axis=0)) == 2 ** len(s) for s in subsets)


def test_separators_label_the_embedded_points_as_thresholds_do():
    problem = jc.problems.Separators(5)
    for model in range(8):
        labels = np.array([model & 4, model & 2, model & 1]) > 0
        assert separable(problem.points, labels) == (model not in (0b010, 0b101))
        if model not in (0b010, 0b101):
            w, b = problem.separator(model)
            assert ((problem.points @ w + b > 0) == labels).all()


@pytest.mark.parametrize(
    "problem, message",
    [
        (lambda: Finite([[0, 1], [1, 1]], truth=[1, 0, 0]), "a label for each of 2 points"),
        (lambda: "halfspaces:5000", "between 1 and 300"),
        (lambda: Finite([[0, 1], [1, 1]], truth=2), "truth must be between -2 and 1"),
        (lambda: Finite([[0, 2]], truth=0), "must hold 0 and 1"),
        (lambda: Finite([0, 1], truth=0), "a row for each hypothesis"),
        (lambda: Finite([[0, 1]], [1, 1], 0), "sum is 2. Divide"),
        (lambda: Finite([[0, 1]], [1], 0), "2 entries"),
        (lambda: jc.problems.Singletons(10, 0.2), "sum is 2"),
        (lambda: "intervals:5000", "product at most"),
        (lambda: "intervals", "intervals:POINTS"),
        (lambda: "threshold:2", "theta must be between 0 and 1"),
    ],
)
def test_bad_problems(problem, message):
    with pytest.raises(ValueError, match=message):
        jc.sweep(jc.RecursiveLearning(0.5, 5, problem()), rounds=1, seeds=1)
