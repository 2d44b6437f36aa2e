"""Whether a sweep that names no device runs on the host's accelerators or on its cores.

An accelerator compiles for longer, and each iteration of a loop takes it a fixed time however few
runs there are. It pays only once the cores would need longer than that.
"""

import math
from collections.abc import Sequence

from jaxcollapse.xla import hardware
from jaxcollapse.xla.hardware import Hardware

from .needs import Needs, round_cost
from .request import Request
from .tiling import unrolled_rounds

_NUMBERS_PER_SECOND = 5e10  # What a CPU core computes of a step's numbers.
_NUMBERS_PER_WORD = 50
_SECONDS_PER_ITERATION = 5e-5
_SECONDS_TO_START = 1.0

Groups = Sequence[tuple[int, Sequence[Needs]]]
"""For each kind of cell in a sweep, how many there are, and what their processes need."""


def choose(request: Request, groups: Groups) -> tuple[Hardware, int]:
    """The hardware; and if that is an accelerator, up to how many seeds it would not have been."""
    given = hardware.describe(request.devices)
    free = not (given.platform.is_cpu or request.device_named or request.hosts > 1)
    if not (cpu := hardware.host_cpu() if free else None):
        return given, 0
    seeds = break_even(int(request.record[-1]) + 1, groups, len(cpu.workers))
    return (cpu, 0) if len(request.seeds) <= seeds else (given, int(seeds))


def break_even(rounds: int, groups: Groups, cores: int) -> float:
    """How many seeds the cores play while an accelerator pays its fixed costs."""
    numbers = iterations = 0.0
    for cells, sides in groups:
        for needs in sides:
            step = round_cost(needs).step
            if step.calls_host or not needs.shortcut.suits_accelerator:
                return math.inf
            numbers += cells * step.numbers + _NUMBERS_PER_WORD * needs.found.spec.words_per_round
            iterations += 1 / unrolled_rounds(needs, cells)
    seconds = _SECONDS_TO_START + rounds * iterations * _SECONDS_PER_ITERATION
    return seconds * _NUMBERS_PER_SECOND * cores / (rounds * max(numbers, 1))
