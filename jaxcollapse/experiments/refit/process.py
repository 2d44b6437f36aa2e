"""The retraining loop with each of three built-in models, whose fields become the process's own."""

from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.retraining import Retraining, State
from jaxcollapse.models import laws
from jaxcollapse.models.categorical import Categorical
from jaxcollapse.models.gaussian import Gaussian
from jaxcollapse.models.ridge import Ridge
from jaxcollapse.parts import REQUIRED, converted, derived


class GaussianView(NamedTuple):
    """The documented state, for a sweep's ``metrics``: shapes ``(d,)`` and ``(d, d)``."""

    mean: Array
    covariance: Array
    params: Any
    first: Any


class CategoricalView(NamedTuple):
    """The documented state: the fit, with one entry for each symbol."""

    probabilities: Array
    params: Any
    first: Any


class RegressionView(NamedTuple):
    """The documented state: fitted less true coefficients, of shape ``(d,)``."""

    error: Array
    params: Any
    first: Any


class Refit(Retraining):
    """A loop that builds its model from its own fields."""

    model: Model = derived()

    def _build(self) -> Model:
        raise NotImplementedError

    def _with_model(self) -> Self:
        return self.replace(model=self._build())

    def check(self) -> None:
        Retraining.check(loop := self._with_model())
        loop.model.check()

    def needs_float64(self, rounds: int) -> bool:
        return Retraining.needs_float64(self._with_model(), rounds)

    def prepare(self, rounds: int) -> Self:
        return Retraining.prepare(self._with_model(), rounds)


class GaussianRefit(Refit):
    """Fit a Gaussian to ``n`` examples, draw the next round's from it, and fit again.

    This is ``jc.Retraining`` with ``jc.models.Gaussian``, and takes the fields of both.

    Attributes:
        alpha: The chance that an example comes from the last fit, and not from the truth.
        n: Examples a round.
        workflow: ``accumulate``, ``replace``, ``subsample``, a window or a one-step weighting.
        d: The dimension. By default 1, or what ``mu`` and ``covariance`` imply.
        estimator: Of the covariance: maximum likelihood (``ml``) or ``unbiased``.
        mu: The true mean.
        covariance: The true covariance: a number, a diagonal or a matrix.

    Example:
        >>> import jaxcollapse as jc
        >>> process = jc.GaussianRefit(n=10, workflow="replace")  # (1 - 1/n)^t
        >>> jc.exact.refit_expectation(process, "fitted_variance", [1, 3]).round(3).tolist()
        [0.9, 0.729]
    """

    d: int | None = None
    estimator: str = "ml"
    mu: np.ndarray | float = 0.0
    covariance: np.ndarray | float = 1.0

    def _build(self) -> Model:
        return Gaussian(self.d, self.estimator, self.mu, self.covariance)

    def view(self, state: State) -> GaussianView:
        params, first = super().view(state)
        return GaussianView(params.mean, params.covariance, params, first)


class CategoricalRefit(Refit):
    """Count ``n`` symbols, draw the next round's by their frequencies, and count again.

    This is ``jc.Retraining`` with ``jc.models.Categorical``, and takes the loop's fields.

    Attributes:
        alpha: The chance that an example comes from the last fit, and not from the truth.
        n: Examples a round.
        workflow: ``accumulate``, ``replace``, ``subsample``, a window or a one-step weighting.
        probabilities: The truth: numbers, ``uniform:SYMBOLS`` or ``zipf:SYMBOLS``. A sweep can
            set the ``symbols`` of either name, and the ``exponent`` of ``zipf``.

    Example:
        >>> import jaxcollapse as jc
        >>> process = jc.CategoricalRefit(n=2, workflow="replace", probabilities=[0.5, 0.5])
        >>> jc.exact.refit_expectation(process, "diversity", [1, 2]).tolist()
        [0.25, 0.125]
    """

    probabilities: np.ndarray | Any = converted(REQUIRED, laws.parse)

    def _build(self) -> Model:
        return Categorical(self.probabilities)

    def view(self, state: State) -> CategoricalView:
        params, first = super().view(state)
        return CategoricalView(params, params, first)


class RegressionRefit(Refit):
    """Fit ``y = x . w + noise`` on ``n`` standard normal ``x``, relabel with the fit, fit again.

    This is ``jc.Retraining`` with ``jc.models.Ridge``, without a penalty and with a true ``w`` of
    0, which costs no generality. It takes the loop's fields.

    Attributes:
        alpha: The chance that a label comes from the last fit, and not from the true ``w``.
            Either kind has new noise.
        n: Examples a round; at least ``d + 2``.
        workflow: ``accumulate``, ``replace``, ``subsample``, a window or a one-step weighting.
        d: The number of covariates.
        design: Whether a run keeps its first covariates (``fixed``) or draws ``fresh`` ones.
        sigma: The standard deviation of the noise.

    Example:
        >>> import jaxcollapse as jc
        >>> process = jc.RegressionRefit(n=21, d=10, workflow="replace")  # t d / (n - d - 1)
        >>> jc.exact.refit_expectation(process, "excess_risk", [1, 5]).tolist()
        [1.0, 5.0]
    """

    d: int = REQUIRED
    design: str = "fixed"
    sigma: float = 1.0

    def _build(self) -> Model:
        return Ridge(self.d, 0.0, self.sigma, self.design, coefficients=0.0, warm_start=True)

    def check(self) -> None:
        super().check()
        checks.number("sigma", self.sigma, 1e-12)

    def prepare(self, rounds: int) -> Self:
        prepared = super().prepare(rounds)
        if (n := prepared.sizes.least) < self.d + 2:
            raise ValueError(
                f"n must be at least d + 2 = {self.d + 2}, got {n}. With fewer examples, least "
                "squares has no finite expected risk: jc.models.Ridge takes the minimum norm."
            )
        return prepared

    def view(self, state: State) -> RegressionView:
        params, first = super().view(state)
        return RegressionView(params - self.model.truth(), params, first)
