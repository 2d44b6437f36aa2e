"""A user's data set as the natural law."""

from typing import Any

import jax

from jaxcollapse import checks
from jaxcollapse.parts import Part
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng

from . import store


class DataSet(Part):
    """Rows that are drawn with replacement."""

    rows: Any

    def __str__(self) -> str:
        return f"data set of {store.rows(self.rows):,} rows"

    def __call__(self, n: int, rng: Rng) -> Any:
        return store.read(self.rows, alias.below(rng.bits(n), store.rows(self.rows)))


def parse(value: Any, name: str = "natural") -> Any:
    """None, a function ``(n, rng)``, or a ``DataSet``. A list counts as one array."""
    if value is None or callable(value):
        return value
    rows = jax.tree.map(
        lambda x: checks.array(name, x), value, is_leaf=lambda x: isinstance(x, list)
    )
    shapes = [x.shape for x in jax.tree.leaves(rows)]
    if len(lengths := {shape[:1] for shape in shapes}) != 1 or lengths & {(), (0,)}:
        raise ValueError(
            f"{name} must be a function (n, rng), an array of rows, or a tuple or dict of arrays "
            f"with as many rows each; got the shapes {checks.show(shapes)}."
        )
    return DataSet(rows)
