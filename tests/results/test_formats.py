"""Files that released versions wrote. ``2-*.nc`` hold seeds 0 to 99 of the sweeps below."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxcollapse as jc

FORMATS = Path(__file__).parent / "formats"
ALPHAS = {"alpha": [0.3, 0.8]}
BUILT_IN = {
    "mean": lambda **more: jc.sweep(
        jc.MeanEstimation(schedule="ramp:5", n=4, mu=np.array([1.0, 2.0])),
        **{"weighting": ["optimal", "ema:0.1"], "alpha": 0.8, "epsilon": [0.5]} | more,
    ),
    "compare": lambda **more: jc.compare(
        jc.MeanEstimation(), jc.MeanEstimation(weighting="optimal"), **ALPHAS | more
    ),
    "walk": lambda **more: jc.sweep(jc.RandomWalk(), **ALPHAS | more),
    "three-point": lambda **more: jc.sweep(jc.RecursiveLearning(n=10), **ALPHAS | more),
    "threshold": lambda **more: jc.sweep(
        jc.RecursiveLearning(n=10, problem="threshold"), **ALPHAS | more
    ),
    "intervals": lambda **more: jc.sweep(
        jc.RecursiveLearning(0.5, 10, "intervals:6", "certified"), **more
    ),
    "gaussian": lambda **more: jc.sweep(
        jc.GaussianRefit(n=10, workflow="replace"), alpha=[0.5, 1], **more
    ),
    "categorical": lambda **more: jc.sweep(
        jc.CategoricalRefit(n=10, probabilities="zipf:5"), alpha=[0.5], **more
    ),
    "regression": lambda **more: jc.sweep(jc.RegressionRefit(n=10, d=2), alpha=[0.5], **more),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_format_2_file_of_a_built_in_process_resumes_and_merges(name, tmp_path):
    def sweep(seeds, out=None):  # Always about 100 seeds, for one kernel.
        return BUILT_IN[name](rounds=20, record=[1, 5, 20], seeds=seeds, out=out)

    old = shutil.copy(FORMATS / f"2-{name}.nc", tmp_path)
    merged = jc.merge([old, sweep(range(100, 200))])
    fresh = jc.merge([sweep(100), sweep(range(100, 200))])
    for joined in merged, sweep(200, old):
        assert joined.attrs["seeds"] == 200
        for variable in joined:
            if not variable.endswith(("_low", "_high")):  # The old seeds' extremes are unknown.
                np.testing.assert_allclose(joined[variable], fresh[variable], 1e-4, 1e-7)
