"""Logistic regression, by Newton's method."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import special

from jaxcollapse import checks
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.natural import DataSet
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import converted, derived
from jaxcollapse.process import Guide, Metric
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.exponential import decay

from . import matrices, reference
from .small import inner, log, product, solve
from .theory.means import mean_error

_MOST_STEPS = 200
_TOLERANCE = 1e-4  # Of the loss. A step that gains less leaves an error of about its square.


class _Search(NamedTuple):
    best: Array
    loss: Array
    step: Array
    gain: Any  # What the step is expected to take off the loss, doubled.
    tries: Any


class Logistic(Model):
    """``P(y = 1) = 1 / (1 + exp(-x . w))``, with labels 0 and 1. The parameters are ``w``.

    The fit minimises ``sum(weights log_loss) + penalty |w|^2 / 2``. Where the labels are separable,
    or all alike, the penalty keeps it finite. For an intercept, give ``x`` a column of ones.

    The true covariates are standard normal. The metrics are ``mse``, ``|w - coefficients|^2``, and
    ``error``, the chance of another class than the true ``w`` gives. If the loop has its own
    ``natural``, they are ``log_loss`` and ``accuracy`` on the held-out examples.

    Attributes:
        d: The number of covariates.
        penalty: scikit-learn's ``1 / (C n)``.
        design: Whether each round draws ``fresh`` covariates, or a run keeps its first (``fixed``).
        coefficients: The true ``w``: a vector, or its length if all entries are equal.
        held_out: A data set, or how many natural examples. They are the same in every run.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> examples = np.ones((4, 1)), np.array([1, 1, 1, 0])
        >>> w = jc.models.Logistic(1).fit(examples, np.full(4, 0.25), None, None)
        >>> round(float(np.exp(w[0])), 2)  # The odds.
        3.0
    """

    name = "logistic"
    d: int = 2
    penalty: float = 1e-6
    design: str = "fresh"
    coefficients: np.ndarray | float = 1.0
    held_out: Any = converted(1000, reference.parse_held_out)

    test: Any = derived()

    def truth(self) -> Any:
        return self.coefficients * np.full(
            self.d, 1 if np.ndim(self.coefficients) else self.d**-0.5
        )

    def covariates(self, n: int, rng: Rng) -> Array:
        return rng.normal((n, self.d))

    def label(self, params: Array, x: Array, rng: Rng) -> Array:
        return rng.bernoulli(jax.nn.sigmoid(product(params[None], x.T)[0])).astype(float)

    def fixed_design(self) -> bool:
        return self.design == "fixed"

    def fit(self, examples: Any, weights: Array, previous: Array | None, rng: Rng) -> Array:
        x = (examples[0] * (2.0 * examples[1] - 1)[:, None]).T  # Signed, so every label is 1.

        x = lax.optimization_barrier(x)

        def advance(search: _Search) -> _Search:
            w = search.best + search.step
            margins = product(w[None], x)[0]
            odds = decay(jnp.abs(margins))
            likelier = 1 / (1 + odds)
            losses = -log(likelier) - jnp.minimum(margins, 0)
            loss = jnp.sum(weights * losses) + self.penalty * jnp.sum(w * w) / 2
            missed = weights * likelier * jnp.where(margins > 0, odds, 1)
            slope = inner(missed[None], x)[0] - self.penalty * w
            curvature = inner(x * lax.optimization_barrier(weights * odds * likelier**2), x)
            step = solve(curvature + self.penalty * jnp.eye(self.d), slope)
            newton = _Search(w, loss, step, jnp.sum(step * slope), search.tries + 1)
            shorter = search._replace(step=search.step / 4, tries=search.tries + 1)
            worse = loss > search.loss * (1 + 1e-5) + 1e-6
            return jax.tree.map(lambda a, b: jnp.where(worse, a, b), shorter, newton)

        def unfinished(search: _Search) -> Array:
            return (search.gain >= _TOLERANCE * search.loss) & (search.tries < _MOST_STEPS)

        # From 0, whose loss is log 2, the first step tries the last fit.
        zero = jnp.zeros(self.d)
        start = _Search(zero, jnp.log(2.0), zero if previous is None else previous, 1.0, 0)
        search = lax.while_loop(unfinished, advance, jax.tree.map(jnp.asarray, start))
        return search.best + jnp.where(search.tries < _MOST_STEPS, search.step, 0)

    def observe(self, params: Array) -> dict[str, Array]:
        if self.test is not None:
            margins = (self.test[0] @ params) * (2.0 * self.test[1] - 1)
            right = (1 + jnp.sign(margins)) / 2
            return {"log_loss": jax.nn.softplus(-margins).mean(), "accuracy": right.mean()}
        a, b = (w / jnp.maximum(jnp.linalg.norm(w), 1e-30) for w in (params, self.truth()))
        angle = 2 * jnp.arctan2(jnp.linalg.norm(a - b), jnp.linalg.norm(a + b))
        return {
            "mse": jnp.sum((params - self.truth()) ** 2),
            "error": jnp.minimum(angle / np.pi, 1),
        }

    def check(self) -> None:
        checks.integer("d", self.d, 1, matrices.MAX_DIMENSION)
        checks.number("penalty", self.penalty, 1e-12)
        checks.choice("design", self.design, ("fixed", "fresh"))
        if (shape := np.shape(self.coefficients)) not in ((), (self.d,)):
            raise ValueError(f"coefficients must be a number or d={self.d} of them, got {shape}.")

    def prepare(self, loop: Retraining) -> Self:
        if loop.natural is None and isinstance(self.held_out, int):
            return self
        test = reference.held_out_examples(self.held_out, loop)
        sets = {"natural": loop.natural.rows if isinstance(loop.natural, DataSet) else test}
        for name, examples in (sets | {"held_out": test}).items():
            if not isinstance(examples, tuple) or len(examples) != 2:
                raise TypeError(f"{name} must be a pair (x, y) for Logistic.")
            reference.points(f"{name}'s x", examples[0], self.d)
            if examples[1].ndim != 1 or not np.isin(examples[1], (0, 1)).all():
                raise ValueError(f"{name}'s labels must be 0 or 1, got {checks.show(examples[1])}.")
        return self.replace(test=test)

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        # Rare rounds with separable labels give huge coefficients.
        drifts = loop.kind != "accumulate" and loop.alpha > 0.9
        heavy = loop.sizes.least < self.d * max(20, 10 * loop.horizon * drifts)
        return {
            "mse": Metric("squared error, ‖wₜ − w‖²", 0, heavy=heavy),
            "error": Metric("disagreement with the true classifier", 0, 1),
            "log_loss": Metric("held-out log loss", 0, heavy=heavy),
            "accuracy": Metric("held-out accuracy", 0, 1),
        }

    def guides(self, loop: Retraining, t: np.ndarray) -> dict[str, Guide]:
        """For large ``n`` the fit is a mean, whose variance is the inverse Fisher information."""
        if self.test is not None:
            return {}
        length = np.linalg.norm(self.truth())
        z = np.linspace(-1, 1, 401) * min(9, 40 / max(length, 1))
        masses = np.exp(-z * z / 2) * (z[1] - z[0]) / np.sqrt(2 * np.pi)
        masses *= special.expit(length * z) * special.expit(-length * z)
        variance = 1 / (masses @ z**2) + (self.d - 1) / masses.sum()
        return {"mse_asymptotic": Guide("mse", "for large n", variance * mean_error(loop, t))}
