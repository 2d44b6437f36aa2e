"""The contract for variants: an override of any method of any public class takes effect.

For each method, a subclass overrides it with a spy that does the same. Everything that a sweep
would run is then traced, and must have called the spy. Nothing compiles.
"""

import inspect
from functools import wraps

import jax
import numpy as np
import pytest
from support import public

import jaxcollapse as jc
from jaxcollapse.engine import claims, grid
from jaxcollapse.engine.metric_set import MetricSet
from jaxcollapse.engine.structure import join, split
from jaxcollapse.parts import REQUIRED
from jaxcollapse.process import applicable
from jaxcollapse.random.rng import Rng

VALUES = {
    **{"alpha": 0.5, "n": 8, "d": 3, "df": 5, "width": 2, "gain": 0.5, "variables": 2, "truth": 0},
    **{"onset": 2, "duration": 2, "probabilities": [0.5, 0.5], "data": [0, 1], "points": 4},
    **{"hypotheses": np.eye(2, dtype=int), "table": np.ones(3), "weights": np.eye(3)},
    **{"model": jc.models.Gaussian(), "k": 2, "hit_rate": 0.5},
    **dict.fromkeys(("score", "reward"), lambda examples, *_: examples[:, 0]),
}
VALUES_BY_CLASS = {
    "models.Trained": {
        "loss": lambda mean, x: (x - mean) ** 2,
        "init": 0.0,
        "sampler": lambda mean, n, rng: mean + rng.normal(n),
    },
    "models.Categorical": {"probabilities": [0.5, 0.5]},
    "filters.Verifier": {"right": lambda examples, *_: examples[:, 0] > 0},
    "noises.Sampler": {"function": jax.random.normal},
    "weightings.Gain": {"function": lambda t, alpha: 1 / t},
}
T = np.array([1, 3])

UNUSED = {("Trained", "label")}  # Its host gives it a sampler.
NOT_PART_OF_A_RUN = {
    *("replace", "points", "separator"),  # For users to call.
    *("exact_multiple", "is_shared", "reweights"),  # For theory and shortcuts, which variants lose.
    "is_categorical",  # For a distortion's check.
    *("size", "default_truth"),  # The same; and only read where no truth is given.
}


def hosts(name, part):
    """Processes that use a part, in enough settings to need each of its methods."""
    match name.rpartition(".")[0]:
        case "":
            return [part]
        case "weightings":
            return [jc.MeanEstimation(0.5, part), jc.GaussianRefit(n=4, workflow=part)]
        case "noises":
            return [jc.MeanEstimation(0.5, noise=part)]
        case "schedules":
            return [jc.MeanEstimation(0.5, schedule=part)]
        case "problems":
            return [jc.RecursiveLearning(0.5, 4, part, "disagreement", with_empirical=True)]
        case "learners":
            return [jc.RecursiveLearning(0.5, 4, "threshold", part)]
        case "models":
            if name == "models.Trained":
                return [jc.Retraining(model=part, n=8, natural=np.arange(9.0))]
            return [jc.Retraining(model=part, n=8, alpha=0.5)]
        case "filters":
            return [jc.Retraining(model=jc.models.Gaussian(), n=8, filter=part)]
        case "distortions":
            scales = isinstance(part, jc.distortions.ScaleCovariance)
            model = jc.models.Gaussian() if scales else jc.models.Categorical([0.5, 0.5])
            return [jc.Retraining(model=model, n=8, distort=part)]
    raise AssertionError(f"{name} has no host.")


def calls_spy(process, calls):
    """Whether a sweep would call the spy: on the host, or else in a kernel that plays ``step``."""
    cell = grid.build(process, {}).cells[0]
    cell.needs_float64(3)
    cell = cell.prepare(3)
    claims.described(cell), claims.guides(cell, T, T)
    exact, shortcut = claims.exact(cell, T, T), applicable(cell, "shortcut")(3)
    if calls:
        return True
    parts = split([cell, MetricSet(averaged=True)])

    def two_rounds(arguments, t):
        cell, metric_set = join(parts.structure, arguments)
        state = cell.step(cell.start(Rng(t)), t.astype(float), Rng(t))
        return (
            metric_set.observe(cell, state, t.astype(float)),
            cell.view(state),
            cell.faults(state),
        )

    jax.eval_shape(two_rounds, parts.like(), np.int32(2))
    if calls and calls[0] != "for_mean":
        assert type(shortcut) is jc.Shortcut, calls[0]
        assert not exact or calls[0] in ("observe", "view", "faults"), calls[0]
    return bool(calls)


def variant(cls, method, calls):
    """A subclass that has the spy from a plain mixin."""
    member = inspect.getattr_static(cls, method)
    function = member.fget if isinstance(member, property) else member

    @wraps(function)
    def spy(*arguments, **options):
        calls.append(method)
        return function(*arguments, **options)

    mixin = type("Spy", (), {method: property(spy) if isinstance(member, property) else spy})
    return type(cls.__name__, (mixin, cls), {})


def methods(cls):
    """But for those that a class leaves undefined, as a supervised model does ``sample``."""
    for name, member in inspect.getmembers_static(cls):
        function = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function) and (name == "__call__" or name[0] != "_"):
            undefined = {"NotImplementedError", "_missing"} & set(function.__code__.co_names)
            if name in ("estimate", "merge"):  # They go with sufficient statistics.
                undefined = cls.statistics is jc.Model.statistics
            if (
                (cls.__name__, name) not in UNUSED
                and name not in NOT_PART_OF_A_RUN
                and not undefined
            ):
                yield name


CONCRETE = {
    name: cls
    for name, cls in public().items()
    if isinstance(cls, type) and issubclass(cls, jc.Part) and not cls._overridable
}


@pytest.mark.slow
@pytest.mark.any_jax
@pytest.mark.parametrize("name", CONCRETE)
def test_every_override_takes_effect(name):
    cls, ignored = CONCRETE[name], []
    fields = {k: VALUES.get(k) for k, field in cls.__fields__.items() if field.default is REQUIRED}
    fields |= VALUES_BY_CLASS.get(name, {})
    for method in methods(cls):
        part = variant(cls, method, calls := [])(**fields)
        if not any(calls_spy(process, calls) for process in hosts(name, part)):
            ignored.append(method)
    assert not ignored


def test_the_contract_notices_a_part_that_swaps_itself_for_a_built_in():
    class Swapping(jc.noises.Laplace):
        def prepare(self, axes):
            return jc.noises.Laplace()

    noise = variant(Swapping, "sample", calls := [])()
    assert not calls_spy(jc.MeanEstimation(0.5, noise=noise), calls)
