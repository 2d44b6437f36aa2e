"""What a careful researcher would write instead: tuned NumPy and Numba loops, and textbook JAX.

Each returns the mean and its standard error, over (alphas, recorded rounds). Like jaxcollapse,
the tuned ones use every core, work in float32, and share their random numbers across alphas.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numba
import numpy as np
from numpy.random import SFC64, Generator

Estimate = tuple[np.ndarray, np.ndarray]
BLOCK = 256  # Seeds that advance together in the Numba loops.
f32 = np.float32
tuned = numba.njit(nogil=True, fastmath=True, error_model="numpy")


def threaded(kernel: Callable, block: int = BLOCK) -> Callable[..., Estimate]:
    """Run ``kernel(rng, sums, alphas, record, blocks, *rest)`` on every core, and pool its sums."""

    def run(alphas: np.ndarray, record: np.ndarray, seeds: int, *rest: object) -> Estimate:
        cores = len(os.sched_getaffinity(0))
        blocks = -(-seeds // (block * cores))

        def one_core(core: int) -> np.ndarray:
            sums = np.zeros((2, len(record), len(alphas)))
            kernel(Generator(SFC64(core)), sums, alphas.astype(f32), record, blocks, *rest)
            return sums

        with ThreadPoolExecutor(cores) as pool:
            mean, square = sum(pool.map(one_core, range(cores))) / (runs := blocks * block * cores)
        return mean.T, np.sqrt(np.maximum(square - mean**2, 0) / runs).T

    return run


@tuned
def add_squares(sums: np.ndarray, stop: int, errors: np.ndarray) -> None:
    for a in range(len(errors)):
        total = square = f32(0)
        for s in range(BLOCK):
            x = errors[a, s] * errors[a, s]
            total += x
            square += x * x
        sums[0, stop, a] += total
        sums[1, stop, a] += square


@threaded
@tuned
def mean_numba(
    rng: Generator,
    sums: np.ndarray,
    alphas: np.ndarray,
    record: np.ndarray,
    blocks: int,
    df: float | None = None,
) -> None:
    """Gaussian noise, or Student's with ``df`` degrees of freedom."""
    noise = np.empty(BLOCK, f32)
    for _ in range(blocks):
        y, stop = np.zeros((len(alphas), BLOCK), f32), 0
        for t in range(1, record[-1] + 1):
            gain = f32(1 / t)
            for s in range(BLOCK):
                if df is None:
                    noise[s] = gain * f32(rng.standard_normal())
                else:
                    noise[s] = gain * f32(rng.standard_t(df) * np.sqrt((df - 2) / df))
            for a in range(len(alphas)):
                kept = f32(1) - (f32(1) - alphas[a]) * gain
                for s in range(BLOCK):
                    y[a, s] = kept * y[a, s] + noise[s]
            if t == record[stop]:
                add_squares(sums, stop, y)
                stop += 1


def _mean_numpy(
    rng: Generator, sums: np.ndarray, alphas: np.ndarray, record: np.ndarray, blocks: int
) -> None:
    noise = np.empty(8192, f32)
    for _ in range(blocks):
        y, stop = np.zeros((len(alphas), len(noise)), f32), 0
        for t in range(1, record[-1] + 1):
            rng.standard_normal(out=noise, dtype=f32)
            noise *= f32(1 / t)
            y *= (1 - (1 - alphas) * f32(1 / t))[:, None]
            y += noise
            if t == record[stop]:
                x = y * y
                sums[:, stop] += x.sum(1), np.einsum("as,as->a", x, x)
                stop += 1


mean_numpy = threaded(_mean_numpy, block=8192)


@jax.jit
def _textbook(alphas: jax.Array, times: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    def run(alpha: jax.Array, key: jax.Array) -> jax.Array:
        def step(y: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            t, key = inputs
            y = y + (alpha * y + jax.random.normal(key) - y) / t
            return y, y

        return jax.lax.scan(step, f32(0), (times, jax.random.split(key, len(times))))[1]

    squares = jax.vmap(jax.vmap(run, (None, 0)), (0, None))(alphas, keys) ** 2
    return squares.mean(1), squares.std(1) / np.sqrt(len(keys))


def mean_textbook(alphas: np.ndarray, record: np.ndarray, seeds: int) -> Estimate:
    """``vmap`` of a ``scan`` that calls ``jax.random.normal`` and keeps every round."""
    times = jnp.arange(1, record[-1] + 1, dtype=f32)
    mean, se = _textbook(alphas.astype(f32), times, jax.random.split(jax.random.key(0), seeds))
    return np.asarray(mean)[:, record - 1], np.asarray(se)[:, record - 1]


@threaded
@tuned
def walk_numba(
    rng: Generator, sums: np.ndarray, alphas: np.ndarray, record: np.ndarray, blocks: int
) -> None:
    draws = np.empty(BLOCK, f32)
    for _ in range(blocks):
        # A height of 0 is absorbing, after the first step.
        height, stop = np.zeros((len(alphas), BLOCK), np.int32), 0
        for t in range(1, record[-1] + 1):
            for s in range(BLOCK):
                draws[s] = rng.random()
            floor = np.int32(t > 1)
            for a in range(len(alphas)):
                alpha = alphas[a]
                for s in range(BLOCK):
                    h = height[a, s]
                    moved = np.int32(h + 1) if draws[s] < alpha else np.int32(h - floor)
                    height[a, s] = moved if h >= floor else h
            if t == record[stop]:
                for a in range(len(alphas)):
                    alive = 0
                    for s in range(BLOCK):
                        alive += height[a, s] > 0
                    sums[:, stop, a] += alive
                stop += 1


def _walk_numpy(
    rng: Generator, sums: np.ndarray, alphas: np.ndarray, record: np.ndarray, blocks: int
) -> None:
    for _ in range(blocks):
        ups, alive = np.zeros((len(alphas), 8192), np.int16), np.ones((len(alphas), 8192), bool)
        stop = 0
        for t in range(1, record[-1] + 1):
            ups += rng.random(8192, f32) < alphas[:, None]
            alive &= ups > t // 2
            if t == record[stop]:
                sums[:, stop] += np.count_nonzero(alive, axis=1)
                stop += 1


walk_numpy = threaded(_walk_numpy, block=8192)


def _three_point_numpy(
    rng: Generator, sums: np.ndarray, alphas: np.ndarray, record: np.ndarray, blocks: int, n: int
) -> None:
    """The model of ``three_point_numba``, vectorised over the seeds that round 0 leaves wrong."""
    for _ in range(blocks):
        size = rng.binomial(8192, (1 - 1 / n) ** n)
        lead, wrong = np.zeros((size, len(alphas)), np.int16), np.ones((size, len(alphas)), bool)
        stop = 0
        for t in range(1, record[-1] + 1):
            arrivals = rng.binomial(n, 1 / n, size)
            for k in range(arrivals.max()):
                seeds = np.flatnonzero(arrivals > k)
                lead[seeds] += (rng.random((len(seeds), 1), f32) < alphas) * np.int16(2) - 1
            wrong &= (lead > 0) | (arrivals == 0)[:, None]
            if t == record[stop]:
                sums[:, stop] += wrong.sum(0) / [[n], [n**2]]
                stop += 1


three_point_numpy = threaded(_three_point_numpy, block=8192)


@threaded
@tuned
def three_point_numba(
    rng: Generator, sums: np.ndarray, alphas: np.ndarray, record: np.ndarray, blocks: int, n: int
) -> None:
    """Ties go to the lowest threshold. Only examples at 0 are drawn, and only while they matter.

    It leaves out the runs whose round 0 misses -1 or +1, a share of 3e-6 at n = 20.
    """
    mean_gap = -1 / np.log1p(-1 / n)
    lead, wrong = np.zeros(len(alphas), np.int32), np.zeros(sums.shape[1:], np.int32)
    for _ in range(blocks * BLOCK):
        slot = int(rng.standard_exponential() * mean_gap)
        if slot < n:
            continue
        # The first round with an example at 0 starts from a lead of 0, and is still wrong.
        lead[:], stop, end, seen = 0, 0, n, False
        while stop < len(record):
            if slot >= end:
                end = (slot // n + 1) * n
                if seen:
                    for a in range(len(alphas)):
                        lead[a] = lead[a] if lead[a] > 0 else np.int32(-(2**30))
                    if lead[-1] < 0:  # The alphas rise, so the last is the last to recover.
                        break
                while stop < len(record) and (record[stop] + 1) * n <= slot:
                    for a in range(len(alphas)):
                        wrong[stop, a] += lead[a] >= 0
                    stop += 1
            draw, seen = f32(rng.random()), True
            for a in range(len(alphas)):
                lead[a] += np.int32(1) if draw < alphas[a] else np.int32(-1)
            slot += 1 + int(rng.standard_exponential() * mean_gap)
    sums[0] += wrong / n
    sums[1] += wrong / n**2
