import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import LIMIT, Drift, worst_z

import jaxcollapse as jc
from jaxcollapse.engine.metric_set import MetricSet
from jaxcollapse.engine.needs import Needs
from jaxcollapse.engine.structure import split
from jaxcollapse.engine.trace import trace


def test_a_users_process_gets_errors_and_exact_values():
    result = jc.sweep(Drift(), speed=[0.0, 0.5], rounds=100, seeds=10_007)
    assert worst_z(result, "square") < LIMIT
    assert worst_z(result, "square", 1.1 * result["square_exact"]) > LIMIT
    assert "ahead_exact" not in result
    assert result["ahead_high"].max() <= 1  # A boolean is known to be bounded.


def test_a_users_shortcut_serves_sweep_and_trajectories():
    class Skip(jc.Shortcut):
        def advance(self, carry, t0, t1, tile):
            return carry._replace(states=carry.states + (t1 - t0) * 1000.0)

    class Skipping(Drift):
        def shortcut(self, rounds):
            return Skip()

    for entry in (jc.sweep, jc.trajectories):
        position = entry(Skipping(), rounds=11, seeds=50)["position"].sel(t=11)
        np.testing.assert_allclose(position, 10_000, atol=5)


def test_a_changed_global_is_not_served_by_the_old_kernel():
    scale, table = 1.0, np.ones(50)

    @dataclasses.dataclass(frozen=True)
    class Counter(jc.Process):
        def start(self, rng):
            return 0  # Becomes a float, as step makes it one.

        def step(self, total, t, rng):
            return total + scale * t * t * jnp.asarray(table)[rng.round % 50]

        def observe(self, total, t):
            return {"total": total}

    def total():
        return jc.sweep(Counter(), rounds=50_000, seeds=2)["total"].values[-1]

    assert total() == pytest.approx(50_000**3 / 3, rel=1e-3)  # t * t does not overflow.
    scale = 2.0
    assert total() == pytest.approx(2 * 50_000**3 / 3, rel=1e-3)
    table = np.full(50, 2.0)
    assert total() == pytest.approx(4 * 50_000**3 / 3, rel=1e-3)


def test_a_nan_is_reported_with_its_seed():
    arguments = {"rounds": 5, "seeds": range(100, 5100), "speed": [-100.0, 0.0]}
    positions = jc.trajectories(Drift(), **arguments)["position"].sel(speed=0, t=3)
    limit, seed = np.sort(positions)[-2] + 1e-3, int(positions.idxmax("seed"))

    class Fragile(Drift):
        def observe(self, position, t):
            return {"value": jnp.where((t == 3) & (position > limit), jnp.nan, position)}

    with pytest.warns(RuntimeWarning, match=f"value is nan for seed {seed} at speed=0.0, t=3"):
        result = jc.sweep(Fragile(), exact=False, **arguments)
    assert result["value"].isnull().sum() == 1
    assert result["value_high"].sel(speed=0, t=3).isnull()
    assert str(seed) in result.attrs["non_finite"]


def loop_draw(self, state, t, rng):
    return jax.lax.fori_loop(0, 3, lambda _, x: x + rng.normal(), state)


def test_runs_take_turns_at_linear_algebra():
    class Solver(jc.Process):
        shift: float

        def start(self, rng):
            return jnp.zeros((20, 20))

        def step(self, state, t, rng):
            return state + jnp.linalg.cholesky((self.shift + t) * jnp.eye(20))

        def observe(self, state, t):
            return {"determinant": jnp.linalg.eigvalsh(state)[:2].prod()}

    result = jc.sweep(Solver(), shift=[2.0, 7.0], rounds=2, seeds=200)
    np.testing.assert_allclose(result["determinant"].sel(t=2), [4, 9], 1e-5)
    cell = split([Solver(2.0), jc.Shortcut(), MetricSet()])
    assert (
        Needs(cell, trace(cell, "float32"), jc.Shortcut(), ()).on_cpu().found.spec.batching
        == "turns"
    )


def key_used_twice(self, state, t, rng):
    key = rng.key()
    return jax.random.normal(key) + jax.random.uniform(key)


def constant_key(self, state, t, rng):
    return state + jax.random.normal(jax.random.fold_in(jax.random.PRNGKey(0), rng.round))


def test_ordinary_keys_differ_between_calls_rounds_and_seeds():
    class Keyed(jc.Process):
        def start(self, rng):
            return jax.random.normal(rng.key(), (4,))

        def step(self, state, t, rng):
            halves = jax.vmap(jax.random.normal)(jax.random.split(rng.key()))
            return jnp.append(halves, jnp.stack([jax.random.normal(rng.key()), rng.normal()]))

        def observe(self, state, t):
            return {"draws": state}

    draws = jc.trajectories(Keyed(), rounds=6, seeds=500, record="all")["draws"]
    columns = draws.values.reshape(-1, 500)
    assert np.abs(np.cov(columns) - np.eye(24)).max() < LIMIT * np.sqrt(2 / 500)


@pytest.mark.parametrize(
    "methods, message",
    [
        ({"step": lambda self, x, t, rng: jnp.append(x, x)}, r"step must return .* \[\] .* \[2\]"),
        ({"step": lambda self, x, t, rng: (x, x)}, r"See .*test_own_process.py, line \d+"),
        ({"start": lambda self, rng: "zero"}, r"start must return numbers.*test_own_process.py"),
        ({"step": key_used_twice}, r"key_used_twice \(.*line \d+\) draws twice"),
        ({"step": constant_key}, r"constant_key \(.*line \d+\) draws .* same in every run"),
        ({"step": lambda self, x, t, rng: sum(range(rng.round))}, r"test_own_process.py, line \d+"),
        ({"step": lambda self, x, t, rng: None}, "step must return a state"),
        ({"step": loop_draw}, r"inside a JAX loop.*rng\.key\(\)"),
        (
            {"step": lambda self, x, t, rng: x if x > 0 else -x},
            r"test_own_process.py, line \d+.*jnp.where",
        ),
        ({"step": lambda self, x, t, rng: np.sqrt(t) * x}, r"test_own_process.py, line \d+"),
        ({"step": lambda self, x, t, rng: x + np.random.normal()}, "not from np.random"),
        ({"observe": lambda self, x, t: x}, "must return a dict"),
        ({"observe": lambda self, x, t: {"m": "big"}}, "got 'm': 'big'.*test_own_process.py"),
        ({"observe": lambda self, x, t: {"speed": x}}, "clashes with .* 'speed'"),
        ({"exact": lambda self, t: {"other": t}}, "does not observe"),
        ({"__annotations__": {"seeds": int}, "seeds": 3}, "seeds is a name that jc.sweep uses"),
        ({"__annotations__": {"step": float}}, "is a method's name"),
        ({"start": lambda self, rng: jnp.zeros(10**8), "step": lambda self, x, t, rng: x}, "limit"),
    ],
)
def test_slips_get_errors_that_name_them(methods, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jc.sweep(type("Slip", (Drift,), methods)(), rounds=3, seeds=3)
