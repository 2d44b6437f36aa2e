"""Builders of finite classes. ``masses`` and ``truth`` are as for ``Finite``, with defaults."""

import itertools
from fractions import Fraction
from typing import Any

import numpy as np

from jaxcollapse import checks
from jaxcollapse.cache import by_contents
from jaxcollapse.parts import REQUIRED, converted

from .finite import FiniteClass, check_size, concept

MAX_PLANE_POINTS = 300


class Intervals(FiniteClass):
    """The empty set, and then every interval of ``points`` points in a row, by start and end.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.problems.Intervals(2).table().astype(int).tolist()
        [[0, 0], [1, 0], [1, 1], [0, 1]]
    """

    name = "intervals"
    points: int = REQUIRED
    masses: np.ndarray | None = None
    truth: Any = converted(None, concept)

    def vc_dimension(self) -> int:
        return 2

    def table(self) -> np.ndarray:
        points = checks.integer("points", self.points, 1, 2**16)
        check_size(points * (points + 1) // 2 + 1, points)
        start, end = (np.r_[0, edge][:, None] for edge in np.triu_indices(points + 1, 1))
        return (start <= np.arange(points)) & (np.arange(points) < end)

    def default_truth(self, table: np.ndarray) -> int:
        """The middle third."""
        middle = np.abs(np.arange(self.points) - (self.points - 1) / 2) <= self.points / 6
        return int((table != middle).sum(1).argmin())


class Singletons(FiniteClass):
    """A hypothesis for each of ``points`` points, and last the empty set, which is the truth.

    One more point has the mass that these leave. By default theirs fall over four decades.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.problems.Singletons(2).table().astype(int).tolist()
        [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    """

    name = "singletons"
    points: int = REQUIRED
    masses: np.ndarray | float | None = None
    truth: Any = converted(-1, concept)

    def vc_dimension(self) -> int:
        return 1

    def table(self) -> np.ndarray:
        size = checks.integer("points", self.points, 1, 2**16) + 1
        check_size(size, size)
        return np.diag(np.arange(size) < self.points)

    def point_masses(self, points: int) -> np.ndarray:
        masses: Any = self.masses
        if masses is None:
            masses = np.geomspace(1, 1e-4, self.points)
            masses *= min(0.02, 0.9 / masses.sum())
        if masses.shape not in ((), (self.points,), (points,)):
            raise ValueError(
                f"masses must be one number or {self.points}, got shape {masses.shape}."
            )
        if masses.shape != (points,):
            masses = np.broadcast_to(masses, self.points)
            masses = np.append(masses, max(1 - masses.sum(), 0))
        return FiniteClass.point_masses(self.replace(masses=masses), points)


class Conjunctions(FiniteClass):
    """The empty set, and every conjunction of literals. Bit ``i`` of a point is variable ``i``.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.problems.Conjunctions(variables=3).table().shape  # 3^3 + 1 rows, on 2^3 points.
        (28, 8)
    """

    name = "conjunctions"
    variables: int = REQUIRED
    masses: np.ndarray | None = None
    truth: Any = converted(None, concept)

    def vc_dimension(self) -> int:
        return max(self.variables, 2)

    def table(self) -> np.ndarray:
        variables = checks.integer("variables", self.variables, 1, 9)
        table = np.ones((1, 1), bool)
        for _ in range(variables):  # The next variable is absent, false or true.
            table = np.kron(np.array([[1, 1], [1, 0], [0, 1]], bool), table)
        return np.vstack([np.zeros_like(table[:1]), table])


class Halfspaces(FiniteClass):
    """Every labelling that a line gives some points in the plane, in lexicographic order.

    Args:
        points: Their coordinates, or how many to spread over a disc along a spiral.

    Example:
        >>> import jaxcollapse as jc
        >>> len(jc.problems.Halfspaces([[0, 0], [0, 1], [1, 0], [1, 1]]).table())  # All but XOR.
        14
    """

    name = "halfspaces"
    points: Any = converted(REQUIRED, lambda value: _plane(value))
    masses: np.ndarray | None = None
    truth: Any = converted(None, concept)

    def __str__(self) -> str:
        return f"{self.name}:{len(self.points) if np.ndim(self.points) else self.points}"

    def vc_dimension(self) -> int:
        return 3

    @property
    def coordinates(self) -> np.ndarray:
        if np.ndim(self.points):
            return self.points
        k = np.arange(checks.integer("points", self.points, 1, MAX_PLANE_POINTS)) + 0.5
        angles = k * np.pi * (3 - np.sqrt(5))
        return (np.sqrt(k / self.points) * [np.cos(angles), np.sin(angles)]).T.round(6)

    def table(self) -> np.ndarray:
        return _separable(self.coordinates).copy()


@by_contents
def _separable(coordinates: np.ndarray) -> np.ndarray:
    """A line can be moved to pass through two points, and then splits those on it anywhere."""
    points = _whole(coordinates)
    rows = {bytes(len(points))}
    for a, b in itertools.combinations(points, 2):
        offsets, direction = points - a, b - a
        side = offsets[:, 0] * direction[1] - offsets[:, 1] * direction[0]
        along = offsets @ direction
        for cut in set(along[side == 0]):
            for beyond in (along >= cut, along <= cut):
                rows.add(np.where(side == 0, beyond, side > 0).astype(bool).tobytes())
    table = np.frombuffer(b"".join(rows), bool).reshape(len(rows), -1)
    return np.unique(np.vstack([table, ~table]), axis=0)


def _plane(value: Any) -> Any:
    if not np.ndim(value):
        return checks.integer("points", value, -(2**63), 2**63)
    points = checks.array("points", value)
    if points.shape[1:] != (2,) or not 0 < len(points) <= MAX_PLANE_POINTS:
        raise ValueError(
            f"points must be 1 to {MAX_PLANE_POINTS} pairs (x, y), got shape {points.shape}."
        )
    return points


def _whole(points: np.ndarray) -> np.ndarray:
    """Integers in proportion, so that collinear points are found exactly: 0.1 is read as 1/10."""
    exact = [Fraction(str(x)) for x in points.astype(float).ravel()]
    unit = np.lcm.reduce(np.array([x.denominator for x in exact], object))
    whole = np.array([int(x * unit) for x in exact], object).reshape(points.shape)
    return whole.astype(np.int64) if np.abs(whole).max() < 2**29 else whole
