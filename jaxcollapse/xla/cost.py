"""A rough count of what traced code does, from which a plan picks its device and tile sizes."""

from typing import Any, NamedTuple

from jax.extend.core import jaxprs_in_params

from . import lapack

_CALLBACKS = {"pure_callback", "io_callback", "debug_callback", "debug_print"}
_UNFUSED = {"while", "scan", "cond", "sort", "custom_vmap_call", "random_bits"}


class Cost(NamedTuple):
    """For one run.

    Attributes:
        operations: How many the program has, which sets the time to compile it.
        numbers: How many they compute in all, which sets the time to run it.
        largest: The most that any one of them computes.
        primitives: Their names.
    """

    operations: int = 0
    numbers: int = 0
    largest: int = 0
    primitives: frozenset[str] = frozenset()

    @property
    def straight(self) -> bool:
        """Whether the code has no loop, branch or library call, so that all of it can be fused."""
        return not self.primitives & (_UNFUSED | _CALLBACKS | lapack.PRIMITIVES)

    @property
    def calls_host(self) -> bool:
        return bool(self.primitives & _CALLBACKS)


def of(jaxpr: Any) -> Cost:
    """A ``scan`` counts for all its iterations, and any other loop for one."""
    parts = [Cost()]
    for operation in jaxpr.eqns:
        inner = [of(x) for x in jaxprs_in_params(operation.params)]
        repeats = operation.params.get("length", 1) if inner else 1
        size = 0 if inner else sum(getattr(x.aval, "size", 0) for x in operation.outvars)
        parts.append(Cost(int(not inner), size, size, frozenset([operation.primitive.name])))
        parts += [x._replace(numbers=x.numbers * repeats) for x in inner]
    operations, numbers, largest, primitives = zip(*parts)
    return Cost(sum(operations), sum(numbers), max(largest), frozenset().union(*primitives))
