"""What plugs into Algorithm 1: a problem, the hypothesis class within it, and a learner."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.parts import Named, Part, applies, derived, is_builtin
from jaxcollapse.random.rng import Rng


class Batch(NamedTuple):
    """One round's examples. Entry ``i`` stands for ``count[i]`` equal ones.

    Attributes:
        x: The points: numbers on an interval, or indices into a finite domain.
        y: The labels, as booleans.
        count: The integer 1, unless a large batch on a finite domain comes as a tally.
        index: The place of an entry's first example in the round.

    Example:
        >>> import jaxcollapse as jc
        >>> import numpy as np
        >>> jc.problems.Batch(np.array([0.2, 0.7]), np.array([False, True]), 1, np.arange(2)).count
        1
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

    @property
    def examples(self) -> int:
        return self.n * (self.rounds + 1)


class Space(Part, overridable=True):
    """A hypothesis class as a learner may use it, with neither the distribution nor the truth.

    A *model* is one number. *Evidence* is a store of labels, of which a learner may keep several.
    A label in it is *counted* as one error if a hypothesis gets it wrong, or *certain*, and then
    rules that hypothesis out.

    Args:
        ties: Which of several best hypotheses ``fit`` takes: the process's field.

    Example:
        >>> import jaxcollapse as jc
        >>> class Rays(jc.problems.Space):
        ...     def predict(self, model, x):
        ...         return x > model
        >>> Rays("lowest").predict(0.5, 0.7)
        True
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

    def contradicted(self, evidence: Any) -> Array:
        """Whether the certain labels rule out every hypothesis, as wrong ones can."""
        return jnp.bool(False)

    def may_fill(self) -> bool:
        """Whether a store can run out of room, which ``faults`` then reports."""
        return False

    def faults(self, model: Array) -> dict[str, Array]:
        """As for a process: flags for a model that is none of this class, by their messages."""
        return {}


class Problem(Named, overridable=True):
    """The base for a distribution, a class and a true concept. Only ``space`` reaches the learner.

    Write ``vc_dimension``, ``prepare``, ``sample`` and ``loss``, or change a built-in problem.

    Attributes:
        space: The class, which ``prepare`` sets.
        least_loss: If the truth is not in the class, ``prepare`` sets it to the best hypothesis's
            loss.

    Example:
        >>> import jaxcollapse as jc
        >>> class Mislabelled(jc.problems.Intervals):
        ...     def sample(self, n, cuts, rng):
        ...         batch = super().sample(n, cuts, rng)
        ...         return batch._replace(y=batch.y ^ (batch.x == 0))
        >>> Mislabelled(5).size()
        16
    """

    space: Any = derived()
    least_loss: np.ndarray | None = derived()

    def vc_dimension(self) -> int:
        """It sets the lengths of ``disagreement``'s epochs."""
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

    def realisable(self) -> bool:
        """Whether some hypothesis is known to give every label that ``sample`` does."""
        sampler = next(cls for cls in type(self).__mro__ if "sample" in vars(cls))
        return self.least_loss is None and is_builtin(sampler)

    def needs_float64(self, setting: Setting, learner: "Learner") -> bool:
        """Whether float32 cannot tell apart the points that such a run draws."""
        return False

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

    Example:
        >>> import jaxcollapse as jc
        >>> class KeepFirst(jc.learners.Learner):
        ...     def start(self, batch, space, rng):
        ...         return space.fit(space.add(space.evidence(), batch), rng), ()
        ...     def update(self, model, memory, batch, t, space, rng):
        ...         return model, memory
        >>> jc.RecursiveLearning(learner=KeepFirst()).learner
        KeepFirst()
    """

    equivariant: ClassVar[bool] = False
    """Whether shifting the points shifts the thresholds. They are then centred, for precision."""

    def prepare(self, setting: Setting, vc_dimension: int) -> "Learner":
        """The learner as a kernel runs it."""
        return self

    def stored(self, setting: Setting) -> int:
        """The most examples that it counts in one store of evidence."""
        return setting.examples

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


class BuiltInLearner(Learner):
    """Each of the package's learners is equivariant, but a variant of one need not be."""

    @property
    def equivariant(self) -> bool:  # type: ignore[override]
        return applies(self, "equivariant")


def contaminate(
    natural: Batch, alpha: Any, model: Array, space: Space, rng: Rng, noise: Any = None
) -> Batch:
    """Let ``model`` label each example with chance ``alpha``; flip the others with ``noise``."""
    wrong = jnp.where(model == space.coin, 0.5, space.predict(model, natural.x) != natural.y)
    return flip(natural, alpha * wrong + (0 if noise is None else (1 - alpha) * noise), rng)


def flip(batch: Batch, chance: Array, rng: Rng) -> Batch:
    """Flip each example's label with its entry's chance. A tally's entries split in two."""
    x, y, count, index = batch
    if isinstance(count, int):
        return batch._replace(y=y ^ rng.bernoulli(chance))
    flipped = rng.binomial(count, jnp.minimum(chance, 1))
    halves = (x, x), (y, ~y), (count - flipped, flipped), (index, index)
    return Batch(*map(jnp.concatenate, halves))


def consistent(natural: Batch, space: Space, rng: Rng) -> Array:
    """A hypothesis that agrees with a batch of natural labels."""
    return space.fit(space.add(space.evidence(counted=False), natural, False, True), rng)
