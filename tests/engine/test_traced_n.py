"""An ``n`` that sets no shape is an argument of the kernel."""

import numpy as np
import pytest
from support import worst_z

import jaxcollapse as jc
from jaxcollapse.api.sweep import _plan
from jaxcollapse.engine import plan

pytestmark = pytest.mark.unoptimised

M, L, G = jc.MeanEstimation, jc.RecursiveLearning, jc.GaussianRefit
SHARING = {
    "pool": (M(0.7), [1, 10, 1000]),
    "large pool": (M(0.7), [10**5, 10**9]),
    "fixed pool": (M(0.7, origins="fixed", schedule="ramp:5"), [3, 100]),
    "gaussian": (G(workflow="replace", estimator="unbiased"), [9, 10**4]),
    "accumulating gaussian": (G(), [9, 10**4]),
    "fixed gaussian": (G(alpha=0.3, origins="fixed"), [9, 10**5]),
    "mixed gaussian": (G(alpha=0.5, d=2), [10, 1000]),
    "wide gaussian": (G(d=13, workflow="replace"), [21, 500]),
    "regression": (jc.RegressionRefit(d=2, design="fresh"), [9, 1000]),
    "categorical": (jc.CategoricalRefit(alpha=0.5, probabilities="zipf:4"), [33, 1000]),
    "median": (jc.Retraining(jc.models.Location("median"), workflow="replace"), [11, 1001]),
    "three-point": (L(0.8), [129, 10**6]),
    "finite": (L(0.8, problem="intervals:6", learner="final-round"), [200, 10**4]),
}
LOOKAHEAD = {
    "threshold": (L(0.8, problem="threshold"), [2, 1000]),
    "lazy": (L(0.8, problem="intervals:6", learner="certified"), [2, 50]),
}


def kernels(process, n):
    _, planned = _plan([process], {"n": n, "rounds": 12, "seeds": 64}, reduce=True)
    return len({chunk.kernel for chunk in planned.chunks})


@pytest.mark.any_jax
@pytest.mark.parametrize("name", SHARING | LOOKAHEAD)
def test_values_of_n_share_a_kernel(name):
    assert kernels(*(SHARING | LOOKAHEAD)[name]) == 1


@pytest.mark.any_jax
@pytest.mark.slow
@pytest.mark.parametrize("name", SHARING)
def test_runs_are_those_with_n_compiled_in(name, monkeypatch):
    process, n = SHARING[name]
    traced = jc.trajectories(process, n=n, rounds=12, seeds=32).sel(n=n[-1])
    monkeypatch.setattr(plan, "for_kernel", lambda process, shortcut: process)
    fixed = jc.trajectories(process, n=n[-1], rounds=12, seeds=32)
    for metric in fixed:
        size = float(abs(fixed[metric]).max())
        assert size or metric == "error"
        np.testing.assert_allclose(traced[metric], fixed[metric], rtol=1e-3, atol=1e-4 * size)


def test_each_cell_gets_its_own_n():
    result = jc.sweep(L(0.0, problem="threshold"), n=[2, 1000], rounds=3, seeds=2000)
    assert worst_z(result, "error") < 4.5
    assert worst_z(result, "error", result["error_exact"].isel(n=0, drop=True)) > 4.5


@pytest.mark.any_jax
def test_a_variant_can_still_use_n_as_a_shape():
    class Counted(M):
        def observe(self, state, t):
            return {"examples": np.ones(self.n).sum()}

    assert jc.sweep(Counted(0.5), n=[2, 3], rounds=1, seeds=2)["examples"].values.tolist() == [
        [2],
        [3],
    ]
