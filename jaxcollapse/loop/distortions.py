"""Distortions for ``jc.Retraining``: how a fit changes before it is sampled from.

The fit itself, and so every metric, stays as it is. Any function of the parameters serves as well.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.parts import is_builtin

from .model import Described, Model

__all__ = ["ScaleCovariance", "Temperature", "TopK"]


class _OnProbabilities(Described):
    """For parameters with probabilities on their last axis. Each row keeps its total."""

    def reweighted(self, p: Array) -> Array:
        raise NotImplementedError

    def __call__(self, params: Any) -> Array:
        if not hasattr(params, "shape") or not params.shape:
            raise TypeError(f"distort {self} needs parameters that are an array of probabilities.")
        q = self.reweighted(p := jnp.asarray(params))
        total = q.sum(-1, keepdims=True)
        return q * (p.sum(-1, keepdims=True) / jnp.where(total > 0, total, 1))

    def check_model(self, model: Model) -> None:
        if is_builtin(type(model)) and model.name not in ("categorical", "ngram", "trained"):
            raise ValueError(
                f"distort {self} acts on probabilities, which {model} does not have. Use "
                "ScaleCovariance, or a function of the parameters."
            )


class Temperature(_OnProbabilities):
    """Samples in proportion to ``p ** (1 / temperature)``; for an ``NGram``, in each context.

    Attributes:
        temperature: Below 1 it favours likely symbols, and 0 leaves only the likeliest.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> print(np.array(jc.distortions.Temperature(0.5)(np.array([0.25, 0.75, 0]))).round(3))
        [0.1 0.9 0. ]
    """

    temperature: float = 1.0

    def reweighted(self, p: Array) -> Array:
        top = p.max(-1, keepdims=True)
        ratio = jnp.where((p > 0) & (p < top), p / jnp.where(top > 0, top, 1), 1)
        return jnp.where(p > 0, ratio ** (1 / jnp.maximum(self.temperature, 1e-30)), 0)

    def check(self) -> None:
        checks.number("temperature", self.temperature, 0)


class TopK(_OnProbabilities):
    """Samples only the ``k`` likeliest symbols; for an ``NGram``, in each context.

    Attributes:
        k: How many to keep. Among equally likely symbols, the first ones.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> print(np.array(jc.distortions.TopK(2)(np.array([0.2, 0.6, 0.2]))).round(3))
        [0.25 0.75 0.  ]
    """

    k: int

    def reweighted(self, p: Array) -> Array:
        values, places = lax.top_k(p, min(self.k, p.shape[-1]))
        return jnp.put_along_axis(jnp.zeros_like(p), places, values, -1, inplace=False)

    def check(self) -> None:
        checks.integer("k", self.k, 1, 10**9)


class ScaleCovariance(Described):
    """Samples from ``N(mean, factor * covariance)``, in each component of a mixture.

    It serves any model whose parameters are a named tuple or a dict with a ``covariance``.

    Attributes:
        factor: Below 1, it trades diversity for typical samples.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.distortions.ScaleCovariance(0.5)({"mean": 1.0, "covariance": 4.0})
        {'mean': 1.0, 'covariance': 2.0}
    """

    factor: float = 1.0

    @property
    def covariance_factor(self) -> float:
        """Tells a Gaussian's theory that this is all that the distortion does."""
        return self.factor

    def __call__(self, params: Any) -> Any:
        if isinstance(params, dict) and "covariance" in params:
            return params | {"covariance": self.factor * params["covariance"]}
        if "covariance" not in getattr(params, "_fields", ()):
            raise TypeError(
                f"distort {self} needs a model with a covariance, such as Gaussian or "
                "GaussianMixture. For another, give a function of its parameters."
            )
        return params._replace(covariance=self.factor * params.covariance)

    def check(self) -> None:
        checks.number("factor", self.factor, 0)
