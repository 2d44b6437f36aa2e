"""Evaluating a jaxpr on lanes, through its calls, loops and branches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Literal

from jaxcollapse.xla import cost, lapack

from . import algorithms, indexing, rules
from .values import Value

Flags = list[bool]
"""Which of some values are batched."""

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_RULES = rules.RULES | indexing.RULES


def vmap(function: Callable[..., Any], lanes: int) -> Callable[..., Any]:
    """``jax.vmap(function, -1, -1, axis_size=lanes)`` to within rounding, but not for ``grad``."""

    def batched(*arguments: Any) -> Any:
        leaves, layout = jax.tree.flatten(arguments)
        outputs, like = _trace(
            lambda *leaves: function(*jax.tree.unflatten(layout, leaves)),
            [Value(x, True) for x in leaves],
            lanes,
        )
        return jax.tree.unflatten(jax.tree.structure(like), [x.spread(lanes) for x in outputs])

    return batched


def _trace(function: Callable, values: list[Value], lanes: int) -> tuple[list[Value], Any]:
    """Evaluate a function of one run's arrays. The second result has the structure of its own."""
    one_run = [jax.typeof(x.array).update(shape=x.shape) for x in values]
    jaxpr, like = jax.make_jaxpr(function, return_shape=True)(*one_run)
    return _evaluate(jaxpr, values, lanes), like


def _walk(closed: Any, inputs: Sequence[Any], shared: Callable, apply: Callable) -> list[Any]:
    """A jaxpr's outputs, where ``shared`` wraps a constant and ``apply`` gives an equation's."""
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(shared, closed.consts), *inputs]))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [shared(x.val) if isinstance(x, Literal) else known[x] for x in variables]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, apply(equation, read(equation.invars))))
    return read(jaxpr.outvars)


def _evaluate(jaxpr: Any, values: Sequence[Value], lanes: int) -> list[Value]:
    return _walk(jaxpr, values, lambda x: Value(x, False), partial(_apply, lanes))


def _apply(lanes: int, equation: Any, values: list[Value]) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    if not any(_flags(values)):
        return [Value(x, False) for x in _bind(equation, *(x.array for x in values))]
    if name in _CALLS:
        return _evaluate(params[_CALLS[name]], values, lanes)
    if name in _CONTROL:
        return _CONTROL[name](equation, values, lanes)
    if rewritten := algorithms.rewrite(equation, _flags(values)):
        outputs = _trace(rewritten, values, lanes)[0]
        return [Value(x.spread(lanes), True) for x in outputs]
    found = _RULES[name](equation, values, lanes) if name in _RULES else None
    if found is None:
        function: Callable = partial(_bind, equation)
        function = lapack.one_at_a_time(function) if cost.of_each([equation]).lapack else function
        axes = tuple(-1 if x.batched else None for x in values)
        found = jax.vmap(function, axes, -1)(*(x.array for x in values))
    return [Value(x, True) for x in jax.tree.leaves(found)]


def _bind(equation: Any, *arrays: Any) -> list[Any]:
    primitive = equation.primitive
    found = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
    return found if primitive.multiple_results else [found]


def _flags(values: Sequence[Value]) -> Flags:
    return [x.batched for x in values]


def _arrays(values: Sequence[Value], flags: Flags, lanes: int) -> list[Any]:
    return [x.spread(lanes) if flag else x.array for x, flag in zip(values, flags)]


def _values(arrays: Sequence[Any], flags: Flags) -> list[Value]:
    return list(map(Value, arrays, flags))


# A loop's counter must stay shared, so which of its values are batched is worked out beforehand.


def _batched(jaxpr: Any, flags: Flags) -> Flags:
    """The flags of what ``_evaluate`` would return."""

    def apply(equation: Any, flags: Flags) -> Flags:
        name = equation.primitive.name if any(flags) else None
        if name in _CALLS:
            return _batched(equation.params[_CALLS[name]], flags)
        if name in _CONTROL:
            return _CONTROL_FLAGS[name](equation, flags)
        return [any(flags)] * len(equation.outvars)

    return _walk(jaxpr, flags, lambda _: False, apply)


def _fixed_point(update: Callable[[Flags], Flags], carry: Flags) -> Flags:
    while (more := [a or b for a, b in zip(carry, update(carry))]) != carry:
        carry = more
    return carry


def _split_scan(equation: Any, inputs: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """Constants, carry and what is scanned over. Only the last has more axes outside the body."""
    body = equation.params["jaxpr"]
    carried = sum(x.aval.ndim == own.ndim for x, own in zip(equation.outvars, body.out_avals))
    end = sum(x.aval.ndim == own.ndim for x, own in zip(equation.invars, body.in_avals))
    return inputs[: end - carried], inputs[end - carried : end], inputs[end:]


def _scan_flags(equation: Any, flags: Flags) -> Flags:
    constants, carry, xs = _split_scan(equation, flags)

    def body(carry: Flags) -> Flags:
        return _batched(equation.params["jaxpr"], constants + carry + xs)

    carry = _fixed_point(body, carry)
    return carry + body(carry)[len(carry) :]


def _scan(equation: Any, values: list[Value], lanes: int) -> list[Value]:
    constants, carry, xs = _split_scan(equation, values)
    flags, params = _scan_flags(equation, _flags(values)), equation.params

    def body(carry: list[Any], x: list[Any]) -> tuple[list[Any], list[Any]]:
        inputs = constants + _values(carry, flags) + _values(x, _flags(xs))
        outputs = _arrays(_evaluate(params["jaxpr"], inputs, lanes), flags, lanes)
        return outputs[: len(carry)], outputs[len(carry) :]

    options = {name: params[name] for name in ("length", "reverse", "unroll")}
    last, ys = lax.scan(body, _arrays(carry, flags, lanes), [x.array for x in xs], **options)
    return _values(last + ys, flags)


def _split_while(equation: Any, inputs: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """The condition's constants, the body's, and the carry."""
    first = equation.params["cond_nconsts"]
    second = first + equation.params["body_nconsts"]
    return inputs[:first], inputs[first:second], inputs[second:]


def _while_flags(equation: Any, flags: Flags) -> Flags:
    for_condition, for_body, carry = _split_while(equation, flags)

    def body(carry: Flags) -> Flags:
        (diverges,) = _batched(equation.params["cond_jaxpr"], for_condition + carry)
        return [x or diverges for x in _batched(equation.params["body_jaxpr"], for_body + carry)]

    return _fixed_point(body, carry)


def _while(equation: Any, values: list[Value], lanes: int) -> list[Value]:
    """It goes on while any lane does, and the others keep their values."""
    for_condition, for_body, carry = _split_while(equation, values)
    flags, params = _while_flags(equation, _flags(values)), equation.params

    def going(carry: list[Any]) -> Value:
        return _evaluate(params["cond_jaxpr"], for_condition + _values(carry, flags), lanes)[0]

    def body(carry: list[Any]) -> list[Any]:
        new = _evaluate(params["body_jaxpr"], for_body + _values(carry, flags), lanes)
        new, wanted = _arrays(new, flags, lanes), going(carry)
        return list(map(partial(jnp.where, wanted.array), new, carry)) if wanted.batched else new

    last = lax.while_loop(lambda x: jnp.any(going(x).array), body, _arrays(carry, flags, lanes))
    return _values(last, flags)


def _cond_flags(equation: Any, flags: Flags) -> Flags:
    each = [_batched(branch, flags[1:]) for branch in equation.params["branches"]]
    return [flags[0] or any(output) for output in zip(*each)]


def _cond(equation: Any, values: list[Value], lanes: int) -> list[Value]:
    (index, *operands), flags = values, _cond_flags(equation, _flags(values))

    def branch(jaxpr: Any) -> list[Any]:
        return _arrays(_evaluate(jaxpr, operands, lanes), flags, lanes)

    branches = [partial(branch, jaxpr) for jaxpr in equation.params["branches"]]
    if platforms := equation.params.get("branches_platforms"):  # Others may not lower for a CPU.
        own = next(i for i, names in enumerate(platforms) if names is None or "cpu" in names)
        return _values(branches[own](), flags)
    if not index.batched:
        return _values(lax.switch(index.array, branches), flags)
    cases = zip(*(branch() for branch in branches))
    return [Value(lax.select_n(jnp.broadcast_to(index.array, x[0].shape), *x), True) for x in cases]


_CONTROL = {"scan": _scan, "while": _while, "cond": _cond}
_CONTROL_FLAGS = {"scan": _scan_flags, "while": _while_flags, "cond": _cond_flags}
