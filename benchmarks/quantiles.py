"""Three quantiles at 8 alphas x 1e6 seeds x 50 rounds: sketched, and from the runs themselves."""

import resource
import time

import numpy as np

import jaxcollapse as jc

ALPHAS, LEVELS = np.linspace(0, 1, 8), [0.05, 0.5, 0.95]
DESIGN = {"rounds": 50, "seeds": 10**6}


def sketched() -> np.ndarray:
    result = jc.sweep(jc.MeanEstimation(), alpha=ALPHAS, quantiles=LEVELS, exact=False, **DESIGN)
    return result["mse_quantile"].values


def kept() -> np.ndarray:
    """One alpha at a time, since all the runs together would take 3 GB."""
    runs = (jc.trajectories(jc.MeanEstimation(alpha), **DESIGN)["mse"].values for alpha in ALPHAS)
    return np.stack([np.quantile(x, LEVELS, axis=-1).T for x in runs])


if __name__ == "__main__":
    found = []
    for method, warm_up in (
        (sketched, sketched),
        (kept, lambda: jc.trajectories(jc.MeanEstimation(0), **DESIGN)),
    ):
        warm_up()
        started = time.perf_counter()
        found.append(method())
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{method.__name__}: {seconds:.2f} s, peak memory so far {peak:.0f} MB")
    print(f"largest relative difference: {np.abs(found[0] / found[1] - 1).max():.4f}")
