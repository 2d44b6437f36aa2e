"""Any finite class on a finite domain."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.experiments.pac.protocol import Batch, Learner, Problem, Setting
from jaxcollapse.lanes import take
from jaxcollapse.parts import REQUIRED, Part, converted, settings
from jaxcollapse.random.rng import Rng

from .domain import Domain
from .table import Table

MAX_HYPOTHESES = MAX_POINTS = 2**16
MAX_ENTRIES = 2**25


def labels(name: str, value: Any) -> np.ndarray:
    """Booleans, from 0 and 1 or from -1 and +1."""
    array = checks.array(name, value)
    if (bad := (array != 1) & (array != (-1 if (array == -1).any() else 0))).any():
        raise ValueError(f"{name} must hold 0 and 1, or -1 and +1; got {array[bad][0]} in it.")
    return array > 0


def concept(value: Any) -> Any:
    """A true concept: the index of a hypothesis, or a label for each point."""
    if value is None:
        return None
    return (
        labels("truth", value)
        if np.ndim(value)
        else checks.integer("truth", value, -MAX_HYPOTHESES, MAX_HYPOTHESES)
    )


def check_size(hypotheses: int, points: int) -> None:
    if not (0 < min(hypotheses, points) <= max(hypotheses, points) <= MAX_POINTS) or (
        hypotheses * points > MAX_ENTRIES
    ):
        raise ValueError(
            f"problem has {hypotheses:,} hypotheses on {points:,} points. Each must be from 1 to "
            f"{MAX_POINTS:,}, and their product at most {MAX_ENTRIES:,}."
        )


class Tabulated(Problem):
    """A finite class as a kernel runs it. ``losses`` ends with those of the constant models."""

    hypotheses: np.ndarray
    masses: np.ndarray
    truth: np.ndarray
    losses: np.ndarray
    domain: Domain

    def size(self) -> float:
        return self.space.size

    def points_in_domain(self) -> int:
        return len(self.masses)

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        return self.domain.sample(n, cuts, rng)

    def loss(self, model: Array) -> Array:
        return take(self.losses, model.astype(np.int32) % len(self.losses))


class FiniteClass(Problem):
    """The base of finite problems. Each has the fields ``masses`` and ``truth``."""

    def table(self) -> np.ndarray:
        """The label that each hypothesis (row) gives each point (column)."""
        raise NotImplementedError

    def default_truth(self, table: np.ndarray) -> int:
        """The hypothesis whose share of positive points is nearest to a third."""
        return int(np.abs(table.mean(1) - 1 / 3).argmin())

    def point_masses(self, points: int) -> np.ndarray:
        given = vars(self)["masses"]
        masses = np.ones(points) / points if given is None else given.astype(float)
        if masses.shape != (points,):
            raise ValueError(
                f"masses must have {points:,} entries, one a point; got shape {masses.shape}."
            )
        if masses.min() < 0 or abs(masses.sum() - 1) > 1e-6:
            raise ValueError(
                f"masses must be non-negative and sum to 1; the least is {masses.min():g} and the "
                f"sum is {masses.sum():.9g}. Divide them by their sum."
            )
        return masses / masses.sum()

    def vc_dimension(self) -> int:
        """An upper bound on it."""
        return max(1, int(math.log2(len(self.table()))))

    def check(self) -> None:
        _resolve(_Contents(self))

    def prepare(self, setting: Setting, learner: Learner) -> Tabulated:
        return _tabulate(_Contents(self), setting.n, setting.ties)


class Finite(FiniteClass):
    """A table of your own.

    Attributes:
        hypotheses: A row of labels for each hypothesis, and a column for each point.
        masses: The probability of each point. By default, all equal.
        truth: The index of the true concept, or its labels.
        vc: The VC dimension, for Algorithm 2's schedule. By default, log2 of the number of rows.
    """

    hypotheses: np.ndarray = converted(REQUIRED, lambda value: labels("hypotheses", value))
    masses: np.ndarray | None = None
    truth: Any = converted(REQUIRED, concept)
    vc: int | None = None

    def __str__(self) -> str:
        return f"finite class {checks.show(np.shape(self.hypotheses))}"

    def table(self) -> np.ndarray:
        if self.hypotheses.ndim != 2:
            raise ValueError(
                f"hypotheses must have a row for each hypothesis and a column for each point, got "
                f"shape {self.hypotheses.shape}."
            )
        check_size(*self.hypotheses.shape)
        return self.hypotheses

    def vc_dimension(self) -> int:
        return super().vc_dimension() if self.vc is None else checks.integer("vc", self.vc, 1, 16)


class _Contents:
    """A key for a problem, so that the cells of a sweep share its tables."""

    def __init__(self, problem: Part) -> None:
        self.problem: Any = problem
        values = settings(problem).values()
        fields = ((v.shape, v.dtype.str, v.tobytes()) if hasattr(v, "shape") else v for v in values)
        self._key = type(problem), *fields

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: Any) -> bool:
        return self._key == other._key


@lru_cache(maxsize=8)
def _resolve(contents: _Contents) -> tuple[np.ndarray, np.ndarray, int]:
    """The table, the masses and the index of the true concept."""
    problem = contents.problem
    table, truth = problem.table(), problem.truth
    if isinstance(truth, np.ndarray):
        if truth.shape != table.shape[1:]:
            raise ValueError(
                f"truth must have a label for each of {table.shape[1]:,} points, got shape "
                f"{truth.shape}."
            )
        differences = (table != truth).sum(1)
        if differences.min():
            raise ValueError(
                f"truth is not in the class: the nearest hypothesis, {differences.argmin()}, "
                f"differs on {differences.min()} points. The setting is realisable, so add it."
            )
        truth = int(differences.argmin())
    truth = problem.default_truth(table) if truth is None else truth
    index = checks.integer("truth", truth, -len(table), len(table) - 1) % len(table)
    return table, problem.point_masses(table.shape[1]), index


@lru_cache(maxsize=8)
def _tabulate(contents: _Contents, n: int, ties: str) -> Tabulated:
    table, masses, index = _resolve(contents)
    truth = table[index]
    losses = [np.einsum("hx,x", table != truth, masses), masses @ truth, masses @ ~truth, 0.5]
    domain = Domain.build(masses, truth, n)
    prepared = Tabulated(table, masses, np.array(index), np.hstack(losses), domain)
    return prepared.replace(space=Table.build(table, ties))
