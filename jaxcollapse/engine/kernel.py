"""The one compiled program: advance tiles through some rounds, and report the recorded ones."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.process import Switch
from jaxcollapse.random.streams import Streams
from jaxcollapse.tile import Tile
from jaxcollapse.xla import compiler, cost
from jaxcollapse.xla.fusion import cond_in_place
from jaxcollapse.xla.hardware import Platform

from .event_histogram import EventHistogram
from .reduction import SUMMARY_SIZE, Used, difference, summarise, summarise_two
from .structure import Arguments, join
from .trace import TraceInfo

_OUTPUT_VALUES = 2**20
_MAX_REPORTS = 512
_FUSED_OPERATIONS = 6  # A metric that takes more for each value is stored before it is reduced.
_FEW_SEEDS, _FEW_RUNS = 2048, 2**16  # In such a tile an event histogram would not repay compiling.


class KernelCall(NamedTuple):
    """The work of one call, packed into a single array to keep calls cheap.

    ``runs`` seeds from ``first_seed`` on, which share their high 32 bits, go through the kernel a
    tile at a time, and are reported in the rounds of ``record``. Each tile starts if ``after`` is
    negative, and else goes on from the carry, which holds one tile after that round.
    """

    key: int
    first_seed: int
    runs: int
    after: int
    record: np.ndarray

    def pack(self, capacity: int) -> np.ndarray:
        packed = np.zeros(7 + capacity, np.uint32)
        halves = (*divmod(self.key, 2**32)[::-1], *divmod(self.first_seed, 2**32)[::-1])
        packed[:7] = *halves, self.runs, self.after % 2**32, len(self.record)
        packed[7 : 7 + len(self.record)] = self.record
        return packed


Sides = tuple[Arguments, ...]
"""The arguments of one process, or of the two that are compared."""


@dataclass(frozen=True)
class Kernel:
    """Everything that is compiled in. Equal kernels are compiled once for each device.

    With two structures, both play the same seeds, and it reports the first minus the second.
    """

    structures: tuple[Hashable, ...]
    fingerprint: bytes
    cells: int
    seeds: int
    platform: Platform
    reduce: bool
    traces: tuple[TraceInfo, ...] = field(compare=False)

    @cached_property
    def pairs(self) -> dict[str, str]:
        """The metrics that it reports, each with the last side's name for it."""
        a, b = self.traces[0].metrics, self.traces[-1].metrics
        mains = next(iter(a)), next(iter(b))
        names = {name: name for name in a if name in b}
        if mains[0] not in b and mains[1] not in a:
            names = dict([mains]) | names
        return {name: other for name, other in names.items() if a[name].shape == b[other].shape}

    @cached_property
    def metrics(self) -> dict[str, jax.ShapeDtypeStruct]:
        return {name: self.traces[0].metrics[name] for name in self.pairs}

    @cached_property
    def faults(self) -> dict[str, jax.ShapeDtypeStruct]:
        return {message: like for side in self.traces for message, like in side.faults.items()}

    @cached_property
    def columns(self) -> int:
        """How many numbers a run gives in a recorded round."""
        return sum(metric.size for metric in self.metrics.values())

    @cached_property
    def capacity(self) -> int:
        """How many reports, over tiles and recorded rounds, one call can return."""
        values = self.cells * self.columns * (SUMMARY_SIZE if self.reduce else self.seeds)
        return max(1, min(_MAX_REPORTS, _OUTPUT_VALUES // values))

    @property
    def call(self) -> jax.ShapeDtypeStruct:
        """The shape of a packed ``KernelCall``."""
        return jax.ShapeDtypeStruct((7 + self.capacity,), np.uint32)

    @property
    def reports(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The shape and type of the array that holds each metric's reports."""

        def like(metric: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            last = SUMMARY_SIZE if self.reduce else self.seeds
            dtype = jnp.result_type(float) if self.reduce or self.traces[1:] else metric.dtype
            return jax.ShapeDtypeStruct((self.capacity, self.cells, *metric.shape, last), dtype)

        return jax.tree.map(like, self.metrics | self.faults)

    def program(self, arguments: Sides) -> tuple[Callable[..., Any], Any]:
        """``run(arguments, call, carries, reports)``, and the shapes and types of the carries.

        It overwrites and returns the last two, so that a call need not allocate them.
        """
        # Jitted, so that the one trace serves both.
        start = jax.jit(lambda *tile: [side.start() for side in self._sides(*tile)], inline=True)
        with compiler.tracing_for(self.platform.name):
            carries = start.eval_shape(arguments, self.call, jax.ShapeDtypeStruct((), np.int32))
        return partial(self._run, start), carries

    def _run(
        self, start: Callable, arguments: Sides, call: Array, carries: Any, reports: Any
    ) -> tuple[Any, Any]:
        """The last tile's carries, and each metric's reports by tile, then by recorded round."""
        runs, after, count = call[4:7].astype(np.int32)
        record = call[7:].astype(np.int32)
        histogram = EventHistogram.build(after, record, count)

        def one_tile(i: Array, loop: tuple[Any, Any]) -> tuple[Any, Any]:
            carries, reports = loop
            sides = self._sides(arguments, call, i)
            carries = cond_in_place(after < 0, lambda _: start(arguments, call, i), carries)
            used = Used.first(runs - i * self.seeds, self.seeds)

            def store(j: Array, report: Any, reports: Any) -> Any:
                return jax.tree.map(lambda a, b: a.at[i * count + j].set(b), reports, report)

            def play_to(j: Array, loop: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
                t, carries, reports = loop
                carries = [side.advance(c, t, record[j]) for side, c in zip(sides, carries)]
                report = self._report(sides, carries, record[j], used)
                return record[j], carries, store(j, report, reports)

            if not (switch := self._switch(sides, carries)):
                return lax.fori_loop(0, count, play_to, (after, carries, reports))[1:]

            def from_counts(j: Array, switched: Array, reports: Any) -> Any:
                values = sides[0].observe_both(switch.states, record[j])
                report = {k: summarise_two(x, switched, used.runs) for k, x in values.items()}
                return store(j, report, reports)

            skipped = jnp.where(switch.holds, histogram.covered, 0)
            _, carries, reports = lax.fori_loop(skipped, count, play_to, (after, carries, reports))
            rounds = sides[0].shortcut.switch(carries[0], sides[0].tile).round
            fill = partial(histogram.fold, rounds, used, self.capacity, from_counts)
            return carries, cond_in_place(skipped > 0, fill, reports)

        with compiler.tracing_for(self.platform.name):
            return lax.fori_loop(np.int32(0), -(-runs // self.seeds), one_tile, (carries, reports))

    def _sides(self, arguments: Sides, call: Array, index: Array) -> list["_Side"]:
        """Each process on one of a call's tiles."""
        low = call[2] + jnp.uint32(index * self.seeds) + jnp.arange(self.seeds, dtype=np.uint32)
        streams = Streams((call[0], call[1]), low, call[3])

        def side(structure: Hashable, arguments: Arguments, found: TraceInfo) -> _Side:
            def cell(batched: list[Array]) -> Any:
                return join(structure, arguments._replace(batched=batched))[0]

            process, shortcut, metric_set = join(structure, arguments)
            tile = Tile(
                process, streams, self.cells, self.platform, found.spec, arguments.batched, cell
            )
            return _Side(tile, shortcut, metric_set)

        return list(map(side, self.structures, arguments, self.traces))

    def _switch(self, sides: list["_Side"], carries: Any) -> Switch | None:
        """Not on an accelerator, whose threads would all add to the same few counts."""
        small = self.seeds <= _FEW_SEEDS and self.cells * self.seeds <= _FEW_RUNS
        suits = self.reduce and len(sides) == 1 and self.platform.is_cpu and not small
        return sides[0].shortcut.switch(carries[0], sides[0].tile) if suits else None

    @jax.named_scope("report")
    def _report(self, sides: list["_Side"], carries: Any, t: Array, used: Used) -> dict[str, Array]:
        @jax.jit  # Traced once, though a summary asks for it several times.
        def values() -> dict[str, Array]:
            a, *rival = (side.observe(carry, t) for side, carry in zip(sides, carries))
            return self._difference(a, *rival) if rival else a

        if not self.reduce:
            return values()
        # Within a summary's pass, much more than a square would stop a CPU from vectorising.
        numbers = cost.of(values.trace().jaxpr).numbers / (self.cells * self.seeds * self.columns)
        if self.platform.is_cpu and numbers > _FUSED_OPERATIONS:
            stored = lax.optimization_barrier(values())
            return summarise(lambda: stored, used)
        return summarise(values, used)

    def _difference(self, a: dict[str, Array], b: dict[str, Array]) -> dict[str, Array]:
        def minus(x: Array, y: Array) -> Array:
            # XLA fuses a product into the subtraction, so equal products could differ.
            return jnp.where((x == y) & jnp.isfinite(x), 0, difference(x, y))

        faults = {k: jnp.logical_or(a.get(k, False), b.get(k, False)) for k in self.faults}
        return faults | {k: minus(a[k], b[v]) for k, v in self.pairs.items()}


class _Side(NamedTuple):
    tile: Tile
    shortcut: Any
    metric_set: Any

    @jax.named_scope("start")
    def start(self) -> Any:
        return self.shortcut.start(self.tile)

    @jax.named_scope("advance")
    def advance(self, carry: Any, t0: Array, t1: Array) -> Any:
        t0 = jnp.maximum(t0, self.tile.process.first_round)
        return self.shortcut.advance(carry, t0, t1, self.tile)

    def observe(self, carry: Any, t: Array) -> dict[str, Array]:
        return self._read(self.tile, self.shortcut.states(carry, t, self.tile), t)

    def observe_both(self, states: tuple[Any, Any], t: Array) -> dict[str, Array]:
        """The metrics of two states that all runs share, along the last axis."""
        both = jax.tree.map(lambda *x: jnp.stack(x, -1)[None].repeat(self.tile.cells, 0), *states)
        return self._read(self.tile.select(jnp.arange(2)), both, t)

    def _read(self, tile: Tile, states: Any, t: Array) -> dict[str, Array]:
        def one_run(process: Any, state: Any, _: Any) -> dict[str, Array]:
            return self.metric_set.observe(process, state, t.astype(float)) | process.faults(state)

        return tile.map_runs(one_run, states, [])
