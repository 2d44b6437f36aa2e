"""Categorical rounds in which each example costs a look-up or two, however many symbols there are.

A draw from a round's frequencies is a copy of one of its examples. Both shortcuts play one cell at
a time, with seeds on the last axis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..fusion import when
from ..process import Shortcut
from ..random import alias
from ..random.streams import Draw
from ..random.transforms import uniform
from ..tile import Tile
from .base import RefitState
from .frequencies import Fit, fold_in, of_counts
from .workflows import blend

_TILE_ENTRIES = 2**15
_EPOCH = 32
_MOST_KEPT = 2**19


class _ByExample(Shortcut):
    """``size`` is that of a run's largest array."""

    size: int

    @property
    def tile_shape(self) -> tuple[int, int]:  # type: ignore[override]
        return 1, min(_TILE_ENTRIES // self.size, 4096)


def _words(tile: Tile, site: int, t: Any) -> Array:
    return tile.streams.single(Draw("bits", (tile.process.n,)), site, t)


def _places(rows: Array) -> Array:
    """Where each seed's rows lie in a flattened array."""
    return rows * rows.shape[-1] + jnp.arange(rows.shape[-1], dtype=np.int32)


def _look_up(table: Array, rows: Array, t: Array) -> Array:
    """In a shared table, or in each seed's own.

    A loop of one turn keeps the look-up apart, since whatever is fused with it does not vectorise.
    """

    def fetch(places: Array) -> Array:
        at = table.ravel().at[places]
        return at.get(mode="promise_in_bounds", wrap_negative_indices=False).astype(np.int32)

    return when(t > 0, fetch, rows if table.ndim == 1 else _places(rows))


def _natural(process: Any, words: Array, t: Array) -> Array:
    size = len(process.table)
    entries = _look_up(process.table, alias.column(words, size), t)
    return alias.outcome(words, entries.astype(np.uint32), size)


def _count(symbols: Array, process: Any) -> Array:
    at = jnp.zeros(len(process.probabilities) * symbols.shape[-1], np.int32).at[
        _places(symbols).ravel()
    ]
    counts = at.add(1, mode="promise_in_bounds", wrap_negative_indices=False)
    return counts.reshape(-1, symbols.shape[-1])


def _states(frequencies: Array) -> RefitState:
    return RefitState(Fit(frequencies[None]), ())


class Copies(_ByExample):
    """``replace``: keep the last round's examples, and count them only at a stop."""

    def start(self, tile: Tile) -> Array:
        return tile.only_cell.natural_symbols(_words(tile, 0, 1))

    def advance(self, carry: Array, t0: Array, t1: Array, tile: Tile) -> Array:
        cell = tile.only_cell

        def one_round(t: Array, examples: Array) -> Array:
            words = _words(tile, 0, t)
            copies = _look_up(examples, alias.below(words, cell.n), t)
            if not cell.origins:
                return copies
            natural = uniform(_words(tile, 1, t)) < cell.complement
            return jnp.where(natural, _natural(cell, words, t), copies)

        return lax.fori_loop(t0 + 1, t1 + 1, one_round, carry)

    def states(self, carry: Array, t: Array, tile: Tile) -> RefitState:
        return _states(of_counts(_count(carry, tile.process), tile.process.n))


class _Urn(NamedTuple):
    """The fit, also as a mixture of the fit that began the epoch and of each round since.

    Attributes:
        entries: An alias table of that older fit, and then the epoch's examples.
        bounds: The mixture's cumulative weights, the older fit first.
    """

    frequencies: Array
    entries: Array
    bounds: Array
    memory: Any


class Urn(_ByExample):
    """A one-step weighting. An alias table is costly, so one serves for an epoch of rounds."""

    def start(self, tile: Tile) -> _Urn:
        cell = tile.only_cell
        examples = cell.natural_symbols(_words(tile, 0, 1))
        epoch = min(_EPOCH, _MOST_KEPT // cell.n)
        size = len(cell.table)
        entries = jnp.pad(examples.astype(np.uint32), ((size, (epoch - 1) * cell.n), (0, 0)))
        bounds, memory = jnp.ones(epoch).at[0].set(0), cell.workflow.start(jnp.zeros(()))[1]
        memory = jax.tree.map(lambda x: jnp.asarray(x, float), memory)
        return _Urn(of_counts(_count(examples, cell), cell.n), entries, bounds, memory)

    def advance(self, carry: _Urn, t0: Array, t1: Array, tile: Tile) -> _Urn:
        cell = tile.only_cell
        n, size, epoch = cell.n, len(cell.table), len(carry.bounds)

        def new_epoch(urn: _Urn) -> _Urn:
            table = jax.vmap(lambda p: alias.traced_table(p, size), 1, 1)(urn.frequencies)
            return urn._replace(entries=urn.entries.at[:size].set(table), bounds=jnp.ones(epoch))

        def one_round(t: Array, urn: _Urn) -> _Urn:
            slot = (t - 1) % epoch
            urn = when(slot == 0, new_epoch, urn)
            words, u = _words(tile, 0, t), uniform(_words(tile, 1, t))
            limits = cell.complement + cell.alpha * urn.bounds
            limits = jnp.where(urn.bounds < 1, limits, 1)
            source = sum((u >= limit).astype(np.int32) for limit in limits)
            row = size + (source - 1) * n + alias.below(words, n)
            entry = _look_up(urn.entries, jnp.where(source == 0, alias.column(words, size), row), t)
            drawn = alias.outcome(words, entry.astype(np.uint32), size)
            examples = jnp.where(u < limits[0], drawn, entry)
            if cell.origins:
                examples = jnp.where(u < cell.complement, _natural(cell, words, t), examples)
            gain, memory = cell.gain(urn.memory, t.astype(float))
            return _Urn(
                fold_in(urn.frequencies, _count(examples, cell), n, gain),
                lax.dynamic_update_slice_in_dim(
                    urn.entries, examples.astype(np.uint32), size + slot * n, 0
                ),
                jnp.where(jnp.arange(epoch) <= slot, blend(urn.bounds, 0, gain), 1),
                memory,
            )

        return lax.fori_loop(t0 + 1, t1 + 1, one_round, carry)

    def states(self, carry: _Urn, t: Array, tile: Tile) -> RefitState:
        return _states(carry.frequencies)
