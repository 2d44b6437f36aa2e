"""Accumulators for a grid whose cells have not all played the same seeds."""

from typing import NamedTuple

import numpy as np

from .accumulator import Accumulator


class Block(NamedTuple):
    """Some cells, by their flat indices in a grid, and the seeds that they have all played."""

    cells: np.ndarray
    accumulator: Accumulator

    def only(self, cells: np.ndarray) -> "Block":
        """The block of some of its cells, in the order given."""
        if np.array_equal(cells, self.cells):
            return self
        order = np.argsort(self.cells)
        rows = order[np.searchsorted(self.cells, cells, sorter=order)]
        return Block(cells, self.accumulator.take(rows))


def add(blocks: list[Block], new: Block) -> list[Block]:
    """Blocks with no cell in common, after some of their cells, or others, have played more."""
    result, untouched = [], new.cells
    for block in blocks:
        shared = np.isin(block.cells, new.cells)
        if not shared.all():
            result.append(block.only(block.cells[~shared]))
        if len(cells := block.cells[shared]):
            result.append(Block(cells, block.only(cells).accumulator + new.only(cells).accumulator))
            untouched = np.setdiff1d(untouched, cells)
    return [*result, new.only(untouched)] if len(untouched) else result


def moved(blocks: list[Block], places: np.ndarray) -> list[Block]:
    """The same in a larger grid, in which the old cell ``i`` is at ``places[i]``."""
    return [Block(places[cells], accumulator) for cells, accumulator in blocks]
