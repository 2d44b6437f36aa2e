"""What plugs into Algorithm 1: a problem, the hypothesis class within it, and a learner."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.parts import Named, Part, derived
from jaxcollapse.random.rng import Rng


class Batch(NamedTuple):
    """One round's examples. Entry ``i`` stands for ``count[i]`` equal ones.

    Attributes:
        x: The points: numbers on an interval, or indices into a finite domain.
        y: The labels, as booleans.
        count: The integer 1, unless a large batch on a finite domain comes as a tally.
        index: The place of an entry's first example in the round.
    """

    x: Array
    y: Array
    count: Any
    index: Any


class LearningState(NamedTuple):
    """The deployed model, the learner's memory, and all examples if they are kept."""

    model: Array
    memory: Any = None
    examples: Any = None


class Setting(NamedTuple):
    """What is fixed about a run, on the host."""

    alpha: float
    n: int
    rounds: int
    ties: str


class Space(Part, overridable=True):
    """A hypothesis class as a learner may use it, with neither the distribution nor the truth.

    A *model* is one number. *Evidence* is a store of labels, of which a learner may keep several.
    """

    needs_unlabelled: ClassVar[bool] = True
    """Whether ``nearest`` reads counted labels."""

    coin: ClassVar[Any]
    """The model that tosses a fair coin for each example."""

    ties: str

    def constant(self, label: Any) -> Array:
        """The model that gives every point one label."""
        raise NotImplementedError

    def predict(self, model: Array, x: Array) -> Array:
        raise NotImplementedError

    def evidence(self, counted: bool = True, certain: bool = True) -> Any:
        """An empty store, for labels that count as errors, labels that bind, or both."""
        raise NotImplementedError

    def add(self, evidence: Any, batch: Batch, counted: Any = True, certain: Any = False) -> Any:
        """Store a batch. ``counted`` and ``certain`` say which of its entries are which."""
        raise NotImplementedError

    def clear(self, evidence: Any, where: Array) -> Any:
        """Empty a store if ``where`` holds."""
        return jax.tree.map(lambda x: jnp.where(where, jnp.zeros_like(x), x), evidence)

    def fit(self, evidence: Any, rng: Rng) -> Array:
        """Among the hypotheses that agree with all certain labels, one with the fewest errors."""
        raise NotImplementedError

    def nearest(self, model: Array, evidence: Any, rng: Rng) -> Array:
        """``fit``, for evidence whose counted labels are all ``model``'s own."""
        return self.fit(evidence, rng)

    def may_fill(self) -> bool:
        return False

    def faults(self, model: Array) -> dict[str, Array]:
        """As for a process: flags for a model that is none of this class, by their messages."""
        return {}


class Problem(Named, overridable=True):
    """A distribution, a class and the true concept in it. Only ``space`` reaches the learner."""

    space: Any = derived()

    def vc_dimension(self) -> int:
        raise NotImplementedError

    def prepare(self, setting: Setting, learner: "Learner") -> "Problem":
        """The problem as a kernel runs it, with its ``space``."""
        raise NotImplementedError

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        """``n`` examples with their true labels. No entry has examples on both sides of a cut."""
        raise NotImplementedError

    def loss(self, model: Array) -> Array:
        """The exact chance that a model other than the coin is wrong."""
        raise NotImplementedError

    def view(self, model: Array) -> Array:
        """A model as users see it."""
        return model

    def size(self) -> float:
        """The number of hypotheses."""
        return np.inf

    def points_in_domain(self) -> int | None:
        """Their number, if points are indices."""
        return None


class Learner(Named, overridable=True):
    """Turns batches into models. It is never shown an example's origin, or the true concept.

    ``space`` is the problem's ``Space``, and *memory* is any pytree of arrays with fixed shapes.
    """

    equivariant: ClassVar[bool] = False
    """Whether shifting the points shifts the thresholds. They are then centred, for precision."""

    def prepare(self, setting: Setting, vc_dimension: int) -> "Learner":
        """The learner as a kernel runs it."""
        return self

    def stored(self, setting: Setting) -> int:
        """The most examples that it counts in one store of evidence."""
        return setting.n * (setting.rounds + 1)

    def start(self, batch: Batch, space: Space, rng: Rng) -> tuple[Array, Any]:
        """The first model and the memory, from round 0, whose labels are all natural."""
        raise NotImplementedError(
            f"{type(self).__name__} must define start(self, batch, space, rng)."
        )

    def update(
        self, model: Array, memory: Any, batch: Batch, t: Array, space: Space, rng: Rng
    ) -> tuple[Array, Any]:
        """The model and the memory after round ``t``, whose synthetic labels ``model`` gave."""
        raise NotImplementedError(
            f"{type(self).__name__} must define update(self, model, memory, batch, t, space, rng)."
        )

    def release(self, model: Array, memory: Any, space: Space) -> Array:
        """The model whose error is reported: by default, the one that is deployed."""
        return model

    def cuts(self, memory: Any, t: Array) -> tuple[Array, ...]:
        """Rising places in round ``t`` (an integer) at which its use of the examples changes."""
        return ()


def contaminate(natural: Batch, alpha: Any, model: Array, space: Space, rng: Rng) -> Batch:
    """Let ``model`` label each example with probability ``alpha``."""
    x, y, count, index = natural
    wrong = alpha * jnp.where(model == space.coin, 0.5, space.predict(model, x) != y)
    if isinstance(count, int):
        return natural._replace(y=y ^ rng.bernoulli(wrong))
    flipped = rng.binomial(count, wrong)
    halves = (x, x), (y, ~y), (count - flipped, flipped), (index, index)
    return Batch(*map(jnp.concatenate, halves))


def consistent(natural: Batch, space: Space, rng: Rng) -> Array:
    """ERM on a batch with no synthetic labels."""
    return space.fit(space.add(space.evidence(counted=False), natural, False, True), rng)
