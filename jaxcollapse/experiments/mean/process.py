"""The recursion of section 2."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaincc

from jaxcollapse import checks
from jaxcollapse.loop import schedules, weightings
from jaxcollapse.loop.contamination import Contamination, is_traced
from jaxcollapse.loop.origins import Origins
from jaxcollapse.loop.weightings import OneStep, Window
from jaxcollapse.loop.weightings.base import one_gain
from jaxcollapse.loop.weightings.gains import Harmonic
from jaxcollapse.loop.workflows import gains_on_host
from jaxcollapse.models import covariance
from jaxcollapse.parts import REQUIRED, behaves_as, converted, derived, with_arguments
from jaxcollapse.process import Metric, Process, Shortcut
from jaxcollapse.random.rng import Rng

from . import modes, noises, variance
from .recursion import innovation
from .shortcuts.blocks import LinearBlocks
from .shortcuts.chains import WIDEST_WINDOW, PoolChain, WindowChain, WindowRing
from .shortcuts.late import LateBlocks

MAX_POOL = 10**9
MAX_POOL_DRAWS = 10**6
MAX_REPORTED_DIMENSION = 32

_SHORT_RUN = 2048  # Up to this many rounds, few seeds are done before blocks would have compiled.
_FLOAT32_STEP = 2.0**-24  # The least relative change that float32 keeps.


class MeanState(NamedTuple):
    """``error`` is ``Y_t - mu``, centred so that a large ``mu`` costs no precision.

    Under a linear weighting it is in units of the noise, along the covariance's principal axes.
    In one dimension it is a scalar, since XLA copies arrays that have an axis of length 1.
    """

    error: Array
    memory: Any


class MeanView(NamedTuple):
    """The documented state, for a sweep's ``metrics``. Each has shape ``(d,)``."""

    estimate: Array
    error: Array


class MeanEstimation(Process):
    """Estimate ``mu`` from ``X_1 = mu + U_1``, ``X_t = alpha Y_{t-1} + (1 - alpha) mu + U_t``.

    ``Y_t`` is the estimate from ``X_1, ..., X_t``, and the metric ``mse`` is ``E |Y_t - mu|^2``.

    Args:
        alpha: The synthetic fraction.
        weighting: How ``Y_t`` is made from the data; see ``jc.weightings``.
        schedule: A function from ``(t, alpha)`` to round t's synthetic fraction, or a name.
        noise: The law of ``U_t``; see ``jc.noises``.
        d: The dimension. By default 1, or what ``mu``, ``covariance`` or the noise's data imply.
        mu: The true mean.
        covariance: Of ``U_t``, or of each example in a pool: a number, a diagonal or a matrix.
        n: If given, ``X_t`` is the average of a pool of this many examples (section 2.1).
        origins: In a pool, each example is synthetic with probability alpha (``bernoulli``), or
            the nearest whole number of them to ``alpha * n`` is (``fixed``).
        with_bias: Adds the metric ``bias``, ``E[Y_t] - mu``.
        with_covariance: Adds the metric ``error_covariance``, ``E[(Y_t - mu)(Y_t - mu)^T]``.

    Example:
        >>> import jaxcollapse as jc
        >>> result = jc.sweep(jc.MeanEstimation(), alpha=[0, 1], rounds=2, seeds=100)
        >>> result["mse_exact"].sel(t=2).values.tolist()
        [0.5, 1.25]
    """

    alpha: float = REQUIRED
    weighting: Any = converted("uniform", weightings.parse)
    schedule: Any = converted(None, schedules.parse)
    noise: Any = converted("gaussian", noises.parse)
    d: int | None = None
    mu: np.ndarray | float = 0.0
    covariance: np.ndarray | float = 1.0
    n: int | None = None
    origins: str = "bernoulli"
    with_bias: bool = False
    with_covariance: bool = False

    contamination: Contamination = derived()
    mixing: Origins | None = derived()
    deviations: np.ndarray = derived()  # The noise's, along the principal axes.
    axes: np.ndarray | None = derived()

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)
        checks.choice("origins", self.origins, ("bernoulli", "fixed"))
        if np.ndim(self.mu) > 1:
            raise ValueError(f"mu must be a number or a vector, got shape {np.shape(self.mu)}.")
        d = self._dimension()
        if self.with_covariance and d > MAX_REPORTED_DIMENSION:
            raise ValueError(
                f"with_covariance needs d of {MAX_REPORTED_DIMENSION} or less, got {d}."
            )
        if self.n is not None:
            one_draw = behaves_as(self.noise, noises.Gaussian)
            checks.integer("n", self.n, 1, MAX_POOL if one_draw else MAX_POOL_DRAWS // d)

    def needs_float64(self, rounds: int) -> bool:
        """Whether late updates, a natural fraction or the squared error are too small for it."""
        if is_traced(self):
            return False
        contamination, last = self._contamination(), np.array([max(rounds, 2.0)], float)
        weighting = weightings.prepare(self.weighting, contamination, rounds)
        natural, slow = contamination.natural(last)[0], False
        if isinstance(weighting, OneStep):  # The pull towards mu would be lost, and would add up.
            gain = abs(gains_on_host(weighting)(last)[0])
            slow = gain < _FLOAT32_STEP and gain * natural * rounds > 1e-5
        from_alpha = contamination.schedule or isinstance(weighting, Window)  # As 1 - alpha.
        return bool(
            slow
            or rounds * _FLOAT32_STEP > 1
            or (from_alpha and 0 < natural < 1e-4)
            or 0 < self._last_update(rounds) ** 2 * rounds < 1e-28
            or not (weighting.equivariant or self._resolves_mu(rounds, np.float32))
        )

    def prepare(self, rounds: int) -> Self:
        d, contamination = self._dimension(), self._contamination()
        contamination.check_rounds(rounds)
        weighting = weightings.prepare(self.weighting, contamination, rounds)
        if not (weighting.equivariant or self._resolves_mu(rounds, jnp.result_type(float))):
            raise ValueError(
                f"mu of {np.abs(self.mu).max():g} is too large for {type(self.weighting).__name__} "
                f"to resolve updates of {self._last_update(rounds):.2g} in "
                f"{jnp.result_type(float)}. Set `equivariant = True` on the estimator if shifting "
                "its data shifts its estimate, or take a smaller mu."
            )
        deviations, axes = _principal_deviations(self.covariance, d)
        random_pool = self.n is not None and self.origins == "bernoulli"
        noise = self.noise.prepare(axes)
        if behaves_as(noise, noises.Gaussian) and not random_pool:
            # Up to that round the draws are the same, and a short run compiles sooner without.
            noise = noise.replace(modal=rounds > modes.FIRST)
        mu: Any = self.mu if is_traced(self.mu) else np.asarray(self.mu)
        return self.replace(
            d=d,
            mu=mu.squeeze().astype(float),
            covariance=0.0,  # Kernels read its decomposition instead.
            weighting=weighting,
            noise=noise,
            contamination=contamination,
            mixing=Origins.build(self.n or 1, contamination) if random_pool else None,
            deviations=deviations,
            axes=axes,
        )

    def draw_noise(self, rng: Rng) -> Array:
        """One round's ``U_t``, in the state's coordinates."""
        n = 1 if self.n is None else self.n
        noise = self.noise.average(rng, n, () if self.d == 1 else (self.d,))
        return noise if self.weighting.linear else self._to_real(noise)

    def start(self, rng: Rng) -> MeanState:
        origin = 0 if self.weighting.equivariant else self.mu
        return self._state(self.weighting.start(origin + self.draw_noise(rng)), origin)

    def step(self, state: MeanState, t: Array, rng: Rng) -> MeanState:
        (error, memory), weighting = state, self.weighting
        noise, natural = self.draw_noise(rng), self.contamination.natural(t)
        if self.mixing:
            natural = self.mixing.natural(natural, rng)
        change = innovation(error, natural, noise)
        if isinstance(weighting, OneStep):
            gain, memory = one_gain(weighting, memory, t)
            return MeanState(error + gain * change, memory)
        if isinstance(weighting, Window):
            return MeanState(*weighting.slide(error, memory, error + change, rng.round))
        origin = 0 if weighting.equivariant else self.mu
        x = origin + (error + change)
        return self._state(weighting.update(origin + error, memory, x, t, self.alpha), origin)

    def observe(self, state: MeanState, t: Array) -> dict[str, Array]:
        scaled = self._scale(state.error) if self.weighting.linear else state.error
        metrics = {"mse": jnp.sum(scaled**2)}  # Rotating it would not change its length.
        error = self.view(state).error
        if self.with_bias:
            metrics["bias"] = error
        if self.with_covariance:
            metrics["error_covariance"] = error[:, None] * error
        return metrics

    def view(self, state: MeanState) -> MeanView:
        error = self._to_real(state.error) if self.weighting.linear else state.error
        return MeanView(jnp.atleast_1d(self.mu + error), jnp.atleast_1d(error))

    def describe(self) -> dict[str, Metric]:
        order = self.noise.finite_moments()

        def tail(power: int) -> dict[str, Any]:
            """Intervals need allowance for a tail until the metric has a fourth moment."""
            return {"heavy": not order / power > 4, "tail_index": order / power}

        high = 0 if self.weighting.linear and not self.deviations.any() else math.inf
        name = "variance of the estimate" if self.weighting.linear else "mean squared error"
        return {
            "mse": Metric(f"{name}, E‖Yₜ − μ‖²", low=0, high=high, log=True, **tail(2)),
            "bias": Metric("bias, E Yₜ − μ", log=False, dims=("component",), **tail(1)),
            "error_covariance": Metric("covariance of Yₜ", dims=("row", "column"), **tail(2)),
        }

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        multiple = self.exact_multiple(t)
        exact = {"mse": multiple * np.sum(self.deviations**2)}
        if self.with_bias:  # Remark 1.
            exact["bias"] = np.outer(0 * multiple, self.deviations)
        if self.with_covariance:
            root = self.deviations * (
                np.eye(len(self.deviations)) if self.axes is None else self.axes
            )
            exact["error_covariance"] = np.multiply.outer(multiple, root @ root.T)
        return exact

    def exact_multiple(self, t: np.ndarray) -> np.ndarray:
        """``Var(Y_t)`` as a multiple of the covariance."""
        random_pool = self.mixing.n if self.mixing else math.inf
        return variance.of(self.weighting, self.contamination, random_pool, t) / (self.n or 1)

    def exact_tail(self, t: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
        """A chi-square tail, where ``Y_t`` is Gaussian with equal variances in all directions."""
        gaussian = behaves_as(self.noise, noises.Gaussian) and not self.mixing
        if not gaussian or np.ptp(self.deviations) or not self.deviations[0]:
            return np.full((len(t), len(epsilon)), np.nan)
        each = self.exact_multiple(t)[:, None] * self.deviations[0] ** 2
        return gammaincc(len(self.deviations) / 2, np.maximum(epsilon, 0) / (2 * each))

    def shortcut(self, rounds: int) -> Shortcut:
        if not self.noise.is_shared():
            return Shortcut()
        if isinstance(self.weighting, OneStep):
            if not self.mixing:
                steady = type(self.weighting) is Harmonic and not self.contamination.schedule
                modal = getattr(self.noise, "modal", False)
                blocks = LateBlocks if steady and modal else LinearBlocks
                return blocks(short=rounds <= _SHORT_RUN and self.d == 1)
            if self.mixing.table is not None and self.d == 1:
                return PoolChain()
        if isinstance(self.weighting, Window) and not self.mixing:
            if self.weighting.width <= WIDEST_WINDOW:
                return WindowChain()
            if self.d == 1:
                return WindowRing()
        return Shortcut()

    def _for_kernel(self, shortcut: Shortcut) -> Self:
        if self.n is None or not behaves_as(self.noise, noises.Gaussian):
            return self
        return with_arguments(self, "n").replace(
            contamination=with_arguments(self.contamination, "pool"),
            mixing=self.mixing and self.mixing.for_traced_n(),
        )

    def _contamination(self) -> Contamination:
        pool = self.n if self.origins == "fixed" else None
        return Contamination.build(self.alpha, self.schedule, pool)

    def _state(self, result: Any, origin: Any) -> MeanState:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(
                "weighting must return (estimate, memory) from start and update, "
                f"got {checks.show(result)}. A memory can be ()."
            )
        return MeanState(result[0] - origin, result[1])

    def _dimension(self) -> int:
        def length(array: Any, ndim: int = 1) -> int | None:
            return np.shape(array)[-1] if np.ndim(array) >= ndim else None

        claims = {"d": self.d, "mu": length(self.mu), "covariance": length(self.covariance)}
        return covariance.dimension(claims | {"noise": length(getattr(self.noise, "data", 0), 2)})

    def _scale(self, standard: Array) -> Array:
        return standard * self.deviations.reshape(standard.shape)

    def _to_real(self, standard: Array) -> Array:
        scaled = self._scale(standard)
        if self.axes is None:
            return scaled
        return jnp.dot(self.axes, scaled)

    def _last_update(self, rounds: int) -> float:
        """About how far the last round moves a plain average."""
        return math.sqrt(max(np.max(self.covariance), 0) / (self.n or 1)) / rounds

    def _resolves_mu(self, rounds: int, dtype: Any) -> bool:
        """Whether that shows in an estimator that works at ``mu`` itself, and not centred."""
        if is_traced(self.mu, self.covariance):
            return True
        return not np.abs(self.mu).max() * jnp.finfo(dtype).eps > self._last_update(rounds) / 8 > 0


def _principal_deviations(matrix: Any, d: int) -> tuple[Any, Any]:
    """The noise's standard deviations along its principal axes, and those unless they are I."""
    if not is_traced(matrix):
        variances, axes = covariance.principal(np.asarray(matrix), d)
        return np.sqrt(variances), axes
    if matrix.ndim < 2 or d == 1:
        return jnp.sqrt(jnp.broadcast_to(matrix.ravel(), d)), None
    variances, axes = jnp.linalg.eigh(matrix)
    return jnp.sqrt(jnp.maximum(variances, 0)), axes
