"""The median of a round's examples, at a cost that does not grow with ``n``.

With Bernoulli origins the examples are independent, with the distribution function
``G(x) = a F(x - error) + (1 - a) F(x)``. So their k-th smallest is ``G^-1(U)``, where ``U`` is the
k-th smallest of ``n`` uniforms: the sum of ``k`` exponentials over that of ``n + 1``.
"""

from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erf, erfinv

from jaxcollapse.loop.contamination import is_traced
from jaxcollapse.loop.model import DirectRounds
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.random.rng import Rng

if TYPE_CHECKING:
    from jaxcollapse.models.location import Location


class Median(DirectRounds):
    """For normal noise. The fit is the error in units of ``sqrt(2) sigma``, where F is erf."""

    odd: bool  # Whether n is odd, which a kernel must know even where n is an argument.

    def first(self, loop: Retraining, rng: Rng) -> Array:
        return erfinv(jnp.stack(self._levels(loop.n, rng))).mean()

    def update(self, loop: Retraining, fit: Array, gain: Array, rng: Rng) -> Array:
        if not loop.mixed:
            return fit + self.first(loop, rng)
        natural = loop.contamination.natural(rng.round.astype(float))

        def inverse(level: Array) -> Array:
            def halve(_: Array, search: tuple[Array, Array]) -> tuple[Array, Array]:
                x, step = search
                below = natural * erf(x) + (1 - natural) * erf(x - fit) < level
                return x + jnp.where(below, step, -step), step / 2

            # It lies between the two laws' own quantiles.
            start = erfinv(level) + fit / 2, jnp.abs(fit) / 4
            return lax.fori_loop(0, jnp.finfo(fit.dtype).nmant, halve, start)[0]

        return jnp.stack([inverse(level) for level in self._levels(loop.n, rng)]).mean()

    def params(self, loop: Retraining, fit: Array) -> Array:
        model: Any = loop.model
        return model.mu + 2**0.5 * model.sigma * fit

    def for_traced_n(self, loop: Retraining) -> Self:
        return self

    def _levels(self, n: Any, rng: Rng) -> list[Array]:
        """The middle one or two of ``n`` uniforms on (-1, 1)."""
        below, above = (rng.chisquare(n + self.odd) for _ in range(2))
        gaps: list[Any] = [0] if self.odd else [(gap := 2 * rng.exponential()), -gap]
        return [(below - above + gap) / (below + above + abs(gap)) for gap in gaps]


def choose(model: "Location", loop: Retraining) -> DirectRounds | None:
    """Bisection has no useful derivative, so a traced field plays the plain step."""
    plain = loop.only("schedule") and loop.kind == "replace" and loop.n >= 10
    fitting = model.estimator == "median" and model.noise == "normal"
    suits = plain and fitting and not is_traced(model, loop.contamination)
    return Median(odd=loop.n % 2 == 1) if suits else None
