"""Laws for the noise ``U_t``. Each is drawn with mean 0 and covariance I, and then scaled."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED, Named, derived, parse_named
from jaxcollapse.random import transforms
from jaxcollapse.random.rng import Rng

from .modes import with_modes

__all__ = [
    "Exponential",
    "Gaussian",
    "Laplace",
    "Noise",
    "Rademacher",
    "Resample",
    "Sampler",
    "Student",
    "Uniform",
]

MAX_DATA = 10**7
_PILOT_DRAWS = 2**18


class Noise(Named, overridable=True):
    """A law with mean 0 and covariance I.

    Cells that run together share their noise, so ``sample`` may read arrays but no ``float`` field.
    """

    def finite_moments(self) -> float:
        """The order below which all moments are finite; NaN if unknown."""
        return math.inf

    def prepare(self, axes: np.ndarray | None) -> Self:
        """The law as a kernel runs it, along the covariance's principal ``axes``."""
        return self

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        """Draws whose last axis is the dimension, unless that is 1."""
        raise NotImplementedError

    def average(self, rng: Rng, n: int, shape: tuple[int, ...]) -> Array:
        """The mean of ``n`` draws."""
        return self.sample(rng, shape) if n == 1 else self.sample(rng, (n, *shape)).mean(0)


class Gaussian(Noise):
    name = "gaussian"
    modal: bool = derived(False)

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return rng.normal(shape, mix=with_modes if self.modal else None)

    def average(self, rng: Rng, n: int, shape: tuple[int, ...]) -> Array:
        return self.sample(rng, shape) * n**-0.5


class Uniform(Noise):
    name = "uniform"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return (rng.bits(shape).astype(np.int32).astype(float) + 0.5) * (3**0.5 * 2.0**-31)


class Laplace(Noise):
    name = "laplace"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        word = rng.bits(shape)
        return transforms.exponential(word) * jnp.where(word & 1, 0.5**0.5, -(0.5**0.5))


class Rademacher(Noise):
    name = "rademacher"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return jnp.where(rng.bits(shape) & 1, 1.0, -1.0)


class Exponential(Noise):
    """Skewed: an exponential, less its mean."""

    name = "exponential"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return rng.exponential(shape) - 1


class Student(Noise):
    """Student's t with ``df > 2`` degrees of freedom, by Bailey's polar formula."""

    name = "student"
    df: float = REQUIRED
    constants: np.ndarray = derived()

    def check(self) -> None:
        if not checks.number("df", self.df) > 2:
            raise ValueError(f"noise student:{self.df:g} has no variance. Take more than 2.")

    def finite_moments(self) -> float:
        return float(self.df)

    def prepare(self, axes: np.ndarray | None) -> Self:
        return self.replace(constants=np.array([2 / self.df, self.df - 2]))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        exponent, scale = self.constants
        radius = jnp.sqrt(scale * jnp.expm1(exponent * rng.exponential(shape)))
        return radius * transforms.cosine(rng.bits(shape))


class Resample(Noise):
    """Draws with replacement from ``data``: numbers for each coordinate, or whole rows.

    The data is centred and whitened. ``covariance=np.cov(data.T, bias=True)`` restores its shape.
    """

    data: np.ndarray
    standard: np.ndarray = derived()

    def __str__(self) -> str:
        return f"resample of {len(self.data)}"

    def check(self) -> None:
        if self.data.ndim not in (1, 2) or len(self.data) < 2 or not 0 < self.data.size <= MAX_DATA:
            raise ValueError(
                f"noise data must be a list or table of 2 to {MAX_DATA:,} numbers, "
                f"got shape {self.data.shape}."
            )

    def prepare(self, axes: np.ndarray | None) -> Self:
        rotation = None if axes is None or self.data.ndim == 1 else axes.tobytes()
        return self.replace(standard=_standardise(self, rotation))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        words = rng.bits(shape if self.standard.ndim == 1 else shape[:-1])
        return jnp.asarray(self.standard)[lax.mulhi(words, np.uint32(len(self.standard)))]


@lru_cache(maxsize=2)
def _standardise(noise: Resample, axes: bytes | None) -> np.ndarray:
    """The data, whitened and along the given axes. Cached, since every cell of a sweep asks."""
    columns = noise.data.reshape(len(noise.data), -1).astype(float)
    d = columns.shape[1]
    left, spread, right = np.linalg.svd(columns - columns.mean(0), full_matrices=False)
    if len(spread) < d or spread[-1] <= 1e-12 * np.linalg.norm(columns):
        raise ValueError(
            "noise data must vary in every direction, so that it can be scaled to the "
            "covariance. Drop constant or repeated columns, or give more rows."
        )
    standard = left @ right * math.sqrt(len(columns))
    if axes is not None:
        standard = standard @ np.frombuffer(axes).reshape(d, d)
    return standard[:, 0] if d == 1 else standard


class Sampler(Noise):
    """A user's ``function(key, shape)`` of independent draws, such as ``jax.random.logistic``.

    Attributes:
        mean, variance: Those of one draw. They are used to standardise it, and checked on a sample.
        moments: The order below which all moments are finite (``math.inf`` for most laws). If it
            is not given, intervals stay open-ended until the sample's variance has settled.
    """

    function: Callable[[Array, tuple[int, ...]], Array]
    mean: float = 0.0
    variance: float = 1.0
    moments: float = math.nan
    constants: np.ndarray = derived()

    def __str__(self) -> str:
        return getattr(self.function, "__name__", "sampler")

    def check(self) -> None:
        mean, variance = (
            checks.number("mean", self.mean),
            checks.number("variance", self.variance, 1e-30),
        )
        draws = np.asarray(self.function(jax.random.key(0), (_PILOT_DRAWS,)), float)
        if draws.shape != (_PILOT_DRAWS,):
            raise ValueError(f"noise must return the shape that it is given, got {draws.shape}.")
        z = (draws - mean) / math.sqrt(variance)
        if not all(abs(x.mean()) <= 8 * x.std() / math.sqrt(len(x)) + 1e-6 for x in (z, z * z - 1)):
            raise ValueError(
                f"noise {self} has mean {draws.mean():.3g} and variance {draws.var():.3g} in a "
                f"sample, not {mean:g} and {variance:g}. Give the true values: "
                "jc.noises.Sampler(function, mean=..., variance=...)."
            )

    def finite_moments(self) -> float:
        return self.moments

    def prepare(self, axes: np.ndarray | None) -> Self:
        return self.replace(constants=np.array([self.mean, self.variance**-0.5]))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return (self.function(rng.key(), shape) - self.constants[0]) * self.constants[1]


_NAMED = {k.name: k for k in (Gaussian, Uniform, Laplace, Rademacher, Exponential, Student)}


def parse(value: Any) -> Noise:
    if isinstance(value, Noise):
        return value
    if isinstance(value, str):
        return parse_named("noise", value, _NAMED)
    if callable(value) and not isinstance(value, type):
        return Sampler(value)
    if np.iterable(value):
        return Resample(checks.array("noise", value))
    raise TypeError(
        f"noise must be a name, a sampler or data; got {checks.show(value)}. In a sweep, a list "
        "holds several noises: write jc.noises.Resample(data) for one."
    )
