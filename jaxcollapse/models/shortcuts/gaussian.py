"""Gaussian rounds that draw a sample's mean and scatter, at a cost that does not grow with ``n``.

The fit depends on a round's examples only through those two. For ``k`` draws from N(m, L L^T) they
are independent: the mean is ``m + L z / sqrt(k)`` for a standard normal ``z``, and the scatter is
``L W L^T`` for a Wishart matrix ``W`` with ``k - 1`` degrees of freedom. A round has two such
groups, the natural and the synthetic examples. Fitting commutes with affine maps, so all this is
done where the truth is a standard normal.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.loop import drawing, workflows
from jaxcollapse.loop.contamination import is_traced
from jaxcollapse.loop.model import DirectRounds
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.loop.weightings import Window
from jaxcollapse.loop.workflows import blend
from jaxcollapse.models import matrices
from jaxcollapse.models.matrices import added, scaled, square_root
from jaxcollapse.parts import Part, applies
from jaxcollapse.process import Shortcut
from jaxcollapse.random.chisquare import takes_no_words
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import inverse_root

from . import subsample
from .one_by_one import OneByOne

if TYPE_CHECKING:
    from jaxcollapse.models.gaussian import Gaussian

_TINY = 1e-37  # Two examples can round to the same float.
_LEVEL_BITS = 30
# A covariance that falls below this is stored in units that much smaller.
_LEVEL = 2.0**-_LEVEL_BITS


class Fit(NamedTuple):
    """In the coordinates where the truth is a standard normal.

    Attributes:
        spread: The covariance of the weighted examples, in units of ``_LEVEL ** level``. Under
            ``replace`` at ``alpha = 1`` it is a root of that, since roots then simply multiply.
        overlap: The sum of the examples' squared weights, if the fit is to be unbiased.
    """

    mean: Any
    spread: Any
    level: Array
    overlap: Any


class Wishart(subsample.Subsampling):
    """The true covariance is given by its ``variances`` along its principal ``axes``.

    Attributes:
        forgets: Whether the workflow is ``replace``.
        keeps_root: Whether the fit's ``spread`` is a root.
        overlaps: Whether the fit needs its ``overlap``, since that changes between rounds.
        many: Whether ``n`` is traced, and known to be large enough for the quick Wishart draw.
    """

    variances: np.ndarray
    axes: np.ndarray | None
    unbiased: bool
    forgets: bool
    keeps_root: bool
    overlaps: bool
    many: bool = False

    @property
    def _algebra(self) -> matrices.Dense:
        return matrices.algebra(len(self.variances))

    def first(self, loop: Retraining, rng: Rng) -> Fit:
        m, n = self._algebra, loop.sizes.first
        mean = scaled(n**-0.5, m.normal(rng))
        root = scaled(n**-0.5, m.wishart_root(n - 1, rng, self.many))
        mean, spread = m.materialise((mean, root if self.keeps_root else m.square(root)))
        return self._of_one_round(mean, spread, n)

    def update(self, loop: Retraining, fit: Fit, gain: Array, rng: Rng) -> Fit:
        m, n = self._algebra, loop.sizes.at(rng.round)
        n = n.astype(float) if isinstance(n, Array) else n
        noise = m.normal(rng)
        natural = drawing.natural_count(loop, rng)
        synthetic = n - natural
        level, unit, growth = self._rescale(loop, fit, (natural > 0) & (gain > 0))
        # The fit's root is `size * root`, in the units of the new level.
        root = fit.spread if self.keeps_root else m.cholesky(fit.spread)
        size = growth * square_root(self._correction(loop, fit))
        if (factor := covariance_factor(loop)) is not None:
            size *= square_root(factor)
        drawn = m.product(root, m.wishart_root(synthetic - 1, rng, self.many and not loop.mixed))
        offset = scaled(size, m.apply(root, noise))
        if self.keeps_root:
            mean = added(fit.mean, scaled(unit * n**-0.5, offset))
            mean, root = m.materialise((mean, scaled(size * n**-0.5, drawn)))
            return Fit(mean, root, level, 1 / n if self.overlaps else None)

        drawn, offset = m.materialise((drawn, offset))
        # The round's mean, less the fit's.
        shift = scaled(square_root(synthetic) * (1 / n), offset)
        scatter = scaled(size * size, m.square(drawn))
        if loop.mixed:
            fresh = m.normal(rng)
            # What the natural examples' total has more than if they all lay at the fit's mean.
            surprise = added(scaled(square_root(natural), fresh), scaled(-natural, fit.mean))
            shift = added(shift, scaled(1 / n, surprise))
            # The gap between the two groups' means adds one more degree of freedom.
            both = (natural > 0) & (synthetic > 0)
            share = jnp.where(both, square_root(synthetic) * inverse_root(natural * n), 0)
            gap = added(
                scaled(both * square_root(natural * (1 / n)), offset), scaled(-share, surprise)
            )
            shift, gap = m.materialise((shift, gap))
            scatter = m.materialise(added(scatter, m.outer(gap)))
            scatter = m.materialise(added(scatter, m.square(m.wishart_root(natural - 1, rng))))
        spread, overlap = scaled(1 / n, scatter), 1 / n if self.overlaps else None
        if not self.forgets:
            spread = added(spread, scaled(1 - gain, m.outer(shift)))
            spread = blend(scaled(growth * growth, fit.spread), spread, gain)
            overlap = jax.tree.map(lambda x: x + gain * (gain * (x + 1 / n) - 2 * x), fit.overlap)
        mean, spread = m.materialise((added(fit.mean, scaled(gain * unit, shift)), spread))
        return Fit(mean, spread, level, overlap)

    def truth(self, loop: Retraining, rng: Rng) -> Fit:
        m = self._algebra
        return self._of_one_round(m.pack(jnp.zeros(m.d)), m.pack(jnp.eye(m.d)), loop.n)

    def examples(self, loop: Retraining, fit: Fit, natural: Array, rng: Rng) -> Array:
        m = self._algebra
        noise = rng.normal((loop.n, m.d))
        root = m.unpack(m.cholesky(fit.spread)) * jnp.sqrt(self._correction(loop, fit))
        return jnp.where(natural[:, None], noise, m.unpack(fit.mean) + jnp.dot(noise, root.T))

    def fitted(self, loop: Retraining, fit: Fit, examples: Array) -> Fit:
        m, mean = self._algebra, examples.mean(0)
        centred = examples - mean
        return fit._replace(mean=m.pack(mean), spread=m.pack(jnp.dot(centred.T, centred) / loop.n))

    def observe(self, loop: Retraining, fit: Fit) -> dict[str, Array]:
        m = self._algebra
        variances = m.pack(jnp.asarray(self.variances))
        diagonal = (m.square_diagonal if self.keeps_root else m.diagonal)(fit.spread)
        ratio = m.inner(variances, diagonal) * (self._correction(loop, fit) / self.variances.sum())
        shrinkage = fit.level * math.log(_LEVEL)
        return {
            "mse": m.inner(variances, jax.tree.map(jnp.square, fit.mean)),
            "fitted_variance": ratio * jnp.exp(shrinkage),
            "log_fitted_variance": jnp.log(jnp.maximum(ratio, _TINY)) + shrinkage,
        }

    def params(self, loop: Retraining, fit: Fit) -> Any:
        m, truth = self._algebra, loop.model.truth()
        lower = jnp.tril(m.unpack(m.square(fit.spread) if self.keeps_root else fit.spread))
        size = self._correction(loop, fit) * jnp.exp(fit.level * math.log(_LEVEL))
        frame = jnp.sqrt(self.variances) * (jnp.eye(m.d) if self.axes is None else self.axes)
        spread = jnp.dot(jnp.dot(frame, lower + jnp.tril(lower, -1).T), frame.T)
        return type(truth)(truth.mean + jnp.dot(frame, m.unpack(fit.mean)), size * spread)

    def shortcut(self, loop: Retraining) -> Shortcut:
        if self._algebra.d == 1 and not loop.mixed:
            return Shortcut()
        return OneByOne(self.numbers(loop, 0))

    def for_traced_n(self, loop: Retraining) -> Self | None:
        """A small ``n`` sets how many words the Wishart draw takes."""
        return self.replace(many=True) if takes_no_words(loop.n - len(self.variances)) else None

    def numbers(self, loop: Retraining, stored: int) -> int:
        return self._algebra.d * (2 * self._algebra.d + stored // 8)

    def _of_one_round(self, mean: Any, spread: Any, n: int) -> Fit:
        return Fit(mean, spread, jnp.int32(0), 1 / n if self.overlaps else None)

    def _correction(self, loop: Retraining, fit: Fit) -> Any:
        """What turns the examples' covariance into the fit's."""
        if not self.unbiased:
            return 1.0
        return loop.n / (loop.n - 1) if fit.overlap is None else 1 / (1 - fit.overlap)

    def _rescale(self, loop: Retraining, fit: Fit, replenished: Any) -> tuple[Array, Array, Array]:
        """The new level, its unit of length, and by how much lengths grow in the new units.

        The first coordinate stands for all: the others are never far from it in scale.
        """
        corner = jax.tree.leaves(fit.spread)[0].ravel()[0]
        small = corner < (math.sqrt(_LEVEL) if self.keeps_root else _LEVEL)
        level, growth = fit.level + small, jnp.where(small, _LEVEL**-0.5, 1)
        exponent = jnp.maximum(127 - _LEVEL_BITS // 2 * jnp.minimum(level, 127), 0)
        unit = lax.bitcast_convert_type(exponent << 23, np.float32).astype(float)
        if not loop.mixed:
            return level, unit, growth
        growth = jnp.where(replenished, growth * unit, growth)
        return jnp.where(replenished, 0, level), jnp.where(replenished, 1, unit), growth


def choose(model: "Gaussian", loop: Retraining) -> DirectRounds | None:
    if not is_direct(loop) or is_traced(model.covariance):
        return None
    unbiased, forgets = model.estimator == "unbiased", loop.kind == "replace"
    subsamples = loop.kind == "subsample"
    overlaps = unbiased and (loop.sizes.vary or not (forgets or subsamples))
    rounds = Wishart(*model.principal(), unbiased, forgets, forgets and not loop.mixed, overlaps)
    return subsample.with_store(rounds, loop, model.dimension()) if subsamples else rounds


def is_direct(loop: Retraining) -> bool:
    if isinstance(loop.workflow, workflows.Subsample):
        return loop.only("schedule")
    scales = ["distort"] * (covariance_factor(loop) is not None)
    return loop.only("n", "schedule", "origins", *scales) and not isinstance(loop.workflow, Window)


def covariance_factor(loop: Retraining) -> Any:
    """By what ``distort`` multiplies the covariance, if it declares that it does nothing else."""
    declares = isinstance(loop.distort, Part) and applies(loop.distort, "covariance_factor")
    return getattr(loop.distort, "covariance_factor", None) if declares else None
