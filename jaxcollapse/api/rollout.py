"""One run as a pure JAX function."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks, forks
from jaxcollapse.engine import fingerprint, grid
from jaxcollapse.engine.diagnostics import UNTRACEABLE
from jaxcollapse.engine.gradients import ScoringRng, without_false_zeros
from jaxcollapse.engine.metric_set import MetricSet
from jaxcollapse.engine.request import MAX_ROUNDS, check_size
from jaxcollapse.engine.structure import Arguments, join, split
from jaxcollapse.engine.trace import TraceInfo, trace
from jaxcollapse.parts import check_one, walk
from jaxcollapse.process import Process, Shortcut, without_shortcut
from jaxcollapse.random.rng import Rng
from jaxcollapse.random.streams import Streams
from jaxcollapse.runs import start_run, step_run
from jaxcollapse.xla.compiler import tracing_for
from jaxcollapse.xla.fusion import cond_in_place


def rollout(
    process: Process,
    *,
    rounds: int | float,
    seed: int | Array = 0,
    key: int | Array = 0,
    metrics: Mapping[str, Any] | None = None,
) -> dict[str, Array]:
    """One run of a process, as a ``lax.scan`` of its ``step`` that jit, vmap and grad accept.

    It takes no shortcut. For a process that has none, it is the run that ``jc.trajectories`` gives
    for this key and seed. It works at JAX's current precision.

    Float and array fields may be traced, and their values are then not checked. The mean over
    seeds of a gradient estimates the gradient of the mean, also through ``rng``'s discrete laws
    (by the score function, for chances strictly between 0 and 1).

    Args:
        process: What to simulate.
        rounds: The last round.
        seed: Which run: an integer, which may be traced.
        key: Selects the randomness of the whole experiment: an integer, which may be traced.
        metrics: More metrics, by name: functions of the process's documented state.

    Returns:
        Each metric over the rounds from ``process.first_round`` to ``rounds``. They are floats if
        a field is traced, or if the process has ``faults``. A fault raises its error, or under a
        transformation, where nothing can be raised, makes the run NaN from that round on.

    Example:
        >>> import jax, jax.numpy as jnp, jaxcollapse as jc
        >>> run = lambda seed: jc.rollout(jc.MeanEstimation(alpha=0.0), rounds=10, seed=seed)
        >>> mse = jax.vmap(run)(jnp.arange(100_000))["mse"]
        >>> mse.shape, round(float(mse[:, -1].mean()), 2)
        ((100000, 10), 0.1)
    """
    forks.refuse_in_child()
    grid.check_process(process)
    rounds = checks.integer("rounds", rounds, process.first_round, MAX_ROUNDS)
    words = _words("key", key, -(2**63)), _words("seed", seed, 0)
    metric_set = MetricSet.parse(None, metrics)
    paths, treedef = jax.tree.flatten_with_path(process)
    leaves = {jax.tree_util.keystr(path)[1:]: leaf for path, leaf in paths}
    traced = {name: leaf for name, leaf in leaves.items() if checks.is_traced(leaf)}
    leaves |= dict.fromkeys(traced)

    def prepare(fields: dict[str, Array]) -> Process:
        return _prepare(jax.tree.unflatten(treedef, (leaves | fields).values()), rounds)

    def run(fields: dict[str, Array], words: Any) -> dict[str, Array]:
        return _run(prepare(fields), metric_set, rounds, words)

    if not traced:
        return run({}, words)
    try:  # Under grad alone a tracer can still be read, which would lose its derivative.
        jax.eval_shape(prepare, traced)
    except UNTRACEABLE as error:
        raise TypeError(
            f"{' or '.join(traced)} cannot be traced by jit, vmap or grad in this "
            f"{type(process).__name__}, which reads the value while it prepares. Give it as a "
            "plain number, and use jc.sweep to vary it."
        ) from error
    return without_false_zeros(run, traced, words)


def _words(name: str, value: Any, low: int) -> Any:
    """The low and high halves of a 64-bit integer."""
    if not checks.is_traced(value):
        if np.ndim(value):
            raise TypeError(f"{name} must be one integer. For several, use jax.vmap.")
        if hasattr(value, "dtype") and jnp.issubdtype(value.dtype, np.integer):
            value = value.item()
        whole = checks.integer(name, value, low, 2**64 - 1) % 2**64
        return np.array([whole % 2**32, whole >> 32], np.uint32)
    if value.ndim or not jnp.issubdtype(value.dtype, np.integer):
        raise TypeError(f"{name} must be one integer, got {value.dtype}{list(value.shape)}.")
    return jnp.stack([value, value >> 16 >> 16]).astype(np.uint32)


def _prepare(process: Process, rounds: int) -> Process:
    with jax.ensure_compile_time_eval():
        for part in walk(process):
            with suppress(*UNTRACEABLE):
                check_one(part)
        with suppress(*UNTRACEABLE):
            if process.needs_float64(rounds) and not jax.enable_x64.value:
                raise ValueError(
                    "These settings need float64. Call jc.rollout, and any jit around it, inside "
                    "`with jax.enable_x64():`."
                )
        return without_shortcut(process).prepare(rounds)


@dataclasses.dataclass(frozen=True)
class _Program:
    """All that is compiled in."""

    structure: Any
    fingerprint: bytes
    rounds: int
    scored: bool
    found: TraceInfo = dataclasses.field(compare=False)


def _run(process: Process, metric_set: MetricSet, rounds: int, words: Any) -> dict[str, Array]:
    cell = split([process, Shortcut(), metric_set])
    found = trace(cell, jnp.result_type(float).name)
    check_size(4 * rounds * found.columns, f"A run of {rounds:,} rounds", "Use jc.trajectories.")
    scored = any(map(checks.is_traced, jax.tree.leaves(cell.arguments))) or found.closes_over_tracer
    with fingerprint.traces(), tracing_for(jax.default_backend()):
        program = _Program(cell.structure, found.fingerprint, rounds, scored, found)
        values, faults = _scan(program, cell.arguments, *words)
    for message, flags in faults.items():
        if not checks.is_traced(flags) and np.any(np.asarray(flags)):
            raise ValueError(message)
    return {name: values[name] for name in found.metrics}


@partial(jax.jit, static_argnums=0)
def _scan(program: _Program, arguments: Arguments, key: Array, seed: Array) -> Any:
    process, _, metric_set = join(program.structure, arguments)
    spec, streams = program.found.spec, Streams(key, seed[:1], seed[1])
    first = jnp.int32(process.first_round)
    # The generator serves four rounds at once, and a draw that mixes rounds needs a whole block.
    block = spec.block if any(draw.mix for draw in spec.step_draws) else 4

    def draw_block(after: Array) -> list[Array]:
        sites = enumerate(spec.step_draws)
        return [streams.block(draw, site, after, block)[..., 0] for site, draw in sites]

    def play(function: Any, *inputs: Any) -> tuple[Any, Array]:
        """The state from ``start_run`` or ``step_run``, and its draws' log-likelihood ratio."""
        made: list[Any] = []

        def rng(t: Array, draws: list[Array]) -> Rng:
            made.append((ScoringRng if program.scored else Rng)(t, draws))
            return made[0]

        state = function(process, *inputs, spec.state, rng)
        return state, jnp.asarray(getattr(made[0], "log_ratio", 0), float)

    def observe(state: Any, t: Array, log_ratio: Array) -> Any:
        values = metric_set.observe(process, state, t.astype(float))
        faults = {message: jnp.any(flags) for message, flags in process.faults(state).items()}
        if program.scored or faults:
            weight = jnp.where(sum(faults.values()) > 0, np.nan, jnp.exp(log_ratio))
            values = {name: value * weight for name, value in values.items()}
        return values, faults

    def one_round(carry: Any, t: Array) -> tuple[Any, Any]:
        state, log_ratio, drawn = carry
        place = (t - 1) % block
        drawn = cond_in_place(place == 0, lambda _: draw_block(t - 1), drawn)
        state, change = play(step_run, state, t, [values[place] for values in drawn])
        return (state, log_ratio + change, drawn), observe(state, t, log_ratio + change)

    sites = enumerate(spec.start_draws)
    state, log_ratio = play(start_run, [streams.first(draw, site)[..., 0] for site, draw in sites])
    times = jnp.arange(process.first_round + 1, program.rounds + 1, dtype=np.int32)
    _, later = lax.scan(one_round, (state, log_ratio, draw_block(jnp.int32(0))), times)
    return jax.tree.map(
        lambda x, xs: jnp.concatenate([x[None], xs]), observe(state, first, log_ratio), later
    )
