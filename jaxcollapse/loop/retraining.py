"""Any model, retrained on data that its earlier fits have contaminated."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED, applies, behaves_as, converted, derived, with_arguments
from jaxcollapse.process import Guide, Metric, Process, Shortcut
from jaxcollapse.random.rng import Rng

from . import drawing, pools, schedules, sources, workflows
from . import natural as data
from . import sizes as sizing
from .contamination import Contamination, is_traced
from .model import DirectRounds, Model
from .origins import Origins
from .pools import Batch, Pool, Summary
from .sizes import Sizes
from .weightings import GainTable, Last, OneStep, Window
from .weightings.base import one_gain


class Fit(NamedTuple):
    """The model's parameters, with what later rounds need of the earlier ones.

    Attributes:
        kept: What the pool keeps of the examples.
        earlier: A ring of the parameters to sample from, if they are not just the latest.
        design: Round 1's examples, under a fixed design.
        invalid: Whether a filter has ever given a weight that is negative or not finite.
    """

    params: Any
    kept: Any
    earlier: Any
    design: Any
    invalid: Any


class State(NamedTuple):
    """``memory`` is the weighting's, and ``first`` is round 1's parameters if they are wanted."""

    fit: Any
    memory: Any
    first: Any = None


class View(NamedTuple):
    """The documented state, for a sweep's ``metrics``."""

    params: Any
    first: Any


class Retraining(Process):
    """Fit a model on ``n`` natural examples. Then, each round, draw ``n`` more and fit again.

    From round 2 on, an example is synthetic with probability ``alpha``: it comes from an earlier
    fit, and not from the natural law. The fields combine freely, and a sweep can also set those of
    the model, the filter and the distortion by name.

    Attributes:
        model: A ``jc.Model``.
        alpha: The synthetic fraction.
        n: Examples drawn in a round, or a function of ``t`` that is rounded to whole numbers.
        workflow: What to fit on: ``accumulate``, ``replace``, ``subsample``, ``window:WIDTH`` or a
            one-step weighting.
        natural: The natural law: the model's ``truth`` by default; a function ``(n, rng)``; or a
            data set (an array or a pytree of rows), which is drawn from with replacement.
        schedule: A function from ``(t, alpha)`` to round t's synthetic fraction, or a name.
        origins: Each example has its own chance to be synthetic (``bernoulli``), or the nearest
            whole number of them to ``alpha * n`` is (``fixed``).
        keep_first: Whether round 1's examples are in every fit, once, whatever the workflow.
        source: The fit that makes a synthetic example: ``latest``; ``lag:K``; or one chosen evenly
            for each example among the last K (``recent:K``) or ``all``.
        synthetic_weight: A synthetic example's weight in the fit, relative to a natural one's.
        distort: A function from parameters to those that are sampled from.
        filter: A function ``(examples, synthetic, params, rng)`` that gives each example of a later
            round a weight or a flag. If nothing is left to fit on, the last fit stays.
        with_first: Whether ``metrics`` see round 1's parameters, as ``state.first``.

    Example:
        >>> import jaxcollapse as jc
        >>> loop = jc.Retraining(jc.models.Gaussian(), n=10, workflow="replace")
        >>> jc.exact.refit_expectation(loop, "fitted_variance", [1, 2]).round(2).tolist()
        [0.9, 0.81]
    """

    model: Model = REQUIRED
    alpha: float = 1.0
    n: Any = converted(REQUIRED, sizing.parse)
    workflow: Any = converted("accumulate", workflows.parse)
    _: KW_ONLY
    natural: np.ndarray | Any = converted(None, data.parse)
    schedule: Any = converted(None, schedules.parse)
    origins: str = "bernoulli"
    keep_first: bool = False
    source: Any = converted("latest", sources.parse)
    synthetic_weight: float = 1.0
    distort: Any = None
    filter: Any = None
    with_first: bool = False

    horizon: float = derived()  # The last round. As a float, it is not compiled in.
    sizes: Sizes = derived()
    contamination: Contamination = derived()
    mixed: bool = derived()  # Whether a later round can have natural examples.
    counts: Origins | None = derived()  # Draws how many, for direct rounds.
    weighted: bool = derived()  # Whether `synthetic_weight` is not 1.
    accumulates: bool = derived()  # Whether all kept examples count alike for ever.
    depth: int = derived()  # How many fits the source chooses among.
    direct: DirectRounds | None = derived()
    pool: Pool | None = derived()

    # One run.

    def start(self, rng: Rng) -> State:
        fit = self.first(rng)
        memory = self.workflow.start(jnp.zeros(()))[1] if isinstance(self.workflow, OneStep) else ()
        return State(fit, memory, self._params(fit) if self.with_first else None)

    def step(self, state: State, t: Array, rng: Rng) -> State:
        gain, memory = 1 / t, state.memory
        if isinstance(self.workflow, OneStep):
            gain, memory = one_gain(self.workflow, memory, t)
        return State(self.update(state.fit, gain, rng), memory, state.first)

    def first(self, rng: Rng) -> Any:
        """The fit after round 1, whose examples are natural."""
        if self.pool is None:
            return self._direct.first(self, rng)
        examples = drawing.natural(self, self.sizes.first, None, rng)
        kept, fit_on = self.pool.start(self, Batch(examples, jnp.ones(self.sizes.first)))
        params = self._refit(fit_on, None, rng)
        design = examples if self.model.fixed_design() else None
        invalid = None if self.filter is None else jnp.bool_(False)
        return Fit(params, kept, drawing.ring(self, params), design, invalid)

    def update(self, fit: Any, gain: Array, rng: Rng) -> Any:
        """The fit after a later round: choose origins, sample, filter, store and fit.

        Under a one-step weighting, the round's examples get the share ``gain`` of the weight.
        """
        if self.pool is None:
            return self._direct.update(self, fit, gain, rng)
        synthetic = drawing.synthetic_flags(self, rng)
        examples, labels, earlier = drawing.examples(self, fit, synthetic, rng)
        weights, invalid = self._weights(examples, labels, synthetic, fit, rng)
        kept, fit_on = self.pool.add(self, fit.kept, Batch(examples, weights), gain, rng)
        return Fit(self._refit(fit_on, fit.params, rng), kept, earlier, fit.design, invalid)

    def _weights(
        self, examples: Any, labels: Any, synthetic: Array, fit: Fit, rng: Rng
    ) -> tuple[Array, Any]:
        drawn = jnp.arange(self.sizes.width) < self.sizes.at(rng.round)
        weights = drawn.astype(float) if self.sizes.vary else jnp.ones(self.sizes.width)
        if self.weighted:
            weights *= jnp.where(synthetic, self.synthetic_weight, 1)
        if self.filter is None:
            return weights, None
        offered, named = {"drawn": drawn, "natural_labels": labels}, inspect.signature(self.filter)
        asked = {name: value for name, value in offered.items() if name in named.parameters}
        kept = jnp.asarray(self.filter(examples, synthetic, fit.params, rng, **asked))
        if kept.shape not in ((), weights.shape):
            raise ValueError(
                f"filter must give one weight or flag for each example, shape {weights.shape}; "
                f"got shape {kept.shape}."
            )
        if kept.dtype == bool:
            return jnp.where(kept, weights, 0), fit.invalid
        return weights * kept, fit.invalid | ~jnp.all((kept >= 0) & jnp.isfinite(kept))

    def _refit(self, fit_on: Batch | Summary, previous: Any, rng: Rng) -> Any:
        if isinstance(fit_on, Summary):
            params, total = self.model.estimate(fit_on.statistics, previous, rng), fit_on.weight
        else:
            params = self.model.fit(fit_on.examples, fit_on.normalised(), previous, rng)
            total = fit_on.weights.sum()
        params = drawing.checked_fit(self.model, params, previous)
        if previous is None or not self.reweights:
            return params
        return jax.tree.map(lambda new, old: jnp.where(total > 0, new, old), params, previous)

    def observe(self, state: State, t: Array) -> Mapping[str, Array]:
        if self.direct is None:
            return self.model.observe(state.fit.params)
        return self.direct.observe(self, state.fit)

    def view(self, state: State) -> Any:
        return View(self._params(state.fit), state.first)

    def faults(self, state: State) -> Mapping[str, Array]:
        if self.filter is None:
            return {}
        return {"filter gave a weight that is negative or not finite.": state.fit.invalid}

    def _params(self, fit: Any) -> Any:
        return fit.params if self.direct is None else self.direct.params(self, fit)

    @property
    def _direct(self) -> DirectRounds:
        assert self.direct is not None, "Call prepare(rounds) first."
        return self.direct

    @property
    def reweights(self) -> bool:
        """Whether the examples of one round can differ in weight."""
        return self.weighted or self.filter is not None

    # The settings, on the host.

    def check(self) -> None:
        if not isinstance(self.model, Model):
            hint = f" Write {self.model.__name__}()." if isinstance(self.model, type) else ""
            raise TypeError(f"model must be a jc.Model, got {checks.show(self.model)}.{hint}")
        checks.fraction("alpha", self.alpha)
        checks.choice("origins", self.origins, ("bernoulli", "fixed"))
        checks.number("synthetic_weight", self.synthetic_weight, 0, 1e12)
        if not callable(self.n):
            checks.integer("n", self.n, 1, sizing.MAX_EXAMPLES)
        for name in ("distort", "filter"):
            value = getattr(self, name)
            if value is not None and (not callable(value) or isinstance(value, type)):
                hint = f" Write {value.__name__}(...)." if isinstance(value, type) else ""
                raise TypeError(f"{name} must be a function, got {checks.show(value)}.{hint}")
            if value is not None and hasattr(value, "check_model"):
                value.check_model(self.model)

    def prepare(self, rounds: int) -> Self:
        constant = None if callable(self.n) else self.n
        pool = constant if self.origins == "fixed" else None
        contamination = Contamination.build(self.alpha, self.schedule, pool)
        contamination.check_rounds(rounds)
        workflow = workflows.prepare(self.workflow, contamination, rounds)
        accumulates = behaves_as(self.workflow, workflows.Accumulate)
        keep_first = bool(self.keep_first) and not accumulates
        # Where round 1's examples take a later round's place, they need its shape.
        same_shape = workflows.kind(workflow) in ("replace", "window", "subsample")
        sizes = Sizes.build(self.n, rounds, same_shape and not keep_first)
        if accumulates and sizes.table is not None:
            workflow = GainTable(sizes.table / sizes.table.cumsum(dtype=float))
        loop = self.replace(
            workflow=workflow,
            keep_first=keep_first,
            horizon=float(rounds),
            sizes=sizes,
            contamination=contamination,
            mixed=not contamination.all_synthetic,
            weighted=is_traced(self.synthetic_weight) or self.synthetic_weight != 1,
            accumulates=accumulates,
            depth=self.source.depth(rounds),
        )
        loop = loop.replace(model=self.model.prepare(loop))
        if applies(loop.model, "shortcut") and (direct := loop.model.shortcut(loop)) is not None:
            counted = loop.mixed and constant and not pool
            counts = Origins.build(self.n, contamination) if counted else None
            # No kernel reads `accumulates` then, and named weightings can share one.
            shared = accumulates and sizes.vary
            return loop.replace(direct=direct, counts=counts, accumulates=shared)
        drawing.check(loop)
        return loop.replace(pool=pools.choose(loop, rounds))

    @property
    def kind(self) -> str:
        """What the prepared workflow amounts to, as far as theory tells them apart.

        It is ``accumulate``, ``replace``, ``subsample``, ``window``, ``first``, ``fading`` (each
        round keeps some weight) or ``other``.
        """
        kind = workflows.kind(self.workflow)
        if self.accumulates:
            return "accumulate"
        return "fading" if kind == "accumulate" and (self.sizes.vary or self.reweights) else kind

    def only(self, *fields: str) -> bool:
        """Whether the loop uses no optional field but these. ``n`` counts if it is a function."""
        constant = self.schedule is None or behaves_as(self.schedule, schedules.Constant)
        mixed = not constant or is_traced(self.alpha) or self.alpha < 1
        used = {
            "n": callable(self.n),
            "natural": self.natural is not None,
            "schedule": not constant,
            "origins": self.origins == "fixed" and mixed,
            "keep_first": self.keep_first and not behaves_as(self.workflow, workflows.Accumulate),
            "source": self.source.depth(2) > 1,
            "synthetic_weight": is_traced(self.synthetic_weight) or self.synthetic_weight != 1,
            "distort": self.distort is not None,
            "filter": self.filter is not None,
        }
        allowed = {checks.choice("field", name, used) for name in fields}
        return not any(used[name] for name in used.keys() - allowed)

    def describe(self) -> Mapping[str, Metric]:
        return self.model.describe(self)

    def exact(self, t: np.ndarray) -> Mapping[str, np.ndarray]:
        return self.model.exact(self, t)

    def guides(self, t: np.ndarray) -> Mapping[str, Guide]:
        return self.model.guides(self, t)

    def shortcut(self, rounds: int) -> Shortcut:
        return Shortcut() if self.direct is None else self.direct.shortcut(self)

    def _for_kernel(self, shortcut: Shortcut) -> Self:
        if self.direct is None or self.sizes.vary or not (direct := self.direct.for_traced_n(self)):
            return self
        return with_arguments(self, "n").replace(
            direct=direct,
            sizes=with_arguments(self.sizes, "first", "width"),
            contamination=with_arguments(self.contamination, "pool"),
            counts=self.counts and self.counts.for_traced_n(),
        )

    def needs_float64(self, rounds: int) -> bool:
        n = Sizes.build(self.n, rounds, same_shape=True).width
        # A late round moves an average by about 1 / (t sqrt(n)), which float32 must resolve. Where
        # old rounds fade, rounding of 1e-7 a round builds up against noise of sqrt(t / n).
        settles = not isinstance(self.workflow, Last | Window | workflows.Subsample)
        inexact = (settles and rounds * math.sqrt(n) > 1e6) or (n > 1000 and n * rounds > 1e8)
        return inexact or n > 10**6 or self.model.needs_float64(self, rounds)
