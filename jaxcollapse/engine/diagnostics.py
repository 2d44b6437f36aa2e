"""The usual mistakes in a user's process, as errors that point at the code."""

import inspect
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse import checks
from jaxcollapse.random.rng import Rng
from jaxcollapse.tile import ShapeSpec

from .first_passage import unwrapped
from .structure import Arguments, Split, join

_LIBRARIES = tuple(str(Path(file).parent) for file in (jax.__file__, np.__file__, checks.__file__))
UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


def _innermost(frames: Iterable[tuple[str, str, int | None]]) -> str:
    """The first of some (function, file, line) that is the user's own."""
    others = [frame for frame in frames if not frame[1].startswith(_LIBRARIES)]
    others = [frame for frame in others if "contextlib" not in frame[1]]
    own = [frame for frame in others if "site-packages" not in frame[1]] or others
    return "{} ({}, line {})".format(*own[0]) if own else "The process"


def _raised_at(error: Exception) -> str:
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return _innermost((frame.name, frame.filename, frame.lineno) for frame in frames)


def _name(process: Any) -> str:
    return type(unwrapped(process)).__name__


def _defined_at(process: Any, method: str) -> str:
    code = getattr(inspect.unwrap(getattr(unwrapped(process), method)), "__code__", None)
    return f" See {code.co_filename}, line {code.co_firstlineno}." if code else ""


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (TypeError, IndexError) as error:
        if not isinstance(error, UNTRACEABLE) and "scalar index" not in str(error):
            raise
        raise TypeError(
            f"{_raised_at(error)} uses a traced value as a plain number. The state, t, draws and "
            "float fields are traced: use jax.numpy in place of numpy and math, and jnp.where in "
            "place of `if` or a mask. Annotate a field as int if it sets a shape or a range."
        ) from error


@contextmanager
def located(process: Any, method: str) -> Iterator[None]:
    """Add a method's place to the engine's complaints about what it returned."""
    try:
        yield
    except TypeError as error:
        if not str(error).startswith(f"{_name(process)}.{method} "):
            raise
        raise TypeError(f"{error}{_defined_at(process, method)}") from None


def arrays(process: Any, method: str, state: Any) -> Any:
    try:
        return jax.tree.map(jnp.asarray, state)
    except (TypeError, ValueError):
        raise TypeError(
            f"{_name(process)}.{method} must return numbers and arrays, alone or in "
            f"tuples, NamedTuples and dicts; got {checks.show(state)}."
            f"{_defined_at(process, method)}"
        ) from None


def check_same_layout(process: Any, first: Any, second: Any) -> None:
    name = _name(process)
    before, after = (jax.tree.map(lambda x: list(x.shape), state) for state in (first, second))
    if repr(before) != repr(after):
        raise TypeError(
            f"{name}.step must return a state with the structure and shapes that {name}.start "
            f"gives. start has shapes {before} and step has {after}. Allocate the full size in "
            f"start, and fill it in with .at[].set.{_defined_at(process, 'step')}"
        )


def check_keys(cell: Split, spec: ShapeSpec) -> None:
    """Refuse draws from ``jax.random`` that would repeat: a key used twice, or a constant one."""

    def two_rounds(draws: list[list[Array]], arguments: Arguments, t: Array) -> Any:
        process = join(cell.structure, arguments)[0]
        state = jax.tree.map(jnp.asarray, process.start(Rng(t, draws[0])))
        return process.step(state, t.astype(float), Rng(t, draws[1]))

    draws = [
        [jax.ShapeDtypeStruct(d.shape, d.dtype) for d in round]
        for round in (spec.start_draws, spec.step_draws)
    ]
    inputs = draws, cell.like(), np.int32(1)
    jaxpr = jax.make_jaxpr(two_rounds)(*inputs).jaxpr
    random, keys = set(map(id, jaxpr.invars[: sum(map(len, draws))])), set[int]()
    reused: list[tuple[str, str, int | None]] = []
    for operation in jaxpr.eqns:
        operands: Any = operation.invars
        keyed = [x for x in operands if jnp.issubdtype(x.aval.dtype, jax.dtypes.prng_key)]
        if keyed:
            frames = getattr(operation.source_info.traceback, "frames", ())
            place = [(f.function_name, f.file_name, f.line_num) for f in frames]
            if not random & set(map(id, keyed)) and "random_bits" in str(operation):
                raise ValueError(
                    f"{_innermost(place)} draws from a key that is the same in every run. Take the "
                    "key from rng.key(), or make fixed numbers outside the process."
                )
            reused = reused or (place if keys & set(map(id, keyed)) else [])
            keys.update(map(id, keyed))
        if random & set(map(id, operation.invars)):
            random.update(map(id, operation.outvars))
    if keys:
        try:
            with jax.debug_key_reuse(True):
                jax.make_jaxpr(two_rounds)(*inputs)
        except jax.errors.KeyReuseError as error:
            raise ValueError(
                f"{_innermost(reused)} draws twice from one key, and would get the same numbers. "
                "Call rng.key() for each draw, or use jax.random.split."
            ) from error
