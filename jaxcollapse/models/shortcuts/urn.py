"""Categorical rounds in which each example costs a look-up or two, however many symbols there are.

A draw from a round's frequencies is a copy of one of its examples, chosen evenly. A fit that
weights several rounds is a mixture of theirs: choose a round by its weight, and then an example.
Both shortcuts play one cell at a time, with seeds on the last axis.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.lanes import take
from jaxcollapse.loop.retraining import State
from jaxcollapse.loop.weightings.base import one_gain
from jaxcollapse.loop.workflows import blend
from jaxcollapse.models.frequencies import fold_in, of_counts
from jaxcollapse.process import Shortcut
from jaxcollapse.random import alias
from jaxcollapse.random.streams import Draw
from jaxcollapse.random.transforms import uniform
from jaxcollapse.tile import Tile
from jaxcollapse.xla.fusion import cond_in_place

_EPOCH = 32
_MOST_KEPT = 2**19


class Fit(NamedTuple):
    """Under ``subsample`` it has its examples. A shortcut may have measured it already."""

    frequencies: Array
    examples: Array | None = None
    metrics: dict[str, Array] | None = None


def natural_symbols(table: Any, words: Array) -> Array:
    """A draw from the truth's alias table for each word."""
    return alias.outcome(words, take(table, alias.column(words, len(table))), len(table))


class _ByExample(Shortcut):
    """The carry is a subclass's own, with the metrics at the last stop."""

    size: int  # Roughly how many numbers a round works on.
    tile_entries: ClassVar[int] = 2**15

    @property
    def tile_shape(self) -> tuple[int, int]:  # type: ignore[override]
        return 1, min(self.tile_entries // self.size, 4096)

    def begin(self, examples: Array, cell: Any) -> Any:
        raise NotImplementedError

    def play(self, t: Array, own: Any, tile: Tile) -> Any:
        raise NotImplementedError

    def frequencies(self, own: Any, cell: Any) -> Array:
        raise NotImplementedError

    def start(self, tile: Tile) -> Any:
        cell = tile.only_cell
        examples = natural_symbols(cell.direct.table, _words(tile, 0, 1))
        own = self.begin(examples, cell)
        return own, jax.tree.map(jnp.zeros_like, self._measure(own, cell))

    def advance(self, carry: Any, t0: Array, t1: Array, tile: Tile) -> Any:
        cell = tile.only_cell
        own = lax.fori_loop(t0 + 1, t1 + 1, lambda t, own: self.play(t, own, tile), carry[0])
        return own, self._measure(own, cell)

    def _measure(self, own: Any, cell: Any) -> dict[str, Array]:
        return cell.model.measure(self.frequencies(own, cell))

    def states(self, carry: Any, t: Array, tile: Tile) -> State:
        fit = Fit(self.frequencies(carry[0], tile.only_cell), metrics=carry[1])
        return State(jax.tree.map(lambda x: x[None], fit), ())


class WrightFisher(_ByExample):
    """``replace``: keep the last round's examples, and count them only at a stop."""

    tile_entries = 2**17  # JAX 0.12 compiles a smaller loop in one piece, which is slower.

    def begin(self, examples: Array, cell: Any) -> Array:
        return examples

    def play(self, t: Array, own: Array, tile: Tile) -> Array:
        cell, words = tile.only_cell, _words(tile, 0, t)
        places = _places(alias.below(words, cell.n))
        if not cell.mixed:
            return take(own.ravel(), places)
        natural = uniform(_words(tile, 1, t)) < cell.contamination.complement
        size = len(cell.direct.table)
        table = jnp.concatenate([cell.direct.table.astype(np.int32), own.ravel()])
        entries = _apart(table, jnp.where(natural, alias.column(words, size), size + places), t)
        return jnp.where(natural, alias.outcome(words, entries.astype(np.uint32), size), entries)

    def frequencies(self, own: Array, cell: Any) -> Array:
        return of_counts(_count(own, cell), cell.n)


class _Urn(NamedTuple):
    """The fit, also as a mixture of the fit that began the epoch and of each round since.

    Attributes:
        entries: An alias table of that older fit, the epoch's examples, and the truth's table.
        bounds: The mixture's cumulative weights, the older fit first.
    """

    frequencies: Array
    entries: Array
    bounds: Array
    memory: Any


class Urn(_ByExample):
    """A one-step weighting. An alias table is costly, so one serves for an epoch of rounds."""

    even: bool  # Whether all rounds weigh the same.

    def begin(self, examples: Array, cell: Any) -> _Urn:
        epoch, (n, seeds) = min(_EPOCH, _MOST_KEPT // cell.n), examples.shape
        size = len(cell.direct.table)
        table = jnp.pad(cell.direct.table.astype(np.int32), (-size % seeds, 0)).reshape(-1, seeds)
        blank = jnp.zeros((size + epoch * n + len(table), seeds), np.int32)
        # In a loop, these are written in place; a plain update would be padded entry by entry.
        entries = lax.fori_loop(
            0,
            2,
            lambda _, x: x.at[size : size + n].set(examples).at[-len(table) :].set(table),
            blank,
        )
        memory = jax.tree.map(jnp.asarray, cell.workflow.start(jnp.zeros(()))[1])
        bounds = jnp.ones(epoch).at[0].set(0)
        return _Urn(of_counts(_count(examples, cell), n), entries, bounds, memory)

    def play(self, t: Array, own: _Urn, tile: Tile) -> _Urn:
        cell = tile.only_cell
        n, size, epoch = cell.n, len(cell.direct.table), len(own.bounds)

        def new_epoch(urn: _Urn) -> _Urn:
            table = jax.vmap(lambda p: alias.traced_table(p, size), 1, 1)(urn.frequencies)
            entries = urn.entries.at[:size].set(table.astype(np.int32))
            return urn._replace(entries=entries, bounds=jnp.ones(epoch))

        slot = (t - 1) % epoch
        frequencies, entries, bounds, memory = cond_in_place(slot == 0, new_epoch, own)
        words, u = _words(tile, 0, t), uniform(_words(tile, 1, t))
        limits = jnp.where(bounds < 1, cell.contamination.complement + cell.alpha * bounds, 1)
        recent, column = u >= limits[0], alias.column(words, size)
        if self.even:
            source = jnp.minimum((u - limits[0]) * (slot / (1 - limits[0])), slot - 1)
        else:
            source = sum(((u >= limit).astype(float) for limit in limits[1:]), jnp.zeros(()))
        row = size + source.astype(np.int32) * n + alias.below(words, n)
        places = _places(jnp.where(recent, row, column))
        if cell.mixed:
            places = jnp.where(
                u < cell.contamination.complement, entries.size - size + column, places
            )
        found = _apart(entries, places, t)
        examples = jnp.where(recent, found, alias.outcome(words, found.astype(np.uint32), size))
        gain, memory = one_gain(cell.workflow, memory, t.astype(float))
        return _Urn(
            fold_in(frequencies, of_counts(_count(examples, cell), n), gain),
            lax.dynamic_update_slice_in_dim(entries, examples, size + slot * n, 0),
            jnp.where(jnp.arange(epoch) <= slot, blend(bounds, 0, gain), 1),
            memory,
        )

    def frequencies(self, own: _Urn, cell: Any) -> Array:
        return own.frequencies


def _words(tile: Tile, site: int, t: Any) -> Array:
    return tile.streams.single(Draw("bits", (tile.process.n,)), site, t)


def _places(rows: Array) -> Array:
    """Where each seed's rows lie in a flattened array."""
    return rows * rows.shape[-1] + jnp.arange(rows.shape[-1], dtype=np.int32)


def _apart(table: Array, places: Array, t: Array) -> Array:
    """A look-up in a loop of one turn, since whatever is fused with it does not vectorise."""
    return cond_in_place(t > 0, lambda places: take(table.ravel(), places), places)


def _count(symbols: Array, cell: Any) -> Array:
    seeds = symbols.shape[-1]
    at = jnp.zeros(cell.model.truth().size * seeds, np.int32).at[_places(symbols).ravel()]
    return at.add(1, mode="promise_in_bounds", wrap_negative_indices=False).reshape(-1, seeds)
