"""The one compiled program: advance tiles through some rounds, and report at each stop."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..fusion import when
from ..random.streams import Streams
from ..tile import Tile
from .moments import summarise
from .probe import Probe
from .structure import Arguments, join

COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Each core has its own tile, so threads inside an operation only get in the way.
    "xla_cpu_multi_thread_eigen": False,
    # Code motion would lift the work out of fusion.when, and adds many tiny kernels to compile.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,while-loop-invariant-code-motion",
    # Miscompiles a product followed by a sum in jaxlib 0.10.2: jax-ml/jax#39103.
    "xla_cpu_experimental_ynn_fusion_type": "",
}

_REPORT_VALUES = 2**16
_MAX_SLOTS = 1024


class Piece(NamedTuple):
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


@dataclass(frozen=True)
class Kernel:
    """Everything that is compiled in. Equal kernels are compiled once for each device."""

    structure: Hashable
    fingerprint: bytes
    cells: int
    seeds: int
    scale: int
    reduce: bool
    probe: Probe = field(compare=False)

    @property
    def slots(self) -> int:
        """How many reports, over tiles and stops, one call can return."""
        values = self.cells * self.probe.columns * (5 if self.reduce else self.seeds)
        return max(1, min(_MAX_SLOTS, _REPORT_VALUES // values))

    def run(self, arguments: Arguments, piece: Array, carry: Any) -> tuple[Any, Any]:
        """The last tile's carry, and for each metric the reports by tile, then by stop."""
        runs, after, count = piece[4:7].astype(np.int32)
        stops = piece[7:].astype(np.int32)

        def one_tile(i: Array, loop: tuple[Any, Any]) -> tuple[Any, Any]:
            carry, reports = loop
            tile, shortcut = self._tile(arguments, piece, i)
            carry = when(after < 0, lambda _: shortcut.start(tile), carry)

            def one_stop(j: Array, loop: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
                t, carry, reports = loop
                carry = shortcut.advance(carry, t, stops[j], tile)
                states = partial(shortcut.states, carry, stops[j], tile)
                report = self._report(arguments, tile, states, stops[j], runs - i * self.seeds)
                reports = jax.tree.map(lambda a, b: a.at[i * count + j].set(b), reports, report)
                return stops[j], carry, reports

            t = jnp.maximum(after, tile.process.first_round)
            return lax.fori_loop(0, count, one_stop, (t, carry, reports))[1:]

        last = 5 if self.reduce else self.seeds
        reports = {
            name: jnp.zeros((self.slots, self.cells, *metric.shape, last), float)
            for name, metric in (self.probe.metrics | self.probe.faults).items()
        }
        return lax.fori_loop(0, -(-runs // self.seeds), one_tile, (carry, reports))

    def empty_carry(self, arguments: Arguments) -> Any:
        """The shapes and types of the carry."""

        def start(arguments: Arguments) -> Any:
            tile, shortcut = self._tile(arguments, jnp.zeros(4, np.uint32), jnp.int32(0))
            return shortcut.start(tile)

        return jax.eval_shape(start, arguments)

    def _tile(self, arguments: Arguments, piece: Array, index: Array) -> tuple[Tile, Any]:
        """One of a piece's tiles, and its shortcut."""

        def cell(own: list[Array]) -> Any:
            return join(self.structure, arguments._replace(own=own))[0]

        low = piece[2] + jnp.uint32(index * self.seeds) + jnp.arange(self.seeds, dtype=np.uint32)
        streams = Streams(piece[:2], low, piece[3])
        process, shortcut, _ = join(self.structure, arguments)
        outline = self.probe.outline
        return Tile(
            process, streams, self.cells, self.scale, arguments.own, cell, outline
        ), shortcut

    def _report(
        self, arguments: Arguments, tile: Tile, states: Callable[[], Any], t: Array, runs: Array
    ) -> dict[str, Array]:
        readings = join(self.structure, arguments)[2]

        def observe(process: Any, state: Any, _: Any) -> dict[str, Array]:
            return readings.observe(process, state, t.astype(float)) | process.faults(state)

        def values() -> dict[str, Array]:
            return tile.map_runs(observe, states(), [])

        if self.reduce:
            return summarise(values, jnp.minimum(runs, self.seeds))
        return {name: x.astype(float) for name, x in values().items()}


@dataclass
class Compiled:
    """``allowance`` is a safe number of rounds for a first piece, once that has been timed."""

    run: Any
    carry: Any
    allowance: float = 0


def compiled(kernel: Kernel, device: Any, arguments: Arguments) -> Compiled:
    shapes = (tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in xs) for xs in arguments)
    return compile_for(kernel, device, *shapes)


@lru_cache(maxsize=64)
def compile_for(kernel: Kernel, device: Any, own: tuple, shared: tuple) -> Compiled:
    arguments = Arguments(list(own), list(shared))
    carry = kernel.empty_carry(arguments)
    piece = jax.ShapeDtypeStruct((7 + kernel.slots,), np.uint32)
    run = jax.jit(
        kernel.run,
        in_shardings=jax.sharding.make_single_device_sharding(device),
        donate_argnums=2,
        compiler_options=COMPILER_OPTIONS,
    )
    return Compiled(run.lower(arguments, piece, carry).compile(), carry)
