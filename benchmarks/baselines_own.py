"""The processes of ``own_processes`` in NumPy, vectorised over alphas and a block of seeds.

They work in float32, keep examples on the last axis, and share random numbers across alphas. Each
yields its metric round by round, over (alphas, seeds). They run on one core, and are credited with
all of them.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np
from numpy.random import SFC64, Generator
from own_processes import CORNERS, RHYTHM, SPREADS, TEACHER, ZIPF, first_layers
from threadpoolctl import threadpool_limits

f32 = np.float32


def _in_blocks(block: int) -> Callable:
    def wrap(play: Callable) -> Callable:
        @threadpool_limits.wrap(1)
        def run(alphas: np.ndarray, record: np.ndarray, seeds: int) -> tuple:
            rng, alphas = Generator(SFC64(0)), alphas.astype(f32)[:, None, None]
            sizes = np.diff([*range(0, seeds, block), seeds])
            runs = np.dstack([list(islice(play(rng, alphas, n), len(record))) for n in sizes])
            return runs.mean(2, float).T, runs.std(2, float, ddof=1).T / np.sqrt(seeds)

        return run

    return wrap


def _each(value: np.ndarray, alphas: np.ndarray, seeds: int) -> np.ndarray:
    return np.broadcast_to(value, (len(alphas), seeds, *np.shape(value))).astype(f32, order="C")


@_in_blocks(64)
def mixture(rng, alphas, seeds):
    w, m, v = (
        np.broadcast_to(f32(x)[:, None, None, None], (2, len(alphas), seeds, 1))
        for x in ([0.5, 0.5], [-2, 2], [1, 1])
    )
    while True:
        (origin, u), z = rng.random((2, seeds, 100), f32), rng.standard_normal((seeds, 100), f32)
        made = np.where(u < w[0], *(m + np.sqrt(v) * z))
        x = np.where(origin < alphas, made, z + np.where(u < 0.5, f32(-2), f32(2)))
        for _ in range(10):
            logs = np.log(w / np.sqrt(v)) - np.square(x - m) * (0.5 / v)
            r = np.exp(logs - logs.max(0))
            r /= r.sum(0)
            count = r.sum(-1, keepdims=True) + f32(1e-6)
            w, m = count / 100, np.vecdot(r, x)[..., None] / count
            v = np.vecdot(r, np.square(x - m))[..., None] / count + f32(1e-3)
        yield (w * v).sum(0)[..., 0]


@_in_blocks(32)
def logistic(rng, alphas, seeds):
    true, eye = np.full((1, 5), 5**-0.5, f32), np.eye(5, dtype=f32)
    w = _each(true, alphas, seeds)
    while True:
        x = rng.standard_normal((seeds, 5, 200), f32)
        origin, u = rng.random((2, seeds, 1, 200), f32)
        y = u < 1 / (1 + np.exp(-np.where(origin < alphas[..., None], w @ x, true @ x)))
        w = np.zeros_like(w)
        for _ in range(5):
            p = 1 / (1 + np.exp(-(w @ x)))
            w += np.linalg.solve((x * (p * (1 - p))) @ x.mT + eye, ((y - p) @ x.mT - w).mT).mT
        yield np.square(w - true).sum((2, 3))


@_in_blocks(16)
def symbols(rng, alphas, seeds):
    p, alphas = np.broadcast_to(ZIPF, (len(alphas), seeds, 600)), alphas.astype(float)
    while True:
        p = rng.multinomial(2000, alphas * p + (1 - alphas) * ZIPF) / 2000
        yield 1 - np.vecdot(p, p)


@_in_blocks(1)
def network(rng, alphas, seeds):
    layers = (x.T if x.ndim == 2 else x[:, None] for x in first_layers())
    params, classes = [_each(x, alphas, seeds) for x in layers], np.arange(10)[:, None]

    def forward() -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(params[0] @ x + params[1], 0)
        return hidden, params[2] @ hidden + params[3]

    while True:
        x = rng.standard_normal((seeds, 64, 128), f32)
        synthetic = rng.random((seeds, 128), f32) < alphas
        y = np.where(synthetic, forward()[1].argmax(2), (TEACHER.T @ x).argmax(1))
        y = (y[:, :, None] == classes).astype(f32)
        for _ in range(20):
            hidden, logits = forward()
            odds = np.exp(logits - logits.max(2, keepdims=True))
            outer = (odds / odds.sum(2, keepdims=True) - y) * f32(0.3 / 128)
            inner = (params[2].mT @ outer) * (hidden > 0)
            for k, (error, inputs) in enumerate([(inner, x), (outer, hidden)]):
                params[2 * k] -= error @ inputs.mT
                params[2 * k + 1] -= error.sum(-1, keepdims=True)
        yield np.square(params[2]).sum((2, 3))


@_in_blocks(16)
def kmeans(rng, alphas, seeds):
    centres = _each(CORNERS, alphas, seeds)
    while True:
        chosen = (rng.integers(4, size=(seeds, 1, 200)) == np.arange(4)[:, None]).astype(f32)
        synthetic = rng.random((seeds, 1, 200), f32) < alphas[..., None]
        x = np.where(synthetic, centres.mT @ chosen, CORNERS.T @ chosen)
        x += rng.standard_normal((seeds, 2, 200), f32)
        for _ in range(5):
            costs = np.vecdot(centres, centres)[..., None] / 2 - centres @ x
            members = (costs == costs.min(2, keepdims=True)).astype(f32)
            centres = members @ x.mT / np.maximum(members.sum(3, keepdims=True), 1)
        yield np.square(centres - CORNERS).sum((2, 3))


@_in_blocks(64)
def laplace(rng, alphas, seeds):
    location, scale = f32(0), f32(1)
    while True:
        z = np.subtract(*rng.standard_exponential((2, seeds, 200), f32))
        x = np.where(rng.random((seeds, 200), f32) < alphas, location + scale * z, z)
        x.sort()  # Faster than np.quantile.
        low, location, high = (
            x[..., k, None] * (1 - share) + x[..., k + 1, None] * share
            for k, share in [(49, 0.75), (99, 0.5), (149, 0.25)]
        )
        scale = (high - low) / f32(np.log(4))
        yield scale[..., 0]


@_in_blocks(64)
def principal(rng, alphas, seeds):
    root = _each(np.diag(SPREADS), alphas, seeds)
    while True:
        z = rng.standard_normal((seeds, 6, 100), f32)
        synthetic = rng.random((seeds, 1, 100), f32) < alphas[..., None]
        x = np.where(synthetic, root @ z, SPREADS[:, None] * z)
        values, vectors = np.linalg.eigh(x @ x.mT / 100)
        values[..., :4] = values[..., :4].mean(-1, keepdims=True)
        root = vectors * np.sqrt(values)[:, :, None] @ vectors.mT
        yield np.square(root).sum((2, 3))


@_in_blocks(512)
def autoregression(rng, alphas, seeds):
    w = _each(RHYTHM, alphas, seeds)
    while True:
        x, (a, b) = np.zeros((202, len(alphas), seeds), f32), np.moveaxis(w - RHYTHM, -1, 0).copy()
        for i in range(200):
            synthetic = rng.random(seeds, f32) < alphas[:, 0]
            x[i + 2] = (RHYTHM[0] + a * synthetic) * x[i + 1] + (RHYTHM[1] + b * synthetic) * x[i]
            x[i + 2] += rng.standard_normal(seeds, f32)
        lags = x[3:-1], x[2:-2]
        sums = np.array([[np.einsum("ias,ias->as", u, v) for v in (*lags, x[4:])] for u in lags])
        sums = sums.transpose(2, 3, 0, 1)
        w = np.linalg.solve(sums[..., :2], sums[..., 2:])[..., 0]
        yield np.square(w - RHYTHM).sum(2)


@_in_blocks(32)
def histogram(rng, alphas, seeds):
    p = _each(np.full(20, 0.05), alphas, seeds)
    starts = 20 * np.arange(len(alphas) * seeds).reshape(len(alphas), seeds, 1)
    while True:
        u, pick, origin = rng.random((3, seeds, 300), f32)
        made = (pick[:, None] > p.cumsum(2)[..., :-1, None]).sum(2, np.int8)
        bins = np.where(origin < alphas, made, (u * 20).astype(np.int8))
        p = np.bincount((starts + bins).ravel(), minlength=p.size).reshape(p.shape) / 300
        yield 1 - np.vecdot(p := p.astype(f32), p)
