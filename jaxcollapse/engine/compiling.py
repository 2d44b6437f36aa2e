"""From a kernel to machine code, which is kept in memory and on disk."""

from dataclasses import dataclass, fields
from functools import cache, lru_cache, partial
from typing import Any

import jax

from jaxcollapse import source
from jaxcollapse.xla import compiler, cost, disk_cache

from . import fingerprint
from .kernel import Kernel, Sides
from .structure import Arguments, is_builtin


@dataclass
class Compiled:
    """A kernel on one device.

    Attributes:
        rounds_per_call: How many rounds of one tile make a short call; 0 until that is timed.
    """

    run: Any
    rounds_per_call: float = 0

    @property
    def buffers(self) -> tuple[Any, Any]:
        """The shapes and types of what a call overwrites: the carries and the reports."""
        return self.run.args_info[0][2:]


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
    _, carry = kernel.program(_abstract(shapes))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(carry))


def trace(kernel: Kernel, device: Any, shapes: tuple) -> jax.stages.Traced:
    """The kernel's program for a device. Its carries are a flat list, which can be stored."""
    arguments = _abstract(shapes)
    program, carries = kernel.program(arguments)
    leaves, layout = jax.tree.flatten(carries)

    def run(arguments: Sides, call: jax.Array, leaves: list, reports: Any) -> tuple[list, Any]:
        carries, reports = program(arguments, call, jax.tree.unflatten(layout, leaves), reports)
        return jax.tree.leaves(carries), reports

    sharding = jax.sharding.make_single_device_sharding(device)
    # Without its unused arguments, a program's text would not say which ones it reads.
    jitted = jax.jit(run, in_shardings=sharding, donate_argnums=(2, 3), keep_unused=True)
    return jitted.trace(arguments, kernel.call, leaves, kernel.reports)


@lru_cache(maxsize=64)
def compile_for(kernel: Kernel, device: Any, shapes: tuple) -> Compiled:
    """This package's own code is found on disk untraced; a user's, by the program that it gives."""
    traced = cache(partial(trace, kernel, device, shapes))
    lowered = cache(lambda: traced().lower())
    narrow = kernel.seeds <= 32 and any(side.spec.batching != "vmap" for side in kernel.traces)

    def build() -> jax.stages.Compiled:
        return compiler.build(lowered(), device.platform, narrow)

    if all(map(is_builtin, kernel.structures)) and (edition := source.edition()):
        code: Any = edition, [getattr(kernel, f.name) for f in fields(kernel) if f.compare]
    elif cost.of(traced().jaxpr).calls_host:  # Python's functions cannot be stored.
        return Compiled(build())
    else:  # The text leaves out large constants.
        code = lowered().as_text(), fingerprint.roughly(traced().jaxpr), traced().out_info
    key = repr((code, shapes, narrow, compiler.OPTIONS[device.platform]))
    return Compiled(disk_cache.compiled(key, device, build))
