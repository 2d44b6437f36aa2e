"""Contamination that changes over time. Any function of ``(t, alpha)`` serves as well."""

from typing import Any

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED, Named, parse_named

__all__ = ["Constant", "Onset", "Ramp"]


class Ramp(Named):
    """Contamination that rises evenly from 0 in round 1 to ``alpha`` over ``duration`` rounds."""

    name = "ramp"
    duration: float = REQUIRED

    def check(self) -> None:
        checks.number("duration", self.duration, 1)

    def __call__(self, t: Any, alpha: Any) -> Any:
        return alpha * ((t - 1) / self.duration).clip(max=1)


class Onset(Named):
    """No contamination before round ``onset``, and ``alpha`` from then on."""

    name = "onset"
    onset: float = REQUIRED

    def check(self) -> None:
        checks.number("onset", self.onset, 1)

    def __call__(self, t: Any, alpha: Any) -> Any:
        return alpha * (t >= self.onset)


class Constant(Named):
    """``alpha`` in every round: the same as no schedule."""

    name = "constant"


def parse(value: Any) -> Any:
    if value is None or callable(value) or isinstance(value, Constant):
        return value
    return parse_named("schedule", value, {k.name: k for k in (Constant, Ramp, Onset)})
