"""Shared by the tests: independent reference values, and comparisons in standard errors."""

import json
from functools import cache
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxcollapse as jc

LIMIT = 4.5  # A correct estimate is this many standard errors out with probability 7e-6.


def reference(group):
    return json.loads((Path(__file__).parent / "reference.json").read_text())[group]["rows"]


def worst_z(result, metric, claimed=None):
    """The largest error in standard errors, over the entries with enough events to have one."""
    claimed = result[f"{metric}_exact"] if claimed is None else claimed
    estimate, se = result[metric], result[f"{metric}_se"]
    z = (abs(estimate - claimed) / se).where((se > 0) & (se < abs(estimate) / 5))
    assert z.count() > 0
    return float(z.max())


def worst_z_between(a, b, metric):
    """The same for two independent estimates."""
    pooled = a.assign({f"{metric}_se": np.hypot(a[f"{metric}_se"], b[f"{metric}_se"].values)})
    return worst_z(pooled, metric, b[metric].values)


@cache
def literal(process):
    """The same process without its shortcut, so that it plays ``step`` in every round."""
    return type(f"Literal{process.__name__}", (process,), {"shortcut": jc.Process.shortcut})


class Drift(jc.Process):
    """A user's process: a Gaussian walk, with mean ``speed * t`` and variance ``t``."""

    speed: float = 0.0

    def start(self, rng):
        return self.speed + rng.normal()

    def step(self, position, t, rng):
        return position + self.speed + rng.normal()

    def observe(self, position, t):
        return {"position": position, "ahead": position > 0, "square": jnp.square(position)}

    def exact(self, t):
        return {"position": self.speed * t, "square": (self.speed * t) ** 2 + t}
