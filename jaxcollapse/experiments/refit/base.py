"""What the refitted models share: origins, workflows and the round that joins them."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.lanes import take
from jaxcollapse.loop import workflows
from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.loop.origins import Origins
from jaxcollapse.loop.workflows import Subsample
from jaxcollapse.parts import REQUIRED, converted, derived
from jaxcollapse.process import Process
from jaxcollapse.random.rng import Rng
from jaxcollapse.random.subset import subset

MAX_EXAMPLES = 10**9
MAX_STORED = 4_000_000  # Numbers in one run's store of examples.
MAX_DRAWN = 500_000  # Numbers in one round's examples, where each is drawn.


class RefitState(NamedTuple):
    """``memory`` is the weighting's, or under ``subsample`` the store of every example so far."""

    fit: Any
    memory: Any


class Refit(Process):
    """Fit on ``n`` natural examples. Then, each round, draw ``n`` more and fit again.

    An example is drawn from the last fit with probability ``alpha``, and else from the truth.
    A model gives ``first`` and ``update``, which work on sufficient statistics, and for
    ``subsample`` also ``truth``, ``examples`` and ``fitted``.
    """

    alpha: float = 1.0
    n: int = REQUIRED
    workflow: Any = converted("accumulate", workflows.parse)

    complement: float = derived()
    origins: Origins | None = derived()  # None if every later example is synthetic.
    forgets: bool = derived()  # Whether the workflow is `replace`.
    capacity: int = derived()  # The rounds that the store holds.

    def first(self, rng: Rng) -> Any:
        """The fit on ``n`` natural examples."""
        raise NotImplementedError

    def update(self, fit: Any, gain: Array, rng: Rng) -> Any:
        """The fit once a new round's statistics have been given the weight ``gain``."""
        raise NotImplementedError

    def truth(self, rng: Rng) -> Any:
        """The natural law, as a fit."""
        raise NotImplementedError

    def examples(self, fit: Any, natural: Array, rng: Rng) -> Any:
        """``n`` examples along the first axis: from the truth where ``natural``, else the fit."""
        raise NotImplementedError

    def fitted(self, fit: Any, examples: Any) -> Any:
        """The fit on ``n`` examples, which follows ``fit``."""
        raise NotImplementedError

    def check(self) -> None:
        checks.fraction("alpha", self.alpha)
        checks.integer("n", self.n, 1, MAX_EXAMPLES)

    def prepare(self, rounds: int) -> Self:
        contamination = Contamination.build(self.alpha)
        workflow = workflows.prepare(self.workflow, contamination, rounds)
        return self.replace(
            workflow=workflow,
            complement=contamination.complement,
            origins=Origins.build(self.n, contamination) if self.alpha < 1 else None,
            forgets=workflows.kind(workflow) == "replace",
            capacity=self.store_rounds(rounds) if self.subsamples else 0,
        )

    @property
    def subsamples(self) -> bool:
        return isinstance(self.workflow, Subsample)

    def start(self, rng: Rng) -> RefitState:
        if not self.subsamples:
            return RefitState(self.first(rng), self.workflow.start(jnp.zeros(()))[1])
        truth = self.truth(rng)
        batch = self.examples(truth, jnp.ones(self.n, bool), rng)
        return RefitState(self.fitted(truth, batch), self.keep(None, batch, 1))

    def step(self, state: RefitState, t: Array, rng: Rng) -> RefitState:
        if not self.subsamples:
            gain, memory = self.gain(state.memory, t)
            return RefitState(self.update(state.fit, gain, rng), memory)
        batch = self.examples(state.fit, self.natural_examples(rng), rng)
        store = self.keep(state.memory, batch, rng.round)
        chosen = self.pick(store, subset(rng.bits(self.n), self.n * rng.round))
        return RefitState(self.fitted(state.fit, chosen), store)

    def gain(self, memory: Any, t: Array) -> tuple[Array, Any]:
        gains, memory = self.workflow.gains(memory, t[None], np.ones(1, bool))
        return gains[0], memory

    def natural_count(self, rng: Rng) -> Any:
        """How many of a round's examples are natural."""
        return self.origins.draw(jnp.asarray(self.complement), rng) if self.origins else 0

    def natural_examples(self, rng: Rng) -> Array:
        """Which of a round's examples are natural."""
        return rng.bernoulli(self.complement, self.n)

    def example_size(self) -> int:
        """How many numbers the store holds for an example."""
        return 1

    def check_drawn(self, why: str, size: int) -> None:
        if self.n * size > MAX_DRAWN:
            raise ValueError(
                f"n must be at most {MAX_DRAWN // size:,} {why}, which draws every example; "
                f"got {self.n:,}."
            )

    def store_rounds(self, rounds: int) -> int:
        """A power of two where that fits, so that most changes of ``rounds`` do not recompile."""
        self.check_drawn("under subsample", self.example_size())
        most = MAX_STORED // (self.n * self.example_size())
        if rounds > most:
            raise ValueError(
                f"rounds must be at most {most:,} under subsample with n={self.n:,}, which stores "
                f"every example; got {rounds:,}. Run fewer, or lower n."
            )
        return min(1 << (rounds - 1).bit_length(), most)

    def keep(self, store: Any, batch: Any, round: Any) -> Any:
        """The store, or a new one, with a round's examples added."""
        if store is None:
            size = self.capacity * self.n
            store = jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), batch)
        return jax.tree.map(
            lambda old, new: lax.dynamic_update_slice_in_dim(old, new, (round - 1) * self.n, 0),
            store,
            batch,
        )

    def pick(self, store: Any, places: Array) -> Any:
        return jax.tree.map(lambda x: take(x, places), store)
