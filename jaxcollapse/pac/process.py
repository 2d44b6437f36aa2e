"""Algorithm 1: learn, label some new examples with the result, and learn again."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jax import Array

from .. import checks
from ..parts import REQUIRED, converted, parse_named
from ..process import Guide, Metric, Process, Shortcut
from ..random.rng import Rng
from . import exact
from .rare_point import RarePoint
from .three_point import TRUTH, Evidence, ThreePoint

MAX_EXAMPLES = 10**8
_NEGLIGIBLE_REST = 2e-4  # Of the first error; from n = 20 on, with the default mass.


def _problem(value: Any) -> ThreePoint:
    if isinstance(value, ThreePoint):
        return value
    return parse_named("problem", value, {ThreePoint.name: ThreePoint})


class LearningState(NamedTuple):
    model: Array
    evidence: Evidence


class RecursiveLearning(Process):
    """Each round brings ``n`` examples, labelled by the last model with probability ``alpha``.

    Round 0 is ordinary learning from ``n`` natural examples. The documented state is ``model``.
    """

    first_round: ClassVar[int] = 0

    alpha: float = REQUIRED
    n: int = REQUIRED
    problem: Any = converted("three-point", _problem)
    learner: str = "erm"
    ties: str = "lowest"

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)
        checks.integer("n", self.n, 2, MAX_EXAMPLES)
        checks.choice("learner", self.learner, ["erm"])
        checks.choice("ties", self.ties, exact.WRONG_AT_TIE)

    def prepare(self, rounds: int) -> Self:
        return self.replace(problem=self.problem.prepare(self.n))

    def start(self, rng: Rng) -> LearningState:
        return self._learn(self.problem.sample(self.n, None, TRUTH, rng), rng)

    def step(self, state: LearningState, t: Array, rng: Rng) -> LearningState:
        batch = self.problem.sample(self.n, self.alpha, state.model, rng)
        return self._learn(state.evidence.add(batch), rng)

    def _learn(self, evidence: Evidence, rng: Rng) -> LearningState:
        return LearningState(self.problem.fit(evidence, self.ties, rng), evidence)

    def observe(self, state: LearningState, t: Array) -> dict[str, Array]:
        return {"error": self.problem.loss(state.model)}

    def describe(self) -> dict[str, Metric]:
        return {"error": Metric("error, E L(fₜ)", low=0, high=1, log=True)}

    def exact(self, t: np.ndarray) -> dict[str, np.ndarray]:
        return {"error": self._main(t) if self._main_is_all() else np.full(len(t), np.nan)}

    def guides(self, t: np.ndarray) -> dict[str, Guide]:
        guides = {}
        if self.problem.mass in (None, 1 / self.n):
            floor = exact.erm_floor(self.alpha, self.n)
            guides["error_floor"] = Guide("error", "floor c*/(8n)", floor)
        if not self._main_is_all():
            guides["error_at_least"] = Guide("error", "lower bound (main part)", self._main(t))
        return guides

    def shortcut(self, rounds: int) -> Shortcut:
        return RarePoint.build(self.alpha, self.n, self.problem.rare, rounds)

    def _main(self, t: Any) -> np.ndarray:
        return exact.three_point_main(self.alpha, self.n, t, self.ties, self.problem.mass)

    def _main_is_all(self) -> bool:
        mass = float(self.problem.rare)
        return (
            exact.three_point_rest(self.n, mass) <= _NEGLIGIBLE_REST * mass * (1 - mass) ** self.n
        )
