"""Contamination that changes over time. Any function of ``(t, alpha)`` serves as well."""

from typing import Any

from jaxcollapse import checks
from jaxcollapse.parts import REQUIRED, Named, parse_named

__all__ = ["Constant", "Onset", "Ramp"]


class Ramp(Named):
    """Contamination that rises evenly from 0 in round 1 to ``alpha`` over ``duration`` rounds.

    ``alpha_t = alpha min(1, (t - 1) / duration)``. Its name is ``"ramp:DURATION"``.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> jc.schedules.Ramp(2)(np.arange(1, 5), alpha=0.8).tolist()
        [0.0, 0.4, 0.8, 0.8]
    """

    name = "ramp"
    duration: float = REQUIRED

    def check(self) -> None:
        checks.number("duration", self.duration, 1)

    def __call__(self, t: Any, alpha: Any) -> Any:
        return alpha * ((t - 1) / self.duration).clip(max=1)


class Onset(Named):
    """No contamination before round ``onset``, and ``alpha`` from then on.

    Its name is ``"onset:ROUND"``.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> jc.schedules.Onset(3)(np.arange(1, 5), alpha=0.8).tolist()
        [0.0, 0.0, 0.8, 0.8]
    """

    name = "onset"
    onset: float = REQUIRED

    def check(self) -> None:
        checks.number("onset", self.onset, 1)

    def __call__(self, t: Any, alpha: Any) -> Any:
        return alpha * (t >= self.onset)


class Constant(Named):
    """``alpha`` in every round: the same as no schedule, but with a name for a sweep's axis.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> jc.schedules.Constant()(np.arange(1, 4), alpha=0.8).tolist()
        [0.8, 0.8, 0.8]
    """

    name = "constant"

    def __call__(self, t: Any, alpha: Any) -> Any:
        return alpha + 0 * t


def parse(value: Any) -> Any:
    if value is None or callable(value):
        return value
    return parse_named("schedule", value, {k.name: k for k in (Constant, Ramp, Onset)})
