"""Theorem 5's problem: thresholds of either orientation on the points -1, 0 and +1.

A model is three bits, its labels at -1, 0 and +1 from the highest bit down. A threshold labels
``x`` positive if ``x > theta``, and lies midway between two seen points, or at an infinity.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.experiments.pac.protocol import Batch, Learner, Problem, Setting, Space
from jaxcollapse.parts import REQUIRED, derived
from jaxcollapse.random.rng import Rng

from .domain import Domain

TRUTH = 0b011
WRONG_AT_ZERO = 0b001
MINUS, ZERO, PLUS = POINTS = 0b100, 0b010, 0b001
MAX_DIMENSION = 10**6

# By rising threshold. In a tie the positive orientation comes before the negative one.
_POSITIVE, _NEGATIVE = (0b111, 0b011, 0b001, 0b000), (0b100, 0b110)

_LIMIT = 2**28


class Evidence(NamedTuple):
    """All that a fit depends on, for the points -1, 0 and +1."""

    seen: Array  # As bits.
    margins: tuple[Array, ...]  # Positive labels minus negative ones.
    certain: Array | None  # The points known to be positive, and below them the negative ones.


class Midpoints(Space):
    """The thresholds that the seen points suggest. ``x`` is 0, 1 or 2, for -1, 0 and +1."""

    coin: ClassVar[int] = -1

    def constant(self, label: Any) -> Array:
        return jnp.where(label, jnp.int32(0b111), 0)

    def predict(self, model: Array, x: Array) -> Array:
        return model & (MINUS >> x) > 0

    def evidence(self, counted: bool = True, certain: bool = True) -> Evidence:
        zero = jnp.int32(0)
        return Evidence(zero, (zero,) * 3, zero if certain else None)

    def add(
        self, evidence: Any, batch: Batch, counted: Any = True, certain: Any = False
    ) -> Evidence:
        bits = jnp.where(batch.count > 0, MINUS >> batch.x, 0)
        votes = jnp.where(batch.y, jnp.int32(1), -1) * batch.count * counted
        if isinstance(batch.count, int) and len(votes) < 512:  # One sum, with ten bits a point.
            packed = (votes << 10 * batch.x).sum(dtype=np.int32) + 512 * (1 + 2**10 + 2**20)
            sums = [(packed >> shift & 1023) - 512 for shift in (0, 10, 20)]
        else:
            sums = [jnp.where(bits == point, votes, 0).sum(dtype=np.int32) for point in POINTS]
        # A margin as large as the limit never changes sign again, and must not overflow.
        margins = ((a + b).clip(-_LIMIT, _LIMIT) for a, b in zip(evidence.margins, sums))
        marks = bits * (counted | certain) | (bits * certain) << jnp.where(batch.y, 6, 3)
        marks = jnp.bitwise_or.reduce(marks).astype(np.int32)
        known = None if evidence.certain is None else evidence.certain | marks >> 3
        return Evidence(evidence.seen | marks & 0b111, tuple(margins), known)

    def fit(self, evidence: Any, rng: Rng) -> Array:
        order = -1 if self.ties == "highest" else 1
        models = _POSITIVE[::order] + _NEGATIVE[::order]
        scores = [_score(model, evidence) for model in models]
        best = jnp.int32(-(2**31))
        for score in scores:
            best = jnp.maximum(best, score)
        tied = [score == best for score in scores]
        skip = jnp.int32(rng.uniform() * sum(tied)) if self.ties == "random" else jnp.int32(0)
        chosen = jnp.int32(0)
        for model, candidate in zip(models, tied):
            chosen = jnp.where(candidate & (skip >= 0), model, chosen)
            skip -= candidate
        return chosen

    def contradicted(self, evidence: Any) -> Array:
        return jnp.stack([_score(m, evidence) for m in _POSITIVE + _NEGATIVE]).max() == -(2**31)

    def faults(self, model: Array) -> dict[str, Array]:
        return {"The learner gave a model that is not three bits.": (model < -1) | (model > 0b111)}


class OnThreePoints(Problem):
    """The point 0 is rare, and -1 and +1 share the rest. The true labels are (-, +, +)."""

    rare: np.ndarray = derived()  # An array, so that cells that run together share it.
    domain: Domain = derived()

    if TYPE_CHECKING:
        mass: float | None = derived()

    def check(self) -> None:
        if self.mass is not None:
            checks.number("mass", self.mass, 1e-9, 0.999)

    def size(self) -> float:
        return len(_POSITIVE + _NEGATIVE)

    def points_in_domain(self) -> int:
        return len(POINTS)

    def prepare(self, setting: Setting, learner: Learner) -> Self:
        checks.integer("n", setting.n, 2, 10**8)
        rare = self.mass or 1 / setting.n
        domain = _domain(rare, setting.n, not self.realisable())
        return self.replace(space=Midpoints(setting.ties), rare=np.array(rare), domain=domain)

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        return self.domain.sample(n, cuts, rng)

    def loss(self, model: Array) -> Array:
        common = (1 - self.rare) / 2
        masses = zip(POINTS, (common, self.rare, common))
        return jnp.asarray(sum(jnp.where((model ^ TRUTH) & x, mass, 0) for x, mass in masses))


class ThreePoint(OnThreePoints):
    """Theorem 5's problem: thresholds of either orientation on -1, 0 and +1, labelled (-, +, +).

    Args:
        mass: That of the point 0, by default ``1 / n``. The other two share the rest.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.RecursiveLearning(problem="three-point:0.1").problem
        ThreePoint(mass=0.1)
    """

    name = "three-point"
    mass: float | None = None

    def vc_dimension(self) -> int:
        return 2


class Separators(OnThreePoints):
    """The three points on the first axis of R^d, among all linear separators ``<x, w> + b > 0``.

    On that axis a separator acts as a threshold of either orientation, and the one with the
    largest margin lies midway between seen points. So only the VC dimension is new.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.problems.Separators(d=2).separator(0b011)
        (array([1., 0.]), 0.5)
    """

    name = "separators"
    d: int = REQUIRED
    mass: float | None = None

    def check(self) -> None:
        super().check()
        checks.integer("d", self.d, 1, MAX_DIMENSION)

    def vc_dimension(self) -> int:
        return self.d + 1

    @property
    def points(self) -> np.ndarray:
        return np.outer([-1, 0, 1], np.eye(1, self.d))

    def separator(self, model: int) -> tuple[np.ndarray, float]:
        """``w`` and ``b`` of a separator that gives the points a model's labels."""
        positive = checks.integer("model", model, 0, 7) in _POSITIVE
        if not positive and model not in _NEGATIVE:
            raise ValueError(f"model {model:#05b} is not a labelling that a separator can give.")
        return np.eye(1, self.d)[0] * (1 if positive else -1), model.bit_count() - 1.5


@lru_cache(maxsize=4)  # The cells of a sweep share it.
def _domain(rare: float, n: int, listed: bool) -> Domain:
    masses = np.array([(1 - rare) / 2, rare, (1 - rare) / 2])
    return Domain.build(masses, TRUTH & np.array(POINTS) > 0, n, listed)


def sign(model: Array | int, point: int) -> Array:
    return jnp.where(model & point, 1, -1)


def _score(model: int, evidence: Evidence) -> Array:
    """Right labels minus wrong ones; the least possible if no threshold gives ``model``."""
    minus, zero, plus = (evidence.seen & point > 0 for point in POINTS)
    if model in (0b011, 0b100):
        available = minus & zero
    elif model in (0b001, 0b110):
        available = plus & (zero | minus)  # Midway between -1 and +1 is 0, which is not above it.
    else:
        available = jnp.bool(True)
    if evidence.certain is not None:
        available &= evidence.certain & (~model << 3 | model) == 0
    score = sum(m if model & point else -m for point, m in zip(POINTS, evidence.margins))
    return jnp.where(available, score, -(2**31))
