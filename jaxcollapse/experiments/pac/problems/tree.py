"""Labelled points on a line, in a search tree whose root knows the best threshold.

Each leaf is the gap after a point. A point splits its gap in two, and only the nodes above it
change. Points come in random order, so the depth is logarithmic without any balancing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.lanes import anywhere, put, take
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import fuse

_SPARE, _ROOT = 0, 1  # Writes that are not wanted go to the spare node.


class Span(NamedTuple):
    """The cost of the labels in a run of gaps, if the threshold is before, after or within it."""

    before: Array
    after: Array
    within: Array
    choice: Array  # The middle of the best gap; for random ties, the number of best gaps.


class _Node(NamedTuple):
    """A row of the tree, of floats: they hold the links exactly, and one read fetches it all."""

    span: Span
    parent: Any
    child: Any = 0  # The left one, which the right one follows; 0 in a leaf.
    point: Any = 0

    @classmethod
    def at(cls, nodes: Array, index: Any) -> "_Node":
        *span, parent, child, point, _ = take(nodes, index)
        return cls(Span(*span), parent.astype(np.int32), child.astype(np.int32), point)

    def row(self) -> Array:
        return jnp.array([*self.span, *self[1:], 0], float)


class Tree(NamedTuple):
    """Point ``k`` makes nodes ``2k`` and ``2k + 1``. ``size`` passes the capacity once full."""

    nodes: Array
    size: Array
    low: Array
    high: Array

    @classmethod
    def blank(cls, capacity: int) -> "Tree":
        """Room for that many points. ``restart`` makes it a tree."""
        return cls(jnp.zeros((2 * capacity + 2, 8)), jnp.int32(0), jnp.zeros(()), jnp.zeros(()))

    @property
    def full(self) -> Array:
        return 2 * self.size >= len(self.nodes)

    @property
    def least_cost(self) -> Array:
        return _Node.at(self.nodes, _ROOT).span.within

    def restart(self, where: Any, low: Any, high: Any, ties: str) -> "Tree":
        """One gap from ``low`` to ``high``, if ``where`` holds."""
        zero = jnp.zeros(())
        root = _Node(Span(zero, zero, zero, _choice(low, high, ties)), _SPARE)
        return Tree(
            put(self.nodes, jnp.where(where, _ROOT, _SPARE), root.row()),
            *_where(where, (0, low, high), self[1:]),
        )

    def insert(self, x: Array, y: Array, weight: Array, ties: str) -> tuple["Tree", Span, Span]:
        """Add a label that costs ``weight`` to get wrong; none if that is 0.

        Also gives the spans of all gaps to the left of ``x``, and of all to its right.
        """
        tree = self._replace(size=self.size + ((weight > 0) & ~self.full))
        wanted = (weight > 0) & ~tree.full
        top = jnp.where(wanted, jnp.int32(_ROOT), _SPARE)
        leaf, low, high = self._descend(top, lambda x, node: (x > node.point, x), x)
        old, child = _Node.at(self.nodes, leaf), 2 * tree.size * wanted
        cost = jnp.where(y, weight, 0)
        left = old.span._replace(choice=_choice(low, x, ties))
        right = Span(jnp.where(y, 0, weight), cost, cost, _choice(x, high, ties))
        new = _Node(left, leaf), _Node(right, leaf), _Node(left, old.parent, child, x)
        rows, places = jnp.stack([node.row() for node in new]), [child, child + wanted, leaf]
        nodes = put(self.nodes, jnp.stack(places), rows)

        def climb(loop: tuple[Array, Array, Span, Span]) -> tuple[Array, Array, Span, Span]:
            nodes, node, left, right = loop
            nodes = put(nodes, (node, slice(4)), jnp.stack(_join(left, right, ties)))
            sibling, inner = _Node.at(nodes, node ^ 1), node > _ROOT
            left = _where(inner & (node & 1 == 1), _join(sibling.span, left, ties), left)
            right = _where(inner & (node & 1 == 0), _join(right, sibling.span, ties), right)
            *sides, node = fuse(*left, *right, jnp.where(inner, sibling.parent, _SPARE))
            return nodes, node, Span(*sides[:4]), Span(*sides[4:])

        nodes, _, left, right = lax.while_loop(
            lambda loop: anywhere(loop[1] != _SPARE), climb, (nodes, leaf, left, right)
        )
        return tree._replace(nodes=nodes), left, right

    def best(self, ties: str, rng: Rng) -> Array:
        """The middle of a best gap, or NaN once the tree is full."""
        middle = _Node.at(self.nodes, _ROOT).span.choice
        if ties == "random":

            def by_rank(rank: Array, node: _Node) -> tuple[Array, Array]:
                passed = _left_choices(*(_Node.at(self.nodes, node.child + i).span for i in (0, 1)))
                return rank >= passed, jnp.where(rank >= passed, rank - passed, rank)

            rank = jnp.minimum(jnp.floor(rng.uniform() * middle), middle - 1)
            _, low, high = self._descend(jnp.int32(_ROOT), by_rank, rank)
            middle = (low + high) / 2
        return jnp.where(self.full, jnp.nan, middle)

    def _descend(self, index: Array, steer: Callable, goal: Array) -> tuple[Array, Array, Array]:
        """A leaf and its gap. At each node, ``steer(goal, node)`` gives (rightwards, new goal)."""

        def step(loop: tuple[Array, ...]) -> tuple[Array, ...]:
            _, index, low, high, goal = loop
            node = _Node.at(self.nodes, index)
            inner, (right, goal) = node.child > 0, steer(goal, node)
            after = node.child + right, *_where(right, (node.point, high), (low, node.point))
            *moved, index, low, high = fuse(node.child, *_where(inner, after, loop[1:4]))
            return moved[0], index, low, high, goal

        first: tuple[Array, ...] = index, index, self.low, self.high, goal
        return lax.while_loop(lambda loop: anywhere(loop[0] > 0), step, first)[1:4]  # type: ignore[return-value]


def _choice(low: Any, high: Any, ties: str) -> Array:
    return jnp.ones(()) if ties == "random" else (low + high) / 2


def _left_choices(left: Span, right: Span) -> Array:
    return jnp.where(left.within + right.before <= left.after + right.within, left.choice, 0)


def _join(left: Span, right: Span, ties: str) -> Span:
    in_left, in_right = left.within + right.before, left.after + right.within
    if ties == "random":
        choice = _left_choices(left, right) + jnp.where(in_right <= in_left, right.choice, 0)
    else:
        leftwards = in_left <= in_right if ties == "lowest" else in_left < in_right
        choice = jnp.where(leftwards, left.choice, right.choice)
    within = jnp.minimum(in_left, in_right)
    return Span(left.before + right.before, left.after + right.after, within, choice)


def _where(condition: Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), a, b)
