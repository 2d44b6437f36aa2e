import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import LIMIT, literal, worst_z, worst_z_between

import jaxcollapse as jc
from jaxcollapse.random import alias

ALPHAS = [0, 0.5, 0.85, 1]
RUN = {"alpha": ALPHAS, "rounds": 70, "seeds": 30_011}
ROOT = np.array([[2.0, 0], [1, 1], [3, 1]])
SINGULAR = ROOT @ ROOT.T
DATA = np.random.default_rng(0).gamma(2, size=(500, 2)) @ [[1, 1], [0, 2]] + 100
MATRIX = np.tril(np.random.default_rng(0).normal(1, 1, size=(70, 70))) + 9 * np.eye(70)
MATRIX /= MATRIX.sum(1, keepdims=True)


def overshooting(t, alpha):
    return jnp.where(t < 9, 1.5, 2 / (t - 1))


def seasons(t, alpha):
    return alpha * jnp.sin(t / 5) ** 2


FAST = {
    "constant gains": {"weighting": ["first", "last", "ema:0.1", "optimal"]},
    "own gain": {"weighting": overshooting},
    "schedule": {"weighting": "optimal", "schedule": seasons},
    "window": {"weighting": "window:3", "schedule": "onset:9"},
    "ring": {"weighting": "window:33", "schedule": "onset:9"},
    "random pool": {"n": 3, "weighting": ["last", "uniform"]},
    "fixed pool": {"n": 3, "origins": "fixed", "noise": "exponential"},
    "vector": {
        "covariance": {"singular": SINGULAR},
        "weighting": "anchored",
        "schedule": "ramp:20",
    },
}
PLAIN = {
    "matrix": {"weighting": MATRIX, "n": 2},
    "scheduled pool": {"n": 4, "schedule": "ramp:9", "weighting": "last"},
}


@pytest.mark.parametrize("fields", (FAST | PLAIN).values(), ids=list(FAST | PLAIN))
@pytest.mark.slow
def test_each_variant_matches_its_exact_variance(fields):
    result = jc.sweep(jc.MeanEstimation(), **RUN, **fields)
    assert worst_z(result, "mse") < LIMIT
    assert worst_z(result, "mse", 1.06 * result["mse_exact"]) > LIMIT


@pytest.mark.parametrize("name", ["own gain", "window", "ring", "random pool", "vector"])
@pytest.mark.slow
def test_each_shortcut_follows_the_plain_path(name):
    arguments = RUN | {"seeds": 8192, "rounds": 200} | FAST[name]  # Few would take no shortcut.
    fast = jc.trajectories(jc.MeanEstimation(), **arguments)["mse"]
    plain = jc.trajectories(literal(jc.MeanEstimation)(), **arguments)["mse"]
    assert (abs(fast**0.5 - plain**0.5) / plain.mean("seed") ** 0.5).max() < 1e-4


@pytest.mark.parametrize("kind", [jc.MeanEstimation, literal(jc.MeanEstimation)])
@pytest.mark.slow
def test_a_window_does_not_drift_in_a_long_run(kind):
    process = kind(1.0, "window:10")
    single, double = (
        jc.sweep(process, rounds=10**6, seeds=32, dtype=dtype, exact=False)["mse"]
        for dtype in ("float32", "float64")
    )
    np.testing.assert_allclose(single, double, rtol=5e-4)


class ExampleByExample(jc.Process):
    """Section 2.1 as written: each of three examples has its own origin and its own noise."""

    alpha: float

    def start(self, rng):
        return rng.normal(3).mean()

    def step(self, y, t, rng):
        return (jnp.where(rng.bernoulli(self.alpha, 3), y, 0) + rng.normal(3)).mean()

    def observe(self, y, t):
        return {"mse": y**2}


@pytest.mark.slow
def test_a_pool_equals_its_examples_drawn_one_by_one():
    examples = jc.sweep(ExampleByExample(), key=1, epsilon=[0.1, 3], **RUN)
    pools = {
        origins: jc.sweep(
            jc.MeanEstimation(weighting="last", n=3, origins=origins), epsilon=[0.1, 3], **RUN
        )
        for origins in ("bernoulli", "fixed")
    }
    for metric in ("mse", "tail"):
        assert worst_z_between(pools["bernoulli"], examples, metric) < LIMIT
        assert worst_z_between(pools["fixed"], examples, metric) > LIMIT


@pytest.mark.parametrize(
    "n, p", [(1, 0.3), (100, 0), (100, 1), (127, 0.5), (10_000, 0.2), (10_000, 1e-4)]
)
def test_alias_tables_hold_the_binomial_law(n, p):
    table, first = alias.binomial_table(n, p)
    size = len(table)
    own = (table // size) / (2**32 // size)
    law = (own + np.bincount(table % size, 1 - own, size)) / size
    np.testing.assert_allclose(law, stats.binom.pmf(first + np.arange(size), n, p), atol=1e-8)


def test_a_fixed_fraction_loses_no_example():
    found = jc.exact.variance("last", 0.29, 2, n=100, origins="fixed")
    assert found == pytest.approx((1 + 0.29**2) / 100)


LAWS = {
    "uniform": ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
    "laplace": ("laplace", stats.laplace(0, 0.5**0.5)),
    "exponential": ("exponential", stats.expon(-1)),
    "student": ("student:5", stats.t(5, scale=0.6**0.5)),
    "rademacher": ("rademacher", stats.rv_discrete(values=([-1, 1], [0.5, 0.5]))),
    "data": (
        jc.noises.Resample([5, 5, 5, 5, 10]),
        stats.rv_discrete(values=([-0.5, 2], [0.8, 0.2])),
    ),
    "sampler": (jc.noises.Sampler(jax.random.exponential, mean=1, moments=np.inf), stats.expon(-1)),
}


@pytest.mark.parametrize("noise, law", LAWS.values(), ids=list(LAWS))
@pytest.mark.slow
def test_each_noise_has_its_law_and_obeys_theorem_1(noise, law):
    points = np.array([-2.5, -1.2, -0.3, 0.4, 1.5, 2.5])
    process = jc.MeanEstimation(noise=noise, covariance=4, mu=7, weighting="last")
    below = {"below": lambda state: state.estimate <= 7 + 2 * points}
    result = jc.sweep(process, metrics=below, **RUN)
    assert worst_z(result, "mse") < LIMIT
    fresh = result.sel(alpha=0)
    assert worst_z(fresh, "below", law.cdf(points)) < LIMIT
    assert worst_z(fresh, "below", stats.norm.cdf(points)) > LIMIT


def test_an_infinite_fourth_moment_gets_an_interval_that_covers():
    process = jc.MeanEstimation(0.5, noise="student:2.5")
    runs = [jc.sweep(process, rounds=20, seeds=500, key=key).isel(t=-1) for key in range(200)]
    covered = np.mean([r["mse_low"] <= r["mse_exact"] <= r["mse_high"] for r in runs])
    naive = np.mean([abs(r["mse"] - r["mse_exact"]) <= 1.96 * r["mse_se"] for r in runs])
    assert naive < 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200) < covered


@pytest.mark.parametrize(
    "fields",
    [
        {"covariance": SINGULAR, "mu": [1e8, 0, -3]},
        {"covariance": np.cov(DATA.T, bias=True), "noise": DATA, "n": 2},
    ],
)
@pytest.mark.slow
def test_the_covariance_and_the_bias(fields):
    result = jc.sweep(jc.MeanEstimation(with_bias=True, with_covariance=True, **fields), **RUN)
    assert result["error_covariance"].dims == ("alpha", "t", "row", "column")
    first = result["error_covariance_exact"].sel(alpha=0, t=1) * fields.get("n", 1)
    np.testing.assert_allclose(first, fields["covariance"], atol=1e-12)
    assert worst_z(result, "error_covariance") < LIMIT
    assert worst_z(result, "error_covariance", 1.1 * result["error_covariance_exact"]) > LIMIT
    assert abs((result["bias"] - result["bias_exact"]) / result["bias_se"]).max() < LIMIT


def test_resampling_under_the_datas_own_covariance_returns_its_rows():
    process = jc.MeanEstimation(
        0.0, noise=DATA, mu=DATA.mean(0), covariance=np.cov(DATA.T, bias=True)
    )
    drawn = jc.trajectories(process, rounds=1, seeds=20, metrics={"x": lambda s: s.estimate})["x"]
    assert np.abs(drawn.values[0].T[:, None] - DATA).max(2).min(1).max() < 1e-4


@pytest.mark.slow
def test_a_thousand_dimensions():
    result = jc.sweep(
        jc.MeanEstimation(covariance=np.arange(1000.0)), alpha=[0.2, 0.8], rounds=40, seeds=97
    )
    assert worst_z(result, "mse") < LIMIT < worst_z(result, "mse", 1.04 * result["mse_exact"])


@pytest.mark.slow
def test_gaussian_tails_are_exact_and_rademacher_ones_differ():
    process = jc.MeanEstimation(d=3, covariance=2)
    result = jc.sweep(process, noise=["gaussian", "rademacher"], epsilon=[0.5, 9], **RUN)
    assert result["tail"].dims == ("noise", "alpha", "t", "epsilon")
    assert worst_z(result, "tail") < LIMIT
    other = result.sel(noise="rademacher")
    assert other["tail_exact"].isnull().all()
    assert worst_z(other, "tail", result["tail_exact"].sel(noise="gaussian", drop=True)) > LIMIT


class Huber(jc.weightings.Estimator):
    """With a running count as its memory. An infinite limit makes it the plain average."""

    limit: float = 1.0

    def start(self, x):
        return x, 1.0

    def update(self, estimate, count, x, t, alpha):
        return estimate + jnp.clip(x - estimate, -self.limit, self.limit) / (count + 1), count + 1


@pytest.mark.slow
def test_a_users_estimator_sweeps_beside_the_others():
    process = jc.MeanEstimation(mu=[5, 6, 7], covariance=SINGULAR)
    weightings = {"uniform": "uniform", "huber": Huber()}
    result = jc.sweep(process, weighting=weightings, limit=[1, np.inf], **RUN)["mse"]
    uniform, huber = result.sel(weighting="uniform", limit=1), result.sel(weighting="huber")
    np.testing.assert_allclose(huber.sel(limit=np.inf), uniform, rtol=1e-4)
    assert huber.sel(limit=1, alpha=0, t=70) > 1.5 * uniform.sel(alpha=0, t=70)


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"weighting": [[1], [0.5, 0.6]]}, r"row 2 \(index 1\) sums to 1.1"),
        ({"weighting": np.full((2, 2), 0.5)}, "row 1 .* future"),
        ({"weighting": np.eye(3)}, "rounds is 9, but the weighting has 3 rows"),
        ({"weighting": lambda t, alpha: 1 if t < 5 else 0}, "jnp.where"),
        ({"weighting": "window"}, "window:WIDTH"),
        ({"weighting": "window:2.5"}, "window:WIDTH"),
        ({"weighting": "ema:2"}, "gain must be between 0 and 1"),
        ({"weighting": Huber(), "mu": 1e16}, "too large for Huber"),
        ({"schedule": lambda t, alpha: alpha * t}, "gives 1.5 in round 3"),
        ({"noise": "student:2"}, "no variance"),
        ({"noise": jax.random.uniform}, "mean 0.5.*Sampler"),
        ({"noise": lambda key, shape: np.random.normal(size=shape)}, "not from np.random"),
        ({"noise": [3, 3, 3]}, "must vary"),
        ({"noise": [1, np.nan]}, "finite"),
        ({"covariance": [[1, 2], [2, 1]]}, "eigenvalue -1"),
        ({"covariance": [[1, 0], [1, 1]]}, "symmetric"),
        ({"covariance": np.ones((2, 3))}, "square"),
        ({"covariance": 1e-40}, "Change the units"),
        ({"covariance": [1, 2], "mu": [0, 0, 0]}, "mu has 3, covariance has 2"),
        ({"d": 33, "with_covariance": True}, "32 or less"),
        ({"d": 10**9}, "d must be between"),
        ({"n": 10**8, "noise": "laplace"}, "n must be between"),
    ],
)
def test_bad_fields_are_named(fields, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.sweep(jc.MeanEstimation(0.5, **fields), rounds=9, seeds=9)


def test_a_variant_of_a_noise_is_drawn_as_written_in_a_pool():
    class Shifted(jc.noises.Gaussian):
        shift: float = 0.0

        def sample(self, rng, shape):
            return super().sample(rng, shape) + self.shift

    process = jc.MeanEstimation(0.0, noise=Shifted(), n=4, origins="fixed")
    result = jc.sweep(process, shift=[0, 1], rounds=5, seeds=4000)
    assert "mse_exact" not in result or result["mse_exact"].isnull().all()
    assert worst_z(result, "mse", result["shift"] ** 2 + 0.25 / result["t"]) < LIMIT


def test_a_variant_of_a_weighting_has_its_update_called():
    class Stubborn(jc.weightings.Uniform):
        def update(self, estimate, memory, x, t, alpha):
            return estimate, memory

    class Forgetful(jc.weightings.Estimator):
        def start(self, x):
            return x

    assert np.ptp(jc.rollout(jc.MeanEstimation(0.5, Stubborn()), rounds=5)["mse"]) == 0
    with pytest.raises(TypeError, match=r"must return \(estimate, memory\)"):
        jc.sweep(jc.MeanEstimation(0.5, Forgetful()), rounds=2, seeds=1)
