"""Learning a weighting by gradient descent through its exact variance."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxcollapse import checks
from jaxcollapse.loop import schedules
from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.loop.weightings import GainTable

MAX_ROUNDS = 100_000
_ALPHAS_IN_RANGE = 41
_SHARPNESS = (30.0, 300.0, 3000.0)  # Of the smooth maximum, raised in stages.


def learn_weighting(
    alpha: Any,
    rounds: int,
    *,
    objective: str = "worst",
    every_round: bool = False,
    schedule: Any = None,
    steps: int = 300,
    optimizer: optax.GradientTransformation | None = None,
) -> GainTable:
    """Find the gains whose variance is closest to the optimum, from a uniform start.

    The loss is the ratio of the variance to that of an estimator that knows alpha.

    Args:
        alpha: The known value; a ``(low, high)`` range that it lies in; or three or more values.
        rounds: The horizon, which is also the most rounds that the result can run.
        objective: Minimise the ``"worst"`` or the ``"mean"`` ratio over the alphas.
        every_round: Judge all rounds up to the horizon, and not just the last.
        schedule: As in ``MeanEstimation``.
        steps: How many steps the optimiser takes.
        optimizer: Any optax optimiser. By default, L-BFGS.

    Example:
        >>> import jaxcollapse as jc, optax
        >>> learned = jc.learn_weighting(0.5, rounds=2, optimizer=optax.sgd(5.0))
        >>> learned.table.round(3).tolist()  # The optimum: b / (1 + b^2) in round 2.
        [1.0, 0.4]
    """
    rounds = checks.integer("rounds", rounds, 2, MAX_ROUNDS)
    steps = checks.integer("steps", steps, len(_SHARPNESS), 10**7)
    worst = checks.choice("objective", objective, ("worst", "mean")) == "worst"
    natural = []
    for value in _alphas(alpha):
        contamination = Contamination.build(value, schedules.parse(schedule))
        contamination.check_rounds(rounds)
        natural.append(contamination.natural(np.arange(2.0, rounds + 1)))

    # Each gain is 1 / (1 + exp(-x)), and uniform's 1 / t is x = -log(t - 1).
    logits: Any = -np.log(np.arange(1.0, rounds))
    optimizer = optax.with_extra_args_support(optimizer) if optimizer else _LBFGS
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        for sharpness in _SHARPNESS if worst else [1.0]:
            count = steps // len(_SHARPNESS) if worst else steps
            logits = _descend(
                optimizer, every_round, logits, np.transpose(natural), sharpness, count
            )
        return GainTable(np.append(1, jax.nn.sigmoid(logits)))


_LBFGS = optax.lbfgs()


def _alphas(alpha: Any) -> list[float]:
    values = [checks.fraction("alpha", a) for a in checks.array("alpha", alpha).ravel().tolist()]
    if not 0 < len(values) <= 1000:
        raise ValueError(f"alpha must have 1 to 1,000 values, got {len(values):,}.")
    if len(values) == 2:
        return np.linspace(values[0], values[1], _ALPHAS_IN_RANGE).tolist()
    return values


def _ratios(logits: Array, natural: Array) -> Array:
    """The variance over the optimum, for each round from 2 and each alpha."""

    def one_round(variance: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        gain, b = inputs
        variance = (1 - b * gain) ** 2 * variance + gain**2
        return variance, variance

    _, variances = lax.scan(
        one_round, jnp.ones(natural.shape[1]), (jax.nn.sigmoid(logits), natural)
    )
    return variances * (1 + jnp.cumsum(natural**2, axis=0))


@partial(jax.jit, static_argnums=(0, 1))
def _descend(
    optimizer: Any, every_round: bool, logits: Array, natural: Array, sharpness: Array, steps: Array
) -> Array:
    """The best logits met. A sharpness of 1 gives the mean ratio; a large one, the worst."""

    def loss(logits: Array) -> Array:
        ratios = _ratios(logits, natural)
        return logsumexp(sharpness * jnp.log(ratios if every_round else ratios[-1])) / sharpness

    def one_step(_: Array, loop: Any) -> Any:
        logits, state, best, least = loop
        value, grad = jax.value_and_grad(loss)(logits)
        best, least = jnp.where(value < least, logits, best), jnp.fmin(value, least)
        updates, state = optimizer.update(
            grad, state, logits, value=value, grad=grad, value_fn=loss
        )
        return optax.apply_updates(logits, updates), state, best, least

    first = logits, optimizer.init(logits), logits, jnp.inf
    return lax.fori_loop(0, steps + 1, one_step, first)[2]
