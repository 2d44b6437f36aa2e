"""ERM and certified ERM on a finite class, putting off the examples that the model gets right.

Those can only add to its lead. A rival gains only by a *surprise*: a natural label where the model
is wrong. So the examples at those points are drawn, and the rest are merely counted as owed, until
there have been enough surprises to use up the lead. Then the debt is drawn too, for an exact fit.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.experiments.pac.problems.domain import draw
from jaxcollapse.experiments.pac.problems.finite import Tabulated
from jaxcollapse.experiments.pac.problems.table import OUT, least, sum_rows
from jaxcollapse.experiments.pac.protocol import LearningState, Setting
from jaxcollapse.experiments.walk.shortcuts.coupling import escape_height
from jaxcollapse.lanes import take
from jaxcollapse.lookahead import NEVER, Event, Lane, Lookahead
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import materialise

_MOST_HYPOTHESES, _MOST_ENTRIES = 2**12, 2**20  # Beyond these the tables take seconds to build.


class _Run(NamedTuple):
    model: Array
    position: Array  # Examples so far.
    deadline: Array  # The position at which to fit again.
    owed: Array


class LazyErm(Lookahead):
    """``safe_lead`` is the lead at which a model is never overtaken.

    Attributes:
        rivals: For each model, the hypotheses that are right at some point where it is wrong.
        tables: For each model, alias tables for the points where it is right, and wrong.
        wrong: The class's rows for each point's true label, then for the other, then none.
    """

    safe_lead: float
    certified: bool
    rivals: np.ndarray
    tables: np.ndarray
    wrong: np.ndarray

    @staticmethod
    def suits(problem: Tabulated, setting: Setting) -> bool:
        small = problem.size() <= _MOST_HYPOTHESES and problem.hypotheses.size <= _MOST_ENTRIES
        return small and problem.domain.listed and setting.n * (setting.rounds + 2) < NEVER

    @classmethod
    def build(cls, problem: Tabulated, setting: Setting, certified: bool) -> Self:
        alpha = setting.alpha
        lead = np.inf if certified and alpha < 1 else escape_height(alpha, problem.size())
        return cls(32, np.array(setting.rounds), float(lead), certified, *_tables(problem))

    def begin(self, process: Any, rng: Rng) -> _Run:
        """Round 0 is owed by the true concept, which is right everywhere."""
        n = jnp.int32(process.n)
        return _Run(jnp.int32(process.problem.truth), n, n, n)

    def scratch(self, process: Any) -> Array:
        return jnp.zeros(self.rivals.shape[1], np.int32)

    def event(self, process: Any, lane: Lane, state: _Run, scratch: Array, rng: Rng) -> Event:
        (model, position, deadline, owed), problem, n = state, process.problem, process.n
        space, horizon = problem.space, n * (self.rounds + 1)
        size, none = len(self.tables) // (2 * space.size), len(self.wrong) - 1
        index = jnp.arange(len(scratch), dtype=np.int32)
        errors = jnp.where(lane.fresh, jnp.where(index < space.size, 0, OUT), scratch)
        # The examples drawn together. A certified run refits at each surprise, and owes more.
        listed, payment = (8, 224) if self.certified else (16, 128)
        lead = jnp.int32(1)
        if not self.certified:
            loses_tie = (index > model) == (process.ties == "lowest")
            needed = jnp.where(take(self.rivals, model), errors + loses_tie, OUT)
            lead = least(needed) - take(errors, model)
        frozen = (deadline == NEVER) & (lead > take(self.safe_lead, lane.cell))

        rate = jnp.abs(jnp.log1p(-take(problem.losses, model)))
        (gaps,) = materialise(jnp.floor(rng.exponential(listed) / rate) + 1)
        ends = position + jnp.minimum(_running(gaps), NEVER - 1).astype(np.int32)
        natural = ~rng.bernoulli(take(process.alpha, lane.cell), listed)
        doubt = jnp.where(natural & (_running(natural) >= lead), ends, NEVER).min()
        deadline = jnp.where(
            doubt <= horizon, jnp.minimum(deadline, (doubt + n - 1) // n * n), deadline
        )
        reached = jnp.minimum(jnp.minimum(deadline, horizon), ends[-1])
        reached = jnp.minimum(reached, doubt) if self.certified else reached
        drawn = ends <= reached
        x = draw(self.tables, 2 * model + 1, size, rng.bits(listed))
        rows = jnp.where(drawn, x + len(problem.masses) * ~natural, none)
        owed += reached - position - drawn.sum(dtype=np.int32)

        paid = jnp.where(reached == deadline, jnp.minimum(owed, payment), 0)
        x = draw(self.tables, 2 * model, size, rng.bits(payment))
        owed_rows = jnp.where(np.arange(payment) < paid, x, none)
        errors += sum_rows(self.wrong, rows) + sum_rows(self.wrong, owed_rows)
        if self.certified:
            refuting = jnp.where(drawn & natural, rows, none).min()
            refuted = (take(self.wrong, refuting) > 0) | (reached == n) & (errors > 0)
            errors = jnp.where(refuted, OUT, errors)

        refit = (reached == deadline) & (owed == paid)
        model = jnp.where(refit, space.best(errors, rng), model)
        deadline = jnp.where(refit, NEVER, deadline)
        note = jnp.where(refit & ~frozen, reached // n - 1, NEVER), model
        done = frozen | (reached == horizon) & (deadline == NEVER)
        return Event(_Run(model, reached, deadline, owed - paid), errors, [note], done)

    def state_of(self, values: Array) -> LearningState:
        return LearningState(values)


def _running(values: Array) -> Array:
    """``cumsum``, in a form that vectorises over lanes."""
    return jnp.where(np.tri(len(values), dtype=bool).T, values[:, None], 0).sum(0)


@lru_cache(maxsize=8)
def _tables(problem: Tabulated) -> tuple[np.ndarray, ...]:
    wrong = (problem.hypotheses != problem.hypotheses[problem.truth]) & (problem.masses > 0)
    rivals = wrong.astype(np.float32) @ (~wrong).astype(np.float32).T > 0
    masses = alias.padded(np.stack([~wrong, wrong], 1).reshape(-1, wrong.shape[1]) * problem.masses)
    tables = [alias.table(row if row.any() else row + 1) for row in masses]
    natural = 2 * np.arange(len(problem.masses)) + problem.domain.labels
    rows = problem.space.wrong[np.r_[natural, natural ^ 1, -1]]
    return np.pad(rivals, ((0, 0), (0, -len(rivals) % 32))), np.concatenate(tables), rows
