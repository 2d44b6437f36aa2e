import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import LIMIT, Drift, literal

import jaxcollapse as jc

SEEDS = jnp.arange(20_000)


def z(sample, claimed):
    sample = np.asarray(sample, float)
    return abs(sample.mean() - claimed) / (sample.std() / len(sample) ** 0.5)


def slopes(build, metric, x, rounds):
    """Each seed's derivative of a metric in the last round."""

    def last(x, seed):
        return jc.rollout(build(x), rounds=rounds, seed=seed)[metric][-1]

    return jax.jit(jax.vmap(jax.grad(last), (None, 0)))(x, SEEDS)


@pytest.mark.parametrize(
    "process, rounds",
    [
        (Drift(0.25), 7),
        (literal(jc.MeanEstimation)(0.7), 400),  # Late rounds mix their draws.
        (literal(jc.RecursiveLearning)(0.5, 4, "threshold"), 9),  # Starts in round 0.
    ],
)
@pytest.mark.slow
def test_it_is_the_run_that_trajectories_gives(process, rounds):
    key, seeds = -(2**40), range(2**33 + 5, 2**33 + 7)
    runs = jc.trajectories(process, rounds=rounds, seeds=seeds, key=key, record="all")
    for name, values in jc.rollout(process, rounds=rounds, seed=seeds[1], key=key).items():
        np.testing.assert_allclose(values, runs[name].sel(seed=seeds[1]), 1e-3, 1e-6)


def test_a_process_passes_through_jit_and_vmap():
    run = jax.jit(lambda process, seed: jc.rollout(process, rounds=7, seed=seed, key=-3))
    both = jax.vmap(run, (0, None))(jax.vmap(Drift)(jnp.array([0.25, 1.25])), 5)["position"]
    np.testing.assert_allclose(both[1] - both[0], np.arange(1, 8), 1e-5)
    alone = jc.rollout(Drift(0.25), rounds=7, seed=5, key=-3)
    np.testing.assert_allclose(both[0], alone["position"], 1e-5)
    assert list(alone) == ["position", "ahead", "square"] and alone["ahead"].dtype == bool


def test_the_gradient_of_the_mean_matches_theorem_1():
    sample = slopes(jc.MeanEstimation, "mse", 0.6, rounds=10)
    exact = np.diff(jc.exact.uniform_variance(np.array([0.5999, 0.6001]), 10))[0] / 2e-4
    assert z(sample, exact) < LIMIT < z(sample, 1.1 * exact)


def test_the_gradient_passes_through_coin_flips():
    sample = slopes(jc.RandomWalk, "survival", 0.6, rounds=3)
    assert z(sample, 1.2) < LIMIT < z(sample, 1.1)  # Survival is alpha^2 in round 3.


class Counts(jc.Process):
    p: float

    def start(self, rng):
        weights = jnp.stack([1 - self.p, 2 * self.p])
        return {
            "binomial": rng.binomial(3, self.p),
            "poisson": rng.poisson(2 * self.p),
            "categorical": rng.categorical(weights, 2).sum(),
            "multinomial": rng.multinomial(2, weights)[1],
            "gamma": rng.gamma(self.p),
        }

    def step(self, state, t, rng):
        return state

    def observe(self, state, t):
        return state


@pytest.mark.slow
def test_every_law_has_an_unbiased_gradient():
    def run(p, seed):
        return jc.rollout(Counts(p), rounds=1, seed=seed)

    found = jax.jit(jax.vmap(jax.jacfwd(run), (None, 0)))(0.25, jnp.arange(200_000))
    drawn = 4 / 1.25**2
    exact = {"binomial": 3, "poisson": 2, "categorical": drawn, "multinomial": drawn, "gamma": 1}
    for name, sample in found.items():
        assert z(sample, exact[name]) < LIMIT < z(sample, 1.15 * exact[name]), name


def test_a_field_that_cannot_be_traced_is_named():
    class Tabled(Drift):
        def prepare(self, rounds):
            return self.replace(speed=np.sqrt(self.speed.item()))

    def position(process):
        return jc.rollout(process, rounds=7)["position"][-1]

    with pytest.raises(TypeError, match=r"speed cannot be traced .* Tabled"):
        jax.grad(lambda x: position(Tabled(x)))(1.0)
    with pytest.raises(TypeError, match="n cannot be traced"):
        jax.grad(lambda n: jc.RecursiveLearning(n=n).n * 1.0)(5.0)
    with pytest.raises(TypeError, match="speed has no derivative in the metric 'ahead'"):
        jax.grad(lambda x: jc.rollout(Drift(x), rounds=7)["ahead"][-1])(1.0)
    with pytest.raises(TypeError, match=r"speed is traced.*jc\.rollout"):
        jax.grad(lambda x: jc.sweep(Drift(x), rounds=1, seeds=1))(1.0)
    assert jax.grad(position)(Drift(1.0)).speed == 7
    assert jax.grad(lambda x: Drift(x).speed ** 2)(3.0) == 6


def test_a_function_may_close_over_what_is_traced():
    def mse(gain):
        process = Drift(0.0)
        metrics = {"scaled": lambda position: gain * position}
        return jc.rollout(process, rounds=7, metrics=metrics)["scaled"][-1]

    assert jax.grad(mse)(2.0) == pytest.approx(mse(3.0) / 3)


def test_a_fault_raises_or_spoils_the_run():
    class Fenced(Drift):
        def faults(self, position):
            return {"It left the field.": position > 250}

    with pytest.raises(ValueError, match="left the field"):
        jc.rollout(Fenced(100.0), rounds=4)
    run = jax.jit(lambda: jc.rollout(Fenced(100.0), rounds=4))()
    assert np.isnan(run["ahead"]).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"process": jc.RandomWalk(1.5)}, "alpha must be between"),
        ({"process": jc.RandomWalk()}, "alpha has no default"),
        ({"seed": -1}, "seed must be between"),
        ({"seed": np.arange(3)}, "use jax.vmap"),
        ({"key": jax.random.key(0)}, "key must be"),
        ({"rounds": 10**9}, "GiB"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.rollout(**{"process": Drift(), "rounds": 3} | arguments)
