"""What a workflow keeps of the examples so far, and what it gives the model to fit on."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.parts import Part
from jaxcollapse.random.rng import Rng
from jaxcollapse.random.subset import subset

from . import store
from .model import Model

if TYPE_CHECKING:
    from .retraining import Retraining


class Batch(NamedTuple):
    """Examples with weights that need not sum to 1."""

    examples: Any
    weights: Array

    def normalised(self) -> Array:
        """Weights that sum to 1: equal ones if all are 0, so that whatever follows is finite."""
        total = self.weights.sum()
        return jnp.where(total > 0, self.weights, 1) / jnp.where(
            total > 0, total, len(self.weights)
        )

    def padded(self, length: int) -> "Batch":
        spare = length - len(self.weights)
        return Batch(store.padded(self.examples, length), jnp.pad(self.weights, (0, spare)))


class Summary(NamedTuple):
    """The sufficient statistics of some examples, and their total weight."""

    statistics: Any
    weight: Array


def summarise(model: Model, batch: Batch) -> Summary:
    statistics = model.statistics(batch.examples, batch.normalised())
    return Summary(jax.tree.map(jnp.asarray, statistics), batch.weights.sum())


def merge(model: Model, old: Summary | None, new: Summary) -> Summary:
    if old is None:
        return new
    total = old.weight + new.weight
    share = new.weight / jnp.where(total > 0, total, 1)
    return Summary(model.merge(old.statistics, new.statistics, share), total)


class Pool(Part):
    """The workflow ``replace``, which keeps nothing; and the base of the others.

    Both methods return what to keep, and a ``Batch`` or ``Summary`` to fit on, whose shapes are
    the same in every round.
    """

    def start(self, loop: "Retraining", batch: Batch) -> tuple[Any, Any]:
        return None, batch.padded(loop.sizes.width)

    def add(
        self, loop: "Retraining", kept: Any, batch: Batch, gain: Array, rng: Rng
    ) -> tuple[Any, Any]:
        return None, batch


class Stored(Pool):
    """Every example, or those of the last ``window`` rounds in a ring.

    Attributes:
        length: The store's rows.
        by_gain: Whether a round's examples share its gain. Otherwise each keeps its own weight.
    """

    length: int
    window: int = 0
    by_gain: bool = False

    def start(self, loop: "Retraining", batch: Batch) -> tuple[Any, Any]:
        _check_fits(batch, self.length, statistics=True)
        kept = batch._replace(weights=batch.normalised()) if self.by_gain else batch
        return (kept.padded(self.length),) * 2

    def add(
        self, loop: "Retraining", kept: Any, batch: Batch, gain: Array, rng: Rng
    ) -> tuple[Any, Any]:
        sizes = loop.sizes
        if self.by_gain:
            floor = gain / sizes.at(rng.round)
            gain *= batch.weights.sum() > 0
            weights = kept.weights * (1 - gain)
            if loop.keep_first:
                weights = weights.at[: sizes.first].max(floor)
            kept = kept._replace(weights=weights)
            batch = batch._replace(weights=gain * batch.normalised())
        row = sizes.before(rng.round)
        if self.window:
            row = loop.keep_first * sizes.first + (rng.round - 1) % self.window * sizes.width
        return (store.write(kept, batch, row),) * 2


class Running(Pool):
    """``Stored`` for a model with sufficient statistics, which keeps only those.

    It keeps round 1's, if they are to stay, apart from the later rounds'.
    """

    window: int = 0
    by_gain: bool = False

    def start(self, loop: "Retraining", batch: Batch) -> tuple[Any, Any]:
        first = summarise(loop.model, batch)
        if self.by_gain:
            first = first._replace(weight=jnp.ones(()))
        later = first._replace(weight=first.weight * (not loop.keep_first))
        if self.window > 1:
            size = self.window * sum(x.size for x in jax.tree.leaves(later))
            store.check_fits(size, f"window:{self.window}", "Use a narrower one.")
            statistics = store.repeated(later.statistics, self.window)
            later = Summary(statistics, jnp.zeros(self.window).at[0].set(later.weight))
        return (first if loop.keep_first else None, None if self.window == 1 else later), first

    def add(
        self, loop: "Retraining", kept: Any, batch: Batch, gain: Array, rng: Rng
    ) -> tuple[Any, Any]:
        (first, later), model = kept, loop.model
        new = summarise(model, batch)
        if self.by_gain:
            floor = gain * (loop.sizes.first / loop.sizes.at(rng.round))
            gain *= new.weight > 0
            if loop.keep_first:
                first = first._replace(weight=jnp.maximum(first.weight * (1 - gain), floor))
            later, new = later._replace(weight=later.weight * (1 - gain)), new._replace(weight=gain)
        if self.window > 1:
            later = store.write(later, store.repeated(new, 1), (rng.round - 1) % self.window)
            slots = jax.tree.map(lambda x: x[0], later), jax.tree.map(lambda x: x[1:], later)
            new = lax.scan(lambda total, slot: (merge(model, total, slot), None), *slots)[0]
        elif not self.window:
            later = new = merge(model, later, new)
        return (first, later), merge(model, first, new)


class Subsampled(Pool):
    """``n`` examples, drawn without replacement from all that were kept, or all while fewer.

    It keeps round 1's examples if they are to stay; the others, packed; and how many those are.
    """

    length: int

    def start(self, loop: "Retraining", batch: Batch) -> tuple[Any, Any]:
        _check_fits(batch, self.length, statistics=False)
        if not loop.keep_first:
            kept = None, batch.padded(self.length), jnp.int32(loop.sizes.first)
            return kept, batch.padded(loop.sizes.width)
        empty = Batch(batch.examples, 0 * batch.weights).padded(self.length)
        return (batch, empty, jnp.int32(0)), batch.padded(loop.sizes.first + loop.sizes.width)

    def add(
        self, loop: "Retraining", kept: Any, batch: Batch, gain: Array, rng: Rng
    ) -> tuple[Any, Any]:
        (first, pool, count), sizes = kept, loop.sizes
        if loop.reweights:
            batch = store.read(batch, jnp.argsort(batch.weights == 0))
        else:  # The same in every run, which makes the write a plain slice.
            count = sizes.before(rng.round) - loop.keep_first * sizes.first
        pool = store.write(pool, batch, count)
        count += jnp.sum(batch.weights > 0, dtype=np.int32)
        # Rows from `count` on have weight 0.
        chosen = store.read(pool, subset(rng.bits(sizes.width), jnp.maximum(count, sizes.width)))
        if sizes.vary:  # A uniform subset of a uniform subset is uniform.
            scores = jnp.where(chosen.weights > 0, rng.uniform(sizes.width), 2)
            wanted = jnp.argsort(jnp.argsort(scores)) < sizes.at(rng.round)
            chosen = chosen._replace(weights=chosen.weights * wanted)
        if first is not None:
            chosen = jax.tree.map(lambda a, b: jnp.concatenate([a, b]), first, chosen)
        return (first, pool, count), chosen


def choose(loop: "Retraining", rounds: int) -> Pool:
    """The cheapest pool that serves a loop's workflow and model."""
    sizes, kind = loop.sizes, loop.kind
    whole = max(int(sizes.before(rounds)) + sizes.width, sizes.first)
    if kind == "subsample":
        return Subsampled(whole)
    window = min(loop.workflow.width, rounds) if kind == "window" else int(kind == "replace")
    if window == 1 and not loop.keep_first:
        return Pool()
    if loop.model.has_statistics():
        return Running(window, not window and not (loop.accumulates and loop.reweights))
    length = loop.keep_first * sizes.first + window * sizes.width if window else whole
    return Stored(length, window, not window and not loop.accumulates)


def _check_fits(batch: Batch, length: int, statistics: bool) -> None:
    each = sum(x.size // len(x) for x in jax.tree.leaves(batch.examples))
    remedy = "Lower n or rounds, or use the workflow replace or a narrow window:WIDTH."
    if statistics:
        remedy += " A model that defines statistics(self, examples, weights) needs no store."
    store.check_fits(length * each, f"The workflow keeps {length:,} examples, and", remedy)
