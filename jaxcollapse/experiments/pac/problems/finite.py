"""Any finite class on a finite domain."""

import math
from typing import Any, Self

import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.cache import by_contents
from jaxcollapse.experiments.pac.protocol import Batch, Learner, Problem, Setting
from jaxcollapse.lanes import take
from jaxcollapse.parts import REQUIRED, converted, derived, overrides
from jaxcollapse.random.rng import Rng

from .domain import Domain
from .table import FAR_BEHIND, Table

MAX_HYPOTHESES = MAX_POINTS = 2**16
MAX_ENTRIES = 2**25

_ON_HOST = ("table", "default_truth", "point_masses", "vc_dimension")


def labels(name: str, value: Any) -> np.ndarray:
    """Booleans, from 0 and 1 or from -1 and +1."""
    array = checks.array(name, value)
    if (bad := (array != 1) & (array != (-1 if (array == -1).any() else 0))).any():
        raise ValueError(f"{name} must hold 0 and 1, or -1 and +1; got {array[bad][0]} in it.")
    return array > 0


def concept(value: Any) -> Any:
    """A true concept: the index of a hypothesis, or a label for each point."""
    if np.ndim(value):
        return labels("truth", value)
    return value if value is None else checks.integer("truth", value, -(2**16), 2**16)


def check_size(hypotheses: int, points: int) -> None:
    if not (0 < min(hypotheses, points) <= max(hypotheses, points) <= MAX_POINTS) or (
        hypotheses * points > MAX_ENTRIES
    ):
        raise ValueError(
            f"problem has {hypotheses:,} hypotheses on {points:,} points. Each must be from 1 to "
            f"{MAX_POINTS:,}, and their product at most {MAX_ENTRIES:,}."
        )


class FiniteClass(Problem, overridable=_ON_HOST):
    """The base of finite problems. Each has the fields ``masses`` and ``truth``."""

    rows: np.ndarray = derived()
    weights: np.ndarray = derived()  # The points' masses.
    losses: np.ndarray = derived()  # Of each row, and then of the constant models and the coin.
    domain: Domain = derived()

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
        self._resolve()

    def prepare(self, setting: Setting, learner: Learner) -> Self:
        fields = _tabulate(*self._resolve(), setting.n, setting.ties, not self.realisable())
        space = fields["space"].replace(long=setting.examples >= FAR_BEHIND)
        # Classes that differ only in their tables can share a kernel.
        kind: Any = FiniteClass() if overrides(self, FiniteClass) <= set(_ON_HOST) else self
        return kind.replace(**fields | {"space": space})

    def size(self) -> float:
        return len(self.table()) if self.space is None else self.space.size

    def points_in_domain(self) -> int:
        return len(self.weights)

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        return self.domain.sample(n, cuts, rng)

    def loss(self, model: Array) -> Array:
        return take(self.losses, model.astype(np.int32) % len(self.losses))

    def _resolve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table, the masses and the true labels. Not cached: a user's may read a global."""
        table, truth = np.asarray(self.table()), vars(self)["truth"]
        table = table if table.dtype == bool else labels("table", table)
        if table.ndim != 2:
            raise ValueError(
                f"hypotheses must have a row for each hypothesis and a column for each point, got "
                f"shape {table.shape}."
            )
        check_size(*table.shape)
        if not isinstance(truth, np.ndarray):
            index = self.default_truth(table) if truth is None else truth
            truth = table[checks.integer("truth", index, -len(table), len(table) - 1)]
        elif truth.shape != table.shape[1:]:
            raise ValueError(
                f"truth must have a label for each of {table.shape[1]:,} points, got shape "
                f"{truth.shape}."
            )
        return table, self.point_masses(table.shape[1]), truth


class Finite(FiniteClass):
    """A table of your own.

    Args:
        hypotheses: A row of labels for each hypothesis, and a column for each point.
        masses: The probability of each point. By default, all equal.
        truth: The index of the true concept, or its labels, which need not be a row.
        vc: The VC dimension, for Algorithm 2's schedule. By default, log2 of the number of rows.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.problems.Finite([[-1, 1], [1, 1]], masses=[0.9, 0.1], truth=0).table().tolist()
        [[False, True], [True, True]]
    """

    hypotheses: np.ndarray = converted(REQUIRED, lambda value: labels("hypotheses", value))
    masses: np.ndarray | None = None
    truth: Any = converted(REQUIRED, concept)
    vc: int | None = None

    def __str__(self) -> str:
        return f"finite class {checks.show(np.shape(self.hypotheses))}"

    def table(self) -> np.ndarray:
        return self.hypotheses

    def vc_dimension(self) -> int:
        return super().vc_dimension() if self.vc is None else checks.integer("vc", self.vc, 1, 16)


@by_contents
def _tabulate(
    table: np.ndarray, masses: np.ndarray, truth: np.ndarray, n: int, ties: str, listed: bool
) -> dict[str, Any]:
    """The derived fields, which the cells of a sweep share."""
    wrong = table != truth
    losses = np.einsum("hx,x", wrong, masses)
    return {
        "rows": table.copy(),
        "weights": masses,
        "losses": np.hstack([losses, masses @ truth, masses @ ~truth, 0.5]),
        "least_loss": np.array(losses.min()) if wrong.any(1).all() else None,
        "domain": Domain.build(masses, truth, n, listed),
        "space": Table.build(table, ties),
    }
