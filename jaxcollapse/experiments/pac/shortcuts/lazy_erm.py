"""ERM and certified ERM on a finite class, deferring the examples that the model gets right.

Those can only add to its lead over every other hypothesis. A rival gains only by a natural label at
a point where the model is wrong, and by one each time. So the examples at such points are drawn, at
geometric distances (see ``skipping``), and the rest are merely counted. The model cannot change
until there have been as many of those labels as its lead. At the end of that round the deferred
examples are drawn too, from the points where the model is right, and the fit is exact.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.cache import by_contents
from jaxcollapse.experiments.pac.problems.domain import draw
from jaxcollapse.experiments.pac.problems.finite import FiniteClass
from jaxcollapse.experiments.pac.problems.table import OUT, least, sum_rows
from jaxcollapse.experiments.pac.protocol import LearningState, Setting
from jaxcollapse.experiments.walk.shortcuts.coupling import escape_height
from jaxcollapse.lanes import take
from jaxcollapse.lookahead import NEVER, Event, Lane, Lookahead
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import materialise

from . import skipping

_CHUNK = 2**28
_MOST_HYPOTHESES, _MOST_ENTRIES = 2**12, 2**20  # Beyond these the tables take seconds to build.


class _Run(NamedTuple):
    """A run can have more examples than an int32 counts, so two of its counts have a high part."""

    model: Array
    base: Array  # The round from whose start positions are counted.
    position: Array  # Examples so far.
    deadline: Array  # The position at which to fit again.
    deferred: Array
    chunks: Array  # Further deferred examples, in units of _CHUNK.


class LazyErm(Lookahead):
    """``safe_lead`` is the lead at which a model is never overtaken.

    Attributes:
        rivals: For each model, the hypotheses that are right at some point where it is wrong.
        tables: For each model, alias tables for the points where it is right, and wrong.
        wrong: The class's rows for each point's true label, then for the other, then none.
    """

    n: np.ndarray
    safe_lead: float
    certified: bool
    rivals: np.ndarray
    tables: np.ndarray
    wrong: np.ndarray

    @staticmethod
    def suits(problem: FiniteClass) -> bool:
        small = problem.size() <= _MOST_HYPOTHESES and problem.rows.size <= _MOST_ENTRIES
        return small and problem.domain.listed

    @classmethod
    def build(cls, problem: FiniteClass, setting: Setting, certified: bool) -> Self:
        alpha = setting.alpha
        lead = np.inf if certified and alpha < 1 else escape_height(alpha, problem.size())
        tables = _tables(problem.rows, problem.weights, problem.domain.labels, problem.space.wrong)
        rounds, n = np.array(setting.rounds), np.array(setting.n)
        return cls(32, rounds, n, float(lead), certified, *tables)

    def begin(self, process: Any, rng: Rng) -> _Run:
        """Start at a hypothesis that is never wrong, with all of round 0's examples deferred."""
        n, zero = jnp.int32(self.n), jnp.int32(0)
        return _Run(jnp.int32(jnp.argmin(process.problem.losses[:-3])), zero, n, n, n, zero)

    def scratch(self, process: Any) -> Array:
        return jnp.zeros(self.rivals.shape[1], np.int32)

    def event(self, process: Any, lane: Lane, state: _Run, scratch: Array, rng: Rng) -> Event:
        model, base, position, deadline, deferred, chunks = state
        problem, space, n = process.problem, process.problem.space, jnp.int32(self.n)
        remaining, longest = self.rounds + 1 - base, NEVER // n - 1
        horizon = n * jnp.minimum(remaining, longest)
        size, none = len(self.tables) // (2 * space.size), len(self.wrong) - 1
        index = jnp.arange(len(scratch), dtype=np.int32)
        errors = jnp.where(lane.fresh, jnp.where(index < space.size, 0, OUT), scratch)
        # The examples drawn together. A certified run refits at each surprise, and defers more.
        listed, budget = (8, 224) if self.certified else (16, 128)
        lead = jnp.int32(1)
        if not self.certified:
            loses_tie = (index > model) == (process.ties == "lowest")
            needed = jnp.where(take(self.rivals, model), errors + loses_tie, OUT)
            lead = least(needed) - take(errors, model)
        loss = take(problem.losses, model)
        frozen = (deadline == NEVER) & ((lead > take(self.safe_lead, lane.cell)) | (loss == 0))

        (gaps,) = materialise(skipping.gap(rng.exponential(listed), skipping.scale(loss)))
        ends = position + skipping.whole(_running(gaps))
        natural = ~rng.bernoulli(take(process.alpha, lane.cell), listed)
        doubt = jnp.where(natural & (_running(natural) >= lead), ends, NEVER).min()
        deadline = jnp.where(
            doubt <= horizon, jnp.minimum(deadline, (doubt + n - 1) // n * n), deadline
        )
        reached = jnp.minimum(jnp.minimum(deadline, horizon), ends[-1])
        reached = jnp.minimum(reached, doubt) if self.certified else reached
        drawn = ends <= reached
        x = draw(self.tables, 2 * model + 1, size, rng.bits(listed))
        rows = jnp.where(drawn, x + len(problem.weights) * ~natural, none)
        deferred += reached - position - drawn.sum(dtype=np.int32)
        moved = jnp.maximum(deferred // _CHUNK - 1, -chunks)
        deferred, chunks = deferred - moved * _CHUNK, chunks + moved

        due = jnp.where(reached == deadline, jnp.minimum(deferred, budget), 0)
        x = draw(self.tables, 2 * model, size, rng.bits(budget))
        deferred_rows = jnp.where(np.arange(budget) < due, x, none)
        errors += sum_rows(self.wrong, rows) + sum_rows(self.wrong, deferred_rows)
        if self.certified:
            refuting = jnp.where(drawn & natural, rows, none).min()
            refuted = (take(self.wrong, refuting) > 0) | (reached == n) & (base == 0) & (errors > 0)
            errors = jnp.where(refuted, OUT, errors)

        refit = (reached == deadline) & (deferred == due)
        model = jnp.where(refit, space.best(errors, rng), model)
        waiting, passed = ~refit & (deadline < NEVER), reached // n - 1
        note = jnp.where(refit & ~frozen, base + passed, NEVER), model
        done = frozen | ~waiting & (reached == horizon) & (remaining <= longest)
        deadline = jnp.where(waiting, deadline - passed * n, NEVER)
        after = _Run(model, base + passed, reached - passed * n, deadline, deferred - due, chunks)
        return Event(after, errors, [note], done)

    def state_of(self, values: Array) -> LearningState:
        return LearningState(values)


def _running(values: Array) -> Array:
    """``cumsum``, in a form that vectorises over lanes."""
    return jnp.where(np.tri(len(values), dtype=bool).T, values[:, None], 0).sum(0)


@by_contents
def _tables(
    rows: np.ndarray, masses: np.ndarray, truth: np.ndarray, by_label: np.ndarray
) -> tuple[np.ndarray, ...]:
    """``LazyErm``'s arrays, from the problem's and its space's."""
    wrong = (rows != truth) & (masses > 0)
    rivals = wrong.astype(np.float32) @ (~wrong).astype(np.float32).T > 0
    halves = alias.padded(np.stack([~wrong, wrong], 1).reshape(-1, wrong.shape[1]) * masses)
    tables = np.concatenate([alias.table(row if row.any() else row + 1) for row in halves])
    natural = 2 * np.arange(len(masses)) + truth
    rivals = np.pad(rivals, ((0, 0), (0, -len(rivals) % 32)))
    return rivals, tables, by_label[np.r_[natural, natural ^ 1, -1]]
