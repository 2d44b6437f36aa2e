"""A user's own mean with a filter, against tuned Numba: ``python benchmarks/own_model.py``.

Each round draws 100 examples with Bernoulli origins, keeps those within 1.5 of the last fit, and
replaces the fit by their mean. The baseline shares its random numbers across alphas, and uses one
normal for both origins of an example, which a general loop cannot know to do.
"""

import time

import numpy as np
from baselines import BLOCK, add_squares, f32, threaded, tuned
from numpy.random import Generator

import jaxcollapse as jc

N, REACH, ROUNDS = 100, 1.5, 50
ALPHAS = np.array([0.2, 0.4, 0.6, 0.8])


class Mean(jc.Model):
    def truth(self):
        return 0.0

    def sample(self, params, n, rng):
        return params + rng.normal(n)

    def fit(self, examples, weights, previous, rng):
        return weights @ examples

    def observe(self, params):
        return {"mse": params**2}


def near(examples, synthetic, params, rng):
    return abs(examples - params) < REACH


@threaded
@tuned
def filtered_numba(
    rng: Generator, sums: np.ndarray, alphas: np.ndarray, record: np.ndarray, blocks: int
) -> None:
    z, u = np.empty(N, f32), np.empty(N, f32)
    for _ in range(blocks):
        fits = np.zeros((len(alphas), BLOCK), f32)
        for t in range(1, record[-1] + 1):
            reach = f32(REACH if t > 1 else 1e9)
            for s in range(BLOCK):
                for i in range(N):
                    z[i], u[i] = rng.standard_normal(), rng.random(dtype=f32)
                for a in range(len(alphas)):
                    last, total, count = fits[a, s], f32(0), f32(0)
                    for i in range(N):
                        x = z[i] + last * f32(u[i] < alphas[a])
                        kept = f32(abs(x - last) < reach)
                        total += kept * x
                        count += kept
                    fits[a, s] = total / count if count else last
            add_squares(sums, t - 1, fits)


def ours(alphas: np.ndarray, record: np.ndarray, seeds: int) -> tuple[np.ndarray, np.ndarray]:
    loop = jc.Retraining(Mean(), n=N, workflow="replace", filter=near)
    result = jc.sweep(loop, alpha=alphas, rounds=ROUNDS, seeds=seeds, progress=False)
    return result["mse"].values, result["mse_se"].values


def main() -> None:
    for seeds in (1024, 16_384):
        seconds, found = {}, []
        for function in (ours, filtered_numba):
            times = []
            for _ in range(6):  # The first call compiles.
                start = time.perf_counter()
                estimate = function(ALPHAS, np.arange(1, ROUNDS + 1), seeds)
                times.append(time.perf_counter() - start)
            seconds[function] = min(times)
            found.append(estimate)
        (a, a_se), (b, b_se) = found
        assert (abs(a - b) < 5 * np.hypot(a_se, b_se)).all()
        own, numba = seconds.values()
        print(f"{seeds:,} seeds: {own:.3f} s, and Numba {numba:.3f} s: {numba / own:.1f}x")


if __name__ == "__main__":
    main()
