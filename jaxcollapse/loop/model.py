"""What a model tells the retraining loop."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.parts import Named, Part, settings
from jaxcollapse.process import Guide, Metric, Shortcut
from jaxcollapse.random.rng import Rng

from .workflows import blend

if TYPE_CHECKING:
    from .retraining import Retraining


class Described(Named, overridable=True):
    """A part that results label by its class, and the fields that are not at their defaults."""

    def __str__(self) -> str:
        def show(value: Any) -> str:
            named = getattr(value, "__name__", None)
            return str(value) if isinstance(value, Part) else named or checks.show(value)

        fields = self.__dataclass_fields__
        shown = ", ".join(
            f"{name}={show(value)}"
            for name, value in settings(self).items()
            if checks.show(value) != checks.show(fields[name].default)
        )
        return f"{type(self).__name__}({shown})" if shown else type(self).__name__


class Model(Described, overridable=True):
    """A family of laws with a way to fit one, for ``jc.Retraining``.

    Subclass it, declare fields as annotated attributes, and write ``sample``, ``fit`` and
    ``observe`` in ``jax.numpy``. Parameters are any pytree of arrays. So are examples, with a row
    for each along the first axis. A supervised model writes ``label`` in place of ``sample``, and
    its examples are pairs ``(x, y)``. The other methods are optional; those that take the prepared
    ``loop`` run on the host.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> class Mean(jc.Model):
        ...     sigma: float = 1.0
        ...     def truth(self):
        ...         return 0.0
        ...     def sample(self, params, n, rng):
        ...         return params + self.sigma * rng.normal(n)
        ...     def fit(self, examples, weights, previous, rng):
        ...         return weights @ examples
        ...     def observe(self, params):
        ...         return {"mse": params**2}
        >>> float(Mean().fit(np.array([1.0, 3.0]), np.array([0.75, 0.25]), None, None))
        1.5
    """

    def truth(self) -> Any:
        """The natural law, as parameters. Not needed if the loop is given ``natural``."""
        raise _missing(self, "truth(self), unless Retraining is given natural=")

    def sample(self, params: Any, n: int, rng: Rng) -> Any:
        """``n`` independent examples."""
        raise _missing(self, "sample(self, params, n, rng), or label(self, params, x, rng)")

    def label(self, params: Any, x: Any, rng: Rng) -> Any:
        """For a supervised model: an independent label for each row of ``x``."""
        raise _missing(self, "label(self, params, x, rng)")

    def covariates(self, n: int, rng: Rng) -> Any:
        """For a supervised model with a ``truth``: ``n`` natural ``x``."""
        raise _missing(self, "covariates(self, n, rng), unless Retraining is given natural=")

    def is_supervised(self) -> bool:
        """Whether synthetic examples come from ``label``: by default, if the class has one."""
        return _owner(self, "label") is not Model

    def fixed_design(self) -> bool:
        """For a supervised model: whether every round reuses round 1's ``x``."""
        return False

    def fit(self, examples: Any, weights: Array, previous: Any, rng: Rng) -> Any:
        """The parameters that fit the examples.

        The ``weights`` sum to 1, and are 0 for examples that are filtered out or not drawn yet.
        ``previous`` is the last fit, and ``None`` in round 1.
        """
        return self.estimate(self.statistics(examples, weights), previous, rng)

    def statistics(self, examples: Any, weights: Array) -> Any:
        """Sufficient statistics, as weighted averages. With ``estimate``, they spare the store."""
        raise _missing(self, "fit(self, examples, weights, previous, rng)")

    def has_statistics(self) -> bool:
        """Whether it declares sufficient statistics, and no subclass has changed ``fit`` since."""
        declared = [_owner(self, method) for method in ("statistics", "estimate")]
        fitting = _owner(self, "fit")
        return declared[0] is not Model and any(issubclass(kind, fitting) for kind in declared)

    def estimate(self, statistics: Any, previous: Any, rng: Rng) -> Any:
        """``fit``, from the sufficient statistics. By default they are the parameters."""
        return statistics

    def merge(self, old: Any, new: Any, share: Array) -> Any:
        """The statistics of two sets of examples together, where ``new`` has that share of weight.

        The default is right for averages. Centred moments, say, need their own rule.
        """
        return blend(old, new, share)

    def observe(self, params: Any) -> Mapping[str, Array]:
        """The metrics of a fit, the main one first."""
        raise _missing(self, "observe(self, params)")

    def prepare(self, loop: "Retraining") -> Self:
        """A copy with its derived fields filled in. It may refuse the loop's settings."""
        return self

    def describe(self, loop: "Retraining") -> Mapping[str, Metric]:
        """Labels, limits and tails of the metrics, as for ``Process.describe``."""
        return {}

    def exact(self, loop: "Retraining", t: np.ndarray) -> Mapping[str, np.ndarray]:
        """Expected metrics at the sorted rounds ``t``; ask ``loop.only`` and ``loop.kind`` first.

        A subclass that changes what the model does inherits no exact values and no guides.
        """
        return {}

    def guides(self, loop: "Retraining", t: np.ndarray) -> Mapping[str, Guide]:
        """Limits and bounds at the rounds ``t``, by the name that they take in the result."""
        return {}

    def shortcut(self, loop: "Retraining") -> "DirectRounds | None":
        """Rounds that are cheaper than the loop's own, if there are any for its settings."""
        return None

    def needs_float64(self, loop: "Retraining", rounds: int) -> bool:
        """Whether float32's rounding would show in the metrics. This ``loop`` is not prepared."""
        return False


class DirectRounds(Part, overridable=True):
    """A model's rounds in another form, equal to the loop's own in distribution.

    Most draw a round's sufficient statistics from their known law, and no example at all. The
    *fit* that they pass along is any pytree.
    """

    def first(self, loop: "Retraining", rng: Rng) -> Any:
        """The fit after round 1."""
        raise NotImplementedError

    def update(self, loop: "Retraining", fit: Any, gain: Array, rng: Rng) -> Any:
        """The fit after a later round, whose examples get the share ``gain`` of the weight."""
        raise NotImplementedError

    def params(self, loop: "Retraining", fit: Any) -> Any:
        """The fit as the model's parameters."""
        raise NotImplementedError

    def observe(self, loop: "Retraining", fit: Any) -> Mapping[str, Array]:
        return loop.model.observe(self.params(loop, fit))

    def shortcut(self, loop: "Retraining") -> Shortcut:
        """How a whole tile gets through many such rounds."""
        return Shortcut()

    def for_traced_n(self, loop: "Retraining") -> Self | None:
        """The same rounds for a kernel that takes ``n`` as an argument; None if it sets a shape."""
        return None


def _owner(model: Model, method: str) -> type:
    """The class from which a model has a method."""
    return next(kind for kind in type(model).__mro__ if method in vars(kind))


def _missing(model: Model, what: str) -> Exception:
    return NotImplementedError(f"{type(model).__name__} must define {what}.")
