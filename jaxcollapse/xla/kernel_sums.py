"""Sums of Gaussian kernels over all pairs of two sets of points."""

import jax.numpy as jnp
from jax import Array


def log_kernel_sums(x: Array, points: Array, weights: Array, variance: Array) -> Array:
    """``log sum_j weights_j exp(-|x_i - points_j|^2 / (2 variance))`` for each row ``x_i``."""
    x = jnp.asarray(x)
    squares = sum((x[:, k] - points[:, k, None]) ** 2 for k in range(x.shape[1]))
    logs = jnp.log(weights)[:, None] - squares / (2 * variance)
    top = logs.max(0)
    return top + jnp.log(jnp.exp(logs - top).sum(0))
