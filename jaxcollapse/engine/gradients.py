"""Derivatives of a simulation whose draws or metrics are discrete.

Automatic differentiation sees a coin flip as constant in its chance p, and so gives 0. For the
discrete laws of ``Rng``, each metric is multiplied by the likelihood ratio of the draws so far.
That is 1, but its derivative is the score, and so the mean over seeds of the derivative is the
derivative of the mean (the score-function estimator). Any other metric that depends on a field
only through jumps refuses to be differentiated.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters.partial_eval import dce_jaxpr

from jaxcollapse.random.rng import Rng

Metrics = dict[str, Array]


@jax.custom_jvp
def _zero(x: Array) -> Array:
    """0, with the derivative of ``x``. Without ``grad``, XLA drops the work of computing ``x``."""
    return jnp.where(False, x, 0)  # Under vmap it must be batched, as its derivative is.


_zero.defjvp(lambda primals, tangents: (_zero(primals[0]), tangents[0]))


class ScoringRng(Rng):
    """Adds up the log-likelihood ratio of its discrete draws, in ``log_ratio``."""

    log_ratio: Any = 0.0

    def _score(self, log_likelihood: Callable[[], Array]) -> None:
        self.log_ratio += _zero(jnp.sum(log_likelihood()).astype(float))


def _refuse(cotangent: Any, _: Any, message: str) -> list[Any]:
    if not isinstance(cotangent, ad.Zero):
        raise TypeError(message)
    return [cotangent]


# A tangent that raises once grad asks for it, and not for metrics that go unused. Forward mode
# cannot know which are used, and gives NaN.
_undefined = Primitive("undefined_derivative")
_undefined.def_impl(lambda x, message: x * jnp.nan)
_undefined.def_abstract_eval(lambda x, message: x)
ad.deflinear2(_undefined, _refuse)
batching.defvectorized(_undefined)
mlir.register_lowering(_undefined, mlir.lower_fun(_undefined.impl, multiple_results=False))


def without_false_zeros(
    run: Callable[[dict[str, Array], Any], Metrics], fields: dict[str, Array], others: Any
) -> Metrics:
    """``run(fields, others)``, but no derivative is 0 only because a dependence has jumps."""
    like = jax.eval_shape(lambda *inputs: inputs, fields, others)

    @jax.custom_jvp
    def identity(metrics: Metrics, fields: dict[str, Array]) -> Metrics:
        return metrics

    def rule(primals: Any, tangents: Any) -> tuple[Metrics, Metrics]:
        metrics, derivatives = primals[0], dict(tangents[0])
        for field, tangent in tangents[1].items():
            for name in () if isinstance(tangent, SymbolicZero) else _jumpy(run, field, *like):
                message = (
                    f"{field} has no derivative in the metric {name!r}, which it changes only in "
                    "jumps, so grad would give 0. Make the step smooth (a sigmoid in place of a "
                    "comparison), or draw the event with rng.bernoulli(p)."
                )
                undefined = _undefined.bind(tangent.sum(), message=message)
                old = derivatives[name]
                old = jnp.zeros_like(metrics[name]) if isinstance(old, SymbolicZero) else old
                derivatives[name] = old + undefined.astype(old.dtype)
        return metrics, derivatives

    identity.defjvp(rule, symbolic_zeros=True)
    metrics = run(fields, others)
    guarded = identity(metrics, fields)
    return {name: guarded[name] for name in metrics}


def _jumpy(run: Callable, field: str, fields: Any, others: Any) -> list[str]:
    """The metrics whose values depend on a field, while their derivatives are 0 by construction."""

    def push(value: Array, tangent: Array, fields: Any, others: Any) -> Any:
        return jax.jvp(lambda x: run(fields | {field: x}, others), (value,), (tangent,))

    inputs = fields[field], fields[field], fields, others
    traced, (metrics, _) = jax.make_jaxpr(push, return_shape=True)(*inputs)

    def depends(output: int, input: int) -> bool:
        return dce_jaxpr(traced.jaxpr, [i == output for i in range(2 * len(metrics))])[1][input]

    names = sorted(metrics)
    return [name for i, name in enumerate(names) if depends(i, 0) > depends(len(names) + i, 1)]
