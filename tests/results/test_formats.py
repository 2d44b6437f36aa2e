"""Files that released versions wrote. ``2-*.nc`` hold seeds 0 to 99 of the sweeps below."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxcollapse as jc
from jaxcollapse.analysis import tables
from jaxcollapse.results import FORMAT_VERSION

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


def student(**more):
    """``1.nc``, ``2.nc`` and ``3.nc`` hold 1,000 seeds of it; the last with ``DISTRIBUTIONS``."""
    return jc.sweep(
        jc.MeanEstimation(noise="student:5"), **{"alpha": [0, 0.9], "rounds": 10} | more
    )


DISTRIBUTIONS = {"quantiles": [0.5], "histogram": {"mse": [0, 1, np.inf]}}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_whole(version):
    stored = jc.load(FORMATS / f"{version}.nc")
    assert stored.attrs["format_version"] == version and stored.attrs["seeds"] == 1000
    assert stored["mse_exact"].sel(alpha=0, t=10) == pytest.approx(0.1)
    assert stored["mse"].sel(alpha=0.9, t=10) == pytest.approx(1.0342405)
    assert stored["noise"] == "student:5"
    assert len([row for row in tables.rows(stored) if row["metric"] == "mse"]) == 20
    slope = jc.fit_slope(stored).sel(alpha=0)
    assert slope == pytest.approx(-1, abs=0.1) and np.isfinite(slope["se"]) == (version > 2)


def test_a_format_3_file_resumes(tmp_path):
    resumed = student(seeds=1100, out=shutil.copy(FORMATS / "3.nc", tmp_path), **DISTRIBUTIONS)
    xr.testing.assert_allclose(resumed, student(seeds=1100, **DISTRIBUTIONS))


@pytest.mark.slow
def test_a_format_2_file_is_checked_grows_and_gains_errors(tmp_path):
    old = shutil.copy(FORMATS / "2.nc", tmp_path)
    with pytest.raises(ValueError, match="its alpha has other contents"):
        student(seeds=2000, alpha={0: 0, 0.9: 0.8}, out=old)
    with pytest.raises(ValueError, match="was changed"):
        jc.merge([jc.load(old).assign(mse=lambda r: 2 * r["mse"])])
    with pytest.raises(ValueError, match="format 2"):
        jc.derive(jc.load(old), lambda r: r["mse"])
    grown, fresh = (student(seeds=2000, alpha=[0, 0.5, 0.9], out=out) for out in (old, None))
    xr.testing.assert_allclose(grown, fresh)
    ratio = jc.derive(jc.load(old), lambda r: r["mse"])["se"] / fresh["mse_se"]
    assert 0.75 < ratio.sel(alpha=0).mean() < 1.3  # From only half the seeds, it would be 1.41.


@pytest.mark.slow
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
