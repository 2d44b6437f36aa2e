"""Least squares, refitted on labels that the last fit helped to make."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxcollapse import checks
from jaxcollapse.loop.workflows import blend
from jaxcollapse.parts import REQUIRED
from jaxcollapse.process import Guide, Metric, Shortcut
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import dot
from jaxcollapse.xla.lapack import one_at_a_time

from . import exact, matrices
from .base import Refit, RefitState
from .matrices import added, scaled
from .shortcuts.rounds import OneByOne

_SIGMA = 1e-12, 1e12  # Squared errors must fit float32.
_TIE_BREAK = 1e-4  # The root of a ridge that only settles what the examples leave open.


class Fit(NamedTuple):
    """In units of the noise.

    Attributes:
        error: The fitted coefficients less the true ones.
        gram: The weighted average of the rounds' ``X^T X``; with a fixed design, its root.
        design: A fixed ``X^T``, if its rows matter.
    """

    error: Any
    gram: Any = None
    design: Any = None


class RegressionView(NamedTuple):
    """The documented state, for a sweep's ``metrics``: fitted less true coefficients, ``(d,)``."""

    error: Array


@one_at_a_time
def _least_squares(system: Array) -> Array:
    """The shortest best fit of the last column by the others."""
    d = system.shape[1] - 1
    r = jnp.linalg.qr(jnp.vstack([system, _TIE_BREAK * jnp.eye(d, d + 1)]), "r")
    return solve_triangular(r[:-1, :-1], r[:-1, -1])


class RegressionRefit(Refit):
    """Fit ``y = x . w + noise`` on ``n`` standard normal ``x``, relabel with the fit, fit again.

    Attributes:
        alpha: The chance that a label comes from the last fit, and not from the true ``w``.
            Either kind has new noise.
        n: Examples a round; at least ``d + 2``.
        workflow: ``accumulate``, ``replace``, ``subsample`` or a one-step weighting.
        d: The number of covariates.
        design: Whether a run keeps its first covariates (``fixed``) or draws ``fresh`` ones.
        sigma: The standard deviation of the noise.
    """

    d: int = REQUIRED
    design: str = "fixed"
    sigma: float = 1.0

    def check(self) -> None:
        super().check()
        checks.integer("d", self.d, 1, matrices.MAX_DIMENSION)
        checks.choice("design", self.design, ("fixed", "fresh"))
        checks.number("sigma", self.sigma, *_SIGMA)
        if self.n < self.d + 2:
            raise ValueError(
                f"n must be at least d + 2 = {self.d + 2}, got {self.n}. "
                "With fewer examples, least squares has no finite expected risk."
            )

    def prepare(self, rounds: int) -> Self:
        prepared = super().prepare(rounds)
        if self._fixed and (prepared.origins or self.subsamples):
            self.check_drawn(f"with a fixed design, d={self.d} and mixed origins", self.d)
        return prepared

    def example_size(self) -> int:
        return 2 if self._fixed else self.d + 1

    @property
    def _fixed(self) -> bool:
        return self.design == "fixed"

    @property
    def _algebra(self) -> matrices.Dense:
        return matrices.algebra(self.d)

    def first(self, rng: Rng) -> Fit:
        m, design = self._algebra, None
        noise = m.normal(rng)
        if self._fixed and self.origins:
            design = rng.normal((self.d, self.n))
            root = m.cholesky(m.pack(dot(design, design.T)))
        else:
            root = m.wishart_root(self.n, rng)
        error = m.solve(root, noise, transposed=True)
        return Fit(error, m.materialise(root if self._fixed else m.square(root)), design)

    def update(self, fit: Fit, gain: Array, rng: Rng) -> Fit:
        """``error`` moves by the new examples' pull on it, through the inverse of ``gram``."""
        m = self._algebra
        noise = m.normal(rng)
        if not self._fixed:
            natural = self.natural_count(rng)
            drawn = m.wishart_root(self.n - natural, rng)
            gram, pull = m.square(drawn), m.apply(drawn, noise)
            if self.origins:
                drawn = m.wishart_root(natural, rng)
                misfit = scaled(-1, m.apply(drawn, fit.error, transposed=True))
                residual = added(m.normal(rng), misfit)
                gram, pull = added(gram, m.square(drawn)), added(pull, m.apply(drawn, residual))
            gram, pull = m.materialise((blend(fit.gram, gram, gain), pull))
            fit, root = fit._replace(gram=gram), m.cholesky(gram)
            move = m.solve(root, pull)
        elif self.origins:
            misfit = jnp.where(self.natural_examples(rng), -m.combine(fit.error, fit.design), 0)
            root = fit.gram
            move = added(noise, m.solve(root, m.pack(dot(fit.design, misfit))))
        else:
            root, move = fit.gram, noise
        move = m.solve(root, move, transposed=True)
        return fit._replace(error=m.materialise(added(fit.error, scaled(gain, move))))

    def truth(self, rng: Rng) -> Fit:
        design = rng.normal((self.d, self.n)) if self._fixed else None
        return Fit(self._algebra.pack(jnp.zeros(self.d)), design=design)

    def examples(self, fit: Fit, natural: Array, rng: Rng) -> tuple[Array, Array]:
        """Covariates, or their rows in a fixed design; and labels, less the true ``x . w``."""
        x = fit.design.T if self._fixed else rng.normal((self.n, self.d))
        labels = jnp.where(natural, 0, dot(x, self._algebra.unpack(fit.error))) + rng.normal(self.n)
        return jnp.arange(self.n, dtype=np.int32) if self._fixed else x, labels

    def fitted(self, fit: Fit, examples: tuple[Array, Array]) -> Fit:
        """A subsample of a fixed design repeats rows, and may leave a direction as it was."""
        (x, labels), error = examples, self._algebra.unpack(fit.error)
        if self._fixed:
            counts, totals = (jnp.zeros(self.n).at[x].add(values) for values in (1, labels))
            x = (jnp.sqrt(counts) * fit.design).T
            labels = totals / jnp.sqrt(jnp.maximum(counts, 1))
        move = _least_squares(jnp.column_stack([x, labels - dot(x, error)]))
        return fit._replace(error=self._algebra.pack(error + move))

    def observe(self, state: RefitState, t: Array) -> dict[str, Array]:
        error = state.fit.error
        return {"excess_risk": self.sigma**2 * self._algebra.inner(error, error)}

    def view(self, state: RefitState) -> RegressionView:
        return RegressionView(self.sigma * self._algebra.unpack(state.fit.error))

    def shortcut(self, rounds: int) -> Shortcut:
        drawn = self.subsamples or (self._fixed and self.origins)
        return OneByOne(self.d * (self.n * (1 + self.capacity // 8) if drawn else 2 * self.d))

    def describe(self) -> dict[str, Metric]:
        # The inverse of X^T X has a power tail, which is heavier the fewer rows there are to spare.
        rows = float(self.n)
        if self._fixed and self.subsamples:
            rows = (1 - 1 / math.e) * self.n - 1.5 * math.sqrt(self.n)  # Distinct ones, at worst.
        index = (rows - self.d + 1) / 2
        if self.origins and not self._fixed and exact.leverage(self.n, self.d) > 0.5:
            index = math.nan if self.forgets or self.subsamples else index  # Errors can compound.
        label = "excess risk, E‖wₜ − w‖²"
        return {"excess_risk": Metric(label, 0, heavy=not index > 4, tail_index=index, log=True)}

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        risk = exact.excess_risk(self.workflow, self.alpha, self.n, self.d, t, self._fixed)
        return {"excess_risk": self.sigma**2 * risk}

    def guides(self, t: np.ndarray) -> dict[str, Guide]:
        if not (self._fixed and 0 < self.alpha < 1) or self.subsamples:
            return {}
        floor = exact.fixed_design_floor(self.workflow, self.alpha, self.n, self.d, t)
        return {"excess_risk_at_least": Guide("excess_risk", "lower bound", self.sigma**2 * floor)}
