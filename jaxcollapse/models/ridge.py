"""Linear regression: least squares, its minimum-norm solution, and ridge."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.cache import by_contents
from jaxcollapse.loop.model import DirectRounds, Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import derived
from jaxcollapse.process import Guide, Metric
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.lapack import one_at_a_time

from . import matrices
from .shortcuts import ridge as shortcuts
from .theory import risk

_SIGMA = 1e-12, 1e12  # Squared errors must fit float32.


class Ridge(Model):
    """``y = x . w + noise``, fitted by minimising ``sum(weights (y - x . w)^2) + penalty |w|^2``.

    Covariates are independent normals, and the parameters are ``w``. A synthetic label gets new
    noise. Without a penalty, the fit is the shortest of the best ones, so ``d`` may exceed ``n``.
    The metric is ``excess_risk``, ``sum(spectrum (w - coefficients)^2)``. If ``natural`` is a data
    set, its covariates stand in for the spectrum, and its least-squares fit for the coefficients
    unless those are a vector.

    Attributes:
        d: The number of covariates.
        penalty: The ridge, on the scale of one example's squared error.
        sigma: The standard deviation of the noise.
        design: Whether each round draws ``fresh`` covariates, or a run keeps its first (``fixed``).
        coefficients: The true ``w``: a vector, or its length if all entries are equal.
        spectrum: The covariates' variances: a number or a vector.
        decay: Multiplies the k-th variance by ``k ** -decay``.
        warm_start: Without a penalty, take the best fit that is nearest to the last one, as
            gradient descent from it would.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> examples = np.array([[1.0, 1.0]]), np.array([4.0])
        >>> jc.models.Ridge(d=2).fit(examples, np.ones(1), None, None).round(4).tolist()
        [2.0, 2.0]
    """

    name = "ridge"
    d: int
    penalty: float = 0.0
    sigma: float = 1.0
    design: str = "fresh"
    coefficients: np.ndarray | float = 1.0
    spectrum: np.ndarray | float = 1.0
    decay: float = 0.0
    warm_start: bool = False

    second_moment: np.ndarray | None = derived()  # Of the covariates in a natural data set.

    def truth(self) -> Any:
        scale = 1 if np.ndim(self.coefficients) else self.d**-0.5
        return self.coefficients * np.full(self.d, scale)

    def variances(self) -> Any:
        return self.spectrum * np.arange(1.0, self.d + 1) ** -self.decay

    def covariates(self, n: int, rng: Rng) -> Array:
        return jnp.sqrt(self.variances()) * rng.normal((n, self.d))

    def label(self, params: Array, x: Array, rng: Rng) -> Array:
        return jnp.dot(self._checked(x), params) + self.sigma * rng.normal(len(x))

    def fixed_design(self) -> bool:
        return self.design == "fixed"

    def statistics(self, examples: Any, weights: Array) -> Array:
        """A triangular root of the weighted moments of ``[x, y]``, which would lose more digits."""
        x, y = examples
        return _triangle(jnp.sqrt(weights)[:, None] * jnp.column_stack([self._checked(x), y]))

    def merge(self, old: Array, new: Array, share: Array) -> Array:
        return _triangle(jnp.vstack([jnp.sqrt(1 - share) * old, jnp.sqrt(share) * new]))

    def estimate(self, statistics: Array, previous: Any, rng: Rng) -> Array:
        warm = self.warm_start and previous is not None
        origin = jnp.where(self.penalty > 0, 0, previous) if warm else jnp.zeros(self.d)
        x, y = statistics[:, :-1], statistics[:, -1]
        return origin + _solve(x, y - jnp.dot(x, origin), jnp.asarray(self.penalty))

    def observe(self, params: Array) -> dict[str, Array]:
        error = params - self.truth()
        if self.second_moment is None:
            return {"excess_risk": jnp.sum(self.variances() * error**2)}
        return {"excess_risk": jnp.maximum(jnp.dot(error, jnp.dot(self.second_moment, error)), 0)}

    def prepare(self, loop: Retraining) -> Self:
        rows: Any = loop.natural.rows if isinstance(loop.natural, DataSet) else None
        if not isinstance(rows, tuple) or len(rows) != 2:
            return self
        best, moment = _least_squares(self._checked(rows[0]), rows[1])
        given = np.ndim(self.coefficients)
        return self.replace(coefficients=self.coefficients if given else best, second_moment=moment)

    def _checked(self, x: Array) -> Array:
        if x.shape[1:] != (self.d,):
            raise ValueError(
                f"natural must have x of shape (rows, {self.d}), got {x.shape}. Set d."
            )
        return x

    def check(self) -> None:
        checks.integer("d", self.d, 1, matrices.MAX_DIMENSION)
        checks.choice("design", self.design, ("fixed", "fresh"))
        checks.number("penalty", self.penalty, 0)
        checks.number("decay", self.decay, 0, 4)
        if checks.is_traced(self.sigma) or self.sigma != 0:
            checks.number("sigma", self.sigma, *_SIGMA)
        for name in ("coefficients", "spectrum"):
            if (shape := np.shape(getattr(self, name))) not in ((), (self.d,)):
                raise ValueError(
                    f"{name} must be a number or have d={self.d} entries, got {shape}."
                )
        if not checks.is_traced(self.spectrum) and np.min(self.spectrum) <= 0:
            raise ValueError(f"spectrum must be positive, got {np.min(self.spectrum):g}.")

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        index = risk.tail_index(self, loop)
        label = "excess risk, E‖wₜ − w‖²"
        return {"excess_risk": Metric(label, 0, heavy=not index > 4, tail_index=index, log=True)}

    def exact(self, loop: Retraining, t: np.ndarray) -> dict[str, np.ndarray]:
        return {"excess_risk": risk.excess_risk(self, loop, t)}

    def guides(self, loop: Retraining, t: np.ndarray) -> dict[str, Guide]:
        if (floor := risk.lower_bound(self, loop, t)) is None:
            return {}
        return {"excess_risk_at_least": Guide("excess_risk", "lower bound", floor)}

    def shortcut(self, loop: Retraining) -> DirectRounds | None:
        return shortcuts.choose(self, loop)

    def needs_float64(self, loop: Retraining, rounds: int) -> bool:
        """Noise must show beside the signal, and the weakest covariate beside the strongest."""
        if isinstance(loop.natural, DataSet):  # Its columns can be of any scale, or collinear.
            moment = self.prepare(loop).second_moment
            return moment is not None and bool(np.linalg.cond(moment) > 1e6)
        variances = self.variances()
        signal = math.sqrt(variances @ self.truth() ** 2)
        return bool(0 < self.sigma < 1e-3 * signal or variances.min() < 1e-6 * variances.max())


@by_contents
def _least_squares(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A data set's best coefficients, and its covariates' second moment."""
    if y.ndim != 1:
        raise ValueError(f"natural must have y of shape (rows,), got {y.shape}.")
    x = x.astype(float)
    return np.linalg.lstsq(x, y)[0], x.T @ x / len(x)


@one_at_a_time
def _triangle(rows: Array) -> Array:
    """A square ``R`` with ``R^T R = rows^T rows``."""
    root = jnp.linalg.qr(rows, "r")
    return jnp.pad(root, [(0, rows.shape[1] - len(root)), (0, 0)])


@one_at_a_time
def _solve(x: Array, y: Array, penalty: Array) -> Array:
    """The ridge solution. Singular values that are only rounding count as 0."""
    left, values, right = jnp.linalg.svd(x, full_matrices=False)
    real = values > 8 * math.sqrt(len(values)) * jnp.finfo(values.dtype).eps * values[0]
    factors = jnp.where(real, values, 0) / jnp.where(real, values**2 + penalty, 1)
    return jnp.dot(factors * jnp.dot(y, left), right)
