"""How often each kind of 95% interval holds the truth, over independent keys."""

import numpy as np
import xarray as xr

import jaxcollapse as jc

KEYS = 300


def report(name: str, low: list, high: list, truth: object) -> None:
    held = ((np.array(low) <= truth) & (truth <= np.array(high))).mean(0)
    open_ended = np.mean(~np.isfinite(np.subtract(high, low)))
    print(
        f"{name}: {held.mean():.1%}, at worst {held.min():.1%}; {open_ended:.0%} open", flush=True
    )


def sweeps(process: jc.Process, **arguments: object) -> list[xr.Dataset]:
    return [jc.sweep(process, key=key, exact=key == 0, **arguments) for key in range(KEYS)]


def of_variable(name: str, results: list[xr.Dataset], variable: str, truth: object) -> None:
    report(name, *([r[variable + end].values for r in results] for end in ("_low", "_high")), truth)


def of_figure(name: str, figures: list[xr.DataArray], truth: object) -> None:
    report(name, *([x[end].values for x in figures] for end in ("low", "high")), truth)


def means() -> None:
    process, design = jc.RecursiveLearning(0.5, 10, "threshold"), {"rounds": 1000, "record": [1000]}
    truth = jc.sweep(process, seeds=10**5, key=KEYS, **design)["error"].values
    of_variable("threshold ERM, 30 seeds", sweeps(process, seeds=30, **design), "error", truth)

    process = jc.GaussianRefit(n=10, workflow="replace", estimator="unbiased")
    metrics = {"v": lambda state: state.covariance[0, 0]}
    results = sweeps(
        process, rounds=300, seeds=10_000, metrics=metrics, record=[3, 10, 30, 60, 100, 300]
    )
    of_variable("collapsing variance, 1e4 seeds", results, "v", 1)

    process = jc.RecursiveLearning(0.2, 100, "singletons:20", "explore")
    design = {"rounds": 10_000, "record": [10_000]}
    truth = jc.sweep(process, seeds=20_000, key=KEYS, **design)["error"].values
    of_variable("explore, 200 seeds", sweeps(process, seeds=200, **design), "error", truth)


def figures() -> None:
    from scipy.stats import chi2

    levels, alphas = np.array([0.05, 0.5, 0.95]), [0.0, 0.5, 0.9]
    results = sweeps(jc.MeanEstimation(), alpha=alphas, rounds=1000, seeds=300, quantiles=levels)
    exact = results[0]["mse_exact"]
    of_variable("quantiles", results, "mse_quantile", exact.values[..., None] * chi2.ppf(levels, 1))
    for name, function in ("slope", jc.fit_slope), ("local slope", jc.local_slope):
        of_figure(
            name, list(map(function, results)), function(results[0], metric="mse_exact").values
        )
    for name, function in {
        "ratio to round 1": lambda mse: mse.sel(t=1000) / mse.sel(t=1),
        "average over late rounds": lambda mse: mse.sel(t=slice(100, None)).mean("t"),
    }.items():
        found = [jc.derive(result, lambda r, f=function: f(r["mse"])) for result in results]
        of_figure(name, found, function(exact).values)

    gains = np.linspace(0.02, 0.5, 25)
    process = jc.MeanEstimation(0.5, "ema:0.1")
    results = sweeps(process, gain=gains, rounds=50, record=[50], seeds=300)
    found = [jc.derive(result, lambda r: r["mse"].idxmin("gain")) for result in results]
    of_figure("best gain", found, results[0]["mse_exact"].idxmin("gain").values)


if __name__ == "__main__":
    means()
    figures()
