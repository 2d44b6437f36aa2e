"""Which of a process's claims about its metrics hold: exact values, guides and limits.

``parts.applies`` is the rule. A variant that changes only what is reported, say by adding a
metric, also keeps the claims about each metric that it still computes in the same way.
"""

import math
from collections import OrderedDict
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxcollapse.parts import Part, applies, nested, overrides, recast, written_for
from jaxcollapse.process import Guide, Metric, Process
from jaxcollapse.random.rng import Rng

from .structure import Arguments, join, split

_REPORTING = {"observe", "view", "faults"}


def exact(process: Process, t: np.ndarray, levels: np.ndarray | None) -> dict[str, np.ndarray]:
    source, kept = _source(process, "exact")
    values = {k: x for k, x in source.exact(t).items() if kept is None or k in kept}
    source, kept = _source(process, "exact_tail")
    if levels is not None and (kept is None or "tail" in kept):
        tail = source.exact_tail(t, levels)
        values |= {} if tail is None else {"tail": tail}
    return values


def guides(process: Process, t: np.ndarray, levels: np.ndarray | None) -> dict[str, Guide]:
    def valid(method: str, *arguments: np.ndarray) -> dict[str, Guide]:
        source, kept = _source(process, method)
        found = getattr(source, method)(*arguments)
        return {k: guide for k, guide in found.items() if kept is None or guide.metric in kept}

    return valid("guides", t) | ({} if levels is None else valid("tail_guides", t, levels))


def described(process: Process) -> dict[str, Metric]:
    """A variant keeps the labels that it inherits, but no limit or tail that may not hold."""
    kinds, kept = dict(process.describe()), _source(process, "describe")[1]
    for name, kind in kinds.items():
        if kept is not None and name not in kept:
            if kind.low == kind.high or any(map(_observes_otherwise, _all_parts(process))):
                kind = replace(kind, low=-math.inf, high=math.inf)
            kinds[name] = replace(kind, tail_index=math.nan)
    return kinds


def _all_parts(part: Part) -> Iterator[Part]:
    yield part
    for child in nested(part):
        yield from _all_parts(child)


def _observes_otherwise(part: Part) -> bool:
    base = written_for(part, "describe")
    return base._overridable is not True and "observe" in overrides(part, base)


_SILENT = Process()


def _source(process: Process, method: str) -> tuple[Process, Container[str] | None]:
    """The process to ask, and the metrics for which its answer holds: ``None`` for all."""
    if getattr(type(process), method) is getattr(Process, method) or applies(process, method):
        return process, None
    base: Any = written_for(process, method)
    if overrides(process, base) <= _REPORTING and applies(plain := recast(process, base), method):
        cell = split([process])
        return plain, _computed_alike(cell.structure, tuple(map(tuple, cell.like())), base)
    return _SILENT, ()


@lru_cache(maxsize=64)
def _computed_alike(structure: Any, like: Any, base: type[Process]) -> set[str]:
    """The metrics that lower to the base class's programs. ``tail`` goes with the main one."""
    arguments, t = Arguments(*like), np.int32(1)

    def start(arguments: Arguments, t: Array) -> Any:
        return join(structure, arguments)[0].start(Rng(t))

    def observe(as_base: bool, arguments: Arguments, state: Any, t: Array) -> Any:
        process = join(structure, arguments)[0]
        return (recast(process, base) if as_base else process).observe(state, t.astype(float))

    def programs(as_base: bool) -> dict[str, str]:
        inputs = arguments, jax.eval_shape(start, arguments, t), t
        names = jax.eval_shape(lambda *x: OrderedDict(observe(as_base, *x)), *inputs)

        def program(name: str) -> str:
            """Returning the inputs too keeps them in their places when dead code is dropped."""
            one = jax.jit(lambda *x: (observe(as_base, *x)[name], x))
            return one.lower(*inputs).as_text()

        texts = {name: program(name) for name in names}
        return texts | {"tail": next(iter(texts.values()))}

    return {name for name, _ in programs(False).items() & programs(True).items()}


forget = _computed_alike.cache_clear
"""Call before each sweep: the code may read globals that have changed."""
