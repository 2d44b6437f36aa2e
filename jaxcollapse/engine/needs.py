"""What one run asks of a tile, and which way of batching runs suits its code."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxcollapse.process import Shortcut
from jaxcollapse.runs import step_run
from jaxcollapse.xla import compiler, cost
from jaxcollapse.xla.cost import Cost
from jaxcollapse.xla.simd.algorithms import LARGEST_MATRIX

from .structure import Arguments, Split, join
from .trace import TraceInfo

_SHORTEST_ARRAY = 4  # Code with only shorter ones is scalar, and vmap leaves its seeds last.
_LONGEST_IN_LANES = 2**20  # Longer ones would take gigabytes in a tile wide enough for lanes.
_NEED_VMAP = {"custom_vmap_call", "get", "swap"}  # Its own rules, and mutable arrays.
_BLOCK_WORDS = 2**8  # Few, to leave the cache to the step's own arrays.


@dataclass(frozen=True)
class Needs:
    """For a process and its shortcut. Equal for equal code."""

    cell: Split = field(compare=False)
    found: TraceInfo = field(compare=False)
    shortcut: Shortcut = field(compare=False)
    code: tuple[Any, bytes]

    @property
    def state_bytes(self) -> int:
        """What a run keeps or reports, whichever is more."""
        kept = sum(x.size for x in jax.tree.leaves(self.found.spec.state))
        return 4 * max(kept, self.found.columns)

    @property
    def draw_bytes(self) -> int:
        """What a seed draws for a block of rounds."""
        return 4 * self.found.spec.block * self.found.spec.words_per_round

    @property
    def work_bytes(self) -> int:
        """The largest array that a run computes, unless its batching ignores that."""
        return 4 * self.found.cost.largest * (self.found.spec.batching != "vmap")

    def on_cpu(self) -> Self:
        """With the batching that ``ShapeSpec`` describes.

        A shortcut, and code with its own batching rule, were tuned to ``jax.vmap`` and keep it,
        unless it would hand LAPACK a batch of matrices: see ``xla.lapack``.
        """
        counted, spec = self.found.cost, self.found.spec
        tuned = type(self.shortcut) is not Shortcut or bool(counted.primitives & _NEED_VMAP)
        scalar = counted.largest < _SHORTEST_ARRAY and "random_bits" not in counted.primitives
        if not counted.lapack and (tuned or scalar):
            return self
        large = counted.products > 2 * counted.numbers or counted.largest > _LONGEST_IN_LANES
        if counted.lapack > (0 if large else LARGEST_MATRIX):
            spec = spec._replace(batching="turns")
        else:
            spec = spec._replace(batching="few" if large else "lanes")
        if not (tuned or any(draw.mix for draw in spec.step_draws)):
            spec = spec._replace(drawn_together=_BLOCK_WORDS)
        return replace(self, found=self.found._replace(spec=spec))


class RoundCost(NamedTuple):
    step: Cost
    observe: Cost


@lru_cache(maxsize=64)
def round_cost(needs: Needs) -> RoundCost:
    """Only accelerators need it, so it is traced for one."""
    spec = needs.found.spec

    def step(arguments: Arguments, state: Any, t: Any, draws: Any) -> Any:
        return step_run(join(needs.cell.structure, arguments)[0], state, t, draws, spec.state)

    def observe(arguments: Arguments, state: Any, t: Any, draws: Any) -> Any:
        process, _, metric_set = join(needs.cell.structure, arguments)
        return metric_set.observe(process, state, t.astype(float))

    draws = [jax.ShapeDtypeStruct(draw.shape, draw.dtype) for draw in spec.step_draws]
    inputs = needs.cell.arguments, spec.state, np.int32(2), draws
    with compiler.tracing_for("gpu"):
        return RoundCost(*(cost.of(jax.make_jaxpr(f)(*inputs).jaxpr) for f in (step, observe)))
