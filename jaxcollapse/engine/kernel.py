"""The one compiled program: advance tiles through some rounds, and report at each stop."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.process import Switch
from jaxcollapse.random.streams import Streams
from jaxcollapse.tile import Tile
from jaxcollapse.xla.fusion import cond_in_place

from .event_histogram import EventHistogram
from .reduction import Used, summarise, summarise_two
from .structure import Arguments, join
from .trace import TraceInfo

COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Each core has its own tile, so threads inside an operation only get in the way.
    "xla_cpu_multi_thread_eigen": False,
    # Code motion would lift the work out of cond_in_place, and adds many tiny kernels to compile.
    # Hoisting takes a loop around other loops for a small one, and compiles it to slower code.
    "xla_disable_hlo_passes": (
        "cpu-parallel-task-assigner,while-loop-invariant-code-motion,small-while-loop-hoisting"
    ),
    # Miscompiles a product followed by a sum in jaxlib 0.10.2: jax-ml/jax#39103.
    "xla_cpu_experimental_ynn_fusion_type": "",
}

_REPORT_VALUES = 2**18
_MAX_SLOTS = 1024
_FEW_SEEDS = 512  # For these, a census would not repay its compiling.


class KernelCall(NamedTuple):
    """The work of one call, packed into a single array to keep calls cheap.

    ``runs`` seeds from ``first_seed`` on, which share their high 32 bits, go through the kernel a
    tile at a time. Each starts if ``after`` is negative, and else goes on from the carry, which
    holds one tile after that round.
    """

    key: int
    first_seed: int
    runs: int
    after: int
    stops: np.ndarray

    def pack(self, slots: int) -> np.ndarray:
        packed = np.zeros(7 + slots, np.uint32)
        halves = (*divmod(self.key, 2**32)[::-1], *divmod(self.first_seed, 2**32)[::-1])
        packed[:7] = *halves, self.runs, self.after % 2**32, len(self.stops)
        packed[7 : 7 + len(self.stops)] = self.stops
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
    scale: int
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
        """How many numbers a run gives at a stop."""
        return sum(metric.size for metric in self.metrics.values())

    @cached_property
    def slots(self) -> int:
        """How many reports, over tiles and stops, one call can return."""
        values = self.cells * self.columns * (5 if self.reduce else self.seeds)
        return max(1, min(_MAX_SLOTS, _REPORT_VALUES // values))

    def run(self, arguments: Sides, piece: Array, carries: Any) -> tuple[Any, Any]:
        """The last tile's carries, and for each metric the reports by tile, then by stop."""
        runs, after, count = piece[4:7].astype(np.int32)
        stops = piece[7:].astype(np.int32)
        census = EventHistogram.build(after, stops, count)

        def one_tile(i: Array, loop: tuple[Any, Any]) -> tuple[Any, Any]:
            carries, reports = loop
            sides = self._sides(arguments, piece, i)
            carries = cond_in_place(after < 0, lambda _: [side.start() for side in sides], carries)
            used = Used.first(runs - i * self.seeds, self.seeds)

            def store(j: Array, report: Any, reports: Any) -> Any:
                return jax.tree.map(lambda a, b: a.at[i * count + j].set(b), reports, report)

            def one_stop(j: Array, loop: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
                t, carries, reports = loop
                carries = [side.advance(c, t, stops[j]) for side, c in zip(sides, carries)]
                report = self._report(sides, carries, stops[j], used)
                return stops[j], carries, store(j, report, reports)

            if not (switch := self._switch(sides, carries)):
                return lax.fori_loop(0, count, one_stop, (after, carries, reports))[1:]

            def counted_stop(j: Array, switched: Array, reports: Any) -> Any:
                values = sides[0].observe_both(switch.states, stops[j])
                report = {k: summarise_two(x, switched, used.runs) for k, x in values.items()}
                return store(j, report, reports)

            skipped = jnp.where(switch.holds, census.stops, 0)
            _, carries, reports = lax.fori_loop(skipped, count, one_stop, (after, carries, reports))
            rounds = sides[0].shortcut.switch(carries[0], sides[0].tile).round
            fill = partial(census.fold, rounds, used, self.slots, counted_stop)
            return carries, cond_in_place(skipped > 0, fill, reports)

        last = 5 if self.reduce else self.seeds
        reports = {
            name: jnp.zeros((self.slots, self.cells, *metric.shape, last), float)
            for name, metric in (self.metrics | self.faults).items()
        }
        return lax.fori_loop(0, -(-runs // self.seeds), one_tile, (carries, reports))

    def empty_carry(self, arguments: Sides) -> Any:
        """The shapes and types of the carries."""

        def start(arguments: Sides) -> Any:
            sides = self._sides(arguments, jnp.zeros(4, np.uint32), jnp.int32(0))
            return [side.start() for side in sides]

        return jax.eval_shape(start, arguments)

    def _sides(self, arguments: Sides, piece: Array, index: Array) -> list["_Side"]:
        """Each process on one of a piece's tiles."""
        low = piece[2] + jnp.uint32(index * self.seeds) + jnp.arange(self.seeds, dtype=np.uint32)
        streams = Streams(piece[:2], low, piece[3])

        def side(structure: Hashable, arguments: Arguments, found: TraceInfo) -> _Side:
            def cell(own: list[Array]) -> Any:
                return join(structure, arguments._replace(own=own))[0]

            process, shortcut, metric_set = join(structure, arguments)
            own, spec = arguments.own, found.spec
            tile = Tile(process, streams, self.cells, self.scale, own, cell, spec)
            return _Side(tile, shortcut, metric_set)

        return list(map(side, self.structures, arguments, self.traces))

    def _switch(self, sides: list["_Side"], carries: Any) -> Switch | None:
        """Not on an accelerator, whose threads would all add to the same few counts."""
        suits = self.reduce and len(sides) == 1 and self.scale == 1 and self.seeds > _FEW_SEEDS
        return sides[0].shortcut.switch(carries[0], sides[0].tile) if suits else None

    def _report(self, sides: list["_Side"], carries: Any, t: Array, used: Used) -> dict[str, Array]:
        def values() -> dict[str, Array]:
            a, *rival = (side.observe(carry, t) for side, carry in zip(sides, carries))
            return self._difference(a, *rival) if rival else a

        if self.reduce:
            return summarise(values, used)
        return {name: x.astype(float) for name, x in values().items()}

    def _difference(self, a: dict[str, Array], b: dict[str, Array]) -> dict[str, Array]:
        def minus(x: Array, y: Array) -> Array:
            x, y = x.astype(float), y.astype(float)
            # XLA fuses a product into the subtraction, so equal products could differ.
            return jnp.where((x == y) & jnp.isfinite(x), 0, x - y)

        faults = {k: jnp.logical_or(a.get(k, False), b.get(k, False)) for k in self.faults}
        return faults | {k: minus(a[k], b[v]) for k, v in self.pairs.items()}


class _Side(NamedTuple):
    tile: Tile
    shortcut: Any
    metric_set: Any

    def start(self) -> Any:
        return self.shortcut.start(self.tile)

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


@dataclass
class Compiled:
    """``allowance`` is a safe number of rounds for a first piece, once that has been timed."""

    run: Any
    carry: Any
    allowance: float = 0


def shapes_of(arguments: Sides) -> tuple:
    """The arguments' shapes and types, as a key for a cache."""
    return tuple(
        tuple(tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in xs) for xs in side)
        for side in arguments
    )


def _abstract(shapes: tuple) -> Sides:
    return tuple(Arguments(*map(list, side)) for side in shapes)


@lru_cache(maxsize=64)
def carry_bytes(kernel: Kernel, shapes: tuple) -> int:
    carry = kernel.empty_carry(_abstract(shapes))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(carry))


@lru_cache(maxsize=64)
def compile_for(kernel: Kernel, device: Any, shapes: tuple) -> Compiled:
    arguments = _abstract(shapes)
    carry = kernel.empty_carry(arguments)
    piece = jax.ShapeDtypeStruct((7 + kernel.slots,), np.uint32)
    run = jax.jit(
        kernel.run,
        in_shardings=jax.sharding.make_single_device_sharding(device),
        donate_argnums=2,
        compiler_options=COMPILER_OPTIONS,
    )
    return Compiled(run.lower(arguments, piece, carry).compile(), carry)
