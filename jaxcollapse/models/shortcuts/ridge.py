"""Least-squares rounds that draw ``X^T X`` and ``X^T y``, at a cost that does not grow with ``n``.

The fit depends on a round's examples only through those two. For ``k`` standard normal rows,
``X^T X = L L^T`` is Wishart with ``k`` degrees of freedom, and given that, ``X^T noise`` is ``L z``
for a standard normal ``z``. Least squares commutes with shifting the truth and scaling the
covariates or the noise, so all this is done for a truth of 0 and unit variances. Only a fixed
design with mixed origins needs its rows, since it matters which of them get natural labels.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxcollapse.loop import drawing, store
from jaxcollapse.loop.contamination import is_traced
from jaxcollapse.loop.model import DirectRounds
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.loop.workflows import blend
from jaxcollapse.models import matrices
from jaxcollapse.models.matrices import added, scaled
from jaxcollapse.process import Shortcut
from jaxcollapse.random.chisquare import takes_no_words
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.lapack import one_at_a_time

from . import subsample
from .one_by_one import OneByOne

if TYPE_CHECKING:
    from jaxcollapse.models.ridge import Ridge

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


@one_at_a_time
def _least_squares(system: Array) -> Array:
    """The shortest best fit of the last column by the others."""
    d = system.shape[1] - 1
    r = jnp.linalg.qr(jnp.vstack([system, _TIE_BREAK * jnp.eye(d, d + 1)]), "r")
    return solve_triangular(r[:-1, :-1], r[:-1, -1])


class LeastSquares(subsample.Subsampling):
    d: int
    fixed: bool  # Whether the design is.
    many: bool = False  # Whether n is traced, and known to be large enough for the quick draw.

    @property
    def _algebra(self) -> matrices.Dense:
        return matrices.algebra(self.d)

    def first(self, loop: Retraining, rng: Rng) -> Fit:
        m, design = self._algebra, None
        noise = m.normal(rng)
        if self.fixed and loop.mixed:
            design = rng.normal((self.d, loop.n))
            root = m.cholesky(m.pack(jnp.dot(design, design.T)))
        else:
            root = m.wishart_root(loop.sizes.first, rng, self.many)
        error = m.solve(root, noise, transposed=True)
        return Fit(error, m.materialise(root if self.fixed else m.square(root)), design)

    def update(self, loop: Retraining, fit: Fit, gain: Array, rng: Rng) -> Fit:
        """``error`` moves by the new examples' pull on it, through the inverse of ``gram``."""
        m = self._algebra
        noise = m.normal(rng)
        if not self.fixed:
            natural = drawing.natural_count(loop, rng)
            synthetic = loop.sizes.at(rng.round) - natural
            drawn = m.wishart_root(synthetic, rng, self.many and not loop.mixed)
            gram, pull = m.square(drawn), m.apply(drawn, noise)
            if loop.mixed:
                drawn = m.wishart_root(natural, rng)
                misfit = scaled(-1, m.apply(drawn, fit.error, transposed=True))
                residual = added(m.normal(rng), misfit)
                gram, pull = added(gram, m.square(drawn)), added(pull, m.apply(drawn, residual))
            if loop.sizes.vary:  # A round's examples share its gain, however many they are.
                gram, pull = scaled(loop.sizes.first / loop.sizes.at(rng.round), (gram, pull))
            gram, pull = m.materialise((blend(fit.gram, gram, gain), pull))
            fit, root = fit._replace(gram=gram), m.cholesky(gram)
            move = m.solve(root, pull)
        elif loop.mixed:
            synthetic = drawing.synthetic_flags(loop, rng)
            misfit = jnp.where(synthetic, 0, -m.combine(fit.error, fit.design))
            root = fit.gram
            move = added(noise, m.solve(root, m.pack(jnp.dot(fit.design, misfit))))
        else:
            root, move = fit.gram, noise
        move = m.solve(root, move, transposed=True)
        return fit._replace(error=m.materialise(added(fit.error, scaled(gain, move))))

    def truth(self, loop: Retraining, rng: Rng) -> Fit:
        design = rng.normal((self.d, loop.n)) if self.fixed else None
        return Fit(self._algebra.pack(jnp.zeros(self.d)), design=design)

    def examples(self, loop: Retraining, fit: Fit, natural: Array, rng: Rng) -> tuple[Array, Array]:
        """Covariates, or their rows in a fixed design; and labels, less the true ``x . w``."""
        x = fit.design.T if self.fixed else rng.normal((loop.n, self.d))
        labels = jnp.where(natural, 0, jnp.dot(x, self._algebra.unpack(fit.error))) + rng.normal(
            loop.n
        )
        return jnp.arange(loop.n, dtype=np.int32) if self.fixed else x, labels

    def fitted(self, loop: Retraining, fit: Fit, examples: tuple[Array, Array]) -> Fit:
        """A subsample of a fixed design repeats rows, and may leave a direction as it was."""
        (x, labels), error = examples, self._algebra.unpack(fit.error)
        if self.fixed:
            counts, totals = jnp.zeros_like(x).at[x].add(1), store.tally(x, labels, loop.n)
            counts = counts.astype(float)
            x = (jnp.sqrt(counts) * fit.design).T
            labels = totals / jnp.sqrt(jnp.maximum(counts, 1))
        move = _least_squares(jnp.column_stack([x, labels - jnp.dot(x, error)]))
        return fit._replace(error=self._algebra.pack(error + move))

    def observe(self, loop: Retraining, fit: Fit) -> dict[str, Array]:
        model: Any = loop.model
        return {"excess_risk": model.sigma**2 * self._algebra.inner(fit.error, fit.error)}

    def params(self, loop: Retraining, fit: Fit) -> Array:
        model: Any = loop.model
        unit = model.sigma / jnp.sqrt(model.variances())
        return model.truth() + unit * self._algebra.unpack(fit.error)

    def shortcut(self, loop: Retraining) -> Shortcut:
        return OneByOne(self.numbers(loop, 0) if self.fixed and loop.mixed else 2 * self.d**2)

    def for_traced_n(self, loop: Retraining) -> Self | None:
        sets_shape = (self.fixed and loop.mixed) or not takes_no_words(loop.n + 1 - self.d)
        return None if sets_shape else self.replace(many=True)

    def numbers(self, loop: Retraining, stored: int) -> int:
        return self.d * loop.n * (1 + stored // loop.n // 8)


def choose(model: "Ridge", loop: Retraining) -> DirectRounds | None:
    plain = not is_traced(model.penalty) and model.penalty == 0
    if not plain or loop.sizes.least < model.d + 2 or loop.kind == "window":
        return None
    fixed = model.fixed_design()
    rounds = LeastSquares(model.d, fixed)
    if not loop.only("schedule", *["origins", "n"] * (loop.kind != "subsample")):
        return None
    if fixed and loop.sizes.vary:
        return None
    if fixed and (loop.mixed or loop.kind == "subsample"):
        drawing.check_size(loop.n, model.d, f"with a fixed design, d={model.d} and mixed origins")
    if loop.kind != "subsample":
        return rounds
    # Repeated rows can leave a direction open, and then it matters which best fit is taken.
    if fixed and (not model.warm_start or is_traced(model) or np.ptp(model.variances())):
        return None
    return subsample.with_store(rounds, loop, 2 if fixed else model.d + 1)
