"""The recursion of section 2."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaincc

from jaxcollapse import checks
from jaxcollapse.experiments import covariance
from jaxcollapse.loop import schedules, weightings
from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.loop.origins import Origins
from jaxcollapse.loop.weightings import OneStep, Window
from jaxcollapse.loop.weightings.gains import Harmonic
from jaxcollapse.parts import REQUIRED, converted, derived
from jaxcollapse.process import Metric, Process, Shortcut
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import dot

from . import modes, noises, variance
from .shortcuts.blocks import LinearBlocks
from .shortcuts.chains import WIDEST_WINDOW, PoolChain, WindowChain, WindowRing
from .shortcuts.late import LateBlocks

MAX_POOL = 10**9
MAX_POOL_DRAWS = 10**6
MAX_REPORTED_DIMENSION = 32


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

    Attributes:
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
            one_draw = isinstance(self.noise, noises.Gaussian)
            checks.integer("n", self.n, 1, MAX_POOL if one_draw else MAX_POOL_DRAWS // d)

    def prepare(self, rounds: int) -> Self:
        d = self._dimension()
        variances, axes = covariance.principal(np.asarray(self.covariance), d)
        fixed = self.n if self.origins == "fixed" else None
        contamination = Contamination.build(self.alpha, self.schedule, fixed)
        contamination.check_rounds(rounds)
        if not self.weighting.equivariant:
            self._check_resolution(math.sqrt(variances.max() / (self.n or 1)) / rounds)
        noise = self.noise.prepare(axes)
        if type(noise) is noises.Gaussian and (fixed or not self.n):
            # Up to that round the draws are the same, and a short run compiles sooner without.
            noise = noise.replace(modal=rounds > modes.FIRST)
        return self.replace(
            d=d,
            mu=np.asarray(self.mu, float).squeeze(),
            covariance=0.0,  # Kernels read its decomposition instead.
            weighting=self.weighting.prepare(contamination, rounds),
            noise=noise,
            contamination=contamination,
            mixing=Origins.build(self.n, contamination) if self.n and not fixed else None,
            deviations=np.sqrt(variances),
            axes=axes,
        )

    def draw_noise(self, rng: Rng) -> Array:
        """One round's ``U_t``, in the state's coordinates."""
        noise = self.noise.average(rng, self.n or 1, () if self.d == 1 else (self.d,))
        return noise if self.weighting.linear else self._to_real(noise)

    def start(self, rng: Rng) -> MeanState:
        if self.weighting.equivariant:
            return MeanState(*self.weighting.start(self.draw_noise(rng)))
        estimate, memory = self.weighting.start(self.mu + self.draw_noise(rng))
        return MeanState(estimate - self.mu, memory)

    def step(self, state: MeanState, t: Array, rng: Rng) -> MeanState:
        (error, memory), weighting = state, self.weighting
        noise, natural = self.draw_noise(rng), self.contamination.natural(t)
        if self.mixing:
            natural = self.mixing.natural(natural, rng)
        surprise = noise - natural * error  # X_t - Y_{t-1}
        if isinstance(weighting, OneStep):
            gain, memory = weighting.gains(memory, t[None], np.ones(1, bool))
            return MeanState(error + gain[0] * surprise, memory)
        if isinstance(weighting, Window):
            return MeanState(*weighting.slide(error, memory, error + surprise, rng.round))
        origin = 0 if weighting.equivariant else self.mu
        x = origin + (error + surprise)
        estimate, memory = weighting.update(origin + error, memory, x, t, self.alpha)
        return MeanState(estimate - origin, memory)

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
        gaussian = isinstance(self.noise, noises.Gaussian) and not self.mixing
        if not gaussian or np.ptp(self.deviations) or not self.deviations[0]:
            return np.full((len(t), len(epsilon)), np.nan)
        each = self.exact_multiple(t)[:, None] * self.deviations[0] ** 2
        return gammaincc(len(self.deviations) / 2, np.maximum(epsilon, 0) / (2 * each))

    def shortcut(self, rounds: int) -> Shortcut:
        if isinstance(self.weighting, OneStep):
            if not self.mixing:
                steady = type(self.weighting) is Harmonic and not self.contamination.schedule
                modal = getattr(self.noise, "modal", False)
                short = rounds <= modes.FIRST and self.d == 1
                return LateBlocks() if steady and modal else LinearBlocks(short)
            if self.mixing.table is not None and self.d == 1:
                return PoolChain()
        if isinstance(self.weighting, Window) and not self.mixing:
            if self.weighting.width <= WIDEST_WINDOW:
                return WindowChain()
            if self.d == 1:
                return WindowRing()
        return Shortcut()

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
        return dot(self.axes, scaled)

    def _check_resolution(self, step: float) -> None:
        """An estimator that works at ``mu`` itself must still resolve a late round's update."""
        size = float(np.abs(np.asarray(self.mu)).max())
        if size * jnp.finfo(jnp.result_type(float)).eps > step / 8 > 0:
            raise ValueError(
                f"mu of {size:g} is too large for {type(self.weighting).__name__} to resolve "
                f'updates of {step:.2g}. Pass dtype="float64", or set `equivariant = True` on the '
                "estimator if shifting its data shifts its estimate."
            )
