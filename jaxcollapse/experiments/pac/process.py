"""Algorithm 1: learn, label some new examples with the result, and learn again."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED, applies, converted, derived
from jaxcollapse.process import Guide, Metric, Process, Shortcut
from jaxcollapse.random.rng import Rng

from . import learners, ledger, problems
from .protocol import LearningState, Setting, contaminate
from .shortcuts import choice as shortcuts
from .theory import claims
from .theory.stall import WRONG_AT_TIE

MAX_EXAMPLES = 10**8


class LearningView(NamedTuple):
    """The documented state, for a sweep's ``metrics``: the model whose error is reported."""

    model: Array


class RecursiveLearning(Process):
    """Each round brings ``n`` examples, labelled by the last model with probability ``alpha``.

    Round 0 is ordinary learning from ``n`` natural examples.

    Attributes:
        problem: What is learned; see ``jc.problems``.
        learner: How; see ``jc.learners``.
        ties: Which of several best hypotheses a fit takes: ``lowest``, ``highest`` or ``random``.
        with_empirical: Adds the metric ``empirical_error``, on all labels so far.
    """

    first_round: ClassVar[int] = 0

    alpha: float = REQUIRED
    n: int = REQUIRED
    problem: Any = converted("three-point", problems.parse)
    learner: Any = converted("erm", learners.parse)
    ties: str = "lowest"
    with_empirical: bool = False

    horizon: int = derived()  # Only with a list of all examples, whose size it sets.

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)
        checks.integer("n", self.n, 1, MAX_EXAMPLES)
        checks.choice("ties", self.ties, WRONG_AT_TIE)

    def prepare(self, rounds: int) -> Self:
        setting = Setting(self.alpha, self.n, rounds, self.ties)
        prepared = self.replace(
            learner=self.learner.prepare(setting, self.problem.vc_dimension()),
            problem=self.problem.prepare(setting, self.learner),
        )
        if self.with_empirical:
            ledger.check(setting, prepared.problem.points_in_domain())
            prepared = prepared.replace(horizon=rounds)
        return shortcuts.make_room(prepared, setting, self._may_skip())

    def start(self, rng: Rng) -> LearningState:
        batch = self.problem.sample(self.n, (), rng)
        model, memory = self._learned(self.learner.start(batch, self.problem.space, rng))
        if not self.with_empirical:
            return LearningState(model, memory)
        examples = ledger.first(batch, self.problem.points_in_domain(), self.horizon)
        return LearningState(model, memory, examples)

    def step(self, state: LearningState, t: Array, rng: Rng) -> LearningState:
        (model, memory, examples), space = state, self.problem.space
        natural = self.problem.sample(self.n, self.learner.cuts(memory, rng.round), rng)
        batch = contaminate(natural, self.alpha, model, space, rng)
        model, memory = self._learned(self.learner.update(model, memory, batch, t, space, rng))
        return LearningState(model, memory, examples and ledger.extend(examples, batch, rng.round))

    def observe(self, state: LearningState, t: Array) -> dict[str, Array]:
        model, space = self._released(state), self.problem.space
        errors = {"error": self.problem.loss(model)}
        if self.with_empirical:
            errors["empirical_error"] = ledger.empirical_error(state.examples, model, space)
        return {name: jnp.where(model == space.coin, 0.5, x) for name, x in errors.items()}

    def view(self, state: LearningState) -> LearningView:
        return LearningView(self.problem.view(self._released(state)))

    def faults(self, state: LearningState) -> dict[str, Array]:
        space = self.problem.space
        trusted = type(self.learner) in learners.BUILT_IN and not space.may_fill()
        return {} if trusted else space.faults(self._released(state))

    def describe(self) -> dict[str, Metric]:
        return {
            "error": Metric("error, E L(fₜ)", low=0, high=1, log=True),
            "empirical_error": Metric("empirical error", low=0, high=1),
        }

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        return {"error": claims.error(self, t)}

    def guides(self, t: np.ndarray) -> dict[str, Guide]:
        return claims.guides(self, t)

    def tail_guides(self, t: np.ndarray, epsilon: np.ndarray) -> dict[str, Guide]:
        return claims.tail_guides(self, t, epsilon)

    def shortcut(self, rounds: int) -> Shortcut:
        setting = Setting(self.alpha, self.n, rounds, self.ties)
        return shortcuts.choose(self, setting) if self._may_skip() else Shortcut()

    def _may_skip(self) -> bool:
        return (
            not self.with_empirical
            and type(self).shortcut is RecursiveLearning.shortcut
            and applies(self, "shortcut")
        )

    def _released(self, state: LearningState) -> Array:
        return jnp.asarray(self.learner.release(state.model, state.memory, self.problem.space))

    def _learned(self, result: Any) -> tuple[Array, Any]:
        if type(result) is not tuple or len(result) != 2 or jnp.ndim(result[0]):
            raise TypeError(
                f"{type(self.learner).__name__} must return (model, memory) from start and update, "
                f"with one number as the model; got {checks.show(result)}. A memory can be ()."
            )
        return jnp.asarray(result[0]), result[1]
