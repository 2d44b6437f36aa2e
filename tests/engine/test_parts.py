"""Parts as pytrees, their fields, and the rule for what a variant inherits."""

import dataclasses
import pickle
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.typing import ArrayLike, NDArray
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine import claims
from jaxcollapse.parts import applies


class Layer(Drift):
    params: dict[str, np.ndarray] = {"w": np.ones(3), "b": np.zeros(())}  # noqa: RUF012
    offsets: np.ndarray = np.arange(2.0)
    widths: tuple[float, ...] = (0.5, 2.0)
    name: str = "layer"

    def start(self, rng):
        assert self.widths[0] < 1  # A tuple of numbers is compiled in.
        return self.params["w"].sum() + self.params["b"] + self.offsets.sum() + self.speed


def test_floats_and_arrays_are_the_leaves():
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(Layer())]
    assert paths == [".offsets", ".params['b']", ".params['w']", ".speed"]
    doubled = jax.jit(lambda part: jax.tree.map(lambda x: 2 * x, part))(Layer(1.0))
    assert (doubled.speed, doubled.params["w"][0], doubled.name) == (2, 2, "layer")
    assert jax.tree.structure(jax.tree.map(str, Layer())) == jax.tree.structure(Layer())
    assert pickle.loads(pickle.dumps(doubled)).replace(name="copy").params["w"][0] == 2


def test_a_dict_of_arrays_can_be_swept():
    params = {"ones": Layer().params, "twos": {"w": jnp.full(3, 2.0), "b": np.ones(())}}
    result = jc.sweep(Layer(), params=params, speed=[0.0, 10.0], rounds=1, seeds=2)
    assert result["position"].sel(t=1).values.tolist() == [[4, 14], [8, 18]]
    with pytest.raises(ValueError, match="params is ambiguous"):
        jc.sweep(Layer(), params=params["twos"], rounds=1, seeds=2)


@pytest.mark.parametrize(
    "annotation, given, expected",
    [
        *((kind, 1, float) for kind in (float, "float", float | None, "float | None")),
        *((kind, 2.0, int) for kind in (int, "int | None")),
        *((kind, [1], np.ndarray) for kind in (NDArray[np.float64], ArrayLike, "jax.Array")),
        ("Unknown | None", 1, int),
        ("Callable[[np.ndarray], float]", abs, type(abs)),
    ],
)
def test_an_annotation_sets_the_type(annotation, given, expected):
    part = type("Own", (jc.Part,), {"__annotations__": {"x": annotation}})
    assert type(part(given).x) is expected


def test_a_subclass_or_mixin_can_change_a_default():
    class Strong:
        alpha = 0.9

    class Mixed(Strong, jc.MeanEstimation):
        weighting: str = "ema:0.1"

    @dataclasses.dataclass(frozen=True)
    class Wider(Layer):
        offsets: np.ndarray = np.ones(5)  # noqa: RUF009
        speed = 3

    assert (Mixed().alpha, Mixed(0.2).alpha, Mixed().weighting.gain) == (0.9, 0.2, 0.1)
    assert applies(Mixed().prepare(10), "exact")
    assert (len(Wider().offsets), repr(Wider().speed)) == (5, "3.0")
    with pytest.raises(TypeError, match="alpha is a field, so it cannot be a property"):
        type("Tied", (jc.RandomWalk,), {"alpha": property(lambda self: 0.5)})


def test_a_changed_copy_keeps_nothing_stale():
    class Squares(jc.Part):
        x: float

        def __post_init__(self):
            super().__post_init__()
            object.__setattr__(self, "square", self.x**2)

        @cached_property
        def cube(self):
            return self.x**3

    part = Squares(2)
    assert part.cube == 8 and (part.replace(x=3).square, part.replace(x=3).cube) == (9, 27)


class Freeze:
    def step(self, state, t, rng):
        return state


class Certain:
    def exact(self, t):
        return {"survival": self.alpha + 0 * t}


def test_a_mixin_is_simulated_as_it_is_written():
    class Frozen(Freeze, jc.RandomWalk):
        pass

    class Known(Certain, Frozen):
        pass

    result = jc.sweep(Frozen(0.6), rounds=50, seeds=1000)
    assert np.ptp(result["survival"].values) == 0
    assert not {"survival_exact", "survival_limit"} & set(result)
    assert applies(Known(0.6), "exact") and not applies(Known(0.6), "shortcut")


def test_theory_holds_only_for_the_class_that_brought_it():
    class Known(Certain, jc.RandomWalk):
        pass

    class Frozen(Freeze, jc.RandomWalk):
        pass

    class Both(Known, Frozen):
        pass

    class Renamed(Known):
        extra: float = 1.0

        def helper(self):
            return self.extra

    class Late(jc.RandomWalk):
        first_round = 0

    assert applies(Renamed(0.5), "exact") and applies(Renamed(0.5), "shortcut")
    assert not applies(Both(0.5), "exact") and not applies(Late(0.5), "shortcut")


def test_a_variant_of_a_part_loses_the_theory_and_a_new_part_keeps_it():
    class Loud(jc.noises.Gaussian):
        def sample(self, rng, shape):
            return 2 * rng.normal(shape)

    class Own(jc.noises.Noise):
        def sample(self, rng, shape):
            return rng.normal(shape)

    assert not applies(jc.MeanEstimation(0.5, noise=Loud()).prepare(9), "exact")
    assert applies(jc.MeanEstimation(0.5, noise=Own()).prepare(9), "exact")


def test_claims_hold_for_the_metrics_that_a_variant_leaves_alone():
    class Percent(jc.RandomWalk):
        def observe(self, state, t):
            return {"survival": 100.0 * state.alive}

    class Wider(jc.RandomWalk):
        def observe(self, state, t):
            return {**super().observe(state, t), "height": jnp.abs(state.position)}

    t = np.array([1, 3])
    assert not claims.exact(Percent(0.5), t, None) and not claims.guides(Percent(0.5), t, None)
    assert claims.exact(Wider(0.5), t, None)["survival"].tolist() == pytest.approx([0.5, 0.25])
    changed, kept = (claims.described(cls(0.5))["survival"] for cls in (Percent, Wider))
    assert (changed.high, kept.high, changed.label) == (np.inf, 1, kept.label)


def test_the_exact_tail_goes_with_the_main_metric():
    class Second(jc.MeanEstimation):
        def observe(self, state, t):
            return {"size": jnp.abs(state.error), **super().observe(state, t)}

    assert set(claims.exact(Second(0.5).prepare(3), np.array([3]), np.ones(1))) == {"mse"}
