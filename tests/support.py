"""Shared by the tests: independent reference values, and comparisons in standard errors."""

import inspect
import json
from functools import cache
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxcollapse as jc

LIMIT = 4.5  # A correct estimate is this many standard errors out with probability 7e-6.


def reference(group):
    return json.loads((Path(__file__).parent / "reference.json").read_text())[group]["rows"]


def public(module=jc):
    """Every public function and class, by the name that follows ``jc.``."""
    found = {}
    for name in module.__all__:
        if inspect.ismodule(value := getattr(module, name)):
            found |= {f"{name}.{inner}": x for inner, x in public(value).items()}
        elif callable(value):
            found[name] = value
    return found


def _error_towards(result, metric, value):
    """The standard error, or with few events what the interval implies on the side of ``value``."""
    estimate, se = result[metric], result[f"{metric}_se"]
    limit = xr.where(value > estimate, result[f"{metric}_high"], result[f"{metric}_low"])
    return se.where((se > 0) & (se < abs(estimate) / 5), abs(limit - estimate) / 1.96)


def _worst(estimate, claimed, error):
    """Only a claim of NaN is skipped. An estimate of NaN is infinitely far from any other."""
    gap = abs(estimate - claimed)
    rounding = (error < 1e-6 * abs(claimed)) & (gap <= 1e-6 * abs(claimed)) | (gap == 0)
    z = (gap / error).fillna(np.inf).where(~rounding, 0).where(np.isfinite(claimed))
    assert z.count() > 0
    return float(z.max())


def worst_z(result, metric, claimed=None):
    """The largest error in standard errors, over every entry for which a value is claimed."""
    claimed = result[f"{metric}_exact"] if claimed is None else claimed
    claimed = xr.zeros_like(result[metric]) + claimed
    return _worst(result[metric], claimed, _error_towards(result, metric, claimed))


def worst_z_between(a, b, metric):
    """The same for two independent estimates."""
    other = a[metric].copy(data=b[metric].values)
    assert (other.isnull() <= a[metric].isnull()).all()
    errors = _error_towards(a, metric, other), _error_towards(b, metric, a[metric].values).values
    return _worst(a[metric], other, np.hypot(*errors))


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


class Mean(jc.Model):
    """A user's model."""

    sigma: float = 1.0

    def truth(self):
        return 0.0

    def sample(self, params, n, rng):
        return params + self.sigma * rng.normal(n)

    def fit(self, examples, weights, previous, rng):
        return weights @ examples

    def observe(self, params):
        return {"mse": params**2, "mean": params}
