"""A user's model with the rest of the package: data, files, other libraries and bad input."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import LIMIT, Mean, worst_z

import jaxcollapse as jc

pytestmark = pytest.mark.unoptimised


class Slope(jc.Model):
    """Counts its fits through ``previous``, and remembers the covariates' second moment."""

    fixed: bool = False

    def fixed_design(self):
        return self.fixed

    def label(self, params, x, rng):
        return params["slope"] * x

    def fit(self, examples, weights, previous, rng):
        x, y = examples
        fits = 1 if previous is None else previous["fits"] + 1
        return {"slope": weights @ (x * y) / (weights @ x**2), "xx": weights @ x**2, "fits": fits}

    def observe(self, params):
        return params


LOOP = jc.Retraining(Mean(), n=5, workflow="replace")


def test_a_model_is_swept_stored_resumed_and_compared(tmp_path):
    call = {"sigma": [1, 2], "alpha": [0.5, 0.8], "rounds": 4, "out": tmp_path / "mean.nc"}
    jc.sweep(LOOP, seeds=1000, **call)
    result = jc.sweep(LOOP, seeds=4000, **call)
    a, s, t = (result[name] for name in ("alpha", "sigma", "t"))
    kept = a**2 + a * (1 - a) / 5
    exact = s**2 / 5 * (1 - kept**t) / (1 - kept)
    assert result.attrs["seeds"] == 4000
    assert worst_z(result, "mse", exact) < LIMIT < worst_z(result, "mse", 1.2 * exact)
    with pytest.raises(ValueError, match="keep_first"):
        jc.sweep(LOOP.replace(keep_first=True), seeds=5000, **call)

    gain = jc.compare(LOOP, LOOP.replace(workflow="accumulate"), rounds=4, seeds=4000)
    assert worst_z(gain, "mse", np.cumsum(1 - np.arange(1.0, 5) ** -2) / 5) < LIMIT


def test_a_rollout_is_a_trajectory_and_has_a_gradient():
    loop = LOOP.replace(alpha=0.5, n=33, source="recent:2", synthetic_weight=0.5)
    run = jc.trajectories(loop, rounds=10, seeds=32)["mse"].sel(seed=3)

    def mse(sigma, alpha):
        changed = loop.replace(model=Mean(sigma), alpha=alpha)
        return jc.rollout(changed, rounds=10, seed=3)["mse"]

    values, slopes = jax.jit(lambda a: jax.jvp(lambda s: mse(s, a), (1.0,), (1.0,)))(0.5)
    np.testing.assert_allclose(values, run, 1e-3)
    np.testing.assert_allclose(slopes, 2 * values, 1e-3)


def test_a_supervised_model_relabels_the_rows_of_a_data_set():
    x, y = np.array([1, 2, 3]), np.array([2, 1, 7])
    loop = jc.Retraining(Slope(), n=2, workflow="window:2", natural=(x, y))
    runs = jc.trajectories(loop, fixed=[False, True], rounds=4, seeds=4000)
    assert (runs["fits"] == runs["t"]).all()
    # Labels without noise keep the first slope; and a store of integers must not round them.
    np.testing.assert_allclose(runs["slope"].diff("t"), 0, atol=1e-5)
    assert np.unique(runs["slope"].sel(t=1).round(4)).size == 6
    assert abs(runs["xx"].mean("seed") - 14 / 3).max() < LIMIT * np.std(x**2) / np.sqrt(8000)
    assert (runs["xx"].std("t") > 1e-3).mean("seed").round().values.tolist() == [1, 0]


def test_a_filter_that_keeps_nothing_keeps_the_last_fit():
    def nothing(examples, synthetic, params, rng, drawn):
        return ~drawn

    loop = jc.Retraining(
        Slope(), 0.5, lambda t: t, "replace", natural=([1.0], [2.0]), filter=nothing
    )
    result = jc.sweep(loop, rounds=3, seeds=32, metrics={"twice": lambda s: 2 * s.params["slope"]})
    assert (result["fits"] == 1).all() and (result["twice"] == 4).all()


@pytest.mark.slow
def test_a_fit_can_call_scikit_learn():
    from sklearn.linear_model import LinearRegression

    class Outside(jc.models.Ridge):
        def fit(self, examples, weights, previous, rng):
            def on_host(x, y, weights):
                fitted = LinearRegression(fit_intercept=False).fit(x, y, np.array(weights))
                return fitted.coef_.astype(x.dtype)

            like = jax.ShapeDtypeStruct((self.d,), weights.dtype)
            return jax.pure_callback(on_host, like, *examples, weights, vmap_method="sequential")

    def runs(model):
        loop = jc.Retraining(model, 0.5, 8, synthetic_weight=0.5)
        return jc.trajectories(loop, rounds=3, seeds=32)["excess_risk"]

    np.testing.assert_allclose(runs(Outside(d=2)), runs(jc.models.Ridge(d=2)), 1e-3, 1e-6)


def test_an_unused_field_draws_and_keeps_nothing():
    def one_round():
        loop, rng = LOOP.prepare(100), jc.Rng(jnp.int32(2))
        state = loop.step(loop.start(jc.Rng(jnp.int32(1))), jnp.float32(2), rng)
        assert [draw.shape for draw in rng.draws] == [(5,)]
        return state

    assert [x.shape for x in jax.tree.leaves(jax.eval_shape(one_round))] == [()]


class Scalar(Mean):
    def sample(self, params, n, rng):
        return params + rng.normal()


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"model": Mean}, r"Write Mean\(\)"),
        ({"model": jc.Model()}, r"must define truth\(self\), unless"),
        ({"model": Scalar()}, "Scalar.sample must give arrays with a row for each of 5"),
        ({"model": Slope(), "natural": np.ones(3)}, r"must give a pair \(x, y\)"),
        ({"model": Slope(True), "n": lambda t: t}, "n must be a number under a fixed design"),
        ({"model": jc.models.Gaussian(), "natural": np.ones(3)}, r"write x\[:, None\]"),
        ({"model": jc.models.Categorical("zipf:3"), "natural": [3]}, "symbols from 0 to 2"),
        ({"natural": (np.ones(3), np.ones(4))}, "as many rows each"),
        ({"natural": np.ones((4, 1)), "alpha": 0.5}, "but the natural ones have"),
        ({"n": lambda t: 3 - t}, "but is 0 in round 3"),
        ({"n": lambda t: 3 if t < 2 else 4}, "use jnp.where"),
        ({"n": 10**6}, "n must be at most 500,000"),
        ({"n": 10**5, "workflow": "accumulate"}, "10,000,000 numbers.*defines statistics"),
        ({"source": "lag"}, "must be written lag:LAG"),
        ({"source": "oldest"}, "one of latest, lag, recent, all"),
        ({"synthetic_weight": -1}, "synthetic_weight must be between 0"),
        ({"filter": "top"}, "filter must be a function"),
        ({"filter": lambda x, *_: x[:2] > 0}, "one weight or flag for each example"),
        ({"filter": lambda x, *_: x}, "negative or not finite"),
    ],
)
def test_bad_input_is_refused(fields, message):
    with pytest.raises(Exception, match=message):
        jc.sweep(LOOP.replace(**fields), rounds=100, seeds=32)
