"""Algorithm 1: learn, label some new examples with the result, and learn again."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.loop import schedules
from jaxcollapse.loop.contamination import Contamination, is_traced
from jaxcollapse.parts import (
    REQUIRED,
    applies,
    behaves_as,
    converted,
    derived,
    overrides,
    with_arguments,
)
from jaxcollapse.process import Guide, Metric, Process, Shortcut
from jaxcollapse.random.rng import Rng

from . import empirical, learners, problems
from .problems.tolerant import Tolerant
from .protocol import LearningState, Setting, contaminate, flip
from .shortcuts import choice as shortcuts
from .theory import claims
from .theory.stall import WRONG_AT_TIE

MAX_EXAMPLES = 10**8


class LearningView(NamedTuple):
    """The documented state, for a sweep's ``metrics``: the model whose error is reported."""

    model: Array


class RecursiveLearning(Process):
    """Each round brings ``n`` examples, labelled by the last model with probability ``alpha``.

    This is Algorithm 1. Round 0 is ordinary learning from ``n`` natural examples. The metric
    ``error`` is ``L(f_t) = P(f_t(x) != truth(x))``. If the truth is not in the class,
    ``excess_error`` is ``L(f_t) - min_h L(h)``.

    Args:
        alpha: The synthetic fraction.
        n: The examples in a round.
        problem: What is learned; see ``jc.problems``.
        learner: How; see ``jc.learners``.
        ties: Which of several best hypotheses a fit takes: ``lowest``, ``highest`` or ``random``.
        with_empirical: Adds the metric ``empirical_error``, on all labels so far.
        label_noise: The chance that a natural label is flipped, in round 0 too.
        schedule: A function from ``(t, alpha)`` to round t's synthetic fraction, or a name.

    Example:
        >>> import jaxcollapse as jc
        >>> process = jc.RecursiveLearning(0.8, n=10, problem="threshold", learner="final-round")
        >>> error = jc.sweep(process, rounds=100, seeds=100)["error"]
        >>> bool(error.sel(t=100) < error.sel(t=0) / 5)
        True
    """

    first_round: ClassVar[int] = 0

    alpha: float = REQUIRED
    n: int = REQUIRED
    problem: Any = converted("three-point", problems.parse)
    learner: Any = converted("erm", learners.parse)
    ties: str = "lowest"
    with_empirical: bool = False
    label_noise: float | None = None
    schedule: Any = converted(None, schedules.parse)

    tolerant: Tolerant | None = derived()  # The learner's space, if labels may be wrong.
    horizon: int = derived()  # Only with a list of all examples, whose size it sets.

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)
        checks.integer("n", self.n, 1, MAX_EXAMPLES)
        checks.choice("ties", self.ties, WRONG_AT_TIE)
        if self.label_noise is not None:
            checks.fraction("label_noise", self.label_noise)

    def needs_float64(self, rounds: int) -> bool:
        """Whether it would round the natural fraction, the round or the points too coarsely."""
        if is_traced(self):
            return False
        contamination = Contamination.build(self.alpha, self.schedule)
        reads_round = contamination.schedule or not behaves_as(self.learner, *learners.BUILT_IN)
        return bool(
            0 < contamination.natural(np.array([max(rounds, 1)], float))[0] < 1e-4
            or (reads_round and rounds > 2**24)
            or self.problem.needs_float64(self._setting(rounds), self.learner)
        )

    def prepare(self, rounds: int) -> Self:
        setting, contamination = (
            self._setting(rounds),
            Contamination.build(self.alpha, self.schedule),
        )
        contamination.check_rounds(rounds, start=1)
        noise = self.label_noise if is_traced(self.label_noise) else self.label_noise or None
        cell = self.replace(
            learner=self.learner.prepare(setting, self.problem.vc_dimension()),
            problem=self.problem.prepare(setting, self.learner),
            label_noise=noise,
            schedule=contamination.schedule,
            horizon=rounds if self.with_empirical else None,
        )
        problem, noisy = cell.problem, noise is not None or not cell.problem.realisable()
        if self.with_empirical:
            empirical.check(setting.examples, problem.points_in_domain())
        if isinstance(problem, problems.Threshold):
            problem = problem.with_room(cell._stored(setting, noisy))
        notices = type(problem.space).contradicted is not problems.Space.contradicted
        tolerant = Tolerant(self.ties, problem.space) if noisy and notices else None
        return cell.replace(problem=problem, tolerant=tolerant)

    def start(self, rng: Rng) -> LearningState:
        batch, examples = self.problem.sample(self.n, (), rng), None
        if self.label_noise is not None:
            batch = flip(batch, jnp.full(batch.y.shape, self.label_noise), rng)
        model, memory = self._learned(self.learner.start(batch, self._space, rng))
        if self.with_empirical:
            points = self.problem.points_in_domain()
            examples = empirical.add(empirical.empty(batch, points, self.horizon), batch, points, 0)
        return LearningState(model, memory, examples)

    def step(self, state: LearningState, t: Array, rng: Rng) -> LearningState:
        (model, memory, examples), space = state, self._space
        alpha = self.alpha if self.schedule is None else self.schedule(t, self.alpha)
        natural = self.problem.sample(self.n, self.learner.cuts(memory, rng.round), rng)
        batch = contaminate(natural, alpha, model, space, rng, self.label_noise)
        model, memory = self._learned(self.learner.update(model, memory, batch, t, space, rng))
        if self.with_empirical:
            examples = empirical.add(examples, batch, self.problem.points_in_domain(), rng.round)
        return LearningState(model, memory, examples)

    def observe(self, state: LearningState, t: Array) -> dict[str, Array]:
        return self._errors(self._released(state), state)

    def for_mean(self, state: LearningState, t: Array) -> dict[str, Array]:
        """``explore``'s coin is too rare to sample, so it is counted with its known chance."""
        explore = learners.Explore
        if not isinstance(self.learner, explore) or overrides(self.learner, explore) - {"chance"}:
            return {}
        chance, coin = self.learner.chance(t), jnp.full_like(state.model, self._space.coin)
        if state.memory is None:  # The shortcut has no fit to show in a round of the coin.
            error = jnp.where(state.model == coin, 0, self.problem.loss(state.model))
            return {"error": error + chance / 2}
        fitted, tossed = self._errors(state.memory.fitted, state), self._errors(coin, state)
        return {name: x + chance * (tossed[name] - x) for name, x in fitted.items()}

    def view(self, state: LearningState) -> LearningView:
        return LearningView(self.problem.view(self._released(state)))

    def faults(self, state: LearningState) -> dict[str, Array]:
        space = self.problem.space
        trusted = behaves_as(self.learner, *learners.BUILT_IN) and not space.may_fill()
        return {} if trusted else space.faults(self._released(state))

    def describe(self) -> dict[str, Metric]:
        least = float(self.problem.least_loss or 0)
        return {
            "error": Metric("error, E L(fₜ)", low=0, high=1, log=True),
            "excess_error": Metric("excess error, E L(fₜ) − min L", low=-least, high=1 - least),
            "empirical_error": Metric("empirical error", low=0, high=1),
        }

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        return {"error": claims.error(self, t) if self._as_in_paper else np.full(len(t), np.nan)}

    def guides(self, t: np.ndarray) -> dict[str, Guide]:
        return claims.guides(self, t) if self._as_in_paper else {}

    def tail_guides(self, t: np.ndarray, epsilon: np.ndarray) -> dict[str, Guide]:
        return claims.tail_guides(self, t, epsilon) if self._as_in_paper else {}

    def shortcut(self, rounds: int) -> Shortcut:
        if not self._may_skip():
            return shortcuts.plain(self.problem, self.ties)
        return shortcuts.choose(self.problem, self.learner, self._setting(rounds))

    def _for_kernel(self, shortcut: Shortcut) -> Self:
        if shortcuts.has_own_n(shortcut):  # It needs only the shapes of a state, and never steps.
            return self.replace(n=1)
        tallied = shortcuts.tallies(self.problem) and not self.with_empirical
        return with_arguments(self, "n") if tallied else self

    @property
    def _space(self) -> Any:
        return self.tolerant or self.problem.space

    @property
    def _as_in_paper(self) -> bool:
        """Whether natural labels are true, the truth is in the class, and alpha is constant."""
        return self.label_noise is None and self.schedule is None and self.problem.realisable()

    def _may_skip(self) -> bool:
        inherited = type(self).shortcut is RecursiveLearning.shortcut and applies(self, "shortcut")
        return inherited and self._as_in_paper and not self.with_empirical

    def _setting(self, rounds: int) -> Setting:
        return Setting(self.alpha, self.n, rounds, self.ties)

    def _stored(self, setting: Setting, noisy: bool) -> int:
        """How many examples a store on thresholds needs room for."""
        if self._may_skip() and (few := shortcuts.stored(self.problem, self.learner, setting)):
            return few
        self.problem.check_resolution(setting)
        stored = self.learner.stored(setting) or noisy * setting.examples
        if not self._as_in_paper and behaves_as(self.learner, *learners.BUILT_IN):
            twice = noisy and isinstance(self.learner, learners.Certified)
            if stored > (limit := 2**17 if twice else 2**18):
                raise ValueError(
                    f"rounds and n need a store of {stored:,} examples. With label noise or a "
                    f"schedule, {self.learner} on thresholds can keep {limit:,}. Run fewer rounds, "
                    "or use a finite class."
                )
        return stored

    def _errors(self, model: Array, state: LearningState) -> dict[str, Array]:
        def unless_coin(error: Array) -> Array:
            return jnp.where(model == self._space.coin, 0.5, error)

        errors = {"error": unless_coin(self.problem.loss(model))}
        if self.problem.least_loss is not None:
            errors["excess_error"] = errors["error"] - self.problem.least_loss
        if self.with_empirical:
            errors["empirical_error"] = unless_coin(
                empirical.error(state.examples, model, self._space)
            )
        return errors

    def _released(self, state: LearningState) -> Array:
        return jnp.asarray(self.learner.release(state.model, state.memory, self._space))

    def _learned(self, result: Any) -> tuple[Array, Any]:
        if type(result) is not tuple or len(result) != 2 or jnp.ndim(result[0]):
            raise TypeError(
                f"{type(self.learner).__name__} must return (model, memory) from start and update, "
                f"with one number as the model; got {checks.show(result)}. A memory can be ()."
            )
        return jnp.asarray(result[0]), result[1]
