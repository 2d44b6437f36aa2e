"""Whether a sweep that names no device runs on the host's accelerators or on its cores."""

from collections.abc import Sequence

from jaxcollapse.xla import hardware
from jaxcollapse.xla.hardware import Hardware

from .request import Request
from .tiling import Needs, round_cost, unrolled_rounds

_NUMBERS_PER_SECOND = 5e10  # What a CPU core computes of a step's numbers.
_NUMBERS_PER_WORD = 50
_SECONDS_PER_ITERATION = 5e-5  # Of a loop on an accelerator, however few runs it holds.
_SECONDS_TO_START = 1.0  # An accelerator compiles for longer.


def choose(request: Request, groups: Sequence[tuple[int, Sequence[Needs]]]) -> Hardware:
    """``groups`` has the number of cells and the needs of each kind of cell in the sweep."""
    given = hardware.describe(request.devices)
    if given.platform.is_cpu or getattr(request, "device_named", True) or request.hosts > 1:
        return given
    cpu = hardware.host_cpu()
    return cpu if cpu and suits_cpu(request, groups, len(cpu.workers)) else given


def suits_cpu(request: Request, groups: Sequence[tuple[int, Sequence[Needs]]], cores: int) -> bool:
    """Whether the cores are likely to finish before an accelerator has paid its fixed costs."""
    numbers = iterations = 0.0
    for cells, sides in groups:
        for needs in sides:
            step = round_cost(needs).step
            if step.calls_host or not needs.shortcut.suits_accelerator:
                return True
            numbers += cells * step.numbers + _NUMBERS_PER_WORD * needs.found.spec.words_per_round
            iterations += 1 / unrolled_rounds(needs, cells)
    rounds = int(request.record[-1]) + 1
    on_cpu = rounds * len(request.seeds) * numbers / (_NUMBERS_PER_SECOND * cores)
    return on_cpu < _SECONDS_TO_START + rounds * iterations * _SECONDS_PER_ITERATION
