"""Any differentiable model, trained by an optax optimiser."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.loop import store
from jaxcollapse.loop.model import Model
from jaxcollapse.loop.retraining import Retraining
from jaxcollapse.parts import converted, derived
from jaxcollapse.process import Metric
from jaxcollapse.random.rng import Rng

from . import reference


class Trained(Model):
    """Each round takes ``steps`` steps of an optimiser on ``weights @ loss(params, examples)``.

    The optimiser's own state starts afresh in each round. The loop needs its ``natural``. The
    metric ``loss`` is the mean over the held-out examples.

    Attributes:
        loss: A function ``(params, examples)``, with a number for each example.
        optimiser: An optax optimiser, or a function from ``learning_rate`` to one.
        init: The first parameters, or a function from a ``jax.random`` key to them.
        sampler: A function ``(params, n, rng)`` that draws examples.
        labeller: In its place, a function ``(params, x, rng)`` that labels natural ``x``.
        steps: The optimiser's steps in a round.
        learning_rate: For an ``optimiser`` that is a function, so that a sweep can set it.
        batch_size: The examples in a step, drawn by weight with replacement. By default, all.
        warm_start: Whether a round starts from the last fit, and not from ``init``.
        measure: A function ``(params, held-out examples)`` that gives a dict of more metrics.
        held_out: A data set, or how many natural examples. They are the same in every run.

    Example:
        >>> import jaxcollapse as jc, numpy as np, optax
        >>> model = jc.models.Trained(
        ...     lambda mean, x: (x - mean) ** 2 / 2, optax.sgd(0.5), init=0.0, steps=2,
        ...     sampler=lambda mean, n, rng: mean + rng.normal(n))
        >>> float(model.fit(np.array([3.0, 5.0]), np.full(2, 0.5), None, None))
        3.0
    """

    name = "trained"
    loss: Callable[[Any, Any], Array]
    optimiser: Any = optax.adam
    _: KW_ONLY
    init: Any
    sampler: Callable[..., Any] | None = None
    labeller: Callable[..., Any] | None = None
    steps: int = 100
    learning_rate: float = 0.01
    batch_size: int | None = None
    warm_start: bool = True
    measure: Callable[[Any, Any], Mapping[str, Array]] | None = None
    held_out: Any = converted(1000, reference.parse_held_out)

    test: Any = derived()

    def is_supervised(self) -> bool:
        return self.labeller is not None

    def sample(self, params: Any, n: int, rng: Rng) -> Any:
        return self.sampler(params, n, rng)  # type: ignore[misc]

    def label(self, params: Any, x: Any, rng: Rng) -> Any:
        return self.labeller(params, x, rng)  # type: ignore[misc]

    def fit(self, examples: Any, weights: Array, previous: Any, rng: Rng) -> Any:
        params, optimiser = previous, self.optimiser
        if previous is None or not self.warm_start:
            first = self.init(rng.key()) if callable(self.init) else self.init
            params = jax.tree.map(lambda x: jnp.asarray(x, float), first)
        optimiser = optimiser(self.learning_rate) if callable(optimiser) else optimiser
        optimiser = optax.with_extra_args_support(optimiser)

        def step(carry: Any, batch: Array | None) -> tuple[Any, None]:
            def objective(params: Any) -> Array:
                if batch is None:
                    return weights @ self._losses(params, examples)
                return self._losses(params, store.read(examples, batch)).mean()

            params, state = carry
            value, grad = jax.value_and_grad(objective)(params)
            extras = {"value": value, "grad": grad, "value_fn": objective}  # For line searches.
            updates, state = optimiser.update(grad, state, params, **extras)
            return (optax.apply_updates(params, updates), state), None

        batches: Any = self.batch_size and rng.categorical(weights, (self.steps, self.batch_size))
        return lax.scan(step, (params, optimiser.init(params)), batches, self.steps)[0][0]

    def _losses(self, params: Any, examples: Any) -> Array:
        losses, n = self.loss(params, examples), store.rows(examples)
        if jnp.shape(losses) != (n,):
            raise ValueError(
                f"loss must give one number for each example, shape ({n},), so that they can be "
                f"weighted; got shape {jnp.shape(losses)}. Do not average them."
            )
        return losses

    def observe(self, params: Any) -> dict[str, Array]:
        test = jax.tree.map(jnp.asarray, self.test)
        more = {} if self.measure is None else self.measure(params, test)
        return {"loss": self._losses(params, test).mean(), **more}

    def check(self) -> None:
        if (self.sampler is None) == (self.labeller is None):
            raise TypeError(
                "Trained needs either sampler=(params, n, rng) -> examples, or "
                "labeller=(params, x, rng) -> labels."
            )
        for name in ("loss", "sampler", "labeller", "measure"):
            if name == "loss" or getattr(self, name) is not None:
                checks.function(name, getattr(self, name))
        if not (callable(self.optimiser) or hasattr(self.optimiser, "update")):
            raise TypeError(
                f"optimiser must be like optax.adam or optax.adam(0.01), got "
                f"{checks.show(self.optimiser)}."
            )
        checks.integer("steps", self.steps, 1, 10**7)
        checks.number("learning_rate", self.learning_rate, 0)
        given = (
            not checks.is_traced(self.learning_rate) and self.learning_rate != Trained.learning_rate
        )
        if given and not callable(self.optimiser):
            raise ValueError(
                "learning_rate has no effect on an optimiser that is already built. Write "
                "optimiser=optax.sgd, say, and not optax.sgd(0.1)."
            )
        if self.batch_size is not None:
            checks.integer("batch_size", self.batch_size, 1, 10**6 // self.steps)

    def prepare(self, loop: Retraining) -> Self:
        if loop.natural is None:
            raise TypeError(
                "Trained needs Retraining's natural=: a data set, or a function (n, rng)."
            )
        return self.replace(test=reference.held_out_examples(self.held_out, loop))

    def describe(self, loop: Retraining) -> dict[str, Metric]:
        return {"loss": Metric("held-out loss")}
