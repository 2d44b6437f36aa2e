"""Laws for the noise ``U_t``. Each is drawn with mean 0 and covariance I, and then scaled."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.cache import by_contents
from jaxcollapse.loop.contamination import is_traced
from jaxcollapse.parts import REQUIRED, Named, behaves_as, derived, parse_named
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
    """The base for a law of your own. Write ``sample``, with mean 0 and covariance I.

    The exact variance relies on those two moments. A subclass of a built-in law that changes
    its draws has no exact values.

    Example:
        >>> import jaxcollapse as jc
        >>> class Triangular(jc.noises.Noise):
        ...     def sample(self, rng, shape):
        ...         return (rng.uniform(shape) - rng.uniform(shape)) * 6**0.5
        >>> jc.MeanEstimation(noise=Triangular()).noise.finite_moments()
        inf
    """

    def finite_moments(self) -> float:
        """The order below which all moments are finite; NaN if unknown."""
        return math.inf

    def prepare(self, axes: np.ndarray | None) -> Self:
        """The law as a kernel runs it, along the covariance's principal ``axes``."""
        return self

    def is_shared(self) -> bool:
        """Whether cells that run together get the same draws, which the shortcuts rely on."""
        return not any(isinstance(leaf, float) for leaf in jax.tree.leaves(self))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        """Draws whose last axis is the dimension, unless that is 1."""
        raise NotImplementedError

    def average(self, rng: Rng, n: int, shape: tuple[int, ...]) -> Array:
        """The mean of ``n`` draws."""
        return self.sample(rng, shape) if n == 1 else self.sample(rng, (n, *shape)).mean(0)


class Gaussian(Noise):
    """Standard normal: the default. The average of a pool is a single draw.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.MeanEstimation(noise="gaussian").noise
        Gaussian()
    """

    name = "gaussian"
    modal: bool = derived(False)

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return rng.normal(shape, mix=with_modes if self.modal else None)

    def average(self, rng: Rng, n: int, shape: tuple[int, ...]) -> Array:
        if not behaves_as(self, Gaussian):
            return super().average(rng, n, shape)
        return self.sample(rng, shape) * n**-0.5


class Uniform(Noise):
    """Uniform on ``[-sqrt 3, sqrt 3]``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.MeanEstimation(noise="uniform").noise
        Uniform()
    """

    name = "uniform"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return (rng.bits(shape).astype(np.int32).astype(float) + 0.5) * (3**0.5 * 2.0**-31)


class Laplace(Noise):
    """Laplace's law, with the density ``exp(-sqrt 2 |u|) / sqrt 2``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.MeanEstimation(noise="laplace").noise
        Laplace()
    """

    name = "laplace"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        word = rng.bits(shape)
        return transforms.exponential(word) * jnp.where(word & 1, 0.5**0.5, -(0.5**0.5))


class Rademacher(Noise):
    """-1 or +1, with equal chances.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.MeanEstimation(noise="rademacher").noise
        Rademacher()
    """

    name = "rademacher"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return jnp.where(rng.bits(shape) & 1, 1.0, -1.0)


class Exponential(Noise):
    """Skewed: an exponential with mean 1, less 1.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.MeanEstimation(noise="exponential").noise
        Exponential()
    """

    name = "exponential"

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return rng.exponential(shape) - 1


class Student(Noise):
    """Student's t, times ``sqrt((df - 2) / df)``. It is drawn by Bailey's polar formula.

    Args:
        df: The degrees of freedom, above 2.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.MeanEstimation(noise="student:5").noise.finite_moments()
        5.0
    """

    name = "student"
    df: float = REQUIRED
    constants: np.ndarray = derived()

    def check(self) -> None:
        if not is_traced(self.df) and checks.number("df", self.df) <= 2:
            raise ValueError(f"noise student:{self.df:g} has no variance. Take more than 2.")

    def finite_moments(self) -> float:
        return self.df

    def is_shared(self) -> bool:
        return True

    def prepare(self, axes: np.ndarray | None) -> Self:
        return self.replace(constants=_shared(2 / self.df, self.df - 2))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        exponent, scale = self.constants
        radius = jnp.sqrt(scale * jnp.expm1(exponent * rng.exponential(shape)))
        return radius * transforms.cosine(rng.bits(shape))


class Resample(Noise):
    """Draws with replacement from ``data``: numbers for each coordinate, or whole rows.

    The data is centred and whitened. ``covariance=np.cov(data.T, bias=True)`` restores its shape.

    Example:
        >>> import jaxcollapse as jc
        >>> str(jc.noises.Resample([0, 0, 1, 5]))
        'resample of 4'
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
        axes = axes if self.data.ndim == 2 else None
        return self.replace(standard=_standardise(self.data, axes))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        words = rng.bits(shape if self.standard.ndim == 1 else shape[:-1])
        return jnp.asarray(self.standard)[lax.mulhi(words, np.uint32(len(self.standard)))]


@by_contents
def _standardise(data: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
    """The data, whitened and along the given axes."""
    columns = data.reshape(len(data), -1).astype(float)
    d = columns.shape[1]
    left, spread, right = np.linalg.svd(columns - columns.mean(0), full_matrices=False)
    if len(spread) < d or spread[-1] <= 1e-12 * np.linalg.norm(columns):
        raise ValueError(
            "noise data must vary in every direction, so that it can be scaled to the "
            "covariance. Drop constant or repeated columns, or give more rows."
        )
    standard = left @ right * math.sqrt(len(columns))
    if axes is not None:
        standard = standard @ axes
    return standard[:, 0] if d == 1 else standard


class Sampler(Noise):
    """A user's ``function(key, shape)`` of independent draws, such as ``jax.random.logistic``.

    Args:
        mean, variance: Those of one draw. They are used to standardise it, and checked on a sample.
        moments: The order below which all moments are finite (``math.inf`` for most laws). If it
            is not given, intervals stay open-ended until the sample's variance has settled.

    Example:
        >>> import jaxcollapse as jc
        >>> import jax, math
        >>> str(jc.noises.Sampler(jax.random.logistic, variance=math.pi**2 / 3, moments=math.inf))
        'logistic'
    """

    function: Callable[[Array, tuple[int, ...]], Array]
    mean: float = 0.0
    variance: float = 1.0
    moments: float = math.nan
    constants: np.ndarray = derived()

    def __str__(self) -> str:
        return getattr(self.function, "__name__", "sampler")

    def check(self) -> None:
        if is_traced(self):
            return
        mean = checks.number("mean", self.mean)
        variance = checks.number("variance", self.variance, 1e-30)
        with jax.ensure_compile_time_eval():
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

    def is_shared(self) -> bool:
        return True

    def prepare(self, axes: np.ndarray | None) -> Self:
        return self.replace(constants=_shared(self.mean, self.variance**-0.5))

    def sample(self, rng: Rng, shape: tuple[int, ...]) -> Array:
        return (self.function(rng.key(), shape) - self.constants[0]) * self.constants[1]


def _shared(*values: Any) -> Any:
    """As an array, so that only cells with the same values run together and share their draws."""
    return (jnp if is_traced(values) else np).array(values)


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
