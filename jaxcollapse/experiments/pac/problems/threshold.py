"""Thresholds on [0, 1] under the uniform distribution. The model ``theta`` says ``x > theta``."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.experiments.pac.protocol import Batch, Learner, Problem, Setting, Space
from jaxcollapse.lanes import anywhere
from jaxcollapse.parts import applies, derived
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import cond_in_place

from .tree import Tree

MAX_STORED = 2**22
MAX_EXAMPLES = 10**7


class Bounds(NamedTuple):
    """Evidence that is all certain: the largest negative point, and the smallest positive one."""

    low: Array
    high: Array


class Line(Space):
    """Thresholds from ``low`` to ``high``, with room to count ``capacity`` examples."""

    needs_unlabelled = False
    coin: ClassVar[float] = -(2.0**100)

    low: np.ndarray
    high: np.ndarray
    capacity: int

    def constant(self, label: Any) -> Array:
        return jnp.where(label, -jnp.inf, jnp.inf)

    def predict(self, model: Array, x: Array) -> Array:
        return x > model

    def evidence(self, counted: bool = True, certain: bool = True) -> Tree | Bounds:
        if not counted:
            return Bounds(jnp.asarray(self.low), jnp.asarray(self.high))
        if self.capacity > MAX_STORED:
            raise ValueError(
                f"rounds and n need a store of {self.capacity:,} examples on thresholds; the limit "
                f"is {MAX_STORED:,}. Run fewer rounds, or with explore a smaller n."
            )
        return self.clear(Tree.blank(self.capacity), jnp.bool(True))

    def clear(self, evidence: Any, where: Array) -> Any:
        if isinstance(evidence, Tree):
            return evidence.restart(where, self.low, self.high, self.ties)
        return Bounds(*(jnp.where(where, *pair) for pair in zip((self.low, self.high), evidence)))

    def add(self, evidence: Any, batch: Batch, counted: Any = True, certain: Any = False) -> Any:
        x, y = batch.x, batch.y
        if isinstance(evidence, Bounds):
            return Bounds(
                jnp.where(certain & ~y, x, evidence.low).max(initial=-np.inf).clip(evidence.low),
                jnp.where(certain & y, x, evidence.high).min().clip(None, evidence.high),
            )
        weights = jnp.broadcast_to(jnp.where(certain, jnp.inf, counted), x.shape)

        def insert(i: Array, tree: Tree) -> Tree:
            return tree.insert(x[i], y[i], weights[i], self.ties)[0]

        def insert_all(tree: Tree) -> Tree:
            return lax.fori_loop(0, len(x), insert, tree)

        return cond_in_place(anywhere(weights.any()), insert_all, evidence)

    def fit(self, evidence: Any, rng: Rng) -> Array:
        """The middle of the best gap between the stored points."""
        if isinstance(evidence, Bounds):
            return (evidence.low + evidence.high) / 2
        return evidence.best(self.ties, rng)

    def nearest(self, model: Array, evidence: Any, rng: Rng) -> Array:
        """Moving no further than the certain labels force changes the fewest labels of any set."""
        if isinstance(evidence, Bounds):
            return jnp.clip(model, evidence.low, jnp.nextafter(evidence.high, -jnp.inf))
        return self.fit(evidence, rng)

    def contradicted(self, evidence: Any) -> Array:
        if isinstance(evidence, Bounds):
            return evidence.low > evidence.high
        return jnp.isinf(evidence.least_cost)

    def may_fill(self) -> bool:
        return self.capacity > 0

    def faults(self, model: Array) -> dict[str, Array]:
        message = (
            "The learner gave a threshold of NaN, or its store of examples filled up. If it is "
            "your own, check it, and make its stored() large enough. If not, use another key."
        )
        return {message: jnp.isnan(model)}


class Threshold(Problem):
    """Points are uniform on [0, 1], and positive above the true threshold ``theta``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.RecursiveLearning(problem="threshold:0.3").problem
        Threshold(theta=0.3)
    """

    name = "threshold"
    theta: float = 0.5
    word: np.ndarray = derived()  # The random words below this one give negative points.
    truth: np.ndarray = derived()  # The true threshold in the learner's coordinates.

    def __str__(self) -> str:
        return self.name if self.theta == 0.5 else super().__str__()

    def check(self) -> None:
        checks.number("theta", self.theta, 0, 1)

    def vc_dimension(self) -> int:
        return 1

    def prepare(self, setting: Setting, learner: Learner) -> Self:
        checks.integer("n", setting.n, 1, MAX_EXAMPLES)
        # Theta moves the labels in jumps, so a derivative of the rest would be a wrong one.
        xp: Any = jnp if checks.is_traced(self.theta) else np
        theta = self.theta if xp is np else lax.stop_gradient(self.theta)
        truth = xp.array(0.0 if self._centred(learner) else theta)
        word = xp.minimum(xp.rint(theta * 2.0**32), 2.0**32 - 1)
        low = xp.array(truth - theta)
        space = Line(setting.ties, low, xp.array(low + 1.0), 0)
        prepared = self.replace(space=space, word=xp.array(word).astype(np.uint32), truth=truth)
        return prepared.with_room(learner.stored(setting))

    def needs_float64(self, setting: Setting, learner: Learner) -> bool:
        coarse = setting.examples * self.theta * np.finfo(np.float32).eps > 1 / 32
        return bool(coarse) and not self._centred(learner)

    def with_room(self, examples: int) -> Self:
        """Capacities are powers of two, so that few horizons need a kernel of their own."""
        capacity = 1 << (examples - 1).bit_length() if 0 < examples < MAX_STORED else examples
        return self.replace(space=self.space.replace(capacity=capacity))

    def check_resolution(self, setting: Setting) -> None:
        """Refuse so many listed examples that the spacing of the possible points would show."""
        spacing = 2.0**-32
        if not checks.is_traced(self.truth):
            spacing = max(spacing, float(np.spacing(self.truth.astype(jnp.result_type(float)))))
        if (examples := setting.examples) * spacing > 0.25:
            raise ValueError(
                f"rounds and n give {examples:,} examples, but this learner's points resolve only "
                f"{int(0.25 / spacing):,}. Run fewer rounds"
                + (', or use dtype="float64".' if spacing > 2.0**-32 else ".")
            )

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        words = rng.bits(n)
        positive = words >= self.word
        distance = jnp.where(positive, words - self.word, self.word - words - 1).astype(float) + 0.5
        x = self.truth + jnp.where(positive, distance, -distance) * 2.0**-32
        return Batch(x, positive, 1, np.arange(n, dtype=np.int32))

    def loss(self, model: Array) -> Array:
        return jnp.abs(jnp.clip(model, self.space.low, self.space.high) - self.truth)

    def view(self, model: Array) -> Array:
        return jnp.where(model == self.space.coin, jnp.nan, model - self.space.low)

    def _centred(self, learner: Learner) -> bool:
        """Points are measured from the truth, where floats are fine, if nothing can tell."""
        return learner.equivariant and applies(self, "_centred")
