"""The sweeps behind the report."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.experiments.mean.process import MeanEstimation
from jaxcollapse.experiments.pac import problems
from jaxcollapse.experiments.pac.learners import Disagreement, Learner, positive_unlabelled
from jaxcollapse.experiments.pac.process import RecursiveLearning
from jaxcollapse.experiments.pac.protocol import Batch, Setting
from jaxcollapse.experiments.pac.theory.bounds import disagreement_epochs
from jaxcollapse.experiments.walk.process import RandomWalk
from jaxcollapse.lanes import take
from jaxcollapse.parts import derived
from jaxcollapse.process import Metric, Process
from jaxcollapse.random.rng import Rng

FULL = 32
"""How many times as many seeds ``--full`` runs."""

EPOCHS = np.arange(1, 5)
EPOCH_ROUNDS = np.diff(disagreement_epochs(0.8, 100, constants="proof").ends, prepend=0)[:4]


class FromEpoch(Disagreement):
    """Algorithm 2 on thresholds, from the start of an epoch, with 1.5 times its target error.

    An ordinary start meets the early targets by luck, and each epoch overshoots the next one's.
    From here only the epoch under test can meet its own.
    """

    epoch: float = 1.0

    def start(self, batch: Batch, space: Any, rng: Rng) -> tuple[Array, Any]:
        _, memory = super().start(batch, space, rng)
        model = jnp.asarray(1.5 * 0.5**self.epoch)  # This learner sees the true threshold at 0.
        memory = memory._replace(model=model, number=jnp.int32(self.epoch) - 2)
        return model, self._next(memory, jnp.int32(0), jnp.bool(True))


class PositiveUnlabelled(Process):
    """Lemma 3's learner on intervals. Each round brings a positive and an unlabelled example."""

    points: ClassVar[int] = 40

    problem: Any = derived()
    positives: np.ndarray = derived()

    def prepare(self, rounds: int) -> Self:
        problem = problems.Intervals(self.points).prepare(Setting(0, 1, 0, "lowest"), Learner())
        return self.replace(problem=problem, positives=np.flatnonzero(problem.domain.labels))

    def start(self, rng: Rng) -> Any:
        return self.step(self.problem.space.evidence(), jnp.ones(()), rng)

    def step(self, state: Any, t: Array, rng: Rng) -> Any:
        space, first = self.problem.space, np.array([True, False])
        positive = take(self.positives, jnp.int32(rng.uniform() * len(self.positives)))
        x = jnp.append(positive, self.problem.sample(1, (), rng).x)
        batch = Batch(x, jnp.array(first), 1, None)
        return positive_unlabelled(space.constant(False), state, batch, first, ~first, space)

    def observe(self, state: Any, t: Array) -> dict[str, Array]:
        space = self.problem.space
        return {"error": self.problem.loss(space.nearest(space.constant(False), state, None))}

    def describe(self) -> dict[str, Metric]:
        return {"error": Metric("error", low=0, high=1)}


class Experiment(NamedTuple):
    process: Process
    seeds: int
    arguments: dict[str, Any]


def _learning(problem: Any, learner: Any, seeds: int, **arguments: Any) -> Experiment:
    fields = {"problem": problem, "learner": learner, "n": 10}
    return Experiment(RecursiveLearning(), seeds, fields | arguments)


EXPERIMENTS = {
    "mean": Experiment(
        MeanEstimation(with_bias=True),
        65_536,
        {
            "alpha": np.linspace(0, 1, 21).round(2),
            "weighting": ["uniform", "anchored", "optimal", "first", "last", "ema:0.1"],
            "rounds": 10_000,
        },
    ),
    "walk": Experiment(RandomWalk(), 200_000, {"alpha": [0.45, 0.5, 0.6, 0.8], "rounds": 100_000}),
    "three-point": _learning(
        "three-point", "erm", 200_000, n=20, alpha=[0.3, 0.5, 0.6, 0.8], rounds=10_000
    ),
    "separators": _learning("separators:9", "erm", 20_000, n=5, alpha=[0.3, 0.6, 0.8], rounds=3000),
    "explore": _learning("threshold", "explore", 512, alpha=[0.5, 0.8], rounds=100_000),
    "disagreement": _learning(
        "threshold",
        "disagreement",
        1024,
        alpha=0.8,
        constants=["practical", "proof"],
        rounds=30_000,
    ),
    "epochs": _learning(
        "threshold:0.1",
        FromEpoch(constants="proof"),
        512,
        alpha=0.8,
        n=100,
        epoch=EPOCHS,
        rounds=EPOCH_ROUNDS[-1],
        record=np.r_[0, np.geomspace(1, 2000, 24).round(), EPOCH_ROUNDS - 1, EPOCH_ROUNDS],
        epsilon=0.5**EPOCHS,
    ),
    "positive-unlabelled": Experiment(
        PositiveUnlabelled(), 4096, {"rounds": 180, "record": "all", "epsilon": [0.05, 0.1, 0.2]}
    ),
    "finite-class": _learning(
        problems.Singletons(7, 0.11),
        "erm",
        100_000,
        n=1,
        alpha=0,
        rounds=70,
        record="all",
        epsilon=0.1,
    ),
    "singletons": _learning(
        "singletons:255", ["erm", "certified"], 2048, alpha=0.8, rounds=3000, epsilon=[0.003, 0.01]
    ),
    "certified": _learning("threshold", "certified", 2048, alpha=0.8, rounds=100_000),
}
