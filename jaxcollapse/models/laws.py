"""The true probabilities of a categorical model's symbols."""

from typing import Any

import numpy as np

from jaxcollapse import checks
from jaxcollapse.cache import by_contents
from jaxcollapse.parts import Named, parse_named
from jaxcollapse.random import alias

MAX_SYMBOLS = 2**18
_SUM_TOLERANCE = 1e-5  # Passes probabilities that were computed in float32.


class Uniform(Named):
    """Equally likely symbols."""

    name = "uniform"
    symbols: int = 1000

    def __str__(self) -> str:
        return self.name if self.symbols == Uniform.symbols else f"{self.name}:{self.symbols}"

    def check(self) -> None:
        checks.integer("symbols", self.symbols, 1, MAX_SYMBOLS)

    def weights(self) -> np.ndarray:
        return np.ones(self.symbols)


class Zipf(Uniform):
    """The k-th symbol has a probability in proportion to ``k ** -exponent``."""

    name = "zipf"
    exponent: float = 1.0

    def __str__(self) -> str:
        return super().__str__() if self.exponent == 1 else repr(self)

    def check(self) -> None:
        super().check()
        checks.number("exponent", self.exponent, 0)

    def weights(self) -> np.ndarray:
        return np.arange(1.0, self.symbols + 1) ** -self.exponent


def parse(value: Any) -> Uniform | np.ndarray:
    if isinstance(value, Uniform):
        return value
    if isinstance(value, str):
        return parse_named("probabilities", value, {"uniform": Uniform, "zipf": Zipf})
    given = checks.array("probabilities", value).astype(float)
    if given.ndim != 1 or not 1 <= given.size <= MAX_SYMBOLS:
        raise ValueError(
            f"probabilities must be a list of 1 to {MAX_SYMBOLS:,} numbers, uniform:SYMBOLS or "
            f"zipf:SYMBOLS; got {checks.show(value)}."
        )
    if given.min() < 0:
        raise ValueError(f"probabilities must not be negative, got {given.min():g}.")
    if abs(given.sum() - 1) > _SUM_TOLERANCE:
        raise ValueError(
            f"probabilities must sum to 1, got {given.sum():.9g}. Divide them by their sum."
        )
    return given


def normalised(law: Any) -> np.ndarray:
    """The probabilities, summing to 1 in float64."""
    weights = law.weights() if isinstance(law, Uniform) else law
    return weights / weights.sum()


@by_contents
def alias_table(probabilities: np.ndarray) -> np.ndarray:
    """Cached, since every cell of a sweep asks."""
    return alias.table(alias.padded(probabilities))


def check_symbols(rows: Any, symbols: int) -> None:
    """Refuse a data set whose rows the counts would drop."""
    listed = isinstance(rows, np.ndarray) and rows.ndim == 1
    if not listed or not np.isin(rows, np.arange(symbols)).all():
        raise ValueError(
            f"natural must be a list of symbols from 0 to {symbols - 1:,}, got {checks.show(rows)}."
        )
