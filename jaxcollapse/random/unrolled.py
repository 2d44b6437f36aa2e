"""A block's draws in the form that an accelerator can fuse into unrolled steps."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.xla.unrolled import GROUP, row_for_cells

from .streams import Draw, Streams

Group = Callable[[Array], list[Array]]


class UnrolledDraws(NamedTuple):
    """The numbers that ``Streams.block`` gives in blocks of ``span`` rounds.

    A single cell makes its own as it goes. Several read them from memory, where they are made once
    for all, and get them with cells on the first axis.
    """

    streams: Streams
    draws: tuple[Draw, ...]
    span: int
    cells: int

    def of_block(self, after: Array, length: int) -> Callable[[Array], list[list[Array]]]:
        sources = [self._reader(*each, after, length) for each in enumerate(self.draws)]

        def of_group(group: Array) -> list[list[Array]]:
            by_draw = [source(group) for source in sources]
            return [[values[i] for values in by_draw] for i in range(GROUP)]

        return of_group

    def _reader(self, site: int, draw: Draw, after: Array, length: int) -> Group:
        def read(rows: Array, k: Array) -> Array:
            return row_for_cells(rows, k, self.cells) if self.cells > 1 else rows[k]

        if draw.mix:  # It needs the whole span.
            rows = self.streams.block(draw, site, after - after % self.span, self.span)
            first = after % self.span if length < self.span else 0
            return lambda g: [read(rows, first + GROUP * g + i) for i in range(GROUP)]
        if self.cells == 1:
            return lambda g: list(self.streams.group(draw, site, after // GROUP + g))
        groups = after // GROUP + jnp.arange(length // GROUP, dtype=np.int32)
        made = self.streams.group(draw, site, groups.reshape(-1, *[1] * len(draw.shape), 1))
        return lambda g: [read(rows, g) for rows in made]
