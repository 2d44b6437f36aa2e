"""Processes as a researcher would first write them, in ordinary ``jax.numpy``.

``baselines_own`` has the NumPy loop for each. In every round an example is synthetic with chance
alpha, and the fit replaces the last.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxcollapse as jc

ZIPF = 1 / np.arange(1, 601) / np.sum(1 / np.arange(1, 601))
TEACHER = np.random.default_rng(0).normal(size=(64, 10)).astype(np.float32) / 4
CORNERS = np.array([[-2, -2], [-2, 2], [2, -2], [2, 2]], np.float32)
SPREADS = np.array([3, 2, 1, 1, 1, 1], np.float32)
RHYTHM = np.array([0.5, 0.2], np.float32)


class Refitting(jc.Process):
    """Round 1 is a step from ``initial``, which is the truth but for the network."""

    alpha: float

    def start(self, rng):
        return self.step(jax.tree.map(jnp.asarray, self.initial()), 1.0, rng)


class Mixture(Refitting):
    def initial(self):
        return np.array([0.5, 0.5]), np.array([-2.0, 2.0]), np.ones(2)

    def step(self, fit, t, rng):
        synthetic, u, z = rng.bernoulli(self.alpha, 100), rng.uniform(100), rng.normal(100)

        def draw(w, m, v):
            return jnp.where(u < w[0], m[0] + jnp.sqrt(v[0]) * z, m[1] + jnp.sqrt(v[1]) * z)

        x = jnp.where(synthetic, draw(*fit), draw(*self.initial()))

        def em(_, fit):
            w, m, v = (p[:, None] for p in fit)
            r = jax.nn.softmax(jnp.log(w) - jnp.log(v) / 2 - (x - m) ** 2 / (2 * v), axis=0)
            count = r.sum(1) + 1e-6
            m = (r * x).sum(1) / count
            return count / 100, m, (r * (x - m[:, None]) ** 2).sum(1) / count + 1e-3

        return lax.fori_loop(0, 10, em, fit)

    def observe(self, fit, t):
        return {"variance": fit[0] @ fit[2]}


class Logistic(Refitting):
    def initial(self):
        return np.full(5, 5**-0.5)

    def step(self, w, t, rng):
        x = rng.normal((200, 5))
        logits = jnp.where(rng.bernoulli(self.alpha, 200), x @ w, x @ self.initial())
        y = rng.bernoulli(jax.nn.sigmoid(logits))

        def newton(_, w):
            p = jax.nn.sigmoid(x @ w)
            hessian = (x.T * (p * (1 - p))) @ x + jnp.eye(5)
            return w + jnp.linalg.solve(hessian, x.T @ (y - p) - w)

        return lax.fori_loop(0, 5, newton, jnp.zeros(5))

    def observe(self, w, t):
        return {"mse": jnp.sum((w - self.initial()) ** 2)}


class Symbols(Refitting):
    def initial(self):
        return ZIPF

    def step(self, p, t, rng):
        return rng.multinomial(2000, self.alpha * p + (1 - self.alpha) * ZIPF) / 2000

    def observe(self, p, t):
        return {"diversity": 1 - jnp.sum(p**2)}


def first_layers():
    rng = np.random.default_rng(1)
    inner, outer = rng.normal(0, 64**-0.5, (64, 32)), rng.normal(0, 32**-0.5, (32, 10))
    return [x.astype(np.float32) for x in (inner, np.zeros(32), outer, np.zeros(10))]


def _logits(params, x):
    return jax.nn.relu(x @ params[0] + params[1]) @ params[2] + params[3]


class Network(Refitting):
    def initial(self):
        return first_layers()

    def step(self, params, t, rng):
        x, synthetic = rng.normal((128, 64)), rng.bernoulli(self.alpha, 128)
        y = jnp.where(synthetic, _logits(params, x).argmax(1), (x @ TEACHER).argmax(1))

        def loss(params):
            return -jnp.mean(jnp.sum(jax.nn.log_softmax(_logits(params, x)) * labels, 1))

        def descend(_, params):
            return jax.tree.map(lambda p, g: p - 0.3 * g, params, jax.grad(loss)(params))

        labels = jax.nn.one_hot(y, 10)
        return lax.fori_loop(0, 20, descend, params)

    def observe(self, params, t):
        return {"norm": jnp.sum(params[2] ** 2)}


class KMeans(Refitting):
    def initial(self):
        return CORNERS

    def step(self, centres, t, rng):
        synthetic, k = rng.bernoulli(self.alpha, 200), rng.integers(4, shape=200)
        x = jnp.where(synthetic[:, None], centres[k], jnp.asarray(CORNERS)[k])
        x += rng.normal((200, 2))

        def lloyd(_, centres):
            members = jax.nn.one_hot(((x[:, None] - centres) ** 2).sum(2).argmin(1), 4)
            return members.T @ x / jnp.maximum(members.sum(0), 1)[:, None]

        return lax.fori_loop(0, 5, lloyd, centres)

    def observe(self, centres, t):
        return {"mse": jnp.sum((centres - CORNERS) ** 2)}


class Laplace(Refitting):
    """The location is the median, and the scale comes from the quartiles."""

    def initial(self):
        return 0.0, 1.0

    def step(self, fit, t, rng):
        z = rng.exponential(200) - rng.exponential(200)
        x = jnp.where(rng.bernoulli(self.alpha, 200), fit[0] + fit[1] * z, z)
        low, middle, high = jnp.quantile(x, jnp.array([0.25, 0.5, 0.75]))
        return middle, (high - low) / np.log(4)

    def observe(self, fit, t):
        return {"scale": fit[1]}


class Principal(Refitting):
    """Probabilistic PCA with two components. The state is a root of the covariance."""

    def initial(self):
        return np.diag(SPREADS)

    def step(self, root, t, rng):
        z = rng.normal((100, 6))
        x = jnp.where(rng.bernoulli(self.alpha, 100)[:, None], z @ root.T, z * SPREADS)
        values, vectors = jnp.linalg.eigh(x.T @ x / 100)
        return vectors * jnp.sqrt(values.at[:4].set(values[:4].mean())) @ vectors.T

    def observe(self, root, t):
        return {"variance": jnp.sum(root**2)}


class Autoregression(Refitting):
    def initial(self):
        return RHYTHM

    def step(self, w, t, rng):
        def one(last, drawn):
            x = jnp.where(drawn[0], w, RHYTHM) @ last + drawn[1]
            return jnp.array([x, last[0]]), x

        x = lax.scan(one, jnp.zeros(2), (rng.bernoulli(self.alpha, 200), rng.normal(200)))[1]
        lags = jnp.stack([x[1:-1], x[:-2]], 1)
        return jnp.linalg.solve(lags.T @ lags, lags.T @ x[2:])

    def observe(self, w, t):
        return {"mse": jnp.sum((w - RHYTHM) ** 2)}


class Histogram(Refitting):
    """A density on [0, 1] in 20 bins, drawn with ``jax.random``."""

    def initial(self):
        return np.full(20, 0.05)

    def step(self, p, t, rng):
        keys = jax.random.split(rng.key(), 3)
        u = jax.random.uniform(keys[0], (300,))
        made = (jax.random.choice(keys[1], 20, (300,), p=p) + u) / 20
        x = jnp.where(jax.random.bernoulli(keys[2], self.alpha, (300,)), made, u)
        return jnp.histogram(x, 20, (0, 1))[0] / 300

    def observe(self, p, t):
        return {"diversity": 1 - jnp.sum(p**2)}
