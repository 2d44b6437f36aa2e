"""Checking a stored result against the sweep that is to continue it."""

from dataclasses import replace

import numpy as np
import xarray as xr

from jaxcollapse.engine import plan as plans
from jaxcollapse.engine.run import Runner
from jaxcollapse.process import Process
from jaxcollapse.results import dataset, identity, matching
from jaxcollapse.results.files import OVERWRITE, FileError
from jaxcollapse.results.schema import Schema, positions
from jaxcollapse.stats.accumulator import join_ranges, show_ranges
from jaxcollapse.stats.blocks import Block, moved
from jaxcollapse.stats.moments import Moments, from_values

_REPLAY_SEEDS = range(32)
_REPLAY_ROUNDS = (2, 16)
_TIPPED = 0.25  # Standard errors. In long runs, rounding now and then tips a discrete outcome.
_ROUNDING = 1e-5


class Resumption:
    """A stored result that a sweep keeps whole. Making one refuses what needs no compiling.

    Attributes:
        blocks: The stored seeds, with their cells numbered as in the sweep.
        again: Whether the sweep measures more than the file holds, and so must play them again.
    """

    def __init__(
        self, name: str, stored: xr.Dataset, schema: Schema, seeds: range, same_code: bool
    ) -> None:
        self._name, self._new, self._same_code = name, schema, same_code
        old, blocks = dataset.read(stored)
        self._old = old
        self._refuse(matching.other_settings(old, schema) or matching.missing_cells(old, schema))
        self._refuse(matching.other_fields(old, schema, schema))
        self._refuse(matching.missing_measurement(old, schema))
        self.blocks = moved(blocks, old.places_in(schema))
        self.again = not matching.same_measurements(old, schema)
        if not (self.again or same_code) and matching.code_differs(old, schema, schema):
            self._refuse(matching.OTHER_CODE)

        held = join_ranges(some for block in blocks for some in block.accumulator.ranges)
        first, end = min(held[0].start, seeds.start), max(held[-1].stop, seeds.stop)
        if range(first, end) != seeds:
            raise FileError(
                f"{name} holds the seeds {show_ranges(held)}, and not all are among "
                f"{show_ranges([seeds])}. To keep them, ask for seeds=range({first}, {end}) "
                f"(--seeds {first}:{end}); to read them, use jc.load (jaxcollapse show)."
            )

    def schema(self) -> Schema:
        """The sweep's, with whatever else the file holds."""
        extras = matching.extras_on(self._old, self._new)
        extras = extras.drop_vars(self._new.extras.keys() & extras.keys())
        extras = matching.joined_extras(self._new.extras, extras)
        return replace(self._new, extras=extras, notes=self._old.notes)

    def check_replay(self, runner: Runner) -> None:
        """The built-in code has no digest, and the user may have vouched in error."""
        if stored := self._old.identity.replay:
            moments, cells = replay(runner, self._old.rounds), self._old.places_in(self._new)
            found = (self._as_stored(k, moments[k].take(cells)) for k in self._old.metrics)
            if not identity.samples_agree(stored, identity.sample(found)):
                self._refuse(matching.OTHER_RUNS)

    def check_played_again(self, stored: Block, played: Block) -> None:
        rounds = np.s_[:, np.searchsorted(self._new.t, self._old.t)]
        for name, old in stored.only(played.cells).accumulator.moments.items():
            new = self._as_stored(name, played.accumulator.moments[name].take(rounds))
            error = np.nan_to_num(np.fmax(old.standard_error, new.standard_error))
            tolerance = _TIPPED * error + _ROUNDING * (np.abs(old.mean) + error * old.runs**0.5)
            if not (self._same_code or identity.agree(old.mean, new.mean, tolerance)):
                self._refuse(
                    f"its seeds, played again, gave other estimates of {name}. If that is only "
                    "rounding, pass same_code=True (--same-code)"
                )

    def _as_stored(self, name: str, moments: Moments) -> Moments:
        """Those entries along a metric's own axes that the file has."""
        old, new = self._old.labels(), self._new.labels()
        for axis, (dim, size) in enumerate(self._old.metrics[name].sizes.items(), 2):
            index = positions(old[dim][:size], new[dim])
            moments = moments.take((*[slice(None)] * axis, index))
        return moments

    def _refuse(self, difference: str | None) -> None:
        if difference:
            raise FileError(f"{self._name} holds another experiment: {difference}. {OVERWRITE}")


def replay(runner: Runner, rounds: int) -> dict[str, Moments]:
    """The moments of a few short runs, as ``observe`` gives them and not ``for_mean``."""
    record, plan = np.unique(np.minimum(_REPLAY_ROUNDS, rounds)), runner.plan
    if any(type(cell).for_mean is not Process.for_mean for side in plan.sides for cell in side):
        request = replace(plan.request, seeds=_REPLAY_SEEDS, record=record, hosts=1)
        plain = plans.build(runner.grid.sides, request, reduce=False)
        if {c.kernel.fingerprint for c in plain.chunks} - {
            c.kernel.fingerprint for c in plan.chunks
        }:
            with Runner(runner.grid, plain) as other:
                return {name: from_values(x) for name, x in other.values(progress=False).items()}
    return runner.replay(_REPLAY_SEEDS, record)
